"""promptfoo: its results."""
