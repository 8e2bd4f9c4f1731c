"""A rating in promptfoo's viewer overwrites a row's result, and leaves its assertions' results."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from evalledger.importing.privacy import number
from evalledger.integrations.promptfoo.shapes import Component, Row, Test


class Grade(NamedTuple):
    """None where the row no longer shows it."""

    passed: float | None
    score: float | None


def _is_human(component: Component) -> bool:
    return (component.assertion or {}).get("type") == "human"


def _outermost(components: list[Component]) -> Iterator[Component]:
    inside = 0
    for component in components:
        if inside:
            inside -= 1
        else:
            inside = len(component.component_results or [])
            yield component


def _weight(component: Component) -> float:
    match component.metadata:
        case {"assertionSet": {"weight": given}}:
            weight = number(given)
        case _:
            weight = number((component.assertion or {}).get("weight"))
    return 1 if weight is None else weight


def before_rating(row: Row, test: Test) -> Grade | None:
    """What the assertions gave, if a person has rated the row."""
    grading = row.grading_result
    components = [each for each in (grading and grading.component_results) or [] if each]
    is_rated = any(map(_is_human, components)) or (row.success and row.failure_reason)
    if not is_rated and not (grading and str(grading.reason).startswith("Manual result")):
        return None
    results = list(_outermost([each for each in components if not _is_human(each)]))
    if not results or test.assert_scoring_function:
        if row.failure_reason or row.error:
            return Grade(0, None if results else 0)
        return Grade(None, None) if test.assertions else Grade(1, 1)
    total = math.fsum(map(_weight, results))
    points = math.fsum((number(each.score) or 0) * _weight(each) for each in results)
    score, threshold = number(points / total) if total > 0 else 0, number(test.threshold)
    passed = (
        all(each.passed for each in results) if threshold is None else (score or 0) >= threshold
    )
    if math.isclose(score or 0, number(row.score) or 0, abs_tol=1e-9):
        score = number(row.score)
    return Grade(float(passed and not row.failure_reason), score)
