"""A classifier's figures, from the counts of its confusion matrix."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from evalledger.domain.metrics.metric import Metric, wilson_interval
from evalledger.domain.model import Model

#: An expected class and a predicted one, which may be none.
Cell = tuple[str, str | None]
Cells = Mapping[Cell, int]


class Confusion(Model):
    """`counts[expected][predicted]` is a number of trials, left out where it is zero.

    By expected class, `no_class` counts the outputs that were no known class, and `no_answer` the
    failed calls.
    """

    classes: list[str]
    counts: dict[str, dict[str, int]]
    no_class: dict[str, int]
    no_answer: dict[str, int]

    def cells(self) -> Counter[Cell]:
        cells = Counter[Cell]()
        for expected, row in self.counts.items():
            cells.update({(expected, predicted): count for predicted, count in row.items()})
        for column in (self.no_class, self.no_answer):
            cells.update({(expected, None): count for expected, count in column.items()})
        return cells


class ClassCounts(NamedTuple):
    """Of one class: its trials that were found and missed, and others' that were taken for it."""

    found: int
    missed: int
    mistaken: int

    def precision(self, repeats: int = 1) -> Metric:
        return Metric.rate(self.found, self.found + self.mistaken, repeats=repeats)

    def recall(self, repeats: int = 1) -> Metric:
        return Metric.rate(self.found, self.found + self.missed, repeats=repeats)

    @property
    def f1_value(self) -> float:
        return 2 * self.found / (self.found + sum(self))

    def f1(self, repeats: int = 1) -> Metric:
        """F1 is 2J / (1 + J) of the share J that was found, so J's interval carries over."""
        if not (trials := sum(self)):
            return Metric(cases=0)
        ends = wilson_interval(self.found / trials, trials / repeats)
        return Metric(value=self.f1_value, interval=[2 * end / (1 + end) for end in ends])


def counts_by_class(cells: Cells) -> dict[str, ClassCounts]:
    found, missed, mistaken = Counter[str](), Counter[str](), Counter[str]()
    for (expected, predicted), count in cells.items():
        (found if predicted == expected else missed)[expected] += count
        if predicted not in (expected, None):
            mistaken[str(predicted)] += count
    names = sorted({*found, *missed, *mistaken})
    return {name: ClassCounts(found[name], missed[name], mistaken[name]) for name in names}


def macro_f1(classes: Sequence[ClassCounts], repeats: int = 1) -> Metric:
    """The mean of their F1.

    A trial bears on two classes at most, so the variance is at most twice what independent classes
    would give. The interval allows for that much.
    """
    if not classes:
        return Metric(cases=0)
    value = math.fsum(each.f1_value for each in classes) / len(classes)
    ends = [[end - each.f1_value for end in each.f1(repeats).interval or ()] for each in classes]
    share = math.sqrt(min(2, len(classes))) / len(classes)
    below, above = (share * math.hypot(*reaches) for reaches in zip(*ends, strict=True))
    return Metric(value=value, interval=[max(0, value - below), min(1, value + above)])


def _with_greatest_changes(
    classes: Sequence[ClassCounts], trials: int, add: Callable[[ClassCounts], ClassCounts]
) -> list[ClassCounts]:
    """Adds each trial to the class whose F1 it moves the most."""

    def change(each: ClassCounts) -> tuple[float, ClassCounts]:
        return -abs(add(each).f1_value - each.f1_value), each

    heapq.heapify(heap := list(map(change, classes)))
    for _ in range(trials if heap else 0):
        heapq.heapreplace(heap, change(add(heap[0][1])))
    return [each for _, each in heap]


def with_worst_mistakes(classes: Sequence[ClassCounts], mistakes: int) -> list[ClassCounts]:
    """With more trials taken for the wrong class, each where it lowers an F1 the most."""
    trials = mistakes if len(classes) > 1 else 0
    return _with_greatest_changes(classes, trials, lambda c: c._replace(mistaken=c.mistaken + 1))


def with_best_finds(classes: Sequence[ClassCounts], finds: int) -> list[ClassCounts]:
    """With more trials that are found, each where it raises an F1 the most."""
    return _with_greatest_changes(classes, finds, lambda c: c._replace(found=c.found + 1))


def precision_influence(name: str, cells: Cells) -> Callable[[Cell], float]:
    """The slope of a class's precision in the count of each cell."""
    found, _, mistaken = counts_by_class(cells).get(name, ClassCounts(0, 0, 0))
    said = found + mistaken
    return lambda cell: ((cell[0] == name) - found / said) / said if cell[1] == name else 0


def f1_influence(name: str | None, cells: Cells) -> Callable[[Cell], float]:
    """The slope of a class's F1, or with no name of macro-F1, in the count of each cell."""
    classes = {
        each: counts
        for each, counts in counts_by_class(cells).items()
        if (each == name if name else counts.found or counts.missed)
    }

    def slope(cell: Cell) -> float:
        touched = (classes[each] for each in cell if each in classes)
        slopes = (((cell[0] == cell[1]) - c.f1_value) / (c.found + sum(c)) for c in touched)
        return sum(slopes) / max(len(classes), 1)

    return slope
