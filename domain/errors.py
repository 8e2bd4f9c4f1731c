"""Errors, grouped by what the caller does next: fix the input, distrust the evidence, or retry."""

from collections.abc import Sequence
from typing import Any, ClassVar


class LedgerError(Exception):
    """The root of every error this package raises on purpose.

    `code` is stable and meant for scripts. `result` holds whatever was established before the
    failure, such as the list of problems that a verification found.
    """

    exit_status: ClassVar[int]

    def __init__(
        self, code: str, message: str, hint: str | None = None, *, result: Any = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.message, self.hint), {"result": self.result}


class InputError(LedgerError):
    """Wrong usage or bad input. Nothing was written."""

    exit_status = 2

    def at(self, place: object) -> "InputError":
        """The same error, with the file, line or case in front of its message."""
        return InputError(self.code, f"{place}: {self.message}", self.hint)


class EvidenceError(LedgerError):
    """The evidence was checked and is wrong."""

    exit_status = 3


class UnavailableError(LedgerError):
    """The evidence could not be checked, or the storage could not be used."""

    exit_status = 4


def some_of(names: Sequence[str], most: int = 3) -> str:
    """The first few of a list that may be too long for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
