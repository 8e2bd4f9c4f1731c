"""Any table of results, by a mapping of its columns."""
