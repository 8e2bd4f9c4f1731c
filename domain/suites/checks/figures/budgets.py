"""Figures of what the model spent. One has no value unless every answer came with its part."""

import math
from collections.abc import Sequence

from evalledger.domain.metrics import Metric, Sample, mean, percentile
from evalledger.domain.metrics.intervals import Interval
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.policy import Threshold
from evalledger.domain.suites.checks import spending
from evalledger.domain.suites.checks.estimates import Estimate
from evalledger.domain.suites.checks.figures.base import Figure
from evalledger.domain.suites.checks.groups import Group
from evalledger.domain.suites.checks.spending import Spent


class Budget(Figure):
    @property
    def values(self) -> Interval:
        return 0, math.inf

    @property
    def reading(self) -> Reading:
        return Reading("lower")

    def _of(self, samples: list[Sample]) -> Metric:
        found = mean(samples, None)
        ends = found.interval and [max(0.0, end) for end in found.interval]
        return found.model_copy(update={"interval": ends})

    def _counted(self, spent: Sequence[Spent]) -> Sequence[Spent]:
        return [each for each in spent if each.is_known]

    def _most(self, known: Sequence[float]) -> float:
        """What a failed call is taken to spend at worst: as much as the dearest answer did."""
        return max(known, default=0)

    def estimate(self, group: Group, thresholds: Sequence[Threshold]) -> Estimate:
        meter = type(self).meter
        assert meter is not None
        spent = group.spent[meter]
        if lacking := sum(not (each.is_known or each.call_failed) for each in spent):
            return Estimate(Metric(cases=0), lacking=lacking)
        known = [each.amount for each in spent if each.is_known]
        found = self._of([Sample(*each[:2]) for each in self._counted(spent) if known])
        if len(known) == len(spent):
            return Estimate(found)
        return Estimate(
            found,
            [
                self._of([Sample(s.case, s.amount + (0 if s.is_known else more)) for s in spent])
                for more in (0, self._most(known))
            ],
        )

    def reach(
        self, group: Group, thresholds: Sequence[Threshold], more: int, upward: bool
    ) -> float | None:
        meter = type(self).meter
        assert meter is not None
        least = [Sample(each.case, each.amount) for each in group.spent[meter]]
        return None if upward else self._of([*least, *[Sample("", 0)] * more]).value


class Latency(Budget):
    spelling, examples = r"latencyP([1-9][0-9]?)Ms", ("latencyP50Ms", "latencyP95Ms")
    meter = spending.latency

    @property
    def reading(self) -> Reading:
        return Reading("lower", kind="percentile")

    def _of(self, samples: list[Sample]) -> Metric:
        return percentile(samples, int(self.argument))

    def _most(self, known: Sequence[float]) -> float:
        return math.inf


class MeanTokens(Budget):
    spelling, examples, meter = "meanTokens", ("meanTokens",), spending.tokens


class MeanCost(Budget):
    spelling, examples, meter = "meanCost", ("meanCost",), spending.cost


class TotalCost(Budget):
    spelling, examples, meter = "totalCost", ("totalCost",), spending.cost

    @property
    def reading(self) -> Reading:
        return Reading("lower", is_total=True)

    def _counted(self, spent: Sequence[Spent]) -> Sequence[Spent]:
        return spent

    def _of(self, samples: list[Sample]) -> Metric:
        each = super()._of(samples)
        return Metric(
            value=math.fsum(sample.value for sample in samples) if samples else None,
            interval=each.interval and [end * len(samples) for end in each.interval],
            cases=each.cases,
        )
