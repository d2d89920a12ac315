"""Read the annotations in presentation states and structured reports."""
