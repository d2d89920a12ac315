"""Detection of candidate masses and calcifications."""
