"""The command line. A command parses, calls the API and returns what to print."""

import gc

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
    viewing,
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
    "viewing",
]


def program() -> None:
    """The command as a whole process, which can spare the garbage collector most of its work."""
    gc.set_threshold(100_000)
    try:
        main(prog_name="evalledger")
    finally:
        gc.freeze()
