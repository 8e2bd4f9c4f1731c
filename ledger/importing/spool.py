"""A temporary file for what a large log holds, so that memory does not grow with its text."""

import pickle
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from evalledger.domain.errors import UnavailableError

T = TypeVar("T")
_MOST_IN_MEMORY = 2**23


class Spool:
    """The file has no name, so nothing else reads it, and it goes when the process does."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY)  # noqa: SIM115
        self._size = 0
        weakref.finalize(self, _discard, self._file)

    def put(self, value: Any) -> int:
        place = self._size
        try:
            self._file.seek(place)
            self._size += self._file.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
            self._file.flush()
        except OSError as error:
            raise UnavailableError(
                "DISK_FULL",
                f"a large log needs room in {tempfile.gettempdir()}: {error.strerror}",
                "Free some, or set TMPDIR to another folder.",
            ) from error
        return place

    def get(self, place: int) -> Any:
        self._file.seek(place)
        return pickle.load(self._file)


def _discard(file: Any) -> None:
    with suppress(OSError):
        file.close()


class Spooled(Sequence[T]):
    """A list that only grows. Each read gives a new copy of the member."""

    def __init__(self, spool: Spool, members: Iterable[T] = ()) -> None:
        self._spool, self._places = spool, array("q")
        self.extend(members)

    def append(self, member: T) -> None:
        self._places.append(self._spool.put(member))

    def extend(self, members: Iterable[T]) -> None:
        self._places.extend(map(self._spool.put, members))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        member: T = self._spool.get(self._places[index])
        return member

    def __iter__(self) -> Iterator[T]:
        return map(self._spool.get, self._places)


#: The types that an array of a log can have.
ARRAYS = (list, Spooled)
