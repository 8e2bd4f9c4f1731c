"""One of promptfoo's rows as a sample."""

from collections.abc import Iterator
from typing import Any

from evalledger.domain.events import Result
from evalledger.domain.model import Facts
from evalledger.domain.trials import Answer
from evalledger.importing.logs import (
    Sample,
    edited,
    latency,
    scored,
    usage_of,
)
from evalledger.importing.privacy import Screen, extended, number
from evalledger.importing.rescoring import unrepeatable
from evalledger.integrations.promptfoo.plan import Slot
from evalledger.integrations.promptfoo.ratings import Grade, before_rating
from evalledger.integrations.promptfoo.scorers import Scorers
from evalledger.integrations.promptfoo.settings import flattened
from evalledger.integrations.promptfoo.shapes import (
    Row,
    Test,
)
from evalledger.integrations.promptfoo.thinking import without_thinking

PASS_RATE, SCORE = "pass_rate", "score"
# The fact that the repeats of a test share.
TEST = "test"
_TOKENS = {kind: f"{kind}_tokens" for kind in ("prompt", "completion", "total")}
_STOPS = {"length": "OUTPUT_TRUNCATED", "content_filter": "CONTENT_REFUSED"}
# The kinds of assertion whose value is the expected answer, the most exact first.
_TARGETS = ("equals", "contains", "icontains", "starts-with", "similar", "factuality")


def sample_of(
    row: Row, slot: Slot, planned: Test, repeats: bool, screen: Screen, scorers: Scorers
) -> Sample:
    test = row.test_case or planned
    variables = test.vars or row.vars or planned.vars or {}
    assertions = list(_assertions(test))
    targets = (a["value"] for kind in _TARGETS for a in assertions if a["type"] == kind)
    stored = {**variables, "input": variables, "target": next(targets, ""), "assert": assertions}
    code = _STOPS.get(str(row.response.finish_reason)) if row.response else None
    items = list(_items(row, test, screen))
    facts: Facts = {TEST: slot.original} if repeats else {}
    if before_rating(row, test) is None:
        items = list(scorers.rescored(items, list(row.named_scores or {}), row, test, stored))
    answer, is_whole = _answer(row), True
    if answer.error is None and row.response:
        output, is_whole = without_thinking(answer.output, row.response.raw)
        answer = answer._replace(output=output)
    if answer.error is None and not (row.response and row.response.output == answer.output):
        items = list(map(unrepeatable, items))
    return Sample(slot.case, slot.repeat, stored, answer, items, code, facts, not is_whole)


def _assertions(test: Test) -> Iterator[dict[str, Any]]:
    """An assertion's own provider and configuration are left out, as they can hold secrets."""
    for each in flattened(test.assertions):
        if not isinstance(each.get("assert"), list):
            optional: dict[str, Any] = {
                key: each[key] for key in ("threshold", "weight", "metric") if key in each
            }
            yield {"type": each.get("type"), "value": each.get("value"), **optional}


def _answer(row: Row) -> Answer:
    response = row.response
    if row.is_error:
        was_answered = response is not None and response.output is not None
        return Answer(error="SAMPLE_ERROR" if was_answered else "PROVIDER_ERROR")
    if response is None:
        return Answer("")
    return Answer(
        response.output,
        latency_ms=None if response.cached else latency(row.latency_ms),
        usage=usage_of(response.token_usage or {}, _TOKENS),
    )


def metric_name(name: str, screen: Screen) -> str:
    return screen.name(f"named/{name}" if name in (PASS_RATE, SCORE) else name)


def _items(row: Row, test: Test, screen: Screen) -> Iterator[Result]:
    grade = Grade(float(row.success), extended(row.score))
    before = before_rating(row, test) or grade
    yield edited(scored(PASS_RATE, grade.passed), before.passed)
    if "score" in row.model_fields_set:
        yield edited(scored(SCORE, grade.score, graded=False), before.score)
    weights = (row.grading_result and row.grading_result.named_score_weights) or {}
    for name, value in (row.named_scores or {}).items():
        score, weight = extended(value), number(weights.get(name))
        if weight is None:
            # Without weights, a row holds the sum over the assertions that share the name.
            weight = sum(each.get("metric") == name for each in row.assertions_run) or 1
            score = score and score / weight
        yield scored(metric_name(name, screen), score, weight, graded=False)
