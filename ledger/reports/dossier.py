"""All that a report says, gathered from verified events as its reader may see them.

Each run is folded once. A run whose record is wrong stops nothing: it is reported as wrong.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import Any, Literal, NamedTuple

from evalledger.cores import aside
from evalledger.domain import streams
from evalledger.domain.errors import EvidenceError, LedgerError, UnavailableError
from evalledger.domain.events import Result, Reviewed, RunStarted
from evalledger.domain.evidence import Evidence
from evalledger.domain.pins import Document
from evalledger.projections.gate.answer import Check
from evalledger.projections.gate.decision import Gate
from evalledger.projections.gate.lookup import can_grant
from evalledger.projections.identity import IdentityChain, identity_chain, open_datasets
from evalledger.projections.rederiving import Examined
from evalledger.projections.replay import Replay, require_match, watch_replay
from evalledger.projections.reviews import ItemKey, Reviews, key_of, project_reviews
from evalledger.projections.run import RecordedRun
from evalledger.projections.summary import Summary
from evalledger.reports.cases import CaseLine, CaseLines, CaseTally, case_lines
from evalledger.reports.superseding import Superseded, Terms
from evalledger.sharing.disclosure import Disclosed

#: Who wrote the report: the ledger's owner, alone or into a bundle, or a reader from a bundle.
Author = Literal["ledger", "export", "verified bundle"]
Keep = Callable[[Iterator[CaseLine]], None]
_SIGNED_AND_WRONG = ("REPLAY_DIFFERS", "IMPOSSIBLE_RUN", "BROKEN_IDENTITY")
ATTEMPTS_LISTED, _ATTEMPTS_LISTED_IN_BRIEF = 200, 10


class Weighing(NamedTuple):
    """The release gate's answer for an identity. `gate` is None if it cannot be had here."""

    gate: Check | None
    superseded: Superseded | None = None
    #: Why the gate found an attempt's record wrong, if it did.
    fault: EvidenceError | None = None


@dataclass(eq=False)
class ReportedRun:
    """With a `fault` the run did not replay, and `replay` is there only if it could be compared.

    A run that is listed and not yet replayed has only its `summary`, and one whose identity is
    not yet weighed has no `weighing`.
    """

    id: str
    started: RunStarted
    started_at: str
    summary: Summary | None = None
    replay: Replay | None = None
    fault: LedgerError | None = None
    chain: IdentityChain | None = None
    tally: CaseTally | None = None
    cases: CaseLines | None = None
    reviews: Reviews | None = None
    review_notes: dict[ItemKey, Any] = field(default_factory=dict)
    documents: list[Document] = field(default_factory=list)
    weighing: Weighing | None = None

    @property
    def name(self) -> str:
        return self.started.label or self.id

    @property
    def found(self) -> Summary | None:
        return self.replay or self.summary

    @property
    def gate(self) -> Check | None:
        return self.weighing.gate if self.weighing else None

    @property
    def counts(self) -> bool:
        return can_grant(self.started)

    @property
    def is_wrong(self) -> bool:
        return isinstance(self.fault, EvidenceError)

    def weighed(self, weighing: Weighing | None) -> "ReportedRun":
        run = ReportedRun(**vars(self))
        run.weighing = weighing
        return run


@dataclass
class Dossier:
    """`runs` is all that were read, oldest first. `chosen` are its subject: none for a ledger.

    `shown` have their cases at hand, the chosen ones first. `complete` rules out runs left out.
    """

    view: Disclosed
    origin: Author
    complete: bool
    runs: list[ReportedRun]
    chosen: list[ReportedRun] = field(default_factory=list)
    shown: list[ReportedRun] = field(default_factory=list)
    #: By declared ID.
    weighings: dict[str, Weighing] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.by_id = {run.id: run for run in self.runs}
        self.rescores: dict[str | None, list[ReportedRun]] = defaultdict(list)
        for run in self.runs:
            self.rescores[run.started.source_run].append(run)

    @property
    def subjects(self) -> list[ReportedRun]:
        return self.chosen or self.shown

    @property
    def gate_fault(self) -> EvidenceError | None:
        return next((each.fault for each in self.weighings.values() if each.fault), None)


def weigh(
    gate: Gate, terms: Terms, started: RunStarted, listed: int, *, has_wrong_run: bool
) -> Weighing:
    """Damage to the evidence is raised, unless some run is known to be signed and wrong."""
    wanted = started.declared_id
    try:
        check = gate.check_id(wanted, listed=listed)
    except EvidenceError as error:
        if error.code not in _SIGNED_AND_WRONG and not has_wrong_run:
            raise
        reason = "An attempt at it does not replay. `evalledger check` names the fault."
        check = Check(status="CORRUPTED", reasons=[reason], qualification_id=wanted)
        return Weighing(check, fault=EvidenceError(error.code, error.message, error.hint))
    except UnavailableError as error:
        if error.code != "NEWER_FORMAT":
            raise
        return Weighing(None)
    return Weighing(check, terms.superseding(started) if check.passed else None)


