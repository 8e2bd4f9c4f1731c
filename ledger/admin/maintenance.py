"""Copying a ledger, backing it up, and refolding its cache. Each starts with the full audit."""

import logging
from contextlib import closing
from pathlib import Path

from evalledger.domain.errors import EvidenceError, UnavailableError
from evalledger.domain.model import Model
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.encoding import format_base64
from evalledger.projections.cache import open_cached, seal_cached
from evalledger.projections.run import all_runs
from evalledger.store.application import LedgerApplication
from evalledger.store.commit import Commit
from evalledger.store.recorder import open_recorder
from evalledger.store.snapshot import Snapshot
from evalledger.store.sqlite import creating_backup
from evalledger.store.tables import Mark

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
    """`changed` counts the cached outcomes that were missing or differed."""

    runs: int
    changed: int


def back_up(app: LedgerApplication, out: Path) -> Copy:
    with app.snapshot() as source:
        source.audit()
        with creating_backup(out) as tables:
            Commit(tables, app.recorder, source.checkpoint).copy(source)
    return Copy.of(source.checkpoint, str(out))


def copy_ledger(app: LedgerApplication, location: str, *, move: bool) -> Copy:
    with closing(LedgerApplication(open_recorder(location), app.credentials)) as target:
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
    with app.commit() as commit:
        commit.audit()
        tables, outcomes, changed = commit.tables, {}, 0
        for run in all_runs(commit):
            if run.fold.status == "concluded":
                outcomes[run.stream] = seal_cached(run.id, run.outcome, commit.key)
                changed += open_cached(run, tables.cached_outcome(run.stream)) != run.outcome
        tables.drop_outcomes()
        for stream, outcome in outcomes.items():
            tables.cache_outcome(stream, outcome)
    app.recorder.purge()
    return Rebuild(runs=len(outcomes), changed=changed)
