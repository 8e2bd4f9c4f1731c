"""Other tools' files. Their JSON is read as those tools write it, bare NaN included."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.files.text import read_json, text_pieces
from evalledger.files.unpacking import unreadable
from evalledger.importing.streaming import AS_WRITTEN, parse_values

__all__ = ["AS_WRITTEN", "SourceFile"]

_START_BYTES = 2**16
# Where some tool's log has an array that grows with its samples.
_LONG = [
    ("samples",),
    ("samples", "*"),
    ("reductions", "*", "samples"),
    ("results",),
    ("results", "results"),
    ("table", "body"),
    ("results", "table", "body"),
    ("config", "tests"),
]
# A member that the start of some log has.
_LOG_MARK = re.compile(
    rb'"(?:eval|evalId|results|promptIdx|doc_id|schema_version|qualification\w*)"\s*:'
)


@dataclass
class SourceFile:
    path: Path
    #: Whether the user named it, rather than a folder that holds it.
    is_named: bool = False
    has_more: bool = False

    @cached_property
    def digest(self) -> str:
        with self.path.open("rb") as file:
            return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()

    @cached_property
    def start(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                return file.read(_START_BYTES)
        except OSError as error:
            raise unreadable(self.path, error) from error

    @property
    def is_zip(self) -> bool:
        return self.start.startswith(b"PK")

    @property
    def looks_like_a_log(self) -> bool:
        """For a file that cannot be parsed, which is then damaged rather than foreign."""
        return self.path.suffix.lower() == ".eval" or _LOG_MARK.search(self.start) is not None

    def values(self) -> Iterator[Any]:
        try:
            yield from parse_values(text_pieces(self.path), _LONG)
        except InputError as error:
            if error.code not in ("BAD_JSON", "TRUNCATED_FILE"):
                raise
            raise error.at(self.path) from error

    @cached_property
    def first(self) -> dict[str, Any]:
        """The file's object, or that of its first line. Empty if it starts with anything else."""
        values = self.values()
        first = None if self.is_zip else next(values, None)
        if not isinstance(first, dict):
            return {}
        self.has_more = next(values, None) is not None
        return first

    def document(self) -> dict[str, Any]:
        """The object of a file that must hold nothing else."""
        if self.first and self.has_more:
            raise InputError(
                "BAD_JSON", f"{self.path}: more follows the end of the log", AS_WRITTEN
            )
        return self.first

    @cached_property
    def json(self) -> Any:
        """Parsed strictly, for a format whose digests cover the parsed value."""
        return read_json(self.path)
