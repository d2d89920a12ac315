"""Sources of cases. Each source produces `SourceEntry` objects and never accesses a library."""
