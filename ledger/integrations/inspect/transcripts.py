"""What a sample's events say of its grading."""

from collections.abc import Iterator
from typing import Any

from evalledger.importing.base import as_object, objects_in
from evalledger.integrations.inspect.shapes import Record, Score


def graded_values(record: Record) -> list[Any]:
    """The values that the scorers gave, in order."""
    events = (event for event in objects_in(record.events) if event.get("event") == "score")
    return [as_object(event.get("score")).get("value") for event in events]


def is_among(score: Score, graded: list[Any]) -> bool:
    # As text too, since NaN equals nothing.
    return any(score.value == value or repr(score.value) == repr(value) for value in graded)


def first_values(scores: dict[str, Score], graded: list[Any]) -> dict[str, Any]:
    """The value as it was graded, of each score that has been changed since."""
    final = dict(zip(scores, graded[-len(scores) :], strict=False))
    before = {}
    for scorer, score in scores.items():
        if score.history:
            # A history starts with the grader's score, unless a person added the score.
            first = score.history[0]
            before[scorer] = None if first.provenance else first.value
        elif len(graded) >= len(scores) and not score.is_excluded and not is_among(score, graded):
            before[scorer] = final[scorer]
    return before


def grading_models(record: Record) -> Iterator[str]:
    """The models that were called once the last solver had finished."""
    is_grading = False
    for event in objects_in(record.events):
        if event.get("event") in ("span_begin", "step") and event.get("type") == "scorers":
            is_grading = True
        elif event.get("event") == "step" and event.get("type") in ("scorer", "solver"):
            is_grading = event["type"] == "scorer"
        elif is_grading and event.get("event") == "model" and isinstance(event.get("model"), str):
            yield event["model"]
