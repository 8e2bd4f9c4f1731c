"""The figures of a `class` check. A trial with no class is a miss of the class that it expects."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from evalledger.domain.metrics.classes import (
    ClassCounts,
    f1_influence,
    macro_f1,
    precision_influence,
    with_best_finds,
    with_worst_mistakes,
)
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.policy import Threshold
from evalledger.domain.suites.checks.estimates import Estimate
from evalledger.domain.suites.checks.figures.base import CheckFigure
from evalledger.domain.suites.checks.groups import Group
from evalledger.domain.suites.checks.kinds.base import MACRO_F1


def _if_found(counts: ClassCounts, more: int) -> ClassCounts:
    return counts._replace(found=counts.found + more, missed=counts.missed - more)


class MacroF1(CheckFigure):
    """Over the classes that the cases expect, so that a model cannot change which count."""

    spelling, examples, needs = r"\.macroF1", (MACRO_F1,), MACRO_F1

    @property
    def reading(self) -> Reading:
        return Reading(kind="ratio", influence=partial(f1_influence, None), check=self.check.name)

    def estimate(self, group: Group, thresholds: Sequence[Threshold]) -> Estimate:
        sorting = group.sortings[self.check.name]
        classes = {name: c for name, c in sorting.by_class.items() if c.found or c.missed}
        extremes = [
            [_if_found(counts, sorting.open[name]) for name, counts in classes.items()],
            with_worst_mistakes(list(classes.values()), sorting.open.total()),
        ]
        return Estimate(
            macro_f1(list(classes.values()), group.repeats),
            [macro_f1(each, group.repeats) for each in extremes if sorting.open.total()],
        )

    def reach(
        self, group: Group, thresholds: Sequence[Threshold], more: int, upward: bool
    ) -> float | None:
        if not upward:
            return None
        sorting = group.sortings[self.check.name]
        seen = [_if_found(c, sorting.open[name]) for name, c in sorting.by_class.items()]
        seen = [each for each in seen if each.found or each.missed]
        # A class that no case so far expects could still come, and be found every time.
        unseen = min(more, len(group.classes[self.check.name]) - len(seen))
        return macro_f1([*with_best_finds(seen, more), *[ClassCounts(1, 0, 0)] * unseen]).value


class OfClass(CheckFigure):
    """Its `argument` is the class."""

    needs = MACRO_F1
    #: The method of `ClassCounts` that gives it.
    measure: ClassVar[str]

    def __init_subclass__(cls, measure: str) -> None:
        cls.measure, cls.examples = measure, (f".{measure}[class=NAME]",)
        cls.spelling = rf"\.{measure}\[class=(.+)\]"

    def estimate(self, group: Group, thresholds: Sequence[Threshold]) -> Estimate:
        sorting = group.sortings[self.check.name]
        counts = sorting.by_class.get(self.argument, ClassCounts(0, 0, 0))
        own, every = sorting.open[self.argument], group.open[self.check.name]
        worst = counts._replace(mistaken=counts.mistaken + every - own)
        found, *extremes = (
            getattr(each, self.measure)(group.repeats)
            for each in (counts, *[_if_found(counts, own), worst] * bool(every))
        )
        return Estimate(found, extremes)


class Precision(OfClass, measure="precision"):
    @property
    def reading(self) -> Reading:
        influence = partial(precision_influence, self.argument)
        return Reading(kind="ratio", influence=influence, check=self.check.name)


class Recall(OfClass, measure="recall"):
    """A plain mean, over the cases that expect the class."""


class F1(OfClass, measure="f1"):
    @property
    def reading(self) -> Reading:
        influence = partial(f1_influence, self.argument)
        return Reading(kind="ratio", influence=influence, check=self.check.name)

    def reach(
        self, group: Group, thresholds: Sequence[Threshold], more: int, upward: bool
    ) -> float | None:
        sorting = group.sortings[self.check.name]
        counts = sorting.by_class.get(self.argument, ClassCounts(0, 0, 0))
        best = _if_found(counts, sorting.open[self.argument])
        return best._replace(found=best.found + more).f1().value if upward else None


PER_CLASS = (Precision, Recall, F1)
