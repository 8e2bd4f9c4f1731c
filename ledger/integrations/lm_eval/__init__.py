"""lm-evaluation-harness: its results and samples."""
