"""Runs that another tool scored: its figures, recomputed from its scores by its conventions."""

from evalledger.domain.suites.imported.suite import restore

__all__ = ["restore"]
