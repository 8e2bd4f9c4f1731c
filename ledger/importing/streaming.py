"""Other tools' JSON, read through a window so that a large log is never in memory whole.

The standard decoder parses each value that fits the window. The streaming parsers that there are
refuse bare NaN or half a surrogate pair, and real logs hold both.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.model import MAX_SAFE_INTEGER
from evalledger.importing.spool import Spool, Spooled

AS_WRITTEN = "Use the file as the tool wrote it."
WINDOW = 2**21
_LONGEST_SAFE_LITERAL = len(str(-MAX_SAFE_INTEGER))
_LONGEST_BARE_WORD = 24
_TOKEN = re.compile(r"[^ \t\r\n]")

# The keys that lead to a value, with `*` for any member.
Place = tuple[str, ...]


def _integer(literal: str) -> int | str:
    """An integer that other readers would round is kept as its digits."""
    if len(literal) <= _LONGEST_SAFE_LITERAL and abs(number := int(literal)) <= MAX_SAFE_INTEGER:
        return number
    return literal


_DECODER = json.JSONDecoder(parse_int=_integer)


def parse_values(pieces: Iterable[str], long: Iterable[Place] = ()) -> Iterator[Any]:
    """The one value of a JSON file, or each value of a JSON Lines file.

    An array at one of the `long` places comes as a `Spooled` list if it does not fit the window.
    """
    window = _Window(iter(pieces))
    while opening := window.peek():
        try:
            yield window.value(list(long))
        except RecursionError:
            raise InputError("BAD_JSON", "it is nested too deeply", AS_WRITTEN) from None
        except json.JSONDecodeError as error:
            line, rest = window.lines_before + error.lineno, error.doc[error.pos :].rstrip()
            is_cut = error.msg.startswith("Unterminated") or (
                len(rest) < _LONGEST_BARE_WORD and not re.search(r"[\s\]}]", rest)
            )
            if is_cut and opening in "{[":
                raise InputError(
                    "TRUNCATED_FILE",
                    f"line {line}: the JSON is truncated, and ends in mid-value",
                    "Copy the file again, or wait until the tool has finished writing it.",
                ) from error
            raise InputError(
                "BAD_JSON", f"line {line}: not valid JSON: {error.msg}", AS_WRITTEN
            ) from error


class _Window:
    def __init__(self, pieces: Iterator[str]) -> None:
        self.lines_before = 0
        self._pieces = pieces
        self._text, self._at, self._is_last = "", 0, False

    @cached_property
    def _spool(self) -> Spool:
        return Spool()

    def _fill(self, size: int) -> None:
        """Drop what has been read, and have at least `size` characters ahead."""
        self.lines_before += self._text.count("\n", 0, self._at)
        parts = [self._text[self._at :]]
        size -= len(parts[0])
        while size > 0 and not self._is_last:
            piece = next(self._pieces, None)
            self._is_last = piece is None
            parts.append(piece or "")
            size -= len(parts[-1])
        self._text, self._at = "".join(parts), 0

    def peek(self) -> str:
        """The next character that is no white space, if there is one."""
        while not (found := _TOKEN.search(self._text, self._at)) and not self._is_last:
            self._at = len(self._text)
            self._fill(WINDOW)
        self._at = found.start() if found else len(self._text)
        return found[0] if found else ""

    def _take(self, allowed: str) -> str:
        if not (found := self.peek()) or found not in allowed:
            raise json.JSONDecodeError(f"Expecting {allowed[0]!r}", self._text, self._at)
        self._at += 1
        return found

    def value(self, long: list[Place]) -> Any:
        """`long` are the places below this value."""
        opening = self.peek()
        if len(self._text) - self._at < WINDOW // 2 and not self._is_last:
            self._fill(WINDOW)
        while True:
            # This near the end, a word or a number may go on in the next piece.
            sure = len(self._text) - _LONGEST_BARE_WORD
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                if self._is_last or end < sure:
                    self._at = end
                    return value
            except json.JSONDecodeError as error:
                if self._is_last or (error.pos < sure and not error.msg.startswith("Unterminated")):
                    raise
            if opening == "{" and any(long):
                return self._object(long)
            if opening == "[" and long:
                members = (self.value(_below(long, "*")) for _ in self._members("]"))
                return Spooled(self._spool, members) if () in long else list(members)
            self._fill(WINDOW + 2 * (len(self._text) - self._at))

    def _members(self, closing: str) -> Iterator[None]:
        self._at += 1
        if self.peek() == closing:
            self._at += 1
            return
        yield
        while self._take("," + closing) == ",":
            yield

    def _object(self, long: list[Place]) -> dict[str, Any]:
        members = {}
        for _ in self._members("}"):
            self._take('"')
            self._at -= 1
            key = self.value([])
            self._take(":")
            members[key] = self.value(_below(long, key))
        return members


def _below(long: list[Place], key: str) -> list[Place]:
    """Nothing in a spooled array is spooled in its turn."""
    if key == "*" and () in long:
        return []
    return [place[1:] for place in long if place[:1] in ((key,), ("*",))]
