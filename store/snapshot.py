"""A ledger at one checkpoint. Each event that it returns is proven to be under that root.

Reading one stream costs its length plus O(log n): the last event is proven by its audit path, and
the chain proves the rest. That shows presence only. Absence is proven by a catalog that has reached
this checkpoint: after `audit`, which makes one from the whole log, or after `survey`, which carries
this machine's own forward if it can.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain
from typing import NamedTuple, TypeVar

from evalledger.domain import streams
from evalledger.domain.audit import Problem, erased_positions, lost_content
from evalledger.domain.authority import Authority
from evalledger.domain.entries import VERIFY_HINT, Entry, Head, read_chain
from evalledger.domain.errors import EvidenceError, LedgerError
from evalledger.domain.events import Pinned, RunStarted
from evalledger.domain.evidence import RunKey
from evalledger.domain.proofs import merkle
from evalledger.domain.proofs.checkpoint import Checkpoint, InclusionProof
from evalledger.domain.proofs.keys import VerifierKey
from evalledger.store.catalog import Catalog, Indexing
from evalledger.store.catalog_file import CatalogFile, Doubt, NewRows
from evalledger.store.errors import damaged_database
from evalledger.store.following import audit_onward, catch_up
from evalledger.store.home import Home
from evalledger.store.recorder import LedgerRecorder
from evalledger.store.tables import PAGE_SIZE, Tables
from evalledger.store.tip import Growth
from evalledger.store.tree import Tree, entry_of

_STREAM_STARTS = {streams.RUNS: RunStarted.topic, streams.PINS: Pinned.topic}

T = TypeVar("T")


class Store(NamedTuple):
    """What all of a ledger's snapshots share."""

    recorder: LedgerRecorder
    home: Home
    indexing: Indexing

    def catalog_file(self) -> CatalogFile:
        return CatalogFile(self.home, self.recorder.location, self.indexing.version)


