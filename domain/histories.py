"""What a reader keeps of a signed log, so that other evidence of it can be held against that.

A checkpoint is not enough: it contradicts only another of the same size. So a *history* also has
the tree's hashes as far as they were shown, the events that say whose keys may sign, and the event
that concluded each run. It holds no content.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import orjson

from evalledger.domain import streams
from evalledger.domain.authority import Authority
from evalledger.domain.entries import Entry
from evalledger.domain.errors import EvidenceError
from evalledger.domain.events import KeyRetired, RunConcluded
from evalledger.domain.model import Count, Model
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.encoding import format_base64, parse_base64
from evalledger.domain.proofs.keys import VerifierKey
from evalledger.domain.proofs.merkle import Span, leaf_hash
from evalledger.domain.proofs.partial_tree import PartialTree


class Conclusion(NamedTuple):
    """A run's last event, and its index in the log."""

    at: int
    state: bytes


class HistoryRecord(Model):
    """A history, less its leaves, as it is stored and shown to others. Bytes are in base64."""

    checkpoint: str
    ledger_events: list[str]
    hashes: list[tuple[Count, Count, str]]
    conclusions: list[tuple[Count, str]]


class History:
    def __init__(self, checkpoint: Checkpoint, ledger_events: Iterable[Entry]) -> None:
        self.checkpoint, self.size = checkpoint, checkpoint.size
        self.ledger_events = list(ledger_events)
        self.tree = PartialTree(checkpoint.size, checkpoint.root)
        self.conclusions: dict[str, Conclusion] = {}

    @cached_property
    def authority(self) -> Authority:
        return Authority.fold(self.ledger_events)

    @cached_property
    def signer(self) -> VerifierKey:
        return self.checkpoint.signer(self.authority.keys)

    @property
    def is_complete(self) -> bool:
        return self.tree.known_leaves == self.size

    def is_of_same_ledger(self, other: "History") -> bool:
        """Whether one key vouches for both. Anyone can use an origin, or list another's key."""
        ours, theirs = (each.authority.ancestry(each.signer) for each in (self, other))
        return self.checkpoint.origin == other.checkpoint.origin and not set(ours).isdisjoint(
            theirs
        )

    def retirement_of(self, key: VerifierKey) -> range:
        """The indexes at which the event that retired this key can be."""
        retiring = next(
            entry
            for entry in self.ledger_events
            if entry.is_a(KeyRetired) and VerifierKey.parse(entry.event_of(KeyRetired).key) == key
        )
        if (index := self.tree.index_of(leaf_hash(retiring.state))) is not None:
            return range(index, index + 1)
        return range(self.tree.index_of(self.authority.head.hash) or self.size)

    def absorb(self, others: Iterable["History"]) -> list["History"]:
        """Learn all that is known of those that this one extends. Returns them."""
        extended = []
        # The largest first, since what it knows can link the smaller ones.
        for other in sorted(others, key=lambda each: -each.size):
            if self.tree.extends(other.tree):
                self.tree.absorb(other.tree)
                self.conclusions = other.conclusions | self.conclusions
                extended.append(other)
        return extended

    def record(self, around: Span | None = None, runs: Collection[str] = ()) -> HistoryRecord:
        """With `around`, it has only that span's hash, and the conclusions of those streams."""
        kept = [each for name, each in self.conclusions.items() if around is None or name in runs]
        return HistoryRecord(
            checkpoint=self.checkpoint.note.decode(),
            ledger_events=[format_base64(entry.state) for entry in self.ledger_events],
            hashes=[(*span, format_base64(h)) for span, h in self.tree.outline(around).items()],
            conclusions=[(index, format_base64(state)) for index, state in sorted(kept)],
        )

    @classmethod
    def of(cls, record: HistoryRecord, leaves: bytes = b"") -> "History":
        """Raises unless the hashes and conclusions are the checkpoint's. `leaves` are believed."""
        try:
            events = [_entry(parse_base64(each)) for each in record.ledger_events]
            history = cls(Checkpoint.parse(record.checkpoint.encode()), events)
            history.tree.learn(_parse_hashes(record.hashes))
            ends = [(index, _entry(parse_base64(state))) for index, state in record.conclusions]
        except (ValueError, LookupError, TypeError) as error:
            raise EvidenceError("BAD_PROOF", "an event or a hash is malformed") from error
        history.tree.leaves = leaves
        for index, entry in ends:
            if history.tree.hash_of((index, index + 1)) != leaf_hash(entry.state):
                raise EvidenceError("BAD_PROOF", f"event {index} is not in the signed tree")
            history.note_end(index, entry)
        return history

    def note_end(self, index: int, last: Entry) -> None:
        """`last` is proven to be at `index`, and ends its stream as far as that is shown."""
        if last.stream.startswith(streams.RUNS) and last.name == RunConcluded.topic:
            self.conclusions[last.stream] = Conclusion(index, last.state)


def _parse_hashes(hashes: Sequence[tuple[int, int, str]]) -> Mapping[Span, bytes]:
    return {(start, stop): parse_base64(text) for start, stop, text in hashes}


def _entry(state: bytes) -> Entry:
    members = orjson.loads(state)
    return Entry(str(members["stream"]), members["position"], str(members["name"]), state, None)
