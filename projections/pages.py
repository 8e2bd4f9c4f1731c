"""Pages of trials on their way to be judged again, which pass quickly between processes."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalledger.domain.entries import format_data, new_entry
from evalledger.domain.events import ComparatorJudged, TrustDecided
from evalledger.domain.paging import in_pages
from evalledger.domain.pins import Row, new_row
from evalledger.domain.trials import new_trial
from evalledger.projections.run import Call, RecordedTrial, new_call, new_recorded_trial, size_of

# A trial, its case and that case's base, and why it cannot be rederived, if it cannot.
Paired = tuple[RecordedTrial, Row | None, Row | None, str | None]
_Packed = tuple[Any, ...]


class Page(list[Paired]):
    """It is pickled as stored bytes, since reading an event again is quicker than pickling it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (list(map(_pack, self)),)


def pages_of(trials: Iterable[Paired]) -> Iterator[Page]:
    return map(Page, in_pages(trials, _size))


def _size(paired: Paired) -> int:
    recorded, row, _, _ = paired
    return size_of(recorded) + len((row and row.body) or b"")


def _pack_call(call: Call) -> _Packed:
    return call.entry[:], call.steps and [entry[:] for _, entry in call.steps]


def _unpack_call(packed: _Packed) -> Call:
    entry, steps = new_entry(packed[0]), packed[1]
    steps = steps and [(each.event(), each) for each in map(new_entry, steps)]
    return new_call((entry.event(), entry, steps))


def _pack(paired: Paired) -> _Packed:
    ((_, trust, judged, _, failed_attempts), call, gradings, entry), row, base, gap = paired
    return (
        _pack_call(call),
        gradings and {check: _pack_call(each) for check, each in gradings.items()},
        trust and format_data(trust),
        # An older format's event had to be upgraded, and cannot be read again by itself.
        None if entry.name == ComparatorJudged.topic else format_data(judged),
        entry[:],
        failed_attempts,
        row and row[:],
        base and base[:],
        gap,
    )


def _unpacked(page: list[_Packed]) -> list[Paired]:
    trials: list[Paired] = []
    for call, gradings, trust, judged, entry, failed_attempts, row, base, gap in page:
        call, entry = _unpack_call(call), new_entry(entry)
        gradings = gradings and {check: _unpack_call(each) for check, each in gradings.items()}
        trust = trust and TrustDecided.model_validate_json(trust)
        steps = [event for event, _ in call.steps] if call.steps else ()
        judged = ComparatorJudged.model_validate_json(judged) if judged else entry.event()
        trial = new_trial((call.event, trust, judged, steps, failed_attempts))
        recorded = new_recorded_trial((trial, call, gradings, entry))
        trials.append((recorded, row and new_row(row), base and new_row(base), gap))
    return trials
