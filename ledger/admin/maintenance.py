"""Copying a ledger, backing it up, and rebuilding its catalog. Each starts with the full audit."""

import logging
from contextlib import closing
from pathlib import Path

from evalledger.domain import streams
from evalledger.domain.errors import EvidenceError, UnavailableError
from evalledger.domain.model import Model
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.encoding import format_base64
from evalledger.store.application import LedgerApplication
from evalledger.store.locations import open_recorder
from evalledger.store.snapshot import Snapshot
from evalledger.store.sqlite import creating_backup
from evalledger.store.tables import Mark
from evalledger.workspace.catalog import SUMMARY, fold_rows

logger = logging.getLogger("evalledger")


class Copy(Model):
    """`behind` says that a newer state is known, so the copy will be reported as a rollback."""

    location: str
    origin: str
    events: int
    root: str
    behind: bool = False

    @classmethod
    def of(cls, checkpoint: Checkpoint, location: str, *, behind: bool = False) -> "Copy":
        return cls(
            location=location,
            origin=checkpoint.origin,
            events=checkpoint.size,
            root=format_base64(checkpoint.root),
            behind=behind,
        )


class Rebuild(Model):
    """`changed` counts the runs whose rows in the catalog were missing or differed."""

    runs: int
    changed: int


def back_up(app: LedgerApplication, out: Path) -> Copy:
    with app.snapshot() as source:
        source.audit()
        app.create_copy(source, creating_backup(out))
    return Copy.of(source.checkpoint, str(out))


def copy_ledger(app: LedgerApplication, location: str, *, move: bool) -> Copy:
    recorder = open_recorder(location)
    with closing(LedgerApplication(recorder, app.credentials, app.store.indexing)) as target:
        place = target.recorder.location
        name = place if "://" in place else Path(place).name  # A ledger holds no private path.
        source: Snapshot
        # A move keeps the write lock throughout. A backup is expected to be out of date.
        with app.commit() if move else app.snapshot(recall=not app.recorder.is_backup) as source:
            source.audit()
            target.create_copy(source)
            if move:
                source.tables.add_mark(Mark("moved", source.size, name))
        behind = False
        if not app.recorder.is_backup:
            target.remember(source.checkpoint)
            behind = not move and _mark_copied(app, Mark("copied", source.size, name))
        return Copy.of(source.checkpoint, place, behind=behind or _is_behind(target))


def _mark_copied(app: LedgerApplication, mark: Mark) -> bool:
    """Leave word for the source's next writer. Returns whether one has been there already."""
    try:
        with app.recorder.writing() as tables:
            tables.add_mark(mark)
            return bool(tables.event_at(mark.size))
    except UnavailableError as error:
        logger.warning("The source's writers will not be told of this copy: %s", error)
        return False


def _is_behind(target: LedgerApplication) -> bool:
    try:
        with target.snapshot():
            return False
    except EvidenceError:
        return True  # It has just passed the audit, so only this machine's memory can object.


def rebuild(app: LedgerApplication) -> Rebuild:
    with app.snapshot() as snapshot:
        snapshot.survey()
        kept = snapshot.rows(SUMMARY, snapshot.streams(streams.RUNS))
        snapshot.audit()
        runs = snapshot.streams(streams.RUNS)
        changed = sum(fold_rows(snapshot, run)[SUMMARY] != kept.get(run) for run in runs)
        snapshot.drop_catalog()
    app.recorder.purge()
    return Rebuild(runs=len(runs), changed=changed)
