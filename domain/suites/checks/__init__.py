"""Suites made of checks: those of suite files, of plug-ins and of the Python recorder."""

from evalledger.domain.suites.checks.suite import restore

__all__ = ["restore"]
