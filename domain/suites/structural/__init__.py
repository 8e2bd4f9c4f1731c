"""The structural suites."""
