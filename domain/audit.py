"""The full check of a log: every event, link, piece of content and tree node, against the root.

The audit does no I/O and keeps one head for each stream. It goes on past a fault, and builds chain
and tree from the *stored* hashes, so that one edit is reported once and in its own place.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import Field

from evalledger.domain.entries import Entry, Head, commitment, has_header
from evalledger.domain.errors import EvidenceError
from evalledger.domain.events import ContentErased, Readmitted
from evalledger.domain.model import Model
from evalledger.domain.proofs.merkle import Frontier, leaf_hash

MAX_PROBLEMS = 100

# index, stream, position, name, state, hash, salted content; any of them may be of any type.
StoredRow = Sequence[Any]
# For each level that is stored, the stored nodes that some rows complete.
StoredNodes = Mapping[int, list[bytes]]


class Problem(Model):
    code: str
    message: str
    index: int | None = None
    stream: str | None = None
    position: int | None = None
    hint: str | None = Field(None, exclude=True)

    @classmethod
    def of(cls, error: EvidenceError) -> "Problem":
        return cls(code=error.code, message=error.message, hint=error.hint)


def erased_positions(erasures: Iterable[Entry]) -> dict[str, set[int]]:
    erased = defaultdict(set)
    for entry in erasures:
        if not entry.is_a(Readmitted):
            event = entry.event_of(ContentErased)
            erased[event.stream].update(event.positions)
    return dict(erased)


class Audit:
    def __init__(
        self,
        size: int,
        root: bytes,
        erased: dict[str, set[int]],
        frontier: Frontier,
    ) -> None:
        """From a `frontier` that is not empty, a stream's head goes in `heads` before its rows."""
        self.problems: list[Problem] = []
        self.heads: dict[str, tuple[int, bytes]] = {}
        self.firsts: dict[str, Entry] = {}
        self.events = self._next_index = frontier.size
        self._size, self._root = size, root
        self._erased = erased
        self._frontier = frontier

    def add(self, rows: Sequence[StoredRow], nodes: StoredNodes) -> None:
        """Check the next rows, which come in the order of their indexes."""
        heads, empty = self.heads, Head()
        # One comparison passes a sound event; `_explain` sorts out all the others.
        for expected_index, row in enumerate(rows, self._next_index):
            index, stream, position, name, state, stored_hash, salted = row
            last, previous = heads.get(stream, empty)
            content = None if salted is None else commitment(salted)
            if not (
                last
                and index == expected_index
                and position == last + 1
                and leaf_hash(state) == stored_hash
                and has_header(state, stream, position, name, previous, content)
            ):
                self._explain(row, Head(last, previous))
            heads[stream] = (position if type(position) is int else last + 1, stored_hash)
        self._check_indexes([row[0] for row in rows])
        self._check_nodes([row[5] for row in rows[: max(0, self._size - self.events)]], nodes)
        self.events += len(rows)

    def _explain(self, row: StoredRow, previous: Head) -> None:
        index, stream, position, name, state, stored_hash, salted = row
        entry = Entry(stream, position, name, state, salted)
        self.firsts.setdefault(stream, entry)
        try:
            if leaf_hash(state) != stored_hash:
                raise EvidenceError("EVENT_CHANGED", f"{entry.place} does not match its hash")
            if entry.check_link(previous) and position not in self._erased.get(stream, ()):
                raise lost_content(entry)
        except EvidenceError as error:
            position = position if type(position) is int else None
            self._report(error.code, f"event {index}: {error}", index, str(stream), position)

    def _check_indexes(self, indexes: list[int]) -> None:
        if indexes != list(range(self._next_index, self._next_index + len(indexes))):
            for index in indexes:
                if index > self._next_index:
                    self._report_missing(self._next_index, index)
                self._next_index = index + 1
        self._next_index = indexes[-1] + 1

    def _check_nodes(self, leaves: list[bytes], nodes: StoredNodes) -> None:
        for level, first, computed in self._frontier.extend(leaves):
            stored = None if self.problems else nodes.get(level)
            if stored is not None and stored != computed:
                same = [left == right for left, right in zip(stored, computed, strict=False)]
                start = (first + [*same, False].index(False)) << level
                span = _events(start, start + (1 << level))
                self._report("TREE_CHANGED", f"{span}: the stored tree disagrees", start)

    def finish(self) -> list[Problem]:
        size = self._size
        if self._next_index > size:
            span = _events(size, self._next_index)
            self._report("UNSIGNED_EVENTS", f"{span}: added after the signed checkpoint", size)
        elif self._next_index < size:
            self._report_missing(self._next_index, size)
        if not self.problems and self._frontier.root() != self._root:
            self._report("WRONG_ROOT", f"the {size} events do not hash to the signed root", None)
        return self.problems

    def _report_missing(self, start: int, stop: int) -> None:
        self._report("MISSING_EVENT", f"{_events(start, stop)}: missing", start)

    def _report(
        self,
        code: str,
        message: str,
        index: int | None,
        stream: str | None = None,
        position: int | None = None,
    ) -> None:
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(
                Problem(code=code, message=message, index=index, stream=stream, position=position)
            )


def lost_content(entry: Entry) -> EvidenceError:
    return EvidenceError(
        "CONTENT_MISSING", f"the content of {entry.place} is gone, and no erasure records it"
    )


def _events(start: int, stop: int) -> str:
    return f"event {start}" if stop == start + 1 else f"events {start} to {stop - 1}"
