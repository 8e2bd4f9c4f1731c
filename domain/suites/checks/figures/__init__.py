"""The metrics of a suite of checks other than its plain rates, found by their names.

A check's own name always means its pass rate, even where it looks like another metric's.
"""

import re
from collections.abc import Iterator

from evalledger.domain.metrics.intervals import UNIT, Interval
from evalledger.domain.policy import Threshold
from evalledger.domain.suites.checks import spending
from evalledger.domain.suites.checks.documents import (
    COMMON_RATES,
    ChecksPolicy,
    Criteria,
    split_metric,
)
from evalledger.domain.suites.checks.figures import budgets, classes, scores
from evalledger.domain.suites.checks.figures.base import CheckFigure, Figure
from evalledger.domain.suites.checks.groups import WHOLE

_OF_CHECKS: tuple[type[CheckFigure], ...] = (
    scores.MeanScore,
    scores.AnyOfK,
    scores.AllOfK,
    classes.MacroF1,
    *classes.PER_CLASS,
)
_BUDGETS = (budgets.Latency, budgets.MeanTokens, budgets.MeanCost, budgets.TotalCost)


class Catalogue:
    def __init__(self, criteria: Criteria) -> None:
        self.criteria = criteria
        self._checks = {check.name: check for check in criteria.checks}
        self._found: dict[str, Figure | None] = {}

    def find(self, name: str) -> Figure | None:
        """None for a plain rate, and for a name that means nothing."""
        if name not in self._found:
            self._found[name] = next(self._meanings(name), None)
        return self._found[name]

    def is_rate(self, name: str) -> bool:
        """Whether it is a plain share of the live trials, or of a slice of them."""
        stem, field, _ = split_metric(name)
        if field:
            return stem in self._checks and field in self.criteria.slices
        return name in self._checks or name in COMMON_RATES

    def _meanings(self, name: str) -> Iterator[Figure]:
        stem, field, value = split_metric(name)
        if stem in self._checks:
            return
        check = self._checks.get(stem.rpartition(".")[0])
        for spelt, key in [(name, WHOLE), *[(stem, (field, value))] * bool(field)]:
            if key != WHOLE and field not in self.criteria.slices:
                return
            for budget in _BUDGETS:
                is_priced = self.criteria.prices or budget.meter is not spending.cost
                if is_priced and (found := re.fullmatch(budget.spelling, spelt)):
                    yield budget(name, key, *found.groups())
            for form in _OF_CHECKS if check else ():
                assert check is not None
                found = re.fullmatch(form.spelling, spelt.removeprefix(check.name))
                if found and form.needs in (None, *check.figures):
                    yield form(name, key, *found.groups(), check=check)

    def examples(self) -> list[str]:
        """A name of each form that the suite has."""
        return [name for budget in _BUDGETS for name in budget.examples] + [
            name + ending
            for name, check in self._checks.items()
            for form in _OF_CHECKS
            if form.needs in (None, *check.figures)
            for ending in form.examples
        ]

    def values_of(self, name: str) -> Interval:
        return figure.values if (figure := self.find(name)) else UNIT

    def _can_fail(self, threshold: Threshold) -> bool:
        lowest, highest = self.values_of(threshold.metric)
        return (
            threshold.value > lowest if threshold.operator == "min" else threshold.value < highest
        )

    def critical(self, policy: ChecksPolicy) -> Iterator[str]:
        """The checks, and the metrics that belong to none, on which a run could fail."""
        yield from (gate.check for gate in policy.zero_tolerance)
        for each in policy.thresholds:
            if each.critical and self._can_fail(each):
                figure, stem = self.find(each.metric), split_metric(each.metric)[0]
                yield figure.check.name if isinstance(figure, CheckFigure) else stem
