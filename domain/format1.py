"""Format 1, read into the present model. Nothing else knows how the two differ.

It recorded a trust decision for every trial, whether or not a rule had made one, and worded that
decision and each result as the migration suites do. Its runs, of `edition` 1, also keep the way
in which their outputs were read and their verdicts reached, flaws included, so that they replay to
what they recorded.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field

from evalledger.domain.agreement import NOT_VALIDATED
from evalledger.domain.documents import format_content, parse_output
from evalledger.domain.errors import EvidenceError
from evalledger.domain.events import ComparatorJudged, Event, Result, TrialEvent, TrustDecided
from evalledger.domain.metrics import Metric
from evalledger.domain.model import Facts, Model, Name, Number
from evalledger.domain.policy import Limitation, Measures, Threshold

_PUBLISHED = {
    ("RUNTIME_FAILURE", "NOT_EVALUATED"): "failed",
    ("INVALID", "NOT_EVALUATED"): "rejected",
    ("ABSTAIN", "NOT_EVALUATED"): "abstained",
    ("ABSTAIN", "ACCEPTED"): "abstained",
    ("ACTIONABLE", "REJECTED"): "rejected",
    ("ACTIONABLE", "ACCEPTED"): "generated",
}
_PASSED = {"SUPPORTED": True, "UNSUPPORTED": False, "AMBIGUOUS": False, "NOT_APPLICABLE": None}


class TrustDecidedV1(TrialEvent):
    topic = "TrustDecided.v1"
    outcome: Name
    decision: Name
    code: Name | None = None
    published: Name
    facts: Facts = Field(default_factory=dict)


class _Item(Model):
    support: Literal["SUPPORTED", "UNSUPPORTED", "AMBIGUOUS", "NOT_APPLICABLE"]
    reason: Name | None = None
    specificity: Literal["SPECIFIC", "LOW_SPECIFICITY"] | None = None
    check: Name | None = None
    score: Number | None = None
    facts: Facts = Field(default_factory=dict)

    def result(self) -> Result:
        return Result(
            check=self.check,
            passed=_PASSED[self.support],
            undecided=self.support == "AMBIGUOUS",
            reason=self.reason,
            score=self.score,
            facts=self.facts | ({"specificity": self.specificity} if self.specificity else {}),
        )


class ComparatorJudgedV1(TrialEvent):
    topic = "ComparatorJudged.v1"
    items: list[_Item]


RETIRED_EVENTS: dict[str, type[Event]] = {
    each.topic: each for each in (TrustDecidedV1, ComparatorJudgedV1)
}


class Upgrade:
    """Takes a run's retired events in order, and gives the events that would stand for them now."""

    def __init__(self, *, has_trust_rules: bool) -> None:
        self._has_trust_rules = has_trust_rules
        self._trust: TrustDecidedV1 | None = None

    def __call__(self, event: Event) -> Iterator[Event]:
        trust, self._trust = self._trust, None
        if type(event) is TrustDecidedV1 and trust is None:
            self._trust = event
            return
        if not (
            trust
            and type(event) is ComparatorJudgedV1
            and (trust.case, trust.repeat) == (event.case, event.repeat)
            and _PUBLISHED.get((trust.outcome, trust.decision)) == trust.published
        ):
            raise EvidenceError("IMPOSSIBLE_RUN", "a trial's trust decision does not fit it")
        is_rejected = trust.published == "rejected"
        if is_rejected or (trust.published == "generated" and self._has_trust_rules):
            yield TrustDecided(
                case=trust.case,
                repeat=trust.repeat,
                accepted=not is_rejected,
                code=trust.code if is_rejected else None,
                malformed=trust.outcome == "INVALID",
            )
        yield ComparatorJudged(
            case=event.case,
            repeat=event.repeat,
            results=[item.result() for item in event.items],
            abstained=trust.published == "abstained",
            cut_short=None if trust.published in ("rejected", "failed") else trust.code,
            facts=trust.facts,
        )


def best_passes(floors: list[Threshold], rate: Callable[[int], Metric], passes: range) -> int:
    """It tried only none or all of the unanswered calls as passes, and so could overshoot."""
    return passes[0] if all(each.met_by(rate(passes[0])) for each in floors) else passes[-1]


def restate(measures: Measures, rules: str) -> None:
    """A suite of checks had only rates. Elsewhere only a rate had an interval to set a bound on."""
    for name, metric in list(measures.metrics.items()):
        if metric.denominator is None and rules == "checks.v1":
            del measures.metrics[name]
        elif metric.denominator is None and metric.interval:
            measures.metrics[name] = metric.model_copy(update={"interval": None})


def usage_as_counted(model: Counter[str], judge: Counter[str]) -> tuple[Counter[str], Counter[str]]:
    """A judge's tokens were counted with the model's."""
    both = model.copy()
    both.update(judge)
    return both, Counter()


def criteria_as_meant(criteria: dict[str, Any]) -> dict[str, Any]:
    """The checks of a suite file, with the settings that now give them the meaning they had.

    A number had to be bare, `*` in a field's path was a key, and a pattern was no template.
    """
    checks = [dict(check) for check in criteria["checks"]]
    for check in checks:
        if check["kind"] == "number":
            check["strict"] = True
        if isinstance(path := check.get("field"), str) and "*" in path.split("."):
            check["field"] = path.split(".")
        if check["kind"] == "regex":
            check["pattern"] = re.sub(r"(?<!\\)\{\{(?= *[A-Za-z_])", r"{\\{", check["pattern"])
    return {**criteria, "checks": checks}


def put_to_judge(asked: dict[str, Any]) -> dict[str, Any]:
    """A judge was not shown the question."""
    return {name: member for name, member in asked.items() if name != "question"}


def grades_in(reply: Any) -> list[dict[str, Any]]:
    """A judge's reply had to be one JSON object, which was taken even if the answer held it too."""
    with suppress(ValueError):
        format_content(parsed := parse_output(reply))
        return [parsed] if isinstance(parsed, dict) else []
    return []


def known_limitations(found: list[Limitation]) -> list[Limitation]:
    """Reviews of a judge had no bearing on a verdict."""
    return [each for each in found if each.code != NOT_VALIDATED]
