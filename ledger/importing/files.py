"""Other tools' files. Their JSON is read as those tools write it, bare NaN included."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.model import MAX_SAFE_INTEGER
from evalledger.files.text import read_json, read_text
from evalledger.files.unpacking import unreadable

AS_WRITTEN = "Use the file as the tool wrote it."
_LONGEST_SAFE_LITERAL = len(str(-MAX_SAFE_INTEGER))
_LONGEST_BARE_WORD = 24
_START_BYTES = 2**16
_VALUE = re.compile(r"[^ \t\r\n]")
# A member that the start of some log has.
_LOG_MARK = re.compile(
    rb'"(?:eval|evalId|results|promptIdx|doc_id|schema_version|qualification\w*)"\s*:'
)


def _integer(literal: str) -> int | str:
    """An integer that other readers would round is kept as its digits."""
    if len(literal) <= _LONGEST_SAFE_LITERAL and abs(number := int(literal)) <= MAX_SAFE_INTEGER:
        return number
    return literal


_DECODER = json.JSONDecoder(parse_int=_integer)


def parse_values(text: str) -> Iterator[Any]:
    """The one value of a JSON file, or each value of a JSON Lines file."""
    end = 0
    while start := _VALUE.search(text, end):
        try:
            value, end = _DECODER.raw_decode(text, start.start())
        except RecursionError:
            raise InputError("BAD_JSON", "it is nested too deeply", AS_WRITTEN) from None
        except json.JSONDecodeError as error:
            rest = text[error.pos :].rstrip()
            is_cut = error.msg.startswith("Unterminated") or (
                len(rest) < _LONGEST_BARE_WORD and not re.search(r"[\s\]}]", rest)
            )
            if is_cut and start[0] in "{[":
                raise InputError(
                    "TRUNCATED_FILE",
                    f"line {error.lineno}: the JSON is truncated, and ends in mid-value",
                    "Copy the file again, or wait until the tool has finished writing it.",
                ) from error
            raise InputError(
                "BAD_JSON", f"line {error.lineno}: not valid JSON: {error.msg}", AS_WRITTEN
            ) from error
        yield value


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
        text = read_text(self.path)
        try:
            yield from parse_values(text)
        except InputError as error:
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
