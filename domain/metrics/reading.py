"""What a suite says of each of its metrics, so that a change in it can be judged."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from evalledger.domain.metrics.classes import Cell, Cells

Better = Literal["higher", "lower"]


class Reading(NamedTuple):
    """The default suits a pass rate or a mean score."""

    #: None where neither way is the better one.
    better: Better | None = "higher"
    #: How the metric comes from the values of its cases.
    kind: Literal["mean", "geometric mean", "percentile", "ratio"] = "mean"
    #: For a ratio of a confusion matrix: how far one more trial in a cell would move it.
    influence: Callable[[Cells], Callable[[Cell], float]] | None = None
    #: The least and the most that one trial can score, where its check says.
    scale: tuple[float, float] | None = None
    #: Whether it is the sum of its trials' values, rather than their mean.
    is_total: bool = False
    #: The check behind it. Where that check gave no result, the case is left out.
    check: str | None = None
    #: The metrics that it pools, if it has no cases of its own.
    parts: tuple[str, ...] = ()
    #: Whether the tally leaves it out when it is zero.
    is_omitted_at_zero: bool = False
    #: Why it cannot be tested case by case, if it cannot.
    untested: str | None = None
