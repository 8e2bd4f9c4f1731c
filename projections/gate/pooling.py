"""Rule 5: the newest complete attempts, taken together, may outweigh a missed threshold."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from evalledger.domain.metrics import Metric
from evalledger.domain.policy import Threshold
from evalledger.projections.gate.history import Declared
from evalledger.projections.gate.weighing import (
    Shortfall,
    Weighed,
    judged,
    measures_of,
    on_its_value,
    renamed,
)

POOL_SIZE = 20


class Outweighed(NamedTuple):
    attempts: int
    figure: Metric


def _is_complete(attempt: Weighed) -> bool:
    """Whole, and with no more unanswered calls than the policy puts up with."""
    if not attempt.is_whole or not attempt.lacks_answers:
        return attempt.is_whole
    return not any(each.insufficient for each in attempt.run.outcome.limitations)


def _figure(found: Shortfall, threshold: Threshold) -> Metric | None:
    return next((metric for missed, metric in found.missed if missed == threshold), None)


def _reaches(metric: Metric, threshold: Threshold) -> bool:
    end = metric.interval[threshold.operator == "min"] if metric.interval else metric.value
    return on_its_value(threshold).met_by(Metric(value=end))


class Pool:
    def __init__(self, attempts: Sequence[Weighed], asked: Declared) -> None:
        self._attempts = [each for each in attempts if not each.run.started.totals_only]
        self._asked = asked
        self._sums: dict[tuple[Weighed, ...], tuple[dict[str, Metric], int]] = {}
        self._answers: dict[Threshold, Outweighed | None] = {}

    def _together(self, attempts: Sequence[Weighed], name: str) -> Metric:
        if (key := tuple(attempts)) not in self._sums:
            trials = (
                renamed(trial, f"{number}/{trial.reply.case}", trial.reply.repeat)
                for number, each in enumerate(attempts)
                for trial in judged(each.attempt.run)
            )
            measures, count = measures_of(self._asked, trials)
            self._sums[key] = measures.metrics, count
        metrics, count = self._sums[key]
        found, plan = metrics.get(name, Metric()), self._asked.started.plan
        if found.denominator:
            return Metric.rate(found.numerator or 0, found.denominator)
        if self._asked.suite.reading(name).is_total and found.value is not None:
            share = plan.trials / count
            ends = found.interval and [end * share for end in found.interval]
            return Metric(value=found.value * share, interval=ends)
        return found

    def outweighs(self, threshold: Threshold) -> Outweighed | None:
        if threshold not in self._answers:
            self._answers[threshold] = self._weigh(threshold)
        return self._answers[threshold]

    def _weigh(self, threshold: Threshold) -> Outweighed | None:
        name = threshold.metric
        # A file can weigh against the model, but never for it.
        counted = [
            each
            for each in self._attempts
            if each.attempt.run.was_recorded_as_it_happened
            or _figure(each.by_its_answers, threshold)
        ]
        complete = list(islice(filter(_is_complete, reversed(counted)), POOL_SIZE))
        if not any(each.attempt.run.was_recorded_as_it_happened for each in complete):
            return None
        # A fall shows at once, even if the run that met it was stopped or lost some calls.
        since = (
            _figure(e.by_its_answers, threshold) for e in counted[counted.index(complete[0]) :]
        )
        newest = [complete[0].run.outcome.metrics.get(name, Metric()), *filter(None, since)]
        if not all(_reaches(each, threshold) for each in newest):
            return None
        # Also with the attempts that were cut short, or stopping the bad ones would lift it.
        window = counted[counted.index(complete[-1]) if len(complete) == POOL_SIZE else 0 :]
        figures = [self._together(each, name) for each in (complete[::-1], window)]
        is_met = all(map(threshold.model_copy(update={"on": "bound"}).met_by, figures))
        return Outweighed(len(complete), figures[0]) if is_met else None
