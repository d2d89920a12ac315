"""De-identification of exports and library cases: `pixels` for images, `scrubbing` for text."""
