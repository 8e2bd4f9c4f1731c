"""DepVerdict: its reports and records, read and written."""
