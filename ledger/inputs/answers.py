"""A run's answers by case and repeat, held so that long outputs cannot fill the memory."""

import pickle
import weakref
from collections.abc import Iterator, Mapping, Sequence
from io import SEEK_END
from tempfile import SpooledTemporaryFile
from typing import Any

from evalledger.domain.model import maker
from evalledger.domain.trials import Answer

# Every attempt at one trial, of which the last is its answer.
Attempts = Sequence[Answer]
Key = tuple[str, int]
# Attempts as plain tuples if they are short, and else pickled. Both pass quickly between processes.
Packed = list[tuple[Any, ...]] | bytes

_SHORT_OUTPUT = 1000
_MOST_BYTES_IN_MEMORY = 2**25
_new_answer = maker(Answer)


def pack(attempts: Attempts) -> Packed:
    last = attempts[-1]
    if type(last.output) is str and len(last.output) < _SHORT_OUTPUT and not last.steps:
        return list(map(tuple, attempts))
    return pickle.dumps(attempts)


class Answers(Mapping[Key, Attempts]):
    """Past a limit, the long ones go to a private file that has no name."""

    def __init__(self) -> None:
        self._held: dict[Key, list[tuple[Any, ...]] | slice] = {}
        self._spool = SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    def add(self, key: Key, packed: Packed) -> None:
        if isinstance(packed, list):
            self._held[key] = packed
            return
        start = self._spool.seek(0, SEEK_END)
        self._held[key] = slice(start, start + self._spool.write(packed))
        self._spool.flush()

    def __getitem__(self, key: Key) -> Attempts:
        if not isinstance(held := self._held[key], slice):
            return list(map(_new_answer, held))
        self._spool.seek(held.start)
        attempts: Attempts = pickle.loads(self._spool.read(held.stop - held.start))
        return attempts

    def __contains__(self, key: object) -> bool:
        return key in self._held

    def __iter__(self) -> Iterator[Key]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)
