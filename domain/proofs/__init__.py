"""The wire formats that others can check without this package."""
