"""The command line. A command parses, calls the API and returns what to print."""

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

# Each registers its commands as it is imported. The most used come first.
_MODULES = (
    *("runs", "recording", "deciding", "evidence", "reports", "investigation", "comparing"),
    *("importing", "viewing", "configuration", "keys", "maintenance", "erasing", "demo"),
    "routing",
)


def _with_commands(wanted: str | None = None) -> click.Group:
    """The program with the command that is `wanted`, or else with all."""
    from evalledger.cli.app import main

    for name in _MODULES:
        if wanted not in main.commands:
            import_module(f"{__name__}.{name}")
    return main


def __getattr__(name: str) -> Any:
    if name != "main":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _with_commands()


def program() -> None:
    """The command as a whole process, and so free to tune the interpreter."""
    gc.set_threshold(300_000)
    if not any(word.startswith("--target") for word in sys.argv):
        # Another package's plug-in would be slow to load, and would see all that is validated.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        _with_commands(next(iter(sys.argv[1:]), None))(prog_name="evalledger")
    finally:
        gc.freeze()
