"""Two runs on the same cases: whether they differ, by how much, and how many cases would tell.

A pair is one case's value before and after, with its repeats already averaged. A difference is
after less before. Every test is two-sided.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from evalledger.domain.metrics.intervals import UNIT, Interval, boundary, mean_interval, scale_of
from evalledger.domain.metrics.metric import Z_95

Pair = tuple[float, float]
KeyT = TypeVar("KeyT")

SIGNIFICANCE = 0.05
_MOST_SIGNS_ENUMERATED = 28
_MOST_CASES_PROPOSED = 10**7


def differences(pairs: Iterable[Pair]) -> list[float]:
    """Values that differ only as sums of floats do count as equal."""
    return [0.0 if math.isclose(was, now, rel_tol=1e-12) else now - was for was, now in pairs]


def mcnemar_p_value(worse: int, better: int) -> float:
    """The exact test: how often a fair coin splits the flipped cases this unevenly."""
    flips, fewer = worse + better, min(worse, better)
    # Summed from the largest term down, in logarithms, so that any size takes linear time.
    largest = math.lgamma(flips + 1) - math.lgamma(fewer + 1) - math.lgamma(flips - fewer + 1)
    term, tail = 1.0, 0.0
    for heads in range(fewer, -1, -1):
        tail += term
        term *= heads / (flips - heads + 1)
    return min(1.0, float(f"{2 * tail * math.exp(largest - flips * math.log(2)):.12g}"))


def _scaled(changes: Iterable[float]) -> list[float]:
    """The changes that are not zero, with the largest as ±1.

    Beside an infinite one, only signs count, and finite changes never outvote the infinite.
    """
    moves = [change for change in changes if change]
    if math.isfinite(largest := max(map(abs, moves), default=1)):
        return [move / largest for move in moves]
    signs = [math.copysign(1, move) for move in moves]
    infinite = [math.copysign(1, move) for move in moves if math.isinf(move)]
    return infinite if sum(infinite) and sum(infinite) * sum(signs) <= 0 else signs


def net_change(changes: Iterable[float]) -> float:
    """A number with the sign of the shift that `p_value` tests."""
    return math.fsum(_scaled(changes))


def _signed_sums(sizes: Sequence[float]) -> list[float]:
    sums = [0.0]
    for size in sizes:
        sums = [total + sign * size for total in sums for sign in (1, -1)]
    return sums


def p_value(changes: Iterable[float]) -> float:
    """The sign-flip test: how often random signs on these differences give a sum as far from 0.

    For passes and failures it is the exact McNemar test. For other values it is exact up to 28
    changed cases, and beyond that takes the sum as normal.
    """
    moves = _scaled(changes)
    sizes, found = sorted(map(abs, moves)), abs(math.fsum(moves))
    if not moves or math.isclose(sizes[0], 1):
        return mcnemar_p_value(sum(move < 0 for move in moves), sum(move > 0 for move in moves))
    if len(moves) > _MOST_SIGNS_ENUMERATED:
        # Less one step, since the sums of few distinct sizes lie on a lattice.
        return math.erfc(max(0, found - sizes[0]) / math.hypot(*sizes) / math.sqrt(2))
    left, right = _signed_sums(sizes[::2]), sorted(_signed_sums(sizes[1::2]))
    as_far = sum(len(right) - bisect_left(right, found - 1e-12 - total) for total in left)
    return min(1.0, math.ldexp(2 * as_far, -len(moves)))


def holm(p_values: Mapping[KeyT, float]) -> dict[KeyT, float]:
    """Each p-value, raised so that chance brings any under a level only as often as that level."""
    adjusted, highest = {}, 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = adjusted[key] = min(1.0, max(highest, p_values[key] * (len(p_values) - rank)))
    return adjusted


def _tango_low(gained: float, lost: float, cases: float) -> float:
    """The lower end of Tango's score interval, from the shares of cases that flipped each way."""

    def is_ruled_out(shift: float) -> bool:
        linear, constant = shift * (2 - gained + lost) - gained - lost, lost * shift * (1 - shift)
        likeliest_lost = (math.sqrt(max(0, linear**2 + 8 * constant)) - linear) / 4
        variance = max(0, 2 * likeliest_lost + shift * (1 - shift))
        return gained - lost - shift > Z_95 * math.sqrt(variance / cases)

    return boundary(is_ruled_out, -1, gained - lost)


def _interval_by_size(
    pairs: Sequence[Pair], scale: Interval | None
) -> Callable[[int], Interval | None]:
    """The interval that any number of cases would give, if they were like these."""
    changes, count = differences(pairs), len(pairs)
    values = [value for pair in pairs for value in pair]
    if not pairs or not math.isfinite(sum(map(abs, values))):
        return lambda _: None
    if all(value in UNIT for value in values) and scale in (None, UNIT):
        gained, lost = changes.count(1) / count, changes.count(-1) / count
        return lambda cases: (_tango_low(gained, lost, cases), -_tango_low(lost, gained, cases))
    lowest, highest = scale or scale_of(values) or (min(values), max(values))
    if not (span := highest - lowest):
        return lambda _: None
    centre = math.fsum(changes) / count
    spread = math.hypot(*(change - centre for change in changes)) / math.sqrt(max(count - 1, 1))
    return lambda cases: mean_interval(centre, spread / math.sqrt(cases), cases, (-span, span))


def mean_difference(pairs: Sequence[Pair]) -> float | None:
    """None without pairs, or where a value is infinite."""
    changes = differences(pairs)
    is_finite = math.isfinite(sum(map(abs, changes)))
    return math.fsum(changes) / len(changes) if changes and is_finite else None


def difference_interval(pairs: Sequence[Pair], scale: Interval | None = None) -> Interval | None:
    """The 95% interval of the mean difference, which is never a point, even if nothing changed.

    It is Tango's for passes and failures, and `mean_interval` for scores. Without a `scale`, scores
    are taken to run from 0 to 1 if they all lie there, and else over the range that they cover.
    """
    return _interval_by_size(pairs, scale)(len(pairs))


def cases_needed(pairs: Sequence[Pair], margin: float, scale: Interval | None = None) -> int | None:
    """About how many cases like these would lift the interval's lower end above minus `margin`.

    None if no practical number would. Where lower is better, swap the two sides of each pair.
    """
    interval_of = _interval_by_size(pairs, scale)

    def is_enough(cases: int) -> bool:
        interval = interval_of(cases)
        return interval is not None and interval[0] > -margin

    needed = bisect_left(range(_MOST_CASES_PROPOSED), True, lo=1, key=is_enough)
    return needed if needed < _MOST_CASES_PROPOSED else None
