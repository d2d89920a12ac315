"""Image models: the `Embedder` and `Detector` protocols, their registry, and each model."""
