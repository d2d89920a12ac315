"""Similar-case search for the active image, and its gallery."""
