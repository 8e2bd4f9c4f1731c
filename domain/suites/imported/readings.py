"""How to judge a change in another tool's figure, from its statistic and its name."""

import re
from collections.abc import Mapping

from evalledger.domain.metrics.reading import Better, Reading
from evalledger.domain.suites.imported.figures import SPREADS, Figure

_LOSSES = {"brier", "cer", "loss", "mae", "mse", "rmse", "ter", "wer"}
_ERROR_BARS = {"ci", *SPREADS}


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z0-9]+", name.lower()))


def usually_better(name: str, statistic: str | None = None) -> Better:
    is_loss = statistic in ("perplexity", "bits_per_byte") or _words(name) & _LOSSES
    return "lower" if is_loss else "higher"


def reading_of(name: str, figures: Mapping[str, Figure]) -> Reading:
    """A name that is not among the `figures` is a total that the samples do not lead to."""
    figure = figures.get(name)
    if figure.statistic in SPREADS if figure else _words(name) & _ERROR_BARS:
        return Reading(None, untested="it describes the spread of the scores")
    if figure is None:
        return Reading(usually_better(name), untested="only its total is known")
    reading = Reading(figure.better or usually_better(name, figure.statistic), check=figure.check)
    match figure.statistic:
        case "formula":
            return reading._replace(untested="it is a formula over totals")
        case "upper_median":
            return reading._replace(kind="percentile")
        case "perplexity":
            return reading._replace(kind="geometric mean")
    if not figure.weights:
        return reading
    first = figures.get(next(iter(figure.weights)), figure)
    better = first.better or usually_better(first.name, first.statistic)
    return reading._replace(better=better, parts=tuple(figure.weights))
