"""The checks suites."""
