import numpy as np
import pytest
from scipy import stats

from quickstudy.reports.statistics import first_reaching, improvement, interquartile_mean, iqm, iqm_band

GENERATOR = np.random.default_rng(7)
A, B, C = GENERATOR.normal(0, 1, 12), GENERATOR.normal(0.5, 2, 9), GENERATOR.exponential(1, 15)


def scipys(samples, statistic):
    result = stats.bootstrap(samples, statistic, n_resamples=20_000, method="percentile", rng=np.random.default_rng(1))
    return result.confidence_interval


@pytest.mark.parametrize(
    ("scores", "mean"),
    [([5], 5), ([1, 2, 9], 4), ([100, 1, 3, -50], 2), ([0, 1, 2, 6, 99], 3), ([8, 1, 7, 2, 6, 3, 5, 1_000], 5.25)],
)
def test_the_interquartile_mean_by_hand(scores, mean):
    assert interquartile_mean(np.array(scores)) == mean == stats.trim_mean(scores, 0.25)


def test_intervals_by_hand():
    # Three zeros are drawn 8 times in 27 and three nines once in 27, which is over 2.5%.
    assert iqm([np.array([0, 0, 9])]) == (3, 0, 9)
    # Within its own task each score is the same, so stratified resamples cannot differ.
    assert iqm([np.zeros(4), np.ones(4)]) == (0.5, 0.5, 0.5)
    assert np.array_equal(iqm([np.array([2.0])]), [2, np.nan, np.nan], equal_nan=True)
    assert iqm_band(np.array([[0, 1], [0, 1], [9, 1]])).tolist() == [[3, 1], [0, 1], [9, 1]]


@pytest.mark.parametrize("strata", [[A], [A, B, C]])
def test_the_interval_agrees_with_scipys_bootstrap(strata):
    low, high = scipys(strata, lambda *parts, axis: stats.trim_mean(np.concatenate(parts, axis), 0.25, axis))
    assert iqm(strata)[1:] == pytest.approx((low, high), abs=0.03 * (high - low))


def test_the_probability_of_improvement_by_hand():
    x, y = np.array([3, 1, 5]), np.array([3, 2])  # 3 wins, a tie and 2 losses
    assert improvement([x], [y]).value == 3.5 / 6 and improvement([y], [x]).value == 2.5 / 6
    assert improvement([x + 10], [y]) == (1, 1, 1)
    assert improvement([x + 10, x - 10], [y, y]) == (0.5, 0.5, 0.5)


def test_the_probability_of_improvement_agrees_with_scipy():
    def chance(x, y, axis=-1):
        return stats.mannwhitneyu(x, y, axis=axis, method="asymptotic").statistic / (x.shape[-1] * y.shape[-1])

    assert improvement([A], [B]) == pytest.approx((chance(A, B), *scipys([A, B], chance)), abs=0.015)


def test_a_threshold_counts_when_it_is_first_met():
    steps, scores = np.array([10, 20, 30, 40]), np.array([1, 5, 2, 9])
    assert [first_reaching(steps, scores, level) for level in (0, 5, 6, 10)] == [10, 20, 40, np.inf]
