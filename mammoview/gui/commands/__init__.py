"""Menu commands, one module per menu. Each declares its text, shortcuts, enabled predicate and handler."""
