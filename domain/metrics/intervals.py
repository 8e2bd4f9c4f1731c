"""The 95% intervals of a mean and of a percentile. None means that the values cannot give one."""

import math
from collections.abc import Callable, Iterable
from functools import cache

from evalledger.domain.metrics.metric import Z_95

Interval = tuple[float, float]
#: The scale of a share or of most scores.
UNIT: Interval = (0.0, 1.0)
#: Fewer cases than this cannot show a change at the 5% level, even if every one agrees.
FEWEST_CASES = 6
_TAIL = 0.025
_MOST_DEGREES_SUMMED = 100


def scale_of(values: Iterable[float]) -> Interval | None:
    """For scores that declare no scale: 0 to 1 if they all lie there, and otherwise unknown."""
    return UNIT if all(0 <= value <= 1 for value in values) else None


def boundary(is_below: Callable[[float], bool], low: float, high: float) -> float:
    """The point between `low` and `high` at which `is_below` stops holding."""
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if is_below(middle) else (low, middle)
    return (low + high) / 2


def _mass_within(t: float, degrees: int) -> float:
    """The chance that Student's t lies within ±`t`, a finite series for whole degrees."""
    angle, odd = math.atan(t / math.sqrt(degrees)), degrees % 2
    term, series = math.sin(angle) * math.cos(angle) ** odd, 0.0
    for step in range(1 + odd, degrees, 2):
        series += term
        term *= math.cos(angle) ** 2 * step / (step + 1)
    return (angle + series) * 2 / math.pi if odd else series


@cache
def t_95(degrees: int) -> float:
    """How many standard errors a 95% interval reaches on each side."""
    if degrees <= _MOST_DEGREES_SUMMED:
        return boundary(lambda t: _mass_within(t, degrees) < 1 - 2 * _TAIL, Z_95, 13)
    z = Z_95  # The Cornish-Fisher expansion, which is good to eight digits from here on.
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return sum(term / degrees**power for power, term in enumerate(terms))


def mean_interval(
    centre: float, error: float, cases: float, scale: Interval | None
) -> Interval | None:
    """Student's interval around a mean with the standard error `error`.

    Few or like values have a small spread, yet say little about the cases that were not drawn.
    On a known scale the interval therefore also allows for a share of cases at either end of it:
    the share that Wilson's interval allows when none was seen. On an unknown scale nothing bounds
    those cases, so such values have no interval.
    """
    reach = t_95(round(cases) - 1) * error if cases >= 2 else math.inf
    if scale is None:
        ends = centre - reach, centre + reach
        has_spread = reach > abs(centre) * 1e-12 and all(map(math.isfinite, ends))
        return ends if cases >= FEWEST_CASES and has_spread else None
    (lowest, highest), unseen = scale, Z_95**2 / (cases + Z_95**2)
    low = centre - max(reach, unseen * (centre - lowest))
    high = centre + max(reach, unseen * (highest - centre))
    return max(low, lowest), min(high, highest)


def _rank_below(cases: int, share: float) -> int:
    """The highest rank whose value is under that quantile 97.5% of the time, or 0 if none is."""
    mass, log_ways = 0.0, 0.0
    for count in range(cases):
        mass += math.exp(log_ways + count * math.log(share) + (cases - count) * math.log1p(-share))
        if mass > _TAIL:
            return count
        log_ways += math.log((cases - count) / (count + 1))
    return cases


def percentile_ranks(cases: int, percent: float) -> tuple[int, int] | None:
    """The ranks, from 1, of the values that enclose a percentile, whatever their distribution.

    The median needs 6 cases, the 95th percentile 72 and the 99th 368.
    """
    if not 0 < percent < 100:
        return None
    low, high = _rank_below(cases, percent / 100), _rank_below(cases, 1 - percent / 100)
    return (low, cases + 1 - high) if low and high else None
