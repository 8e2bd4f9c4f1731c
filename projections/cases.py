"""One trial as people and scripts read it. The terminal and the reports share these words."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from evalledger.domain.documents import utf16_order
from evalledger.domain.events import Result
from evalledger.domain.model import Model
from evalledger.domain.suites.base import Suite
from evalledger.domain.suites.terms import Decided, Support, support_of
from evalledger.domain.trials import Trial


class CaseItem(Result):
    """A result, with the two fields in which the summary's JSON also words it."""

    support: Support
    specificity: Any


class CaseResult(Model):
    """`error` is the code of a failed call, and `steps` counts those on the way to the output.

    A failure has its bounded `details` and its `input`, and any trial the `transcript` of its
    steps, where asked for and at hand.
    """

    id: str
    repeat: int
    fixture: bool
    passed: bool
    error: str | None
    steps: int
    findings: list[str]
    items: list[CaseItem]
    outcome: str
    trust_decision: str
    trust_code: str | None
    published: str
    details: Any = Field(None, exclude_if=lambda details: details is None)
    input: dict[str, Any] | None = Field(None, exclude_if=lambda case: case is None)
    transcript: list[str] | None = Field(None, exclude_if=lambda lines: lines is None)


def _finding(suite: Suite, result: Result) -> str:
    said, notes = suite.word_for(result), suite.notes_on(result)
    if result.passed is None and result.score is not None:
        said, notes = ", ".join(notes), []
    said = f"{result.check}: {said}" if result.check else said
    return f"{said} ({', '.join(notes)})" if notes else said


def findings(suite: Suite, trial: Trial) -> list[str]:
    """What became of the output, unless that goes without saying, then a line for each result."""
    if trial.reply.error is not None:
        fate = "no usable answer"
    elif not trial.is_usable:
        fate = "rejected"
    elif trial.judged.abstained:
        fate = "abstained"
    else:
        fate = "cut short" if trial.code else "" if trial.judged.results else "answered"
    lines = [f"{fate} ({trial.code})" if trial.code else fate] if fate else []
    return lines + [_finding(suite, result) for result in trial.judged.results]


def case_result(
    suite: Suite, trial: Trial, details: Any = None, transcript: list[str] | None = None
) -> CaseResult:
    reply, decided = trial.reply, Decided.of(trial)
    return CaseResult(
        id=reply.case,
        repeat=reply.repeat,
        fixture=reply.fixture,
        passed=suite.passed(trial),
        error=reply.error,
        steps=len(trial.steps),
        findings=findings(suite, trial),
        items=[
            CaseItem(**vars(r), support=support_of(r), specificity=r.facts.get("specificity"))
            for r in trial.judged.results
        ],
        outcome=decided.outcome,
        trust_decision=decided.decision,
        trust_code=decided.code,
        published=decided.published,
        details=details,
        transcript=transcript,
    )


def in_case_order(results: Iterable[CaseResult]) -> list[CaseResult]:
    return sorted(results, key=lambda result: (utf16_order(result.id), result.repeat))
