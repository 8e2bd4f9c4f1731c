"""Ways to make one score of a case's epochs, by name."""

import math
import re
from collections import Counter
from collections.abc import Callable
from statistics import fmean, median, mode

from evalledger.domain.metrics.aggregators import chance_of_all, chance_of_any

# Takes the scored epochs in order, and the number of all epochs. None leaves the case unscored.
Reducer = Callable[[list[float], int], float | None]

_WITH_K = re.compile(r"(at_least|pass_at|pass_k)_([0-9]{1,6})")


def _majority(scores: list[float], epochs: int) -> float | None:
    score, votes = Counter(scores).most_common(1)[0]
    return score if 2 * votes > epochs else None


def _mean(scores: list[float], _: int) -> float:
    try:
        return fmean(scores)
    except (OverflowError, ValueError):  # Such as infinities of both signs.
        return math.nan


_PLAIN: dict[str, Reducer] = {
    "mean": _mean,
    "median": lambda scores, _: median(scores),
    "max": lambda scores, _: max(scores),
    "min": lambda scores, _: min(scores),
    "mode": lambda scores, _: mode(scores),
    "majority": _majority,
}


def reducer_named(name: str) -> Reducer | None:
    if (match := _WITH_K.fullmatch(name)) is None:
        return _PLAIN.get(name)
    kind, k = match[1], int(match[2])

    def reduce(scores: list[float], _: int) -> float | None:
        total, correct = len(scores), sum(score >= 1 for score in scores)
        if kind == "at_least":
            return float(correct >= k)
        if total < k:
            return None
        return (chance_of_all if kind == "pass_k" else chance_of_any)(total, correct, k)

    return reduce
