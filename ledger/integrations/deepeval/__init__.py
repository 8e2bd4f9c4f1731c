"""DeepEval: its test runs."""
