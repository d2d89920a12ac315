"""Cross-validated retrieval metrics, segmentation metrics and the evaluation report."""
