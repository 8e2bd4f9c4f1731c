"""Judging recorded trials again. It needs only their bytes, so another process can do it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from evalledger.domain.entries import format_data, new_entry
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.events import ComparatorJudged, Event, RunStarted, TrustDecided
from evalledger.domain.identity import changed_fields
from evalledger.domain.model import Model
from evalledger.domain.pins import Row
from evalledger.domain.suites.base import Case, Suite
from evalledger.projections.run import Call, RecordedTrial, answer_of

MAX_DIFFERENCES = 100


class Difference(Model):
    """`place` is a case, a gate or the conclusion."""

    place: str
    field: str
    recorded: Any
    recomputed: Any

    def __str__(self) -> str:
        return (
            f"{self.place}: {self.field} was recorded as {self.recorded!r}, "
            f"and recomputes to {self.recomputed!r}"
        )


def compare(place: str, recorded: Event | None, recomputed: Event | None) -> list[Difference]:
    if _data(recorded) == _data(recomputed):
        return []  # The quick way to a match. What follows decides all else.
    before, after = (event.model_dump() if event else {} for event in (recorded, recomputed))
    return [
        Difference(place=place, field=change.field, recorded=change.before, recomputed=change.after)
        for change in changed_fields(before, after)
    ]


def _data(event: Event | None) -> bytes | None:
    return None if event is None else format_data(event)


def case_of(suite: Suite, row: Row, base: Row | None) -> Case:
    try:
        return suite.case(row.id, row.parse(), base.parse() if base else None)
    except (InputError, ValueError) as error:
        raise EvidenceError("BAD_CONTENT", f"the pinned case {row.id}: {error}") from error


# Plain tuples, which pass between processes many times faster than events do.
_PackedCall = list[tuple[Any, ...]]
Packed = tuple[Any, Any, _PackedCall, dict[str, _PackedCall], bytes | None, bytes | None]


def _pack(call: Call) -> _PackedCall:
    return [call.entry[:], *[entry[:] for _, entry in call.steps]]


def _unpack(packed: _PackedCall) -> Call:
    last, *steps = map(new_entry, packed)
    return Call(last.event(), last, steps and [(each.event(), each) for each in steps])  # type: ignore[arg-type]


def pack(recorded: RecordedTrial, row: Row, base: Row | None) -> tuple[Packed, int]:
    """With roughly its size in bytes."""
    trial, call, gradings = recorded.trial, _pack(recorded.call), {}
    size = len(row.body or b"")
    for check, grading in recorded.gradings.items():
        gradings[check] = _pack(grading)
        size += len(grading.entry.salted or b"")
    for entry in call:
        size += len(entry[3]) + len(entry[4] or b"")
    return (row[:], base and base[:], call, gradings, _data(trial.trust), _data(trial.judged)), size


class Rederiver(NamedTuple):
    suite: Suite
    started: RunStarted

    def differences(self, pages: Iterable[list[Packed]]) -> list[Difference]:
        found: list[Difference] = []
        for page in pages:
            for packed in page:
                case = case_of(self.suite, Row._make(packed[0]), packed[1] and Row._make(packed[1]))
                if len(found) < MAX_DIFFERENCES:
                    found += self._rederive(case, *packed[2:])
        return found

    def _rederive(
        self,
        case: Case,
        packed_call: _PackedCall,
        packed_gradings: dict[str, _PackedCall],
        trust: bytes | None,
        judged: bytes | None,
    ) -> list[Difference]:
        call, started, gradings = _unpack(packed_call), self.started, {}
        answer = answer_of(call)
        for check, grading in packed_gradings.items():
            gradings[check] = answer_of(_unpack(grading))
        try:
            found = self.suite.judge(case, call.event.repeat, answer, gradings)
        except InputError as error:
            raise EvidenceError("IMPOSSIBLE_RUN", f"{case.id} cannot be judged: {error}") from error
        differences = []
        if trust != _data(found.trust):
            recorded = TrustDecided.model_validate_json(trust) if trust else None
            differences += compare(case.id, recorded, found.trust)
        if judged and judged != _data(found.judged):
            differences += compare(
                case.id, ComparatorJudged.model_validate_json(judged), found.judged
            )
        supplied = case.fixture or (case.fake if started.source == "fake" else None)
        if call.event.fixture != (case.fixture is not None) or (
            supplied and started.purpose != "rescore" and supplied[:2] != answer[:2]
        ):
            wrong = {"recorded": "another", "recomputed": "the dataset's own"}
            differences.append(Difference(place=case.id, field="answer", **wrong))
        return differences
