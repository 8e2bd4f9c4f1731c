"""The imported suites."""
