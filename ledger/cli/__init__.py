"""The command line. A command parses, calls the API and returns what to print."""

from evalledger.cli import (
    comparing,
    configuration,
    deciding,
    demo,
    erasing,
    evidence,
    importing,
    investigation,
    keys,
    maintenance,
    recording,
    reports,
    runs,
)
from evalledger.cli.app import main

__all__ = [
    "comparing",
    "configuration",
    "deciding",
    "demo",
    "erasing",
    "evidence",
    "importing",
    "investigation",
    "keys",
    "main",
    "maintenance",
    "recording",
    "reports",
    "runs",
]
