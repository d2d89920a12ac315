"""Label merging and label history of library cases."""