class Snapshot(Tree):
    def __init__(self, tables: Tables, store: Store, checkpoint: Checkpoint) -> None:
        super().__init__(tables, store.recorder, checkpoint)
        #: Whether the signer descends from a trusted key.
        self.trusted = False
        #: Whether this machine keeps a catalog of the ledger, and so may start one.
        self.may_keep_catalog = False
        self.new_rows: NewRows = {}
        self._store = store
        self._own: Growth | None = None
        self._catalog: Catalog | None = None
        self._was_sought = self._is_doubted = self.is_surveyed = False
        # Each stream's first event, once the whole log has been audited.
        self._firsts: dict[str, Entry] | None = None
        self._damage: EvidenceError | None = None
        self._scanned: dict[str, Collection[RunKey]] = {}

    @cached_property
    def authority(self) -> Authority:
        authority = Authority.fold(self.read(streams.LEDGER))
        if authority.origin != self.checkpoint.origin:
            raise EvidenceError("WRONG_ORIGIN", "the checkpoint belongs to another ledger")
        return authority

    def signer(self) -> VerifierKey:
        return self.checkpoint.signer(self.authority.active)

    def prove_last(self, stream: str) -> InclusionProof:
        rows = self.tables.stream_end(stream, last=True)
        self._proven(rows)
        return self.prove(rows[0][0])

    def streams(self, prefix: str) -> list[str]:
        """Before a survey, only the prefixes of runs and of pins can be listed."""
        self._seek_catalog()
        return self._ask(lambda catalog: catalog.streams(prefix), lambda: self._started(prefix))

    def _started(self, prefix: str) -> list[str]:
        names: list[str] = []
        start, topics = 1, [_STREAM_STARTS[prefix]]
        while page := self._recorder.select_notifications(
            start, PAGE_SIZE, self.size, topics, tables=self.tables
        ):
            names += [str(notification.originator_id) for notification in page]
            start = page[-1].id + 1
        return names

    def existing(self, names: Collection[str]) -> list[str]:
        """Those of the streams that have an event; after a survey, oldest first."""
        return self._ask(
            lambda catalog: catalog.in_order(names), lambda: list(filter(self.last, names))
        )

    def find_runs(self, *keys: RunKey) -> list[str]:
        def look_up(catalog: Catalog) -> list[str]:
            self._index(catalog)
            found, others = catalog.find(keys), matching(catalog.unreadable())
            return catalog.in_order(found + others) if others else found

        def matching(runs: Iterable[str]) -> list[str]:
            return [run for run in runs if not wanted.isdisjoint(self._keys_of(run))]

        wanted = set(keys)
        self._seek_catalog()
        found = self._ask(look_up, lambda: matching(self._started(streams.RUNS)))
        return list(map(streams.run_of, found))

    def _keys_of(self, stream: str) -> Collection[RunKey]:
        if stream not in self._scanned:
            self._scanned[stream] = self._store.indexing.keys_of(self, streams.run_of(stream))
        return self._scanned[stream]

    def _index(self, catalog: Catalog) -> None:
        for stream in sorted(catalog.grown):
            try:
                keys = self._store.indexing.keys_of(self, streams.run_of(stream))
            except LedgerError:
                keys = None
            catalog.set_keys(stream, keys)

    def first(self, stream: str) -> Entry | None:
        known = self._known_head(stream)
        if self._firsts is not None:
            return self._firsts.get(stream)
        if known == Head():
            return None
        if entry := self._proven(self.tables.stream_end(stream, last=False)):
            if entry.check_link(Head()) and known:
                self.excuse(entry)
        elif known:
            raise _hidden(stream)
        return entry

    def last(self, stream: str) -> Entry | None:
        if (known := self._known_head(stream)) == Head():
            return None
        entry = self._proven(self.tables.stream_end(stream, last=True))
        # This came through an index, which could be made to differ from the log.
        if known and _head_at(entry) != known:
            raise _hidden(stream)
        return entry

    def _known_head(self, stream: str) -> Head | None:
        return self._ask(lambda catalog: catalog.head(stream), lambda: None)

    def head(self, stream: str) -> Head:
        return _head_at(self.last(stream))

    def read(self, stream: str) -> Iterator[Entry]:
        head = self.head(stream)
        rows = self.tables.stream_rows(stream, head.position)
        # An audit has excused all absent content. A catalog cannot know of what went since.
        is_unexcused = self.rests_on_catalog and stream != streams.ERASURES
        return read_chain(map(entry_of, rows), stream, head, self.excuse if is_unexcused else None)

    def indexed(self, stream: str | None) -> Iterator[tuple[int, Entry]]:
        """The events of one stream, or of all, with their indexes. Verified before it starts."""
        if stream is None:
            self.audit()
            rows = chain.from_iterable(self.tables.pages())
            return ((row[0], entry_of(row)) for row in rows)
        length = sum(1 for _ in self.read(stream))
        return ((row[0], entry_of(row)) for row in self.tables.stream_rows(stream, length))

    @cached_property
    def erased(self) -> dict[str, set[int]]:
        return erased_positions(self.read(streams.ERASURES))

    def excuse(self, entry: Entry) -> str:
        if entry.position not in self.erased.get(entry.stream, ()):
            raise lost_content(entry)
        return "erased"

    def rows(self, kind: str, names: Iterable[str]) -> dict[str, bytes]:
        """What `keep_row` was given for these streams, where they have not grown since."""

        def kept(catalog: Catalog) -> dict[str, bytes]:
            return dict(catalog.file.rows(kind, {name: catalog.head(name) for name in listed}))

        listed = list(names)
        self._seek_catalog()
        return self._ask(kept, dict)

    def keep_row(self, kind: str, stream: str, body: bytes) -> None:
        """Put in the catalog something that was worked out from the stream's events alone."""
        self.new_rows[kind, stream] = (self.head(stream), body)

    def inspect(self) -> tuple[int, list[Problem]]:
        """Read the whole log against the root. Returns the number of events, and what is wrong."""
        self._forget_catalog()
        try:
            erased = self.erased
        except EvidenceError:
            erased = {}  # The pass below names the damage.
        catalog = Catalog(self._store.catalog_file())
        audit = audit_onward(self, catalog, erased)
        problems = audit.problems
        if not problems and (strays := self.tables.stray_contents(self.size)):
            message = f"{strays} pieces of content belong to no event"
            problems.append(Problem(code="STRAY_CONTENT", message=message))
        self._was_sought = True
        if problems:
            # So that no later decision passes over damage that this machine has seen.
            self.drop_catalog()
        else:
            self._catalog, self._firsts = catalog, audit.firsts
        return audit.events, problems

    def audit(self) -> None:
        """Raise unless the whole log is sound."""
        if self._firsts is None and (problems := self.inspect()[1]):
            # Kept, so that a caller who catches it gets no answer that lacks a proof of absence.
            self._damage = EvidenceError(problems[0].code, problems[0].message, VERIFY_HINT)
            raise self._damage
        self._settle()

    def survey(self) -> None:
        """From here on, a stream or an event that is not found is proven not to exist."""
        if not (self._catalog or self._carry_catalog()):
            self.audit()
        self._settle()

    def _settle(self) -> None:
        self.is_surveyed = True
        # The signer was accepted before there was a catalog to show a hidden change of keys.
        self.last(streams.LEDGER)

    @property
    def rests_on_catalog(self) -> bool:
        """Whether absence is known without this snapshot having read the whole log."""
        return self._catalog is not None and self._firsts is None

    def _carry_catalog(self) -> bool:
        if self._is_doubted:
            return False
        file = self._store.catalog_file()
        try:
            file.open()
            catalog = Catalog(file)
            catch_up(self, catalog, {} if file.extent == self.extent else self.erased, self._own)
        except (Doubt, EvidenceError):
            file.close()
            self._is_doubted = True
            return False
        self._catalog = catalog
        return True

    def _seek_catalog(self) -> None:
        """For a question that does not need absence. A damaged ledger can still be looked into."""
        if self._catalog or self._damage:
            return
        if self.is_surveyed:
            self.survey()
        elif not self._was_sought:
            self._was_sought = True
            if not self._carry_catalog() and self._is_worth_keeping():
                self.inspect()

    def _is_worth_keeping(self) -> bool:
        return self.may_keep_catalog and self._store.catalog_file().can_be_saved()

    def _ask(self, question: Callable[[Catalog], T], otherwise: Callable[[], T]) -> T:
        while catalog := self._catalog:
            try:
                return question(catalog)
            except Doubt:
                if self._catalog is catalog:
                    self._forget_catalog()
                    self.drop_catalog()
                    self._seek_catalog()
        if self._damage:
            raise self._damage
        return otherwise()

    def _forget_catalog(self) -> None:
        if self._catalog:
            self._catalog.file.close()
        self._catalog, self._firsts, self._was_sought = None, None, False
        self._scanned.clear()

    def follow(self, own: Growth | None, rows: NewRows) -> None:
        """Bring the catalog, if this machine has one, past what this process has just written."""
        self._own, self.new_rows = own, rows
        self._carry_catalog()

    def drop_catalog(self) -> None:
        """Remove this machine's. One that an audit has made is saved in its place."""
        self._store.catalog_file().drop()
        self._is_doubted = True

    def save_catalog(self) -> None:
        catalog = self._catalog
        if catalog and (self.rests_on_catalog or self._improves_on_saved()):
            with suppress(Doubt):
                self._index(catalog)
                if catalog is self._catalog:
                    catalog.save(self.new_rows)

    def _improves_on_saved(self) -> bool:
        with closing(self._store.catalog_file()) as file, suppress(Doubt):
            file.open()
            if file.extent == self.extent and not self._is_doubted:
                return False
        return self._is_worth_keeping()

    def close(self) -> None:
        self._forget_catalog()


def _hidden(stream: str) -> EvidenceError:
    return damaged_database(f"it hides events of {stream}")


def _head_at(entry: Entry | None) -> Head:
    return Head(entry.position, merkle.leaf_hash(entry.state)) if entry else Head()
