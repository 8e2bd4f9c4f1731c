"""Saying on the record that erased cases may return. Their text comes only from a user's file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from evalledger.admin.copies import PinnedCases
from evalledger.admin.erasure import position_drafts
from evalledger.domain.errors import InputError
from evalledger.domain.events import Readmitted
from evalledger.domain.evidence import Evidence
from evalledger.domain.model import Model
from evalledger.domain.pins import Pin
from evalledger.projections.erasures import ErasedCases
from evalledger.projections.pins import list_pins
from evalledger.projections.run import find_run
from evalledger.workspace.opened import Workspace


class Readmission(Model):
    """`cases` are those that were barred until now."""

    cases: list[str]


def readmit(workspace: Workspace, reference: str, cases: Sequence[str], reason: str) -> Readmission:
    note = workspace.note(reason)
    with workspace.app.commit() as commit:
        erased, chosen = ErasedCases(commit), set(cases)
        found: dict[str, None] = {}
        positions: dict[str, set[int]] = defaultdict(set)
        for case, stream, position in _places(commit, _dataset(commit, reference)):
            if (not chosen or case in chosen) and position in erased.barred[stream]:
                found[case] = None
                positions[stream].add(position)
        missing = [case for case in cases if case not in found]
        if missing or not found:
            what = f"case {missing[0]!r}" if missing else "case"
            raise InputError(
                "NOT_ERASED",
                f"{reference} has no erased {what} that is still barred",
                "Name the run and the case as the refusal did.",
            )
        # A case's copies went with it, and return with it.
        for trace in erased.traces():
            if any(positions[stream].intersection(each) for stream, each in trace.places.items()):
                for stream, each in trace.places.items():
                    positions[stream].update(each)
        commit.add(position_drafts(Readmitted, positions, note))
    return Readmission(cases=list(found))


def _dataset(evidence: Evidence, reference: str) -> Pin:
    for record in list_pins(evidence) if "@" in reference else ():
        if record.kind == "dataset" and str(record.pin) == reference:
            return record.pin
    return find_run(evidence, reference).started.pins["dataset"]


def _places(evidence: Evidence, pin: Pin) -> Iterator[tuple[str, str, int]]:
    """Where each case is pinned. A base case goes by its own ID, and by those that build on it."""
    dataset = PinnedCases(evidence, pin)
    for case, entries in dataset.entries.items():
        yield from ((case, entry.stream, entry.position) for entry in entries)
    if dataset.base:
        base = PinnedCases(evidence, dataset.base).entries
        for case, base_case in dataset.base_cases.items():
            for entry in base[base_case]:
                yield from ((name, entry.stream, entry.position) for name in (case, base_case))
