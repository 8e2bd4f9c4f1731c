"""The intervals of another tool's figures, and thresholds on them."""

import math
from pathlib import Path
from random import Random
from statistics import fmean

import pytest
from scipy import stats

from evalledger.domain.suites.imported.figures import Figure, Score, compute
from support.logs import entry, imported, inspect_log, policy, sample
from support.shared import write_json


@pytest.mark.parametrize(
    ("cases", "limit", "passed"),
    [(60, {"min": 0.8}, True), (60, {"max": 0.95}, True), (4, {"min": 0.8}, False)],
)
def test_a_threshold_can_be_on_the_bound_of_a_mean(ledger, cases, limit, passed):
    scores = [0.86, 0.94] * (cases // 2)
    log = inspect_log([sample(*each) for each in enumerate(scores)], entry(mean=0.9))
    gate = policy("s/mean", on="bound", **limit)
    run = imported(write_json(Path("log.json"), log), *gate)
    assert run["thresholds"][0]["passed"] is passed
    assert ledger.replay("latest").matches


def test_each_statistic_has_its_own_interval():
    random = Random(0)
    values = [random.gauss(-3, 1) for _ in range(50)]
    scores = [Score(str(case), 0, value, 1, {}) for case, value in enumerate(values)]
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    expected = {
        "mean": [low, high],
        "perplexity": [math.exp(-high), math.exp(-low)],
        "bits_per_byte": [-high / math.log(2), -low / math.log(2)],
        "upper_median": list(stats.quantile_test(values).confidence_interval()),
        "stderr": None,
    }
    for statistic, interval in expected.items():
        found = compute(Figure(name="f", statistic=statistic), scores)
        assert found.interval == pytest.approx(interval)
    assert compute(Figure(name="f", statistic="mean"), scores).value == fmean(values)
