"""The real window, driven as a reader would."""
