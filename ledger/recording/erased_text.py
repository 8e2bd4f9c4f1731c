"""Keeping erased cases out of the ledger until someone says on the record that they may return."""

from collections.abc import Collection, Iterator
from itertools import islice
from shlex import quote
from typing import NamedTuple

from evalledger.domain import streams
from evalledger.domain.documents import canonical
from evalledger.domain.entries import Draft
from evalledger.domain.errors import InputError, UnavailableError, some_of
from evalledger.domain.events import CaseRestored, ContentErased, Pinned
from evalledger.domain.evidence import Evidence
from evalledger.domain.likeness import Profiles, values_of
from evalledger.domain.pins import Dataset, DatasetHasher, Pin, Row
from evalledger.domain.traces import Trace, marks_of
from evalledger.projections.erasures import ErasedCases
from evalledger.projections.pins import read_dataset

_MOST_ROWS_NAMED = 5
# Each try hashes a whole dataset.
_MOST_ROWS_TRIED = 100


class _Return(NamedTuple):
    """The incoming `row` is the erased `case` of `source`, which is a run or a pinned dataset."""

    row: str
    source: str
    case: str


def refuse_erased_text(evidence: Evidence, dataset: Dataset) -> None:
    """For a dataset that is about to be pinned."""
    erased = ErasedCases(evidence)
    traces = list(erased.traces())
    _refuse(dataset, list(_known_by_trace(evidence, dataset, traces)))
    for trace in traces:
        for stream, positions in trace.places.items():
            erased.barred[stream].difference_update(positions)
    for stream, untraced in erased.barred.items():
        if untraced and (entry := evidence.first(stream)):
            pin = entry.event_of(Pinned).pin
            barred = {
                e.member("data")["case"] for e in evidence.read(stream) if e.position in untraced
            }
            _refuse(dataset, _known_by_digest(read_dataset(evidence, pin), barred, dataset))


def restorations(evidence: Evidence, dataset: Dataset) -> list[Draft]:
    """For a dataset that is pinned already: the events that give it back its readmitted cases."""
    erased, stream = ErasedCases(evidence), dataset.pin.stream
    if not (erased.barred[stream] or erased.readmitted[stream]):
        return []
    gone: dict[str, int] = {}
    for entry in islice(evidence.read(stream), 1, None):
        if entry.salted is None:
            gone[entry.member("data")["case"]] = entry.position
        elif entry.is_a(CaseRestored):
            gone.pop(entry.member("data")["case"], None)
    rows = [row for row in dataset.rows if row.body is not None and row.id in gone]
    traced = _known_by_trace(evidence, dataset, list(erased.traces()) if rows else [])
    found = {each.row: each for each in traced if each.row in gone}
    for row in rows:
        if gone[row.id] not in erased.readmitted[stream]:
            found.setdefault(row.id, _Return(row.id, str(dataset.pin), row.id))
    _refuse(dataset, list(found.values()))
    return [Draft(stream, CaseRestored(case=row.id), row.body) for row in rows]


def _known_by_trace(evidence: Evidence, dataset: Dataset, traces: list[Trace]) -> Iterator[_Return]:
    if not traces:
        return
    known = {mark: trace for trace in traces for mark in trace.marks}
    inputs = {tuple(trace.inputs) for trace in traces}
    origin, name = evidence.checkpoint.origin, dataset.pin.name
    for row in Profiles(dataset.pin, dataset.rows).rows.values():
        marks = marks_of(origin, name, row, inputs, only_own=True)
        if trace := next(filter(None, map(known.get, marks)), None):
            yield _Return(row.id, trace.run, trace.case)


def _known_by_digest(old: Dataset, barred: Collection[str], dataset: Dataset) -> list[_Return]:
    """Format 1 kept no traces, but rows that complete the `old` dataset's digest are its own."""
    holes = [row.id for row in old.rows if row.body is None]
    by_id = {row.id: row for row in dataset.rows}
    fillings = [{hole: by_id[hole] for hole in holes}] if by_id.keys() >= set(holes) else []
    if len(holes) == 1:
        kept = {values_of(row) for row in old.rows if row.body is not None}
        new = (row for row in dataset.rows if values_of(row) not in kept)
        fillings += [{holes[0]: row} for row in islice(new, _MOST_ROWS_TRIED)]
    for filling in fillings:
        hasher = DatasetHasher(old.header)
        for row in old.rows:
            hasher.add(row.body or _renamed(filling[row.id], row.id))
        if hasher.digest() == old.pin.digest:
            return [_Return(filling[h].id, str(old.pin), h) for h in holes if h in barred]
    return []


def _renamed(row: Row, name: str) -> bytes:
    case = row.parse()
    is_number = type(case["id"]) is int and name.isdecimal() and len(name) < 16
    renamed = case | {"id": int(name) if is_number else name}
    return row.body if row.body and row.id == name else canonical(renamed)


def _refuse(dataset: Dataset, found: list[_Return]) -> None:
    if not found:
        return
    numbers = {row.id: number for number, row in enumerate(dataset.rows, 1)}
    rows = [f"row {numbers[each.row]} (case {each.row})" for each in found]
    source = found[0].source
    cases = list(dict.fromkeys(each.case for each in found if each.source == source))
    flags = "".join(f" --case {quote(case)}" for case in cases[:_MOST_ROWS_NAMED])
    rest = " With no --case, that covers all its cases." if len(cases) > _MOST_ROWS_NAMED else ""
    raise InputError(
        "CONTENT_ERASED",
        f"the dataset {dataset.pin.name} holds text that was erased, in "
        f"{some_of(rows, _MOST_ROWS_NAMED)}",
        "Remove it from the file. If it may return, say so with "
        f"`evalledger readmit {quote(source)}{flags} --reason TEXT`.{rest}",
    )


class ErasureWatch:
    """Stops an open run, which holds its cases in memory, from storing one that has been erased."""

    def __init__(self, pins: Collection[Pin]) -> None:
        self._streams = {pin.stream for pin in pins}
        self._seen: int | None = None

    def check(self, evidence: Evidence, erasures: int) -> None:
        """`erasures` is the length of that stream. It raises once, so the run can be abandoned."""
        seen, self._seen = self._seen, erasures
        if seen in (None, erasures):
            return
        for entry in list(islice(evidence.read(streams.ERASURES), seen, None)):
            if isinstance(event := entry.event(), ContentErased) and event.stream in self._streams:
                raise UnavailableError(
                    "CONTENT_ERASED",
                    "a case of the run's dataset was erased while it ran",
                    "Remove the case from the file, and start a new run.",
                )
