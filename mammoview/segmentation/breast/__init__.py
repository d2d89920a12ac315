"""Breast segmentation: skin line, nipple, implants and artifacts."""
