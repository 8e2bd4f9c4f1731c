"""The eventsourcing application through which a ledger is opened, read and appended to.

Opening, for a reader or a writer, takes O(log n):

1. The log ends where the checkpoint says, and the tree's edge hashes to its root.
2. An active key signed the checkpoint, and that key descends from a trusted one.
3. The ledger extends each checkpoint seen before, and is the one seen before at this location.

A writer builds only on hashes that passed these, so an edit never enters a new root.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any

from eventsourcing.application import Application
from eventsourcing.persistence import Recording
from eventsourcing.utils import Environment, EnvType

from evalledger.domain import streams
from evalledger.domain.audit import Problem
from evalledger.domain.authority import signer_unknown
from evalledger.domain.entries import FORMAT, Draft
from evalledger.domain.errors import EvidenceError, InputError, LedgerError, UnavailableError
from evalledger.domain.events import LedgerCreated
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.keys import SigningKey
from evalledger.domain.proofs.merkle import EMPTY_ROOT
from evalledger.store.catalog import APPLICATION, Indexing
from evalledger.store.catalog_file import NewRows
from evalledger.store.commit import Commit
from evalledger.store.credentials import Credentials
from evalledger.store.errors import CommitInDoubt
from evalledger.store.histories import remember_keys
from evalledger.store.home import Memory
from evalledger.store.mapper import LedgerMapper
from evalledger.store.recorder import LedgerRecorder
from evalledger.store.snapshot import Snapshot, Store
from evalledger.store.tables import PAGE_SIZE, Mark, Tables
from evalledger.store.tip import Growth
from evalledger.store.tree import read_head

# How long a stream of routine commits goes without consulting and updating the home folder.
_ROUTINE_SECONDS = 1.0
_COPY_LEFT_BEHIND = (
    "This ledger has now grown past its copy at %s. Do not write to that copy; "
    "if anyone has, the two have forked."
)

logger = logging.getLogger("evalledger")


class LedgerApplication(Application[str]):
    """`Commit.add` appends through `save`. Evidence is read through snapshots, which prove it."""

    name = APPLICATION
    log_section_size = PAGE_SIZE
    recorder: LedgerRecorder

    def __init__(
        self, recorder: LedgerRecorder, credentials: Credentials, indexing: Indexing
    ) -> None:
        self.store = Store(recorder, credentials.home, indexing)
        self.credentials = credentials
        self._uncatalogued: Growth | None = None
        self._noting = threading.Lock()
        self._previous: Commit | None = None
        self._checked_at = 0.0
        self._unremembered: Checkpoint | None = None
        super().__init__()

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        # The stock method merges the process's environment, which could redirect the ledger.
        return Environment("", {})

    def construct_recorder(self) -> LedgerRecorder:
        return self.store.recorder

    def construct_mapper(self) -> LedgerMapper:
        return LedgerMapper(self.construct_transcoder())

    def save(self, *objs: Any, **kwargs: Any) -> list[Recording[str]]:
        """Outside a commit, this makes one of the `Placed` events that it is given."""
        if "tip" in kwargs:
            return super().save(*objs, **kwargs)
        with self.commit() as commit:
            commit.save(list(objs))
        return []

    def _new_commit(self, tables: Tables, checkpoint: Checkpoint) -> Commit:
        return Commit(tables, self.store, checkpoint, self)

    def create(self, key: SigningKey) -> Checkpoint:
        empty = checkpoint = Checkpoint.sign(0, EMPTY_ROOT, key)
        try:
            with self.recorder.creating() as tables:
                tables.insert("ledger_head", [(FORMAT, empty.note)])
                commit = self._new_commit(tables, empty)
                commit.key = key
                created = LedgerCreated(origin=key.verifier.name, key=str(key.verifier))
                commit.add([Draft(streams.LEDGER, created)])
                checkpoint = commit.seal()
                if key is not self.credentials.signing_key:
                    self.credentials.home.save_key(key)
        except CommitInDoubt as doubt:
            self._settle(doubt, checkpoint)
        self.remember(checkpoint)
        with suppress(LedgerError), self.snapshot() as snapshot:
            snapshot.survey()
        return checkpoint

    def create_copy(
        self, source: Snapshot, creating: AbstractContextManager[Tables] | None = None
    ) -> None:
        """In this ledger's own place, unless `creating` gives the tables of a backup."""
        try:
            with creating or self.recorder.creating() as tables:
                self._new_commit(tables, source.checkpoint).copy(source)
        except CommitInDoubt as doubt:
            self._settle(doubt, source.checkpoint)

    def _settle(self, doubt: CommitInDoubt, signed: Checkpoint) -> None:
        """Return if the commit that signed this is in the ledger. It is never sent again."""
        if not doubt.can_be_settled:
            raise doubt
        try:
            # As a writer, so as to wait for the outcome of a transaction that is still ending.
            with self.recorder.writing() as tables:
                note, highest_id = read_head(tables)
                now = Snapshot(tables, self.store, Checkpoint.parse(note))
                now.check_edge(highest_id)
                with suppress(EvidenceError):
                    now.check_extends(signed)
        except LedgerError as error:
            raise doubt from error
        if not now.rollback_checked:
            raise UnavailableError(
                "STORAGE_UNAVAILABLE",
                f"the connection to {self.recorder.location} was lost before the commit",
                "That commit was not recorded. Try again.",
            ) from doubt

    def _check_open(self) -> None:
        if self.closing.is_set():
            raise InputError("BAD_USAGE", "this Ledger has been closed", "Open it again.")

    def recall(self) -> Memory:
        return self.credentials.home.recall(self.recorder.location)

    def remember(self, checkpoint: Checkpoint) -> None:
        self._unremembered = None
        try:
            self.credentials.home.remember(checkpoint, self.recorder.location)
        except UnavailableError as error:
            # The commit stands, and a throwaway machine may have no home to write to.
            logger.warning("A rollback will go unnoticed on this machine: %s", error)

    @contextmanager
    def snapshot(self, *, need_trust: bool = True, recall: bool = True) -> Iterator[Snapshot]:
        self._check_open()
        # Recalled first: a checkpoint remembered after the snapshot began would look like a loss.
        memory = self.recall() if recall else None
        with self.recorder.reading() as tables:
            note, highest_id = read_head(tables)
            snapshot = Snapshot(tables, self.store, Checkpoint.parse(note))
            snapshot.check_edge(highest_id)
            self._check_lineage(snapshot, memory)
            if need_trust and not snapshot.trusted:
                raise signer_unknown(snapshot.checkpoint.origin)
            if need_trust and memory:
                self._remember_seen(snapshot, memory)
            with self._cataloguing(snapshot, memory):
                yield snapshot

    @contextmanager
    def _cataloguing(self, snapshot: Snapshot, memory: Memory | None) -> Iterator[None]:
        """Only a home folder that knows this ledger keeps a catalog of it."""
        snapshot.may_keep_catalog = bool(
            memory
            and not self.recorder.is_backup
            and (
                snapshot.checkpoint.origin in memory.notes
                or (snapshot.trusted and self.credentials.home.trusts_any(snapshot.authority.keys))
            )
        )
        with closing(snapshot):
            try:
                yield
            except EvidenceError:
                if snapshot.rests_on_catalog and snapshot.is_surveyed:
                    snapshot.audit()  # The same damage has the same name, with a catalog or none.
                raise
            except InputError:
                snapshot.save_catalog()
                raise
            snapshot.save_catalog()

    @contextmanager
    def inspection(self) -> Iterator[tuple[Snapshot, int, list[Problem]]]:
        """A snapshot after the full audit, with the count of events and every problem found."""
        self._check_open()
        memory = self.recall()
        with self.recorder.reading() as tables:
            checkpoint = Checkpoint.parse(read_head(tables)[0])
            snapshot = Snapshot(tables, self.store, checkpoint)
            events, problems = snapshot.inspect()
            try:
                self._check_lineage(snapshot, memory)
            except EvidenceError as error:
                if not problems:
                    problems.append(Problem.of(error))
            if snapshot.trusted and not problems:
                self._remember_seen(snapshot, memory)
            with self._cataloguing(snapshot, None if problems else memory):
                yield snapshot, events, problems

    def _remember_seen(self, snapshot: Snapshot, memory: Memory) -> None:
        """Only in a home folder that knows this ledger: reading never starts a home of its own."""
        seen, home = snapshot.checkpoint, self.credentials.home
        is_news = memory.notes.get(seen.origin) != seen.note or not memory.origin_here
        # A backup's file is not the place of a ledger, and may be replaced by any other backup.
        if is_news and not self.recorder.is_backup and home.trusts_any(snapshot.authority.keys):
            self.remember(seen)
        if not self.recorder.is_backup:
            remember_keys(home, snapshot)

    def remember_keys(self) -> None:
        """After a commit that retires a key or records a loss. It stands, whatever happens here."""
        with suppress(LedgerError), self.snapshot():
            pass

    def _check_lineage(self, snapshot: Snapshot, memory: Memory | None) -> None:
        """With no `memory`, as in a recovery, nothing seen before is held against the ledger."""
        origin = snapshot.checkpoint.origin
        snapshot.trusted = self.credentials.trust().accepts(snapshot.signer(), snapshot.authority)
        if memory is None:
            return
        if memory.origin_here not in (None, origin):
            raise EvidenceError(
                "SWAPPED",
                f"{self.recorder.location} held {memory.origin_here}, and now holds {origin}",
                "If you replaced it on purpose, say so with `evalledger recover`.",
            )
        if note := memory.notes.get(origin):
            snapshot.check_extends(Checkpoint.parse(note))
        if kept := self.credentials.kept_checkpoint:
            snapshot.check_extends(kept)
            kept.signer(snapshot.authority.keys)

    @contextmanager
    def commit(self, *, routine: bool = False, recall: bool = True) -> Iterator[Commit]:
        """Append atomically and durably. If the block raises, nothing is written.

        A `routine` commit is one of many in quick succession: it is as durable as any, but the
        checkpoint remembered at home may lag it by a second.
        """
        self._check_open()
        checkpoint = None
        try:
            with self.recorder.writing() as tables:
                previous, self._previous = self._previous, None
                is_due = not routine or time.monotonic() - self._checked_at > _ROUTINE_SECONDS
                commit, marks = self._begin(tables, None if is_due else previous, recall)
                size_before = commit.size
                with closing(commit):
                    yield commit
                checkpoint = commit.seal()
        except CommitInDoubt as doubt:
            if checkpoint is None or checkpoint.size == size_before:
                raise  # It concerns another ledger, or there is no new event to look for.
            self._settle(doubt, checkpoint)
        # Kept only now: after a failure the tree in memory is ahead of the one on disk.
        self._previous = commit if routine else None
        if checkpoint.size > size_before:
            self._unremembered = checkpoint
            self._note(commit.tip.growth)
        if is_due and self._unremembered:
            self.remember(checkpoint)
        if not routine:
            self._catalogue(commit.new_rows)
        for mark in marks:
            if mark.kind == "copied" and size_before == mark.size < checkpoint.size:
                logger.warning(_COPY_LEFT_BEHIND, mark.place)
        if not routine and any(mark.kind == "erased" for mark in marks):
            # An erasure was cut short. If this fails too, the mark stays for the next writer.
            with suppress(LedgerError):
                self.recorder.purge(wait=False)

    def _note(self, growth: Growth) -> None:
        with self._noting:
            if self._uncatalogued and self._uncatalogued.end == growth.start:
                self._uncatalogued.join(growth)
            else:
                self._uncatalogued = growth

    def _catalogue(self, rows: NewRows) -> None:
        """Spare later readers what was just written. The commit stands, whatever happens here."""
        with self._noting:
            growth, self._uncatalogued = self._uncatalogued, None
        if growth:
            with suppress(LedgerError), self.recorder.reading() as tables:
                checkpoint = Checkpoint.parse(read_head(tables)[0])
                with closing(Snapshot(tables, self.store, checkpoint)) as snapshot:
                    snapshot.follow(growth, rows)
                    snapshot.save_catalog()

    def _begin(
        self, tables: Tables, previous: Commit | None, recall: bool
    ) -> tuple[Commit, list[Mark]]:
        note, highest_id = read_head(tables)
        if previous and (note, highest_id) == (previous.checkpoint.note, previous.size):
            commit = self._new_commit(tables, previous.checkpoint)
            commit.tip.frontier, commit.tip.heads = previous.tip.frontier, previous.tip.heads
            commit.key = previous.key
            return commit, []
        commit = self._new_commit(tables, Checkpoint.parse(note))
        if previous:
            commit.reuse_nodes(previous)
        commit.tip.frontier = commit.check_edge(highest_id)
        marks = tables.marks()
        for mark in marks:
            if mark.kind == "moved":
                raise ledger_moved(mark)
        self._check_lineage(commit, self.recall() if recall else None)
        if recall and (own := self._unremembered):
            commit.check_extends(own)
        commit.key = self.credentials.writer_key(commit.authority)
        if not commit.trusted:
            raise signer_unknown(commit.checkpoint.origin)
        if previous is None:
            self._checked_at = time.monotonic()
        return commit, marks

    def close(self) -> None:
        if self._unremembered:
            self.remember(self._unremembered)
        self._catalogue({})
        self.recorder.close()
        super().close()


def ledger_moved(mark: Mark) -> InputError:
    return InputError(
        "LEDGER_MOVED",
        f"this ledger was moved to {mark.place}, and takes no more writes here",
        "Name the new place in --ledger, EVALLEDGER_LEDGER or evalledger.toml.",
    )
