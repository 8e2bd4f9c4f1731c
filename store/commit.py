"""One transaction that appends: events, content, tree nodes and the checkpoint that signs them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from eventsourcing.application import Application

from evalledger.domain.entries import FORMAT, Formatted, Head, content_size
from evalledger.domain.events import Event
from evalledger.domain.model import maker
from evalledger.domain.paging import in_pages
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.keys import SigningKey
from evalledger.store.mapper import Placed
from evalledger.store.snapshot import Snapshot, Store
from evalledger.store.tables import Tables
from evalledger.store.tip import Growth, Tip

# More live models than this would keep the garbage collector busy.
_EVENTS_PER_SAVE = 256

# A `Draft`, whose event may be formatted already.
Storable = tuple[str, Event | Formatted, bytes | None]
_new_placed = maker(Placed)


class _Page(NamedTuple):
    """To `save`, an aggregate with pending events. It inspects each argument, which is slow."""

    events: list[Placed]
    id: str = "page"

    def collect_events(self) -> list[Placed]:
        return self.events


class Commit(Snapshot):
    """Reads see what has been added. `key` signs at the end, and a rotation replaces it."""

    key: SigningKey

    def __init__(
        self, tables: Tables, store: Store, checkpoint: Checkpoint, app: Application[str]
    ) -> None:
        super().__init__(tables, store, checkpoint)
        self.tip = Tip(tables, Growth(self.extent, self.extent))
        self._app = app

    def head(self, stream: str) -> Head:
        if stream not in self.tip.heads:
            self.tip.heads[stream] = super().head(stream)
        return self.tip.heads[stream]

    def add(self, drafts: Iterable[Storable]) -> None:
        """Append, a page at a time, so that a generator of any length takes bounded memory."""
        for page in in_pages(drafts, content_size, _EVENTS_PER_SAVE):
            self._save(self._placed(page))

    def _placed(self, drafts: list[Storable]) -> list[Placed]:
        last = {stream: self.head(stream).position for stream in {draft[0] for draft in drafts}}
        events = []
        for stream, event, content in drafts:
            position = last[stream] = last[stream] + 1
            events.append(_new_placed((stream, position, event, content)))
        return events

    def save(self, events: list[Placed]) -> None:
        """Append events that already have their positions."""
        for event in events:
            self.head(event.originator_id)
        self._save(events)

    def _save(self, events: list[Placed]) -> None:
        pending: Any = events[0] if len(events) == 1 else _Page(events)
        self._app.save(pending, tip=self.tip)
        self._grown()

    def _grown(self) -> None:
        self._own = self.tip.growth
        self.size, self.root = self._own.end
        self.is_surveyed = False
        self._forget_catalog()

    def copy(self, source: Snapshot) -> None:
        """Fill empty tables with the events of `source`, under its checkpoint, and audit them."""
        for page in source.tables.pages():
            events = [(row[0] + 1, *row[1:6]) for row in page]
            contents = [(row[0] + 1, row[6]) for row in page if row[6] is not None]
            self._recorder.insert_chained(self.tip, events, contents)
        self._grown()
        self.tables.insert("ledger_head", [(FORMAT, source.checkpoint.note)])
        self.checkpoint = source.checkpoint
        self.size, self.root = source.extent
        self.audit()

    def seal(self) -> Checkpoint:
        if self.size > self.checkpoint.size:
            self.checkpoint = self._recorder.sign(self.tip, self.key)
        return self.checkpoint
