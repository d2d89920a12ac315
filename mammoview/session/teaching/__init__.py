"""Practice rounds on library cases: sampling, grading and saved results."""
