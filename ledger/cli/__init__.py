"""The command line. A command parses, calls the API and returns what to print."""

from evalledger.cli import evidence, investigation, keys, recording, runs
from evalledger.cli.app import main

__all__ = ["evidence", "investigation", "keys", "main", "recording", "runs"]
