"""Feature extraction, feature spaces and distance calibration, shared by library builds and searches."""
