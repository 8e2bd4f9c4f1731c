"""The paired tests and intervals, against SciPy and statsmodels on seeded data."""

import math
from random import Random
from statistics import fmean

import numpy
import pytest
from scipy import optimize, stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from evalledger.domain.metrics import paired


def flips(worse, better, same):
    return [(1, 0)] * worse + [(0, 1)] * better + [(1, 1)] * same


def permuted(changes, resamples):
    return stats.permutation_test(
        [changes], numpy.mean, permutation_type="samples", n_resamples=resamples, rng=0
    ).pvalue


@pytest.mark.parametrize(("worse", "better"), [(0, 0), (5, 0), (2, 9), (7, 7), (1100, 1000)])
def test_passes_get_the_exact_mcnemar_test(worse, better):
    expected = mcnemar([[3, worse], [better, 0]], exact=True).pvalue
    found = paired.p_value(paired.differences(flips(worse, better, 3)))
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_scores_get_the_exact_sign_flip_test(seed):
    random = Random(seed)
    changes = [round(random.gauss(-0.1, 0.2), 1 + seed % 2) for _ in range(4 + seed)]
    assert paired.p_value(changes) == pytest.approx(permuted(changes, math.inf))


@pytest.mark.parametrize("digits", [0, 3])
def test_many_scores_come_close_to_it(digits):
    random = Random(2)
    changes = [round(random.gauss(-0.3, 1), digits) for _ in range(60)]
    assert paired.p_value(changes) == pytest.approx(permuted(changes, 20_000), abs=0.005)


def test_infinite_values_are_compared_by_sign():
    pairs = [(3, math.inf)] * 8 + [(math.inf, math.inf), (4, 2)]
    changes = paired.differences(pairs)
    assert paired.p_value(changes) == paired.mcnemar_p_value(8, 1)
    assert paired.net_change(changes) > 0
    assert (paired.mean_difference(pairs), paired.difference_interval(pairs)) == (None, None)


def test_holm():
    random = Random(4)
    found = {name: random.random() ** 4 for name in range(12)}
    expected = multipletests(list(found.values()), method="holm")[1]
    assert paired.holm(found) == pytest.approx(dict(enumerate(expected)))


@pytest.mark.parametrize("counts", [(3, 9, 38), (7, 1, 12), (0, 4, 96), (2, 0, 3)])
def test_the_score_test_just_rejects_each_end_of_tangos_interval(counts):
    (worse, better, _), cases = counts, sum(counts)
    for shift in paired.difference_interval(flips(*counts)):
        lost = optimize.minimize_scalar(
            lambda q, d: -stats.multinomial.logpmf(counts, cases, [q, q + d, 1 - 2 * q - d]),
            bounds=(max(0, -shift), (1 - shift) / 2),
            args=(shift,),
            options={"xatol": 1e-10},
        ).x
        error = math.sqrt(cases * (2 * lost + shift - shift**2))
        assert abs(better - worse - cases * shift) / error == pytest.approx(1.959964, abs=1e-4)


def test_scores_have_the_paired_t_interval():
    random = Random(5)
    before, after = ([random.betavariate(a, 2) for _ in range(200)] for a in (3, 2))
    found = paired.difference_interval(list(zip(before, after, strict=True)))
    assert found == pytest.approx(tuple(stats.ttest_rel(after, before).confidence_interval()))


@pytest.mark.parametrize("value", [1, 0.7])
def test_no_change_in_few_cases_proves_little(value):
    unseen = proportion_confint(0, 20, method="wilson")[1]
    assert paired.difference_interval([(value, value)] * 20) == pytest.approx((-unseen, unseen))
    assert paired.difference_interval([]) is None
    assert paired.cases_needed([(value, value)] * 20, 0.02) == 189
    assert paired.difference_interval([(value, value)] * 189)[0] > -0.02
    assert paired.difference_interval([(value, value)] * 188)[0] < -0.02


def test_the_cases_needed_are_those_at_which_the_margin_holds():
    times = paired.cases_needed(flips(2, 2, 16), 0.05) // 20
    lows = [paired.difference_interval(flips(2, 2, 16) * n)[0] for n in (times - 1, times + 1)]
    assert lows[0] < -0.05 < lows[1]
    assert paired.cases_needed(flips(3, 1, 16), 0.05) is None


@pytest.mark.parametrize("cases", [5, 30])
@pytest.mark.parametrize("high", [1, 0.9])
def test_a_small_real_loss_is_covered(cases, high):
    random = Random(cases)
    drawn = [(high, 0), (0, high), (high, high)]
    runs = (random.choices(drawn, [8, 2, 90], k=cases) for _ in range(300))
    intervals = map(paired.difference_interval, runs)
    assert fmean(low <= -0.06 * high <= up for low, up in intervals) >= 0.94
