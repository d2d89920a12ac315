"""Hand-crafted texture and shape features, grouped into families and feature sets."""
