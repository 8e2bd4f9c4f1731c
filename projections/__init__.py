"""Folds from verified events to summaries, verdicts and lineage. They store nothing."""
