"""The routing suites."""
