"""Search and retrieval of studies from a PACS server."""
