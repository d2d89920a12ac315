"""Segmentation of the breast, the pectoral muscle and the ROI."""
