"""One transaction that appends: events, content, tree nodes and the checkpoint that signs them."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice

from evalledger.domain import streams
from evalledger.domain.entries import (
    FORMAT,
    SALT_SIZE,
    Draft,
    Head,
    check_content_size,
    commitment,
    format_data,
    format_entry,
    header,
)
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.keys import SigningKey
from evalledger.domain.proofs.merkle import Frontier, leaf_hash
from evalledger.store.recorder import LedgerRecorder
from evalledger.store.snapshot import Snapshot
from evalledger.store.tables import LOWEST_STORED_LEVEL, PAGE_SIZE, EventRow, Mark, Tables


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def now() -> str:
    return format_time(datetime.now(UTC))


def with_salt(content: bytes) -> bytes:
    check_content_size(content)
    return os.urandom(SALT_SIZE) + content


class Commit(Snapshot):
    """Reads see what has been added. `key` signs at the end, and a rotation replaces it."""

    key: SigningKey

    def __init__(self, tables: Tables, recorder: LedgerRecorder, checkpoint: Checkpoint) -> None:
        super().__init__(tables, recorder, checkpoint)
        self.frontier = Frontier()
        self.heads: dict[str, Head] = {}

    def head(self, stream: str) -> Head:
        if stream not in self.heads:
            self.heads[stream] = super().head(stream)
        return self.heads[stream]

    def add(self, drafts: Iterable[Draft]) -> None:
        """Append, a page at a time, so that a generator of any length takes bounded memory."""
        # As bytes at once: a page of live models would keep the garbage collector busy.
        formatted = (
            (stream, event.topic, format_data(event), content) for stream, event, content in drafts
        )
        while page := list(islice(formatted, PAGE_SIZE)):
            self._add_page(page)

    def _add_page(self, drafts: list[tuple[str, str, bytes, bytes | None]]) -> None:
        time = now().encode()
        heads: dict[str, tuple[int, bytes]] = {
            stream: self.head(stream) for stream in {draft[0] for draft in drafts}
        }
        events, contents = [], []
        for number, (stream, topic, data, content) in enumerate(drafts, self.size + 1):
            last, previous = heads[stream]
            committed = None
            if content is not None:
                salted = with_salt(content)
                committed = commitment(salted)
                contents.append((number, salted))
            state = format_entry(header(stream, last + 1, topic, previous, committed), time, data)
            leaf = leaf_hash(state)
            heads[stream] = (last + 1, leaf)
            events.append((number, stream, last + 1, topic, state, leaf))

        self._store(events, contents)
        if streams.ERASURES in heads:
            self.tables.add_mark(Mark("erased", self.size))
        self.heads.update((stream, Head(*head)) for stream, head in heads.items())

    def _store(self, events: list[EventRow], contents: list[tuple[int, bytes]]) -> None:
        self._recorder.insert_events(events, tables=self.tables)
        self.tables.insert("contents", contents)
        nodes = [
            (level, number, node)
            for level, first, hashes in self.frontier.extend([event[-1] for event in events])
            if level >= LOWEST_STORED_LEVEL
            for number, node in enumerate(hashes, first)
        ]
        self.tables.insert("tree_nodes", nodes)
        self.size, self.root = self.frontier.size, self.frontier.root()
        self._audit = None

    def copy(self, source: Snapshot) -> None:
        """Fill empty tables with the events of `source`, under its checkpoint, and audit them."""
        for page in source.tables.pages():
            events = [(row[0] + 1, *row[1:6]) for row in page]
            self._store(events, [(row[0] + 1, row[6]) for row in page if row[6] is not None])
        self.tables.insert("ledger_head", [(FORMAT, source.checkpoint.note)])
        self.checkpoint = source.checkpoint
        self.audit()
        for stream in self.streams(streams.RUNS):
            if outcome := source.tables.cached_outcome(stream):
                self.tables.cache_outcome(stream, outcome)

    def seal(self) -> Checkpoint:
        if self.size > self.checkpoint.size:
            self.checkpoint = Checkpoint.sign(self.size, self.root, self.key)
            self.tables.set_checkpoint(self.checkpoint.note)
        return self.checkpoint
