"""Whether the changes between two runs are more than noise, allowing for how many were tested."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from evalledger.domain.metrics import paired
from evalledger.domain.metrics.paired import SIGNIFICANCE, Pair
from evalledger.domain.metrics.reading import Better
from evalledger.domain.model import Model


class Paired(Model):
    """A two-sided test on the cases that both runs answered, before any correction."""

    cases: int
    better: int
    worse: int
    p_value: float


class Shift(NamedTuple):
    """`gains` holds the cases that changed, each with how much better it got."""

    paired: Paired
    gains: tuple[tuple[str, float], ...]

    @classmethod
    def of(
        cls, pairs: Mapping[str, Pair], better: Better | None, *, by_sign: bool = False
    ) -> "Shift":
        """With `by_sign`, every case counts alike, however far it moved."""
        way = -1 if better == "lower" else 1
        changes = zip(pairs, paired.differences(pairs.values()), strict=True)
        gains = {case: way * (math.copysign(1, c) if by_sign else c) for case, c in changes if c}
        worse = sum(gain < 0 for gain in gains.values())
        test = Paired(
            cases=len(pairs),
            better=len(gains) - worse,
            worse=worse,
            p_value=paired.p_value(gains.values()),
        )
        return cls(test, tuple(gains.items()))

    @property
    def net(self) -> float:
        return paired.net_change(gain for _, gain in self.gains)


def could_show(changed_cases: int, tests: int = 1) -> bool:
    """Whether so many cases, all going one way, would be significant among so many tests."""
    return paired.mcnemar_p_value(changed_cases, 0) * tests < SIGNIFICANCE


class Corrected:
    """Holm's correction over some shifts.

    Two kinds of test cannot add a false alarm, and so do not count: one that repeats another case
    for case, and one with too few changed cases ever to be significant.
    """

    def __init__(self, shifts: list[Shift], comparisons: int = 1) -> None:
        """`comparisons` counts the pairs of runs that are tested at once, this one among them."""
        self._comparisons = comparisons
        counted = {s.gains: s.paired.p_value for s in shifts if could_show(len(s.gains))}
        self._adjusted = paired.holm(counted)
        self.tests = max(len(counted), 1) * comparisons

    def p_value(self, shift: Shift) -> float:
        return min(1.0, self._adjusted.get(shift.gains, shift.paired.p_value) * self._comparisons)

    def is_significant(self, shift: Shift) -> bool:
        return self.p_value(shift) < SIGNIFICANCE
