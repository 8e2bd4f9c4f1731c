"""A run's metrics set against their thresholds, and placed on a scale for drawing."""

import math
from collections.abc import Sequence
from decimal import ROUND_UP, Context
from typing import NamedTuple

from evalledger import wording
from evalledger.domain.metrics import Metric
from evalledger.domain.policy import ThresholdResult
from evalledger.projections.outcome import Outcome
from evalledger.reports.tones import Tone


def _rounded_out(value: float) -> float:
    """Away from zero, to one significant digit."""
    rounded = float(Context(prec=1, rounding=ROUND_UP).create_decimal(repr(value)))
    return rounded if math.isfinite(rounded) else value


class Scale(NamedTuple):
    low: float
    high: float
    is_rate: bool

    @classmethod
    def shared_by(cls, measures: Sequence["Measure"]) -> "Scale":
        """From zero, so that lengths compare, and to 100% for a rate."""
        is_rate = all(wording.is_rate(each.metric) for each in measures if each.values)
        ends = [0, *(value for each in measures for value in each.values)]
        low, high = _rounded_out(min(ends)), _rounded_out(max(ends))
        return cls(low, max(high, 1) if is_rate or low == high else high, is_rate)

    @property
    def levels(self) -> list[float]:
        return [self.low, self.low / 2 + self.high / 2, self.high]

    def place(self, value: float) -> float:
        """In hundredths of the length."""
        return round((value - self.low) / (self.high - self.low) * 100, 2)


class Measure(NamedTuple):
    """One metric, under one threshold or none. `metric` is None where the figure is unknown."""

    name: str
    metric: Metric | None
    threshold: ThresholdResult | None
    tone: Tone = "none"
    state: str = ""

    @property
    def limits(self) -> list[ThresholdResult]:
        return [self.threshold] if self.threshold else []

    @property
    def figure(self) -> str:
        return wording.figure(self.metric, self.limits)

    @property
    def result(self) -> str:
        return wording.result(self.metric, self.limits)

    @property
    def interval(self) -> str:
        return wording.interval(self.metric, self.limits)

    @property
    def coverage(self) -> str:
        """How many cases the figure is of, where that is known."""
        cases = self.metric.cases if self.metric and self.metric.value is not None else None
        return wording.fraction(self.metric) or (wording.counted(cases, "case") if cases else "")

    @property
    def requirement(self) -> str:
        return wording.requirement(self.threshold, self.metric) if self.threshold else ""

    @property
    def values(self) -> list[float]:
        """All that a drawing of it must hold. Empty if there is no figure to draw."""
        if self.metric is None or self.metric.value is None or self.metric.is_infinite:
            return []
        limits = [each.value for each in self.limits]
        return [self.metric.value, *(self.metric.interval or []), *limits]

    @property
    def scale(self) -> Scale | None:
        """None for a lone number, which a bar would set against nothing."""
        is_lone = len(self.values) < 2 and not wording.is_rate(self.metric)
        return None if is_lone else Scale.shared_by([self])


def _state(run: Outcome, threshold: ThresholdResult) -> tuple[Tone, str]:
    metric = run.metrics.get(threshold.metric)
    if threshold.passed is None:
        return "none", "Unknown" if metric is None else "Not measured"
    if threshold.passed:
        return "good", "Met"
    if run.verdict is None and (metric is None or metric.value is None):
        return "none", "Not measured"
    return "bad" if threshold.critical else "warn", "Missed"


def gated(run: Outcome) -> list[Measure]:
    """One for each threshold, the gravest first."""
    found = [
        Measure(each.metric, run.metrics.get(each.metric), each, *_state(run, each))
        for each in run.thresholds
    ]
    return sorted(found, key=lambda each: ("bad", "warn", "good", "none").index(each.tone))


def ungated(run: Outcome) -> list[Measure]:
    named = {each.metric for each in run.thresholds}
    return [Measure(name, each, None) for name, each in run.metrics.items() if name not in named]


def by_name(run: Outcome) -> dict[str, Measure]:
    """Each metric once, under the gravest of its thresholds."""
    found: dict[str, Measure] = {}
    for each in (*gated(run), *ungated(run)):
        found.setdefault(each.name, each)
    return found


def headline(run: Outcome) -> Measure | None:
    return by_name(run).get(run.headline or "")


def compared(*runs: Outcome) -> dict[str, tuple[list[Measure], Scale]]:
    """Each metric in every run, and a scale that holds them all."""
    sides = list(map(by_name, runs))
    rows = {
        name: [side.get(name, Measure(name, None, None)) for side in sides]
        for name in dict.fromkeys(name for side in sides for name in side)
    }
    return {name: (row, Scale.shared_by(row)) for name, row in rows.items()}
