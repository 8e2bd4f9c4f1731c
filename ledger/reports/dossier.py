"""All that a report says, gathered from verified events as its reader may see them.

Each run is folded once. A run whose record is wrong stops nothing: it is reported as wrong.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO, Any, Literal

from evalledger.domain import streams
from evalledger.domain.errors import EvidenceError, LedgerError, UnavailableError
from evalledger.domain.events import Result, Reviewed, RunStarted
from evalledger.domain.evidence import Evidence
from evalledger.domain.pins import Document, Row
from evalledger.projections.gate.answer import Check
from evalledger.projections.gate.decision import Gate
from evalledger.projections.gate.lookup import can_grant, ids_of
from evalledger.projections.identity import IdentityChain, identity_chain, open_datasets
from evalledger.projections.replay import Replay, replay, require_match
from evalledger.projections.reviews import ItemKey, Reviews, key_of, project_reviews
from evalledger.projections.run import RecordedRun, RecordedTrial
from evalledger.reports.cases import CaseLines
from evalledger.sharing.disclosure import Disclosed
from evalledger.workspace.cores import aside

#: Who wrote the report: the ledger's owner, alone or into a bundle, or a reader from a bundle.
Author = Literal["ledger", "export", "verified bundle"]
_SIGNED_AND_WRONG = ("REPLAY_DIFFERS", "IMPOSSIBLE_RUN", "BROKEN_IDENTITY")
_ATTEMPTS_LISTED, _ATTEMPTS_LISTED_IN_BRIEF = 200, 10


@dataclass(eq=False)
class ReportedRun:
    """With a `fault` the run did not replay, and `replay` is there only if it could be compared.

    `gate` is the release gate's answer for the run's identity, or None if it cannot be had here.
    """

    id: str
    started: RunStarted
    started_at: str
    ids: set[str]
    replay: Replay | None = None
    fault: LedgerError | None = None
    chain: IdentityChain | None = None
    cases: CaseLines | None = None
    reviews: Reviews | None = None
    review_notes: dict[ItemKey, Any] = field(default_factory=dict)
    documents: list[Document] = field(default_factory=list)
    gate: Check | None = None

    @property
    def name(self) -> str:
        return self.started.label or self.id

    @property
    def counts(self) -> bool:
        return can_grant(self.started)

    @property
    def is_wrong(self) -> bool:
        return isinstance(self.fault, EvidenceError)


@dataclass
class Dossier:
    """`runs` is all that were read, oldest first. `chosen` are its subject: none for a ledger.

    `shown` are reported in full, the chosen ones first. `complete` rules out runs left out.
    """

    view: Disclosed
    origin: Author
    complete: bool
    runs: list[ReportedRun]
    chosen: list[ReportedRun]
    shown: list[ReportedRun]
    gate: Gate
    #: Why the gate found an attempt's record wrong, if it did.
    gate_fault: EvidenceError | None = None

    def __post_init__(self) -> None:
        self.by_id = {run.id: run for run in self.runs}
        self.attempts: dict[str, list[ReportedRun]] = defaultdict(list)
        self.rescores: dict[str | None, list[ReportedRun]] = defaultdict(list)
        for run in self.runs:
            self.rescores[run.started.source_run].append(run)
            for each in run.ids if run.counts else ():
                self.attempts[each].append(run)
        gates: dict[str, Check | None] = {}
        for run in [*self.chosen, *self.shown]:
            if (wanted := run.started.declared_id) not in gates:
                is_chosen = run in self.chosen
                gates[wanted] = self._ask(
                    wanted, _ATTEMPTS_LISTED if is_chosen else _ATTEMPTS_LISTED_IN_BRIEF
                )
            run.gate = gates[wanted]

    def _ask(self, wanted: str, listed: int) -> Check | None:
        try:
            return self.gate.check_id(wanted, listed=listed)
        except EvidenceError as error:
            if error.code not in _SIGNED_AND_WRONG and not any(run.is_wrong for run in self.runs):
                raise
            self.gate_fault = error
            reason = "An attempt at it does not replay. `evalledger check` names the fault."
            return Check(status="CORRUPTED", reasons=[reason], qualification_id=wanted)
        except UnavailableError as error:
            if error.code != "NEWER_FORMAT":
                raise
            return None

    @property
    def subjects(self) -> list[ReportedRun]:
        return self.chosen or self.shown

    def case_texts(self) -> Counter[str]:
        return sum((run.cases.discloses for run in self.shown if run.cases), Counter[str]())


def _review_notes(run: RecordedRun) -> dict[ItemKey, Any]:
    """For each reviewed item, who gave the last label and why, if that is disclosed."""
    entries = run.evidence.read(streams.notes_stream(run.id))
    return {
        key_of(entry.event_of(Reviewed)): entry.content()
        for entry in entries
        if entry.name == Reviewed.topic
    }


def _fill(file: ReportedRun, run: RecordedRun, cases: CaseLines | None) -> None:
    notes = _review_notes(run)
    reviewed: dict[ItemKey, Result] = {}
    items = 0

    def watch(recorded: RecordedTrial, row: Row | None, gap: str | None) -> None:
        nonlocal items
        judged = recorded.trial.judged
        items += len(judged.results)
        if cases:
            cases.add(run, recorded, row, gap)
        for number, item in enumerate(judged.results if notes else ()):
            if (key := (judged.case, judged.repeat, number)) in notes:
                reviewed[key] = item

    file.ids = ids_of(run)
    datasets = open_datasets(run)
    file.replay = replay(run, watch, datasets, aside)
    file.cases, file.review_notes = cases, notes
    file.documents = [each for each in run.suite.documents.values() if each.body is not None]
    if reviewed:
        unreviewed = {"unreviewed": items - len(reviewed)}
        file.reviews = project_reviews(run, reviewed).model_copy(update=unreviewed)
    require_match(file.replay)
    file.chain = identity_chain(run, datasets)


def _examine(run: RecordedRun, spool: IO[bytes] | None) -> ReportedRun:
    file = ReportedRun(run.id, run.started, run.started_at, {run.started.declared_id})
    try:
        _fill(file, run, CaseLines(spool) if spool else None)
    except (EvidenceError, UnavailableError) as error:
        if isinstance(error, UnavailableError) and error.code != "NEWER_FORMAT":
            raise
        # Without its traceback, which would keep the whole fold alive.
        file.fault = type(error)(error.code, error.message, error.hint)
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
) -> Iterator[Dossier]:
    """Replay `runs`, by ID. A bundle's own page shows them all, and another only the `chosen`.

    The gate answers from `weighed`, as `check` would, whatever the view withholds.
    """
    first = list(dict.fromkeys(chosen))
    rest = [each for each in reversed(runs) if each not in first]
    shown = dict.fromkeys(first + rest if origin == "export" or not first else first)
    with TemporaryFile() as spool:
        files, folded = {}, []
        for each in runs:
            files[each] = _examine(run := RecordedRun(view, each), spool if each in shown else None)
            if each in first and files[each].replay:
                folded.append(run)
        # Replays of a view that withholds nothing are those that the gate would make itself.
        are_same = weighed is view or "prompts" in view.kinds
        replays = {name: file.replay for name, file in files.items() if file.replay and are_same}
        yield Dossier(
            view,
            origin,
            complete,
            runs=list(files.values()),
            chosen=[files[each] for each in first],
            shown=[files[each] for each in shown],
            gate=Gate(
                weighed,
                is_bundle=origin != "ledger",
                complete=complete,
                replays=replays,
                folded=folded,
                aside=aside,
            ),
        )
