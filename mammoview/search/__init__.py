"""Similar-case search over one or more libraries: indexing, fitting, filtering and ranking."""
