"""Finding the pinned copies of cases, in every dataset of a ledger."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from evalledger.domain import streams
from evalledger.domain.entries import Entry
from evalledger.domain.events import Pinned
from evalledger.domain.evidence import Evidence
from evalledger.domain.likeness import (
    PASSAGE,
    PHRASE,
    Inputs,
    Original,
    Profile,
    Profiles,
    texts_of,
)
from evalledger.domain.pins import Pin, Row
from evalledger.domain.traces import Trace, marks_of
from evalledger.projections.run import RecordedRun


class PinnedCases:
    """`entries` are the events that hold each case or once did: its pinning, and each return."""

    def __init__(self, evidence: Evidence, pin: Pin) -> None:
        self.pin = pin
        self.base: Pin | None = None
        self.entries: dict[str, list[Entry]] = defaultdict(list)
        self.base_cases: dict[str, str] = {}
        for entry in evidence.read(pin.stream):
            if entry.is_a(Pinned):
                self.base = entry.event_of(Pinned).base
                continue
            data = entry.member("data")
            self.entries[data["case"]].append(entry)
            if data.get("base_case"):
                self.base_cases[data["case"]] = data["base_case"]

    def profiles(self) -> Profiles:
        return Profiles(self.pin, (Row(case, e[-1].body) for case, e in self.entries.items()))


@dataclass
class LostCase:
    """A case to erase, with all its copies.

    An output that holds one of its `passages` quotes it. So does a step that holds its `input`.
    """

    case: str
    inputs: Inputs
    original: Original | None
    places: dict[str, list[int]] = field(default_factory=dict)
    marks: set[str] = field(default_factory=set)
    passages: set[str] = field(default_factory=set)
    input: set[str] = field(default_factory=set)


class Copies:
    """`lost` maps each pin stream to the cases that lose their text or that of their base case."""

    def __init__(self, evidence: Evidence, run: RecordedRun, cases: Collection[str]) -> None:
        self.lost: dict[str, dict[str, LostCase]] = defaultdict(dict)
        self.taken: list[tuple[Pin, str, Entry]] = []
        self.lookalikes: list[tuple[Pin, str]] = []
        self._run_id = run.id
        self._origin = evidence.checkpoint.origin
        self._named: dict[tuple[str, str], LostCase] = {}
        self._index: dict[object, LostCase] = {}
        self._inputs: set[tuple[str, ...]] = set()
        self._shared_marks: set[str] = set()
        if "dataset" in run.started.unpinned:
            return
        prompt = run.suite.documents.get("prompt")
        dataset = PinnedCases(evidence, run.started.pins["dataset"])
        self._seek(dataset, cases, prompt and prompt.body)
        if dataset.base:
            wanted = {base for case, base in dataset.base_cases.items() if case in cases}
            self._seek(PinnedCases(evidence, dataset.base), wanted, None)
        # A base is always pinned before the datasets that build on it.
        for first in filter(None, map(evidence.first, evidence.streams(streams.PINS))):
            if (pin := first.event_of(Pinned).pin).kind == "dataset":
                self._search(PinnedCases(evidence, pin))

    def _seek(self, dataset: PinnedCases, cases: Collection[str], prompt: Any) -> None:
        profiles = dataset.profiles()
        inputs = profiles.inputs(prompt)
        self._inputs.add(inputs.fields)
        for case in filter(cases.__contains__, dataset.entries):
            row = profiles.rows.get(case)
            lost = LostCase(case, inputs, row and Original(row, profiles, inputs))
            self._named[dataset.pin.stream, case] = lost
            for key in self._keys(dataset.pin, case, row, row.own if row else ()):
                self._index.setdefault(key, lost)

    def _keys(self, pin: Pin, case: str, row: Profile | None, texts: Collection[str]) -> list[Any]:
        """All by which two rows could be alike, so that no row is compared with every other."""
        keys: list[Any] = [(pin.name, case), (pin.digest, case)]
        if row:
            keys += [row.values, *(row.values_in(fields) for fields in self._inputs)]
        return [*filter(None, keys), *sorted(text for text in texts if len(text) >= PHRASE)]

    def _search(self, dataset: PinnedCases) -> None:
        pin, profiles = dataset.pin, dataset.profiles()
        lost_bases = self.lost[dataset.base.stream] if dataset.base else {}
        for case in dataset.entries:
            row, lost = profiles.rows.get(case), self._named.get((pin.stream, case))
            lost_base = lost_bases.get(dataset.base_cases.get(case, ""))
            related = []
            if row and not lost:
                keys = self._keys(pin, case, row, texts_of(row.values))
                related = [self._index[key] for key in keys if key in self._index]
                if lost_base or not dataset.base:
                    copied = (
                        e for e in related if e.original and e.original.has_copy(row, profiles)
                    )
                    lost = next(copied, None)
            if lost:
                self._take(dataset, case, row, lost)
            elif row:
                self._shared_marks.update(marks_of(self._origin, pin.name, row, self._inputs))
                if any(not e.original or e.original.resembles(row, profiles) for e in related):
                    self.lookalikes.append((pin, case))
            if lost_input := lost_base or lost:
                self.lost[pin.stream][case] = lost_input

    def _take(self, dataset: PinnedCases, case: str, row: Profile | None, lost: LostCase) -> None:
        pin, entries = dataset.pin, dataset.entries[case]
        self.taken += [(pin, case, entry) for entry in entries]
        lost.places.setdefault(pin.stream, []).extend(entry.position for entry in entries)
        if row:
            fields = lost.inputs.fields
            asked = texts_of(row.values_in(fields))
            lost.marks.update(marks_of(self._origin, pin.name, row, [fields], only_own=True))
            lost.input |= asked
            lost.passages.update(
                t for t in row.own if len(t) >= (PHRASE if t in asked else PASSAGE)
            )

    def traces(self) -> Iterator[Trace]:
        """They leave out whatever a row that stays has too, so that such a row is never refused."""
        for lost in self._named.values():
            if lost.marks:
                yield Trace(
                    run=self._run_id,
                    case=lost.case,
                    inputs=list(lost.inputs.fields),
                    places=lost.places,
                    marks=sorted(lost.marks - self._shared_marks),
                )
