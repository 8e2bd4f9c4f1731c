"""What every figure has: a name that says what it measures, and a way to measure it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from evalledger.domain.metrics.intervals import UNIT, Interval
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.policy import Threshold
from evalledger.domain.suites.checks.estimates import Estimate
from evalledger.domain.suites.checks.groups import Group, Meter, Slice
from evalledger.domain.suites.checks.kinds.base import Check

ANY_VALUE: Interval = (-math.inf, math.inf)


@dataclass(frozen=True)
class Figure:
    """`argument` is the part of its name that varies, such as the K of pass@K."""

    name: str
    slice: Slice
    argument: str = ""

    #: A pattern for its name, or for what follows its check's. Its one group is the argument.
    spelling: ClassVar[str]
    #: Names of this form, to suggest in place of a misspelt one.
    examples: ClassVar[tuple[str, ...]]
    #: What it must be told of each trial's spending.
    meter: ClassVar[Meter | None] = None

    @property
    def values(self) -> Interval:
        """The least and the most that it can be."""
        return UNIT

    @property
    def least_repeats(self) -> int:
        return 1

    @property
    def reading(self) -> Reading:
        raise NotImplementedError

    def estimate(self, group: Group, thresholds: Sequence[Threshold]) -> Estimate:
        raise NotImplementedError

    def reach(
        self, group: Group, thresholds: Sequence[Threshold], more: int, upward: bool
    ) -> float | None:
        """A value that it cannot go beyond, whatever `more` trials and the unknown ones give."""
        return None


@dataclass(frozen=True, kw_only=True)
class CheckFigure(Figure):
    check: Check

    #: The ending that must be among its check's `figures`, if any must.
    needs: ClassVar[str | None] = None
    #: Whether it reads each trial's mark.
    reads_marks: ClassVar[bool] = False

    @property
    def reading(self) -> Reading:
        return Reading(check=self.check.name)
