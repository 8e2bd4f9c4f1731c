"""What the viewer shows: a ledger, which may change while it is open, or a verified bundle."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple, Protocol

from evalledger.domain import streams
from evalledger.domain.evidence import Evidence
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.recollection import caveats
from evalledger.projections.listing import parse_summary, read_remarks
from evalledger.projections.replay import Replay
from evalledger.projections.run import RecordedRun, all_runs, run_ids
from evalledger.reports.dossier import Author, ReportedRun, noting_faults
from evalledger.sharing.bundles import examine_bundle
from evalledger.sharing.reader import Bundle
from evalledger.sharing.verification import conclude
from evalledger.store.application import LedgerApplication
from evalledger.store.snapshot import Snapshot
from evalledger.workspace.catalog import SUMMARY, fold_rows

_BEARING_ON_EVERY_RUN = (streams.LEDGER, streams.REVOCATIONS, streams.ERASURES)


class State(NamedTuple):
    """How many events the evidence has, and how many of them are about erasure."""

    size: int
    erasures: int


class Opened(NamedTuple):
    """A run in `runs` stays the same object for as long as nothing that bears on it changes."""

    evidence: Evidence
    state: State
    runs: list[ReportedRun]


class Source(Protocol):
    origin: Author
    complete: bool
    rollback_checked: bool
    #: What could not be checked against the histories that this machine saw before.
    caveats: Sequence[str]
    #: Replays that hold for the evidence that was opened last. Its reader may add to them.
    replays: dict[str, Replay]

    def state(self) -> State:
        """Quick, and safe in any thread. The rest is for one thread alone."""

    def opened(self) -> AbstractContextManager[Opened]: ...

    def rule_out_damage(self, evidence: Evidence) -> None:
        """Raise unless a fault that was found in the evidence is as its writer signed it."""


def _state_of(snapshot: Snapshot) -> State:
    return State(snapshot.size, snapshot.head(streams.ERASURES).position)


class LedgerSource:
    origin: Author = "ledger"
    complete = True
    caveats: Sequence[str] = ()

    def __init__(self, app: LedgerApplication) -> None:
        self._app = app
        self._seen: Checkpoint | None = None
        self._listed: dict[str, tuple[object, ReportedRun]] = {}
        self.replays: dict[str, Replay] = {}
        self.rollback_checked = False

    @contextmanager
    def _snapshot(self) -> Iterator[Snapshot]:
        seen = self._seen
        with self._app.snapshot() as snapshot:
            self.rollback_checked = snapshot.rollback_checked
            if seen:
                snapshot.check_extends(seen)  # All that is kept here rests on this.
            self._seen = snapshot.checkpoint
            yield snapshot

    def state(self) -> State:
        with self._snapshot() as snapshot:
            return _state_of(snapshot)

    @contextmanager
    def opened(self) -> Iterator[Opened]:
        with self._snapshot() as snapshot:
            snapshot.survey()
            yield Opened(snapshot, _state_of(snapshot), self._runs(snapshot))

    def rule_out_damage(self, evidence: Evidence) -> None:
        assert isinstance(evidence, Snapshot)
        evidence.audit()

    def _runs(self, snapshot: Snapshot) -> list[ReportedRun]:
        ids, head = run_ids(snapshot), cache(snapshot.head)
        notes = snapshot.existing(list(map(streams.notes_stream, ids)))
        noted = {name.removeprefix(streams.NOTES): head(name) for name in notes}
        shared = tuple(map(head, _BEARING_ON_EVERY_RUN))

        def stamp(run: ReportedRun) -> object:
            is_over = run.summary and run.summary.status == "concluded"
            end = None if is_over else head(streams.run_stream(run.id))
            return shared, end, noted.get(run.id), head(run.started.pins["dataset"].stream)

        known = {name: run for name, (was, run) in self._listed.items() if was == stamp(run)}
        changed = [name for name in ids if name not in known]
        rows = snapshot.rows(SUMMARY, map(streams.run_stream, changed))
        remarks = read_remarks(snapshot, noted) if changed else {}
        for name in changed:
            self.replays.pop(name, None)
            run = known[name] = self._summarized(snapshot, name, rows, remarks.get(name))
            self._listed[name] = stamp(run), run
        return [known[name] for name in ids]

    def _summarized(
        self, snapshot: Snapshot, name: str, rows: dict[str, bytes], remarks: dict[str, Any] | None
    ) -> ReportedRun:
        recorded = RecordedRun(snapshot, name)
        with noting_faults(recorded) as run:
            row = rows.get(recorded.stream) or fold_rows(snapshot, recorded.stream)[SUMMARY]
            run.summary = parse_summary(row, remarks)
        if run.is_wrong:
            self.rule_out_damage(snapshot)
        return run


class BundleSource:
    """Making one verifies the bundle, as `verify` does."""

    origin: Author = "verified bundle"

    def __init__(self, bundle: Bundle) -> None:
        verified = conclude(examine_bundle(bundle), None)
        self.complete, self.rollback_checked = bundle.complete, verified.rollback_checked
        self.caveats: Sequence[str] = caveats(bundle.seen_before)
        self.replays = {each.run_id: each for each in verified.runs or ()}
        runs = [
            ReportedRun(run.id, run.started, run.started_at, summary=self.replays[run.id])
            for run in all_runs(bundle)
        ]
        self._opened = Opened(bundle, State(bundle.checkpoint.size, 0), runs)

    def state(self) -> State:
        return self._opened.state

    def opened(self) -> AbstractContextManager[Opened]:
        return nullcontext(self._opened)

    def rule_out_damage(self, evidence: Evidence) -> None:
        """Every member was checked when the bundle was opened."""
