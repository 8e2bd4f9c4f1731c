"""The figures of any check: its mean score, and its chances over repeats."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from evalledger.domain.metrics import Metric, Sample, mean, pass_all_k, pass_at_k
from evalledger.domain.metrics.intervals import Interval, scale_of
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.policy import Threshold
from evalledger.domain.suites.checks.estimates import Estimate
from evalledger.domain.suites.checks.figures.base import ANY_VALUE, CheckFigure
from evalledger.domain.suites.checks.groups import Group, Mark
from evalledger.domain.suites.checks.kinds.base import MEAN, PASS_RATE


class MeanScore(CheckFigure):
    spelling, examples, reads_marks = r"\.mean", (MEAN,), True

    @property
    def values(self) -> Interval:
        return self.check.score_scale or ANY_VALUE

    @property
    def reading(self) -> Reading:
        return Reading(check=self.check.name, scale=self.check.score_scale)

    def _scale(self, marks: Sequence[Mark], thresholds: Sequence[Threshold]) -> Interval | None:
        scores = [each.score for each in marks if each.score is not None]
        return self.check.score_scale or scale_of([*scores, *(t.value for t in thresholds)])

    def reach(
        self, group: Group, thresholds: Sequence[Threshold], more: int, upward: bool
    ) -> float | None:
        marks = group.marks[self.check.name]
        if (scale := self._scale(marks, thresholds)) is None:
            return None
        known = [scale[m.passed] if m.score is None else m.score for m in marks if not m.is_open]
        trials = len(marks) + more
        return math.fsum([*known, scale[upward] * (trials - len(known))]) / max(trials, 1)

    def estimate(self, group: Group, thresholds: Sequence[Threshold]) -> Estimate:
        marks = group.marks[self.check.name]
        scores = [each.score for each in marks if each.score is not None]
        scale = self._scale(marks, thresholds)
        if scale is None:
            return _on_no_scale(marks)
        lowest, highest = scale

        def with_top(is_top: Sequence[bool]) -> Metric:
            stand_ins = (highest if each else lowest for each in is_top)
            samples = [
                Sample(mark.case, stand_in if mark.score is None else mark.score)
                for mark, stand_in in zip(marks, stand_ins, strict=True)
            ]
            return mean(samples, scale)

        found = with_top([each.passed for each in marks])
        if len(scores) == len(marks):
            return Estimate(found)
        best = with_top([each.passed or each.is_open for each in marks])
        # Under a `max`, the bottom of the scale is the good end, and no miss has earned it.
        has_scores = bool(scores) or MEAN in self.check.figures
        return Estimate(found, [best], [with_top([True] * len(marks))] * has_scores)


def _on_no_scale(marks: Sequence[Mark]) -> Estimate:
    """Nothing bounds a missing score, so it could take the mean anywhere."""
    found = mean([Sample(each.case, each.score) for each in marks if each.score is not None], None)
    anywhere = [
        Metric(value=end, interval=[math.nextafter(end, 0)] * 2) for end in (-math.inf, math.inf)
    ]
    is_open = any(each.is_open for each in marks)
    return Estimate(found, anywhere * is_open, anywhere * any(m.score is None for m in marks))


class AnyOfK(CheckFigure):
    spelling, examples = r"\.pass@([1-9][0-9]{0,3})", (".pass@2",)
    needs, reads_marks = PASS_RATE, True
    _chance: ClassVar = staticmethod(pass_at_k)

    @property
    def least_repeats(self) -> int:
        return int(self.argument)

    def estimate(self, group: Group, thresholds: Sequence[Threshold]) -> Estimate:
        marks, k = group.marks[self.check.name], self.least_repeats
        found = self._chance([Sample(each.case, each.passed) for each in marks], k)
        if not group.open[self.check.name]:
            return Estimate(found)
        return Estimate(
            found, [self._chance([Sample(m.case, m.passed or m.is_open) for m in marks], k)]
        )

    def reach(
        self, group: Group, thresholds: Sequence[Threshold], more: int, upward: bool
    ) -> float | None:
        marks, k = group.marks[self.check.name], self.least_repeats
        samples = [Sample(m.case, upward if m.is_open else m.passed) for m in marks]
        for case, count in Counter(each.case for each in marks).items():
            samples += [Sample(case, upward)] * (max(k, group.repeats) - count)
            more -= group.repeats - count
        found, unasked = self._chance(samples, k), max(-(-more // group.repeats), 0)
        if found.value is None or not found.cases:
            return None
        return float(found.value * found.cases + upward * unasked) / (found.cases + unasked)


class AllOfK(AnyOfK):
    spelling, examples = r"\.pass\^([1-9][0-9]{0,3})", (".pass^2",)
    _chance: ClassVar = staticmethod(pass_all_k)
