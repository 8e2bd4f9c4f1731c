"""Policies, and the one rule that turns a run's measures into a verdict."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

from pydantic import Field

from evalledger.domain.metrics import Metric, as_written
from evalledger.domain.metrics.classes import Confusion
from evalledger.domain.model import Count, Model, Name, Number

Verdict = Literal[
    "QUALIFIED", "QUALIFIED_WITH_LIMITATIONS", "INSUFFICIENT_EVIDENCE", "NOT_QUALIFIED"
]
QUALIFYING = ("QUALIFIED", "QUALIFIED_WITH_LIMITATIONS")
WRONG_SCORES = "SCORES_CONTRADICT_OUTPUTS"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=get_args(Verdict).index)


class Threshold(Model):
    """With `on` set to `bound`, the unfavourable end of the 95% interval must meet the value."""

    metric: Name
    operator: Literal["min", "max"]
    value: Number
    critical: bool
    on: Literal["value", "bound"] = "value"

    def met_by(self, metric: Metric) -> bool:
        actual = metric.exact
        if self.on == "bound":
            ends = metric.interval
            actual = as_written(ends[0 if self.operator == "min" else 1]) if ends else None
        if actual is None:
            return False
        limit = as_written(self.value)
        return actual >= limit if self.operator == "min" else actual <= limit

    def __str__(self) -> str:
        wanted = f"at {'least' if self.operator == 'min' else 'most'} {self.value}"
        return f"{wanted} on the 95% bound" if self.on == "bound" else wanted


class Policy(Model, extra="ignore"):
    """The part of a policy document that the core reads. A suite may keep more in it."""

    thresholds: list[Threshold] = []
    minimum_coverage: dict[Name, Count | list[Name]] = Field({}, alias="minimumCoverage")
    #: Only the release gate reads it.
    attempts: Literal["each", "pooled"] = "each"


class ThresholdResult(Threshold):
    """`passed` is None where the figure was never published, or had no case to measure."""

    passed: bool | None


class Limitation(Model):
    """With `insufficient`, the run cannot qualify; otherwise it qualifies with limitations."""

    code: Name
    message: str
    metric: Name | None = None
    count: Count | None = None
    insufficient: bool = False


@dataclass
class Measures:
    """What a suite's tally found. `gates` maps every critical gate to the cases that violate it.

    `if_answered` is the best that the run could have measured had its unanswered calls been
    answered. A suite leaves it out when there were none, or when its rules are frozen without it.

    `unmeasured` names metrics that had no case to apply to. Their thresholds neither pass nor
    fail, and the suite adds a limitation of its own.

    `reach` is for metrics that are no plain rates. Given a number of further trials, it says how
    high (`True`) or how low the metric could then be, if anything bounds that. `confusion` has a
    matrix for each check with classes.
    """

    metrics: dict[str, Metric]
    gates: dict[str, list[str]] = field(default_factory=dict)
    limitations: list[Limitation] = field(default_factory=list)
    coverage: dict[str, int | set[str]] = field(default_factory=dict)
    if_answered: "Measures | None" = None
    unmeasured: set[str] = field(default_factory=set)
    reach: dict[str, Callable[[int, bool], float | None]] = field(default_factory=dict)
    confusion: dict[str, Confusion] = field(default_factory=dict)


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    thresholds: list[ThresholdResult]
    limitations: list[Limitation]


def assess(policy: Policy, measures: Measures, *, totals_only: bool = False) -> Assessment:
    """Apply a policy. With `totals_only`, an absent figure is unknown rather than failed."""
    results = _apply_thresholds(policy, measures, totals_only)
    limitations = list(measures.limitations)
    for result in results:
        if result.metric in measures.unmeasured:
            continue
        if result.passed is None:
            limitations.append(
                Limitation(
                    code="FIGURE_NOT_PUBLISHED",
                    message=f"{result.metric} was not published, so its threshold is unchecked.",
                    metric=result.metric,
                    insufficient=True,
                )
            )
        elif not result.passed and not result.critical:
            actual = measures.metrics.get(result.metric, Metric())
            limitations.append(
                Limitation(
                    code="QUALITY_THRESHOLD_NOT_MET",
                    message=f"{result.metric} is {actual}; the policy asks for {result}.",
                    metric=result.metric,
                )
            )
    if not totals_only and (short := _short_coverage(policy, measures)):
        limitations.append(
            Limitation(
                code="DATASET_COVERAGE_INSUFFICIENT",
                message=f"The cases fall short of the policy's coverage: {', '.join(short)}.",
                insufficient=True,
            )
        )
    limitations.sort(key=lambda limitation: (limitation.code, limitation.metric or ""))

    verdict: Verdict
    if _fails(results, measures):
        best = measures.if_answered
        fails_anyway = best is None or _fails(_apply_thresholds(policy, best, totals_only), best)
        verdict = "NOT_QUALIFIED" if fails_anyway else "INSUFFICIENT_EVIDENCE"
    elif any(limitation.insufficient for limitation in limitations):
        verdict = "INSUFFICIENT_EVIDENCE"
    else:
        verdict = "QUALIFIED_WITH_LIMITATIONS" if limitations else "QUALIFIED"
    return Assessment(verdict, results, limitations)


def _apply_thresholds(
    policy: Policy, measures: Measures, totals_only: bool
) -> list[ThresholdResult]:
    results = []
    for threshold in policy.thresholds:
        metric = measures.metrics.get(threshold.metric)
        is_unknown = (metric is None and totals_only) or threshold.metric in measures.unmeasured
        passed = None if is_unknown else threshold.met_by(metric or Metric())
        results.append(ThresholdResult(**vars(threshold), passed=passed))
    return results


def _fails(results: list[ThresholdResult], measures: Measures) -> bool:
    return any(measures.gates.values()) or any(
        result.critical and result.passed is False for result in results
    )


def _short_coverage(policy: Policy, measures: Measures) -> list[str]:
    short = []
    for name, wanted in policy.minimum_coverage.items():
        found = measures.coverage.get(name, 0)
        if isinstance(wanted, int):
            count = found if isinstance(found, int) else len(found)
            if count < wanted:
                short.append(f"{name} has {count} of {wanted}")
        elif missing := [v for v in wanted if isinstance(found, int) or v not in found]:
            short.append(f"{name} lacks {' and '.join(missing)}")
    return short
