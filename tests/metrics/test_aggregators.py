"""Each figure and interval, against SciPy and statsmodels on seeded data."""

from itertools import combinations
from random import Random
from statistics import fmean

import numpy
import pytest
from scipy import stats
from statsmodels.api import WLS
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from evalledger.domain.metrics import Metric, Sample, mean, pass_all_k, pass_at_k, percentile
from evalledger.domain.metrics.aggregators import combined_interval
from evalledger.domain.metrics.intervals import t_95


def samples(values, repeats=1):
    return [Sample(str(case), value) for case, value in enumerate(values)] * repeats


@pytest.mark.parametrize(("passes", "trials"), [(6, 8), (0, 10), (1, 1), (81, 263), (999, 1000)])
def test_a_rate_has_wilsons_interval_over_its_cases(passes, trials):
    expected = pytest.approx(proportion_confint(passes, trials, method="wilson"), abs=1e-12)
    assert Metric.rate(passes, trials).interval == expected
    assert Metric.rate(10 * passes, 10 * trials, repeats=10).interval == expected
    assert mean(samples([1] * passes + [0] * (trials - passes), 3)).interval == expected


def test_nothing_measured_has_no_value():
    for metric in (Metric.rate(0, 0), mean([]), percentile([], 50), pass_at_k(samples([1]), 2)):
        assert (metric.value, metric.interval) == (None, None)


def test_students_quantile():
    for degrees in [*range(1, 130), 1000, 10**6]:
        assert t_95(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-7)


@pytest.mark.parametrize(("cases", "scale"), [(6, None), (40, (0, 1)), (500, (0, 1)), (500, None)])
def test_a_mean_has_students_interval_over_its_cases(cases, scale):
    random = Random(cases)
    values = [random.random() for _ in range(cases)]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    for repeats in (1, 7):
        found = mean(samples(values, repeats), scale)
        assert (found.value, found.cases) == (pytest.approx(fmean(values)), cases)
        assert found.interval == pytest.approx(expected)


def test_a_weighted_mean_has_the_error_that_is_clustered_by_case():
    random = Random(1)
    drawn = [
        Sample(str(random.randrange(400)), random.gauss(9, 2), random.randint(1, 3))
        for _ in range(2000)
    ]
    cases, values, weights = zip(*drawn, strict=True)
    groups = {"groups": list(map(int, cases))}
    fit = WLS(values, numpy.ones(2000), weights).fit(
        cov_type="cluster", cov_kwds=groups, use_t=True
    )
    found = mean(drawn, None)
    assert found.value == pytest.approx(fit.params[0])
    assert found.interval == pytest.approx(list(fit.conf_int()[0]), abs=2e-4)
    random.shuffle(drawn)
    assert mean(drawn, None) == found


def test_few_or_like_values_give_no_false_certainty():
    unseen = proportion_confint(0, 30, method="wilson")[1]
    expected = [0.9 * (1 - unseen), 0.9 + 0.1 * unseen]
    assert mean(samples([0.9] * 30)).interval == pytest.approx(expected)
    assert mean(samples([0.9], 100)).interval == [0, 1]
    assert mean(samples([0.9, 0.91, 0.9])).interval[0] < 0.5
    assert mean(samples([4.1] * 30), None).interval is None
    assert mean(samples([4.1, 4.2, 4.1]), None).interval is None


@pytest.mark.parametrize("cases", [3, 10, 40])
def test_a_mean_is_covered_when_rare_cases_score_far_lower(cases):
    random = Random(cases)
    runs = ([0.1 if random.random() < 0.05 else 0.9 for _ in range(cases)] for _ in range(500))
    intervals = [mean(samples(values)).interval for values in runs]
    assert fmean(low <= 0.86 <= high for low, high in intervals) >= 0.95


@pytest.mark.parametrize("percent", [5, 50, 90, 95, 99])
@pytest.mark.parametrize("cases", [1, 5, 6, 71, 72, 367, 368, 3001])
def test_a_percentile_is_by_nearest_rank_between_order_statistics(cases, percent):
    random = Random(cases)
    values = [random.expovariate(0.01) for _ in range(cases)]
    ends = list(stats.quantile_test(values, p=percent / 100).confidence_interval())
    for repeats in (1, 3):
        found = percentile(samples(values, repeats), percent)
        assert found.value == numpy.percentile(values, percent, method="inverted_cdf")
        assert found.interval == (None if numpy.isnan(ends).any() else ends)


@pytest.mark.parametrize(("aggregate", "holds"), [(pass_at_k, any), (pass_all_k, all)])
def test_pass_at_k_is_the_mean_over_every_draw_of_k_trials(aggregate, holds):
    random = Random(3)
    cases = [[int(random.random() < 0.5) for _ in range(6)] for _ in range(80)]
    chances = [fmean(map(holds, combinations(case, 2))) for case in cases]
    drawn = [Sample(str(name), value) for name, case in enumerate(cases) for value in case]
    found = aggregate([*drawn, Sample("too few trials", 1)], 2)
    assert (found.value, found.cases) == (pytest.approx(fmean(chances)), 80)
    assert found.interval == pytest.approx(stats.ttest_1samp(chances, 0).confidence_interval())


def test_separate_rates_combine_as_in_newcombes_interval():
    # The mean of p and q is half of one more than the difference of p and 1 - q.
    ends = confint_proportions_2indep(18, 20, 50 - 30, 50, method="newcomb")
    found = combined_interval(0.75, [(Metric.rate(18, 20), 1), (Metric.rate(30, 50), 1)])
    assert found == pytest.approx([(1 + end) / 2 for end in ends])
    assert combined_interval(0.7, [(Metric.rate(18, 20), 1), (Metric(value=0.5), 1)]) is None
