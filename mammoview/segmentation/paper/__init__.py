"""The segmentation methods of the reference papers."""
