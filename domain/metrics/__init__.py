"""Metrics and their statistics, written once for every suite.

A tally keeps counts or samples. `Metric.rate` makes a metric of counts, and the aggregators make
one of samples, each with its 95% interval. `paired` compares two runs case by case.
"""

from evalledger.domain.metrics.aggregators import Sample, mean, pass_all_k, pass_at_k, percentile
from evalledger.domain.metrics.metric import Extended, Metric, as_written, spelt

__all__ = [
    "Extended",
    "Metric",
    "Sample",
    "as_written",
    "mean",
    "pass_all_k",
    "pass_at_k",
    "percentile",
    "spelt",
]
