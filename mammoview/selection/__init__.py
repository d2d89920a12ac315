"""Feature-selection methods."""
