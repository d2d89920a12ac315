"""The image viewer: hanging, zoom, windowing, overlays and interactive tools."""
