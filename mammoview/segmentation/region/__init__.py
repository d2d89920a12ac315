"""Segmentation of a lesion's region from a seed point."""
