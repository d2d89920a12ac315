"""Reading of user-supplied case tables and point tables."""
