"""The growing end of the log, and what a writer knows of the stretch that it has added."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from evalledger.domain.entries import Head
from evalledger.domain.proofs.merkle import Frontier
from evalledger.store.tables import Tables


class Extent(NamedTuple):
    """A log's first `size` events, by their root."""

    size: int
    root: bytes


class Turn(NamedTuple):
    """The notification that ends a stream's consecutive events, with its leaf hash for a state."""

    id: int
    originator_id: str
    originator_version: int
    hash: bytes


def turns_in(rows: Sequence[Sequence[Any]], first_id: int) -> list[Turn]:
    """`rows` are consecutive, with the stream, position and hash where the tables have them."""
    ends = [number for number, (row, after) in enumerate(pairwise(rows)) if row[1] != after[1]]
    return [
        Turn(first_id + number, rows[number][1], rows[number][2], rows[number][5])
        for number in (*ends, len(rows) - 1)
    ]


@dataclass
class Growth:
    """Consecutive events that this process wrote. `bases` are the heads that it built on."""

    start: Extent
    end: Extent
    bases: dict[str, Head] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)

    def add(self, turns: list[Turn]) -> None:
        if self.turns and self.turns[-1].originator_id == turns[0].originator_id:
            self.turns.pop()
        self.turns += turns

    def join(self, later: "Growth") -> None:
        self.end, self.bases = later.end, later.bases | self.bases
        self.add(later.turns)


@dataclass
class Tip:
    """One write transaction. `heads` must hold the proven head of each stream that is added to."""

    tables: Tables
    growth: Growth
    frontier: Frontier = field(default_factory=Frontier)
    heads: dict[str, Head] = field(default_factory=dict)
