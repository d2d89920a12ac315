"""Ingestion of analyzed images into a library: identity resolution, deduplication and batched commits."""
