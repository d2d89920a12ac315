"""Opening, building and editing of case libraries."""
