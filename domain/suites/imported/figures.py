"""How a tool gets from its samples' scores to each of its figures."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from statistics import median_high
from typing import Literal, NamedTuple

from pydantic import field_validator

from evalledger.domain.metrics import Metric, Sample, aggregators
from evalledger.domain.metrics.intervals import scale_of
from evalledger.domain.metrics.reading import Better
from evalledger.domain.model import Count, Model, Name
from evalledger.domain.suites.imported.reducers import reducer_named

Statistic = Literal[
    "mean",
    "pooled",
    "upper_median",
    "var",
    "std",
    "stderr",
    "perplexity",
    "bits_per_byte",
    "formula",
    "combined",
]
# A `cluster` that is no fact.
BY_CASE = "(case)"
SPREADS: tuple[Statistic, ...] = ("var", "std", "stderr")


class Figure(Model):
    """The `statistic` of the scores that items give under `check`.

    A `reducer` first makes one score of each case's repeats. `group_by` names a fact of the trials:
    the figure is that of one `group`, or without one the mean of all the groups' figures.
    `cluster` names the fact that a standard error or an interval is clustered by; for an interval,
    trials without that fact are clustered by case. A `pooled` score is the share that passed of as
    many parts as its weight. A `formula` is over the weighted sums of the checks, and over the
    formulas before it. A `combined` figure is the mean of other figures, under their `weights`.
    """

    name: Name
    statistic: Statistic
    check: Name | None = None
    reducer: Name | None = None
    group_by: Name | None = None
    group: Name | None = None
    cluster: Name | None = None
    formula: str | None = None
    weights: dict[Name, Count] | None = None
    #: Only where the tool says otherwise than `usually_better` does.
    better: Better | None = None

    @field_validator("reducer")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        if name is not None and reducer_named(name) is None:
            raise ValueError("no such reducer")
        return name


class Score(NamedTuple):
    """`value` is None where the trial failed or was left unscored.

    An `excluded` one was set aside by hand, and a reducer takes it as never run.
    """

    case: str
    repeat: int
    value: float | None
    weight: float
    facts: Mapping[str, object]
    excluded: bool = False


def _split(scores: Iterable[Score], key: Callable[[Score], object]) -> Iterable[list[Score]]:
    parts = defaultdict(list)
    for score in scores:
        parts[key(score)].append(score)
    return parts.values()


def reduced(scores: Iterable[Score], name: str) -> list[Score]:
    """One score for each case."""
    reduce, result = reducer_named(name), []
    assert reduce is not None
    for repeats in _split(scores, lambda score: score.case):
        repeats.sort(key=lambda score: score.repeat)
        values = [score.value for score in repeats if score.value is not None]
        epochs = sum(not score.excluded for score in repeats)
        result.append(repeats[0]._replace(value=reduce(values, epochs) if values else None))
    return result


def weighted_sum(scores: Iterable[Score]) -> float:
    return math.fsum((score.value or 0) * score.weight for score in scores)


# What some statistics make of a mean log-likelihood.
_OF_LIKELIHOOD: dict[Statistic, Callable[[float], float]] = {
    "perplexity": lambda mean: math.exp(-mean),
    "bits_per_byte": lambda mean: -mean / math.log(2),
}


def _statistic(figure: Figure, scores: list[Score]) -> float:
    values, count = [score.value or 0 for score in scores], len(scores)
    mean = weighted_sum(scores) / math.fsum(score.weight for score in scores)
    match figure.statistic:
        case "upper_median":
            return median_high(values)
        case "perplexity" | "bits_per_byte":
            return _OF_LIKELIHOOD[figure.statistic](mean)
        case "stderr" if figure.cluster:
            clusters = _split(scores, lambda score: score.facts[figure.cluster or ""])
            gaps = [weighted_sum(cluster) - mean * len(cluster) for cluster in clusters]
            return math.sqrt(_variance(gaps) * len(gaps)) / count
        case "var" | "std" | "stderr":
            variance = _variance([value - mean for value in values])
            std = math.sqrt(variance)
            return {"var": variance, "std": std, "stderr": std / math.sqrt(count)}[figure.statistic]
    return mean


def _variance(gaps: list[float]) -> float:
    return math.fsum(gap * gap for gap in gaps) / (len(gaps) - 1) if len(gaps) > 1 else 0


def _interval(figure: Figure, groups: Iterable[list[Score]]) -> list[float] | None:
    """Of a figure in which each group counts alike. A spread has none."""
    samples = []
    for group in groups:
        weight = math.fsum(score.weight for score in group)
        for score in group:
            unit = str(score.facts.get(figure.cluster or "", score.case))
            samples.append(Sample(unit, score.value or 0, score.weight / weight))
    if figure.statistic == "upper_median":
        return aggregators.percentile(samples, 50).interval
    if figure.statistic == "mean":
        return aggregators.mean(samples, scale_of(each.value for each in samples)).interval
    transform = _OF_LIKELIHOOD.get(figure.statistic)
    if transform and (ends := aggregators.mean(samples, None).interval):
        with suppress(OverflowError):
            return sorted(map(transform, ends))
    return None


def _rate(scores: list[Score], repeats: int) -> Metric | None:
    if any(score.value not in (0, 1) or score.weight != 1 for score in scores):
        return None
    return Metric.rate(sum(score.value == 1 for score in scores), len(scores), repeats=repeats)


def _clustered_rate(figure: Figure, scores: list[Score]) -> Metric:
    """The interval is that of Kish's effective number of clusters, which repeats do not raise."""
    clusters = _split(scores, lambda score: score.facts.get(figure.cluster or "", score.case))
    sizes = [round(sum(score.weight for score in cluster)) for cluster in clusters]
    repeats = sum(size * size for size in sizes) / (sum(sizes) or 1)
    return Metric.rate(round(weighted_sum(scores)), sum(sizes), repeats=repeats)


