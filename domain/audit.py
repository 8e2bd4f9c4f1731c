"""The full check of a log: every event, link, piece of content and tree node, against the root.

The audit does no I/O and keeps one head for each stream. It goes on past a fault, and builds chain
and tree from the *stored* hashes, so that one edit is reported once and in its own place. Chains
and tree are checked apart, so that each can have a core.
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


class TreeAudit:
    """That the stored hashes make the stored nodes, and the signed root."""

    def __init__(self, size: int, root: bytes, frontier: Frontier) -> None:
        self._size, self._root = size, root
        self._frontier = frontier

    def add(self, rows: Sequence[StoredRow], nodes: StoredNodes) -> Problem | None:
        leaves = [row[5] for row in rows[: self._size - self._frontier.size]]
        for level, first, computed in self._frontier.extend(leaves):
            if (stored := nodes.get(level, computed)) != computed:
                same = [left == right for left, right in zip(stored, computed, strict=False)]
                start = (first + [*same, False].index(False)) << level
                message = f"{_events(start, start + (1 << level))}: the stored tree disagrees"
                return Problem(code="TREE_CHANGED", message=message, index=start)
        return None

    def finish(self) -> list[Problem]:
        message = f"the {self._size} events do not hash to the signed root"
        is_right = self._frontier.root() == self._root
        return [] if is_right else [Problem(code="WRONG_ROOT", message=message)]


class ChainAudit:
    """That each event has its stored hash and its content, and follows the one before it."""

    def __init__(self, start: int, size: int, erased: dict[str, set[int]]) -> None:
        """From a `start` that is not 0, a stream's head goes in `heads` before its rows."""
        self.problems: list[Problem] = []
        self.heads: dict[str, tuple[int, bytes]] = {}
        self.firsts: dict[str, Entry] = {}
        self.events = self._next_index = start
        self._size = size
        self._erased = erased

    def add(self, rows: Sequence[StoredRow], in_tree: Problem | None) -> None:
        """Check the next rows, in the order of their indexes. `in_tree` is the tree's finding."""
        heads, empty = self.heads, Head()
        # One comparison passes a sound event; `_explain` sorts out all the others.
        for row in rows:
            _, stream, position, name, state, stored_hash, salted = row
            last, previous = heads.get(stream, empty)
            content = None if salted is None else commitment(salted)
            if not (
                last
                and position == last + 1
                and leaf_hash(state) == stored_hash
                and has_header(state, stream, position, name, previous, content)
            ):
                self._explain(row, Head(last, previous))
            heads[stream] = (position if type(position) is int else last + 1, stored_hash)
        self._check_indexes([row[0] for row in rows])
        if in_tree and not self.problems:  # Else it is only a consequence of those.
            self.problems.append(in_tree)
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

    def finish(self) -> list[Problem]:
        size = self._size
        if self._next_index > size:
            span = _events(size, self._next_index)
            self._report("UNSIGNED_EVENTS", f"{span}: added after the signed checkpoint", size)
        elif self._next_index < size:
            self._report_missing(self._next_index, size)
        return self.problems

    def _report_missing(self, start: int, stop: int) -> None:
        self._report("MISSING_EVENT", f"{_events(start, stop)}: missing", start)

    def _report(
        self,
        code: str,
        message: str,
        index: int,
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
