"""Panels of the main window that surround the image viewer."""