def _review_notes(run: RecordedRun) -> dict[ItemKey, Any]:
    """For each reviewed item, who gave the last label and why, if that is disclosed."""
    entries = run.evidence.read(streams.notes_stream(run.id))
    return {
        key_of(entry.event_of(Reviewed)): entry.content()
        for entry in entries
        if entry.name == Reviewed.topic
    }


def _fill(file: ReportedRun, run: RecordedRun, keep: Keep | None) -> None:
    notes = _review_notes(run)

    def watch(trials: Iterator[Examined]) -> tuple[int, dict[ItemKey, Result], CaseTally | None]:
        items, reviewed, tally = 0, {}, keep and CaseTally()

        def noted() -> Iterator[Examined]:
            nonlocal items
            for trial in trials:
                judged = trial[0].trial.judged
                items += len(judged.results)
                for number, item in enumerate(judged.results):
                    if (key := (judged.case, judged.repeat, number)) in notes:
                        reviewed[key] = item
                yield trial

        seen = noted() if notes else trials
        if keep and tally:
            keep(tally.counting(case_lines(run, seen)))
        drop(seen)
        return items, reviewed, tally

    datasets = open_datasets(run)
    file.replay, watched = watch_replay(run, watch if keep or notes else None, datasets, aside)
    items, reviewed, file.tally = watched or (0, {}, None)
    file.review_notes = notes
    file.documents = [each for each in run.suite.documents.values() if each.body is not None]
    if reviewed:
        unreviewed = {"unreviewed": items - len(reviewed)}
        file.reviews = project_reviews(run, reviewed).model_copy(update=unreviewed)
    require_match(file.replay)
    file.chain = identity_chain(run, datasets)


@contextmanager
def noting_faults(run: RecordedRun) -> Iterator[ReportedRun]:
    """A run to fill in. If it proves wrong, or too new to read, that becomes its `fault`."""
    file = ReportedRun(run.id, run.started, run.started_at)
    try:
        yield file
    except (EvidenceError, UnavailableError) as error:
        if isinstance(error, UnavailableError) and error.code != "NEWER_FORMAT":
            raise
        # Without its traceback, which would keep the whole fold alive.
        file.fault = type(error)(error.code, error.message, error.hint)


def drop(lines: Iterable[object]) -> None:
    deque(lines, 0)


def examine(run: RecordedRun, keep: Keep | None) -> ReportedRun:
    """`keep` takes the run's cases, which are then counted too. A forked copy may call it."""
    with noting_faults(run) as file:
        _fill(file, run, keep)
    return file


@contextmanager
def gather(
    view: Disclosed,
    runs: Sequence[str],
    chosen: Sequence[str],
    origin: Author,
    *,
    complete: bool,
    weighed: Evidence,
    replayed: Iterable[Replay] = (),
) -> Iterator[Dossier]:
    """Replay `runs`, by ID. A bundle's own page shows them all, and another only the `chosen`.

    The gate answers from `weighed`, as `check` would, whatever the view withholds. `replayed`
    are runs that were replayed from that already.
    """
    first = list(dict.fromkeys(chosen))
    rest = [each for each in reversed(runs) if each not in first]
    shown = dict.fromkeys(first + rest if origin == "export" or not first else first)
    with TemporaryFile() as spool:
        files, folded = {}, []
        for each in runs:
            run = RecordedRun(view, each)
            if each in shown:
                files[each] = file = examine(run, (lines := CaseLines(spool)).write)
                file.cases = lines if file.tally else None
            else:
                files[each] = examine(run, drop if run.started.source_run else None)
            if each in first and files[each].replay:
                folded.append(run)
        # Replays of a view that withholds nothing are those that the gate would make itself.
        are_same = weighed is view or "prompts" in view.kinds
        replays = {name: file.replay for name, file in files.items() if file.replay and are_same}
        replays |= {each.run_id: each for each in replayed}
        gate = Gate(
            weighed,
            is_bundle=origin != "ledger",
            complete=complete,
            replays=replays,
            folded=folded,
            aside=aside,
        )
        terms, weighings = Terms(view), {}
        has_wrong_run = any(file.is_wrong for file in files.values())
        for file in map(files.__getitem__, shown):
            if (wanted := file.started.declared_id) not in weighings:
                listed = ATTEMPTS_LISTED if file.id in first else _ATTEMPTS_LISTED_IN_BRIEF
                weighings[wanted] = weigh(
                    gate, terms, file.started, listed, has_wrong_run=has_wrong_run
                )
            file.weighing = weighings[wanted]
        yield Dossier(
            view,
            origin,
            complete,
            runs=list(files.values()),
            chosen=[files[each] for each in first],
            shown=[files[each] for each in shown],
            weighings=weighings,
        )
