"""Erasing content. The events that committed to it stay, so every proof still holds.

Only what is provably a copy goes with a case. Whatever is in doubt stays, and is listed.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import chain, islice
from typing import Literal

from evalledger.admin.copies import Copies, LostCase, PinnedCases
from evalledger.domain import streams
from evalledger.domain.documents import format_content
from evalledger.domain.entries import Draft, Entry
from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.events import (
    ComparatorJudged,
    ContentErased,
    ErasureTraced,
    Readmitted,
    Reviewed,
    ToolCalled,
)
from evalledger.domain.likeness import PASSAGE, leaves
from evalledger.domain.model import Model
from evalledger.projections.erasures import ErasedCases
from evalledger.projections.run import RecordedRun, all_runs, find_run
from evalledger.store.snapshot import Snapshot
from evalledger.workspace.opened import Workspace

_POSITIONS_PER_EVENT = 5000
_TRACES_PER_EVENT = 500

Kind = Literal["cases", "similar cases", "outputs", "steps", "failure details", "review notes"]


class Texts(Model):
    """The `pieces` of one kind that a run holds about some `cases`, or else that a dataset does."""

    run_id: str | None
    dataset: str | None
    kind: Kind
    cases: list[str]
    pieces: int


class Erasure(Model):
    """`affected_runs` are the other runs that lose some content, or the text of a case.

    `stays` is what concerns the cases and is not provably a copy, such as another run's outputs.
    """

    run_id: str
    cases: int
    pieces: int
    outputs_only: bool
    affected_runs: list[str]
    goes: list[Texts]
    stays: list[Texts]


class _Listing:
    def __init__(self) -> None:
        self._cases: dict[tuple[str | None, str | None, Kind], list[str]] = defaultdict(list)

    def add(self, kind: Kind, case: str, *, run: str | None = None, dataset: object = None) -> None:
        self._cases[run, None if run else str(dataset), kind].append(case)

    def texts(self) -> list[Texts]:
        return [
            Texts(run_id=run, dataset=pin, kind=kind, cases=[*dict.fromkeys(ids)], pieces=len(ids))
            for (run, pin, kind), ids in self._cases.items()
        ]


def _kind_of(entry: Entry) -> Kind:
    if entry.is_a(ComparatorJudged):
        return "failure details"
    if entry.is_a(Reviewed):
        return "review notes"
    return "steps" if entry.is_a(ToolCalled) or entry.member("data").get("step") else "outputs"


def _quotes(entry: Entry, texts: Collection[str]) -> bool:
    held = [text for _, text in leaves(entry.content())]
    # An output may be JSON held as text, in which a quotation is escaped.
    spellings = {*texts, *(format_content(text)[1:-1].decode() for text in texts)}
    return any(spelling in text for text in held for spelling in spellings)


class _Search:
    def __init__(
        self, snapshot: Snapshot, run: RecordedRun, cases: Sequence[str], outputs_only: bool
    ) -> None:
        self._snapshot, self.run, self._outputs_only = snapshot, run, outputs_only
        self.positions: dict[str, list[int]] = defaultdict(list)
        self._goes, self._stays = _Listing(), _Listing()
        self._affected: list[str] = []
        self._cases = self._chosen(cases)
        self._own_texts = {
            (case, sha256(entry.body).digest())
            for case, entry in self._pieces(run)
            if case in self._cases and entry.body and len(entry.body) >= PASSAGE
        }
        self.copies = Copies(snapshot, run, self._cases)
        if not outputs_only:
            self._take_cases()
        for each in all_runs(snapshot):
            self._find_in_run(each)

    def _chosen(self, cases: Sequence[str]) -> set[str]:
        """A case that the run never reached is in its dataset all the same."""
        run = self.run
        events = (entry.member("data") for entry in self._snapshot.read(run.stream))
        known = {data["case"] for data in events if "case" in data}
        if cases or not run.started.plan.partial:
            known.update(PinnedCases(self._snapshot, run.started.pins["dataset"]).entries)
        if unknown := [case for case in cases if case not in known]:
            hint = f"See `evalledger show {run.id} --cases`."
            raise InputError("UNKNOWN_CASE", f"run {run.id} has no case {unknown[0]!r}", hint)
        return set(cases) or known

    def _pieces(self, run: RecordedRun) -> Iterator[tuple[str, Entry]]:
        """All the content that a run and its notes hold about one case or another."""
        read = self._snapshot.read
        for entry in chain(read(run.stream), read(streams.notes_stream(run.id))):
            if entry.salted is not None and (case := entry.member("data").get("case")):
                yield case, entry

    def _take_cases(self) -> None:
        readmitted = ErasedCases(self._snapshot).readmitted
        for pin, case, entry in self.copies.taken:
            if entry.salted is not None:
                self._goes.add("cases", case, dataset=pin)
            # To name a readmitted position again bars it again.
            if entry.salted is not None or entry.position in readmitted[pin.stream]:
                self.positions[pin.stream].append(entry.position)
        for pin, case in self.copies.lookalikes:
            self._stays.add("similar cases", case, dataset=pin)

    def _find_in_run(self, run: RecordedRun) -> None:
        own = self.run
        is_rescore = (run.started.source_run or run.id) == (own.started.source_run or own.id)
        lost = self.copies.lost[run.started.pins["dataset"].stream]
        if not (is_rescore or lost):
            return
        is_affected = bool(lost) and not self._outputs_only
        for case, entry in self._pieces(run):
            if (is_rescore and case in self._cases) or (
                case in lost and self._is_copy(run, entry, lost[case])
            ):
                self.positions[entry.stream].append(entry.position)
                self._goes.add(_kind_of(entry), case, run=run.id)
                is_affected = True
            elif case in lost:
                self._stays.add(_kind_of(entry), case, run=run.id)
        if is_affected and run.id != own.id:
            self._affected.append(run.id)

    def _is_copy(self, run: RecordedRun, entry: Entry, lost: LostCase) -> bool:
        """For the content of another run, which has answers of its own to the same case."""
        if self._outputs_only:
            return False
        kind = _kind_of(entry)
        is_from_dataset = run.started.source == "fake" or entry.member("data").get("fixture")
        return (
            kind == "failure details"
            or (kind == "outputs" and bool(is_from_dataset))
            or (lost.case, sha256(entry.body or b"").digest()) in self._own_texts
            or _quotes(entry, lost.passages | lost.input if kind == "steps" else lost.passages)
        )

    def result(self) -> Erasure:
        goes = self._goes.texts()
        return Erasure(
            run_id=self.run.id,
            cases=len(self._cases),
            pieces=sum(each.pieces for each in goes),
            outputs_only=self._outputs_only,
            affected_runs=self._affected,
            goes=goes,
            stays=self._stays.texts(),
        )


def position_drafts(
    event_type: type[ContentErased | Readmitted],
    positions: Mapping[str, Collection[int]],
    note: bytes,
) -> Iterator[Draft]:
    for stream, each in positions.items():
        remaining = iter(sorted(each))
        while some := list(islice(remaining, _POSITIONS_PER_EVENT)):
            yield Draft(streams.ERASURES, event_type(stream=stream, positions=some), note)


def erase(
    workspace: Workspace,
    reference: str,
    cases: Sequence[str],
    reason: str,
    confirm: Callable[[Erasure], bool] | None,
    *,
    outputs_only: bool,
) -> Erasure:
    note = workspace.note(reason)
    with workspace.app.snapshot() as snapshot:
        snapshot.audit()
        search = _Search(snapshot, find_run(snapshot, reference), cases, outputs_only)
    agreed = search.result()
    # Asked with no transaction open, since a person may take their time.
    if confirm and not confirm(agreed):
        raise InputError("NOT_CONFIRMED", "nothing was erased", "Confirm it, or pass --yes.")
    with workspace.app.commit() as commit:
        if commit.size != snapshot.size:
            commit.audit()
            search = _Search(commit, RecordedRun(commit, search.run.id), cases, outputs_only)
            if confirm and search.result() != agreed:
                raise UnavailableError(
                    "LEDGER_CHANGED", "more was recorded about these cases", "Run it again."
                )
        commit.add(position_drafts(ContentErased, search.positions, note))
        traces = iter(()) if outputs_only else map(vars, search.copies.traces())
        while some := list(islice(traces, _TRACES_PER_EVENT)):
            commit.add([Draft(streams.TRACES, ErasureTraced(), format_content(some))])
        for stream, positions in search.positions.items():
            for position in positions:
                commit.tables.delete_content(stream, position)
    workspace.app.recorder.purge()
    return search.result()
