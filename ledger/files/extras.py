"""The libraries of the `tables` extra, which load only for a file that needs them."""

from importlib import import_module
from pathlib import Path
from typing import Any

from evalledger.domain.errors import UnavailableError


def library_for(path: Path, module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UnavailableError(
            "MISSING_EXTRA",
            f"reading {path} needs the {module.partition('.')[0]} package",
            "Install evalledger with its `tables` extra, or save the file as CSV UTF-8.",
        ) from error
