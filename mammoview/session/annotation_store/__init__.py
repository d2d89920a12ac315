"""Each image's annotations and corrections: undo history, schema and storage."""
