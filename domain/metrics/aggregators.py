"""From the samples of a run to a metric with its 95% interval.

The case is the unit of evidence: its repeats are not independent, so they count as one. No result
depends on the order of the samples.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from evalledger.domain.metrics.intervals import UNIT, Interval, mean_interval, percentile_ranks
from evalledger.domain.metrics.metric import Metric, as_written, wilson_interval


class Sample(NamedTuple):
    """What one trial of a case measured."""

    case: str
    value: float
    weight: float = 1


def _by_case(samples: Iterable[Sample]) -> list[list[Sample]]:
    cases = defaultdict(list)
    for sample in samples:
        cases[sample.case].append(sample)
    return list(cases.values())


def _total(samples: Iterable[Sample]) -> float:
    return math.fsum(each.value * each.weight for each in samples)


def mean(samples: Sequence[Sample], scale: Interval | None = UNIT) -> Metric:
    """The weighted mean. `scale` is the least and the most that a value can be, where known."""
    cases = _by_case(samples)
    weights = [math.fsum(each.weight for each in case) for case in cases]
    if not (weight := math.fsum(weights)):
        return Metric(cases=len(cases))
    value, count = _total(samples) / weight, len(cases)
    # Kish's effective number: heavy cases leave less evidence than there are cases.
    effective = round(1 / math.fsum((each / weight) ** 2 for each in weights), 9)
    interval: Interval | None
    if scale == UNIT and all(each.value in UNIT for each in samples):
        interval = wilson_interval(value, effective)
    else:
        gaps = sorted(_total(case) - value * own for case, own in zip(cases, weights, strict=True))
        error = math.hypot(*gaps) * math.sqrt(count / max(count - 1, 1)) / weight
        interval = mean_interval(value, error, effective, scale)
    return Metric(value=value, interval=list(interval) if interval else None, cases=count)


def combined_interval(value: float, parts: Sequence[tuple[Metric, int]]) -> list[float] | None:
    """Of a weighted mean of metrics on separate cases: their reaches add as variances do."""
    total, below, above = sum(weight for _, weight in parts), [], []
    for part, weight in parts:
        if part.value is None or part.interval is None:
            return None
        below.append((part.value - part.interval[0]) * weight / total)
        above.append((part.interval[1] - part.value) * weight / total)
    return [value - math.hypot(*below), value + math.hypot(*above)]


def percentile(samples: Sequence[Sample], percent: float) -> Metric:
    """By nearest rank: the least value that `percent` of the samples do not exceed."""
    values, cases = sorted(each.value for each in samples), len({each.case for each in samples})
    if not values:
        return Metric(cases=0)
    interval, size = None, len(values)
    if ranks := percentile_ranks(cases, percent):
        # A rank among the cases spans several among their repeats, of which this is the outermost.
        ends = [values[(ranks[0] - 1) * size // cases], values[(ranks[1] * size - 1) // cases]]
        interval = ends if all(map(math.isfinite, ends)) else None
    rank = max(1, math.ceil(size * as_written(percent) / 100))
    return Metric(value=values[rank - 1], interval=interval, cases=cases)


def chance_of_any(trials: int, passes: int, k: int) -> float:
    """That `k` of a case's trials, drawn without replacement, hold a pass."""
    return 1 - chance_of_all(trials, trials - passes, k)


def chance_of_all(trials: int, passes: int, k: int) -> float:
    """That `k` of a case's trials, drawn without replacement, are all passes."""
    return math.comb(passes, k) / math.comb(trials, k)


def _mean_chance(
    samples: Iterable[Sample], k: int, chance: Callable[[int, int, int], float]
) -> Metric:
    return mean(
        [
            Sample(case[0].case, chance(len(case), sum(each.value >= 1 for each in case), k))
            for case in _by_case(samples)
            if len(case) >= k
        ]
    )


def pass_at_k(samples: Iterable[Sample], k: int) -> Metric:
    """pass@k, over the cases with at least `k` trials. A trial passes with a value of 1."""
    return _mean_chance(samples, k, chance_of_any)


def pass_all_k(samples: Iterable[Sample], k: int) -> Metric:
    """pass^k, over the cases with at least `k` trials. A trial passes with a value of 1."""
    return _mean_chance(samples, k, chance_of_all)