def compute(figure: Figure, trials: list[Score]) -> Metric:
    """A mean of passes and failures is a rate. With no score to go on, there is no value.

    `trials` are those of the figure's `group`, if it has one.
    """
    scores = reduced(trials, figure.reducer) if figure.reducer else trials
    trials, scores = ([s for s in each if s.value is not None] for each in (trials, scores))
    over_groups = figure.group_by if figure.group is None else None
    if not scores:
        return Metric()
    if figure.statistic == "pooled":
        return _clustered_rate(figure, scores)
    if figure.statistic == "mean" and not over_groups:
        if figure.cluster and _rate(scores, 1):
            return _clustered_rate(figure, scores)
        # The mean of means is the plain mean only where all cases have as many repeats.
        sizes = {len(each) for each in _split(trials, lambda score: score.case)}
        is_flat = figure.reducer in ("mean", None) and len(sizes) == 1
        rate = _rate(trials, sizes.pop()) if is_flat else None
        if rate := rate or _rate(scores, 1):
            return rate
    groups = _split(scores, lambda score: score.facts.get(over_groups or ""))
    try:
        figures = [_statistic(figure, group) for group in groups]
        value = math.fsum(figures) / len(figures)
    except (ArithmeticError, KeyError, ValueError):
        return Metric()
    interval = _interval(figure, groups) if math.isfinite(value) else None
    return plain(value, len({score.case for score in scores}), interval)


def combine(parts: list[tuple[Metric, int]]) -> Metric:
    """Rates that are weighted by their own sizes make a rate."""
    if any(part.value is None for part, _ in parts):
        return Metric()
    total = sum(weight for _, weight in parts)
    if all(part.denominator == weight for part, weight in parts):
        return Metric.rate(sum(part.numerator or 0 for part, _ in parts), total)
    if any(part.is_infinite for part, _ in parts):
        return plain(sum(part.value or 0 for part, _ in parts))
    value = float(sum(weight * (part.exact or 0) for part, weight in parts) / total)
    return plain(value, interval=aggregators.combined_interval(value, parts))


def plain(
    value: float | None, cases: int | None = None, interval: list[float] | None = None
) -> Metric:
    value = None if value is None or math.isnan(value) else value
    return Metric(value=value, cases=cases, interval=interval)
