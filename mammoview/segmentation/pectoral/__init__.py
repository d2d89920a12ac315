"""Pectoral muscle segmentation."""
