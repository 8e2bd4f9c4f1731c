"""The catalog: a projection of the notification log that says what a ledger holds, and all of it.

It has the head of every stream, the runs in order, and which runs have which keys. It is fed only
with events that were audited or that this process wrote, so what it does not list does not exist.
Its tables are cut into pages by a hash of the name, and a question reads only the pages it needs.
"""

import json
from bisect import insort
from collections.abc import Callable, Collection, Iterable
from hashlib import sha256
from typing import Any, NamedTuple
from zlib import crc32

from eventsourcing.persistence import IntegrityError, Tracking, TrackingRecorder
from eventsourcing.projection import Projection

from evalledger.domain import streams
from evalledger.domain.entries import Head
from evalledger.domain.evidence import Evidence, RunKey
from evalledger.store.catalog_file import CatalogFile, NewRows
from evalledger.store.tip import Extent, Turn

APPLICATION = "ledger"

_PAGES_PER_TABLE = 256
# By stream: its head's position and hash, and the ID of its first turn.
_HEADS = "heads"
# By run's stream: its number in `_RUNS`, and the digests of its keys.
_KEYS = "keys"
# By digest of a key: the numbers of the runs that have it.
_HOLDERS = "holders"
# One page: the runs' streams, oldest first.
_RUNS = "runs"
# The key of a run whose keys could not be worked out. They are tried again for every question.
_UNREADABLE = ""
_NO_HEAD = Head()


class Indexing(NamedTuple):
    """`keys_of` reads a run's events only. `version` changes whenever what is kept would."""

    keys_of: Callable[[Evidence, str], Collection[RunKey]]
    version: Callable[[], str]


def _digest(key: RunKey) -> str:
    return sha256(json.dumps(key).encode()).hexdigest()[:32]


def _page_of(table: str, name: str) -> str:
    return f"{table} {crc32(name.encode(errors='replace')) % _PAGES_PER_TABLE}"


class Catalog(TrackingRecorder):
    """Changes stay in memory until `save`. Any reading may raise `Doubt`."""

    def __init__(self, file: CatalogFile) -> None:
        self.file = file
        self._position, self.root = file.extent
        #: The runs that have grown since their keys were worked out.
        self.grown: set[str] = set()
        self._pages: dict[str, Any] = {}
        self._changed: set[str] = set()

    @property
    def extent(self) -> Extent:
        return Extent(self._position, self.root)

    def max_tracking_id(self, application_name: str) -> int | None:
        return self._position or None

    def insert_tracking(self, tracking: Tracking) -> None:
        if self.has_tracking_id(tracking.application_name, tracking.notification_id):
            raise IntegrityError(f"notification {tracking.notification_id} was processed before")
        self._position = tracking.notification_id

    def _page(self, name: str) -> Any:
        if (page := self._pages.get(name)) is None:
            page = self._pages[name] = self.file.page(name) or ([] if name == _RUNS else {})
        return page

    def _get(self, table: str, name: str) -> Any:
        return self._page(_page_of(table, name)).get(name)

    def _set(self, table: str, name: str, value: list[Any]) -> None:
        self._changed.add(page := _page_of(table, name))
        self._page(page)[name] = value

    def head(self, stream: str) -> Head:
        found = self._get(_HEADS, stream)
        return Head(found[0], bytes.fromhex(found[1])) if found else _NO_HEAD

    def in_order(self, names: Iterable[str]) -> list[str]:
        """Those of the streams that exist, oldest first."""
        return [name for _, name in sorted(self._births(names))]

    def _births(self, names: Iterable[str]) -> Iterable[tuple[int, str]]:
        return ((found[2], name) for name in names if (found := self._get(_HEADS, name)))

    def streams(self, prefix: str) -> list[str]:
        if prefix == streams.RUNS:
            return list(self._page(_RUNS))
        pages = [name for name in {*self.file.names, *self._pages} if name.startswith(_HEADS)]
        every = (stream for name in pages for stream in self._page(name))
        return self.in_order(stream for stream in every if stream.startswith(prefix))

    def move(self, stream: str, head: Head, tracking: Tracking) -> None:
        self.insert_tracking(tracking)
        known = self._get(_HEADS, stream)
        born = known[2] if known else tracking.notification_id
        self._set(_HEADS, stream, [head.position, head.hash.hex(), born])
        if stream.startswith(streams.RUNS):
            self.grown.add(stream)
            if not known:
                runs = self._page(_RUNS)
                self._set(_KEYS, stream, [len(runs), []])
                runs.append(stream)
                self._changed.add(_RUNS)

    def set_keys(self, stream: str, keys: Collection[RunKey] | None) -> None:
        """None for a run whose keys cannot be worked out."""
        number, before = self._get(_KEYS, stream)
        after = {_UNREADABLE} if keys is None else set(map(_digest, keys))
        for digest in after.symmetric_difference(before):
            holders = self._get(_HOLDERS, digest) or []
            if digest in after:
                insort(holders, number)
            else:
                holders.remove(number)
            self._set(_HOLDERS, digest, holders)
        self._set(_KEYS, stream, [number, sorted(after)])
        self.grown.discard(stream)

    def _holders(self, digests: Iterable[str]) -> list[str]:
        numbers = {number for digest in digests for number in self._get(_HOLDERS, digest) or ()}
        runs = self._page(_RUNS) if numbers else []
        return [runs[number] for number in sorted(numbers)]

    def unreadable(self) -> list[str]:
        return self._holders([_UNREADABLE])

    def find(self, keys: Iterable[RunKey]) -> list[str]:
        return self._holders(map(_digest, keys))

    def save(self, rows: NewRows) -> None:
        """The position and the pages go in one transaction."""
        assert not self.grown
        if rows or self.extent != self.file.extent:
            self.file.save(self.extent, {name: self._pages[name] for name in self._changed}, rows)


class CatalogProjection(Projection[Catalog]):
    """Only a stream's head matters, so of its consecutive notifications it is given the last."""

    name = "catalog"

    def process_event(self, domain_event: Turn, tracking: Tracking) -> None:
        head = Head(domain_event.originator_version, domain_event.hash)
        self.view.move(domain_event.originator_id, head, tracking)

    def follow(self, turns: Iterable[Turn]) -> None:
        for turn in turns:
            self.process_event(turn, Tracking(APPLICATION, turn.id))
