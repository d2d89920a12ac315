"""Tune the image model on CBIS-DDSM. docs/model.md has the commands and the method."""
