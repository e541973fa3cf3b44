"""Confidence intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from stablemean import robust_mean


def test_a_symmetric_sample_gets_students_interval(rng):
    half = rng.standard_normal(20)
    x = np.r_[half, -half] + 5
    assert_allclose(robust_mean(x).interval(0.9), stats.ttest_1samp(x, 0).confidence_interval(0.9))


def test_a_rate_gets_wilsons_interval():
    expected = stats.binomtest(3, 35).proportion_ci(method="wilson")
    assert_allclose(robust_mean([1] * 3 + [0] * 32).interval(), expected)


@pytest.mark.parametrize("case", ["outliers", "skewed", "weighted"])
def test_intervals_cover(case, bills, rng):
    truth, covered = 0.78 * np.exp(3.9 + 1.1**2 / 2) + 0.09 * np.exp(7.1), []
    for _ in range(300):
        if case == "skewed":
            result = robust_mean(bills(200) - truth)
        else:
            weights = rng.lognormal(size=200) if case == "weighted" else None
            result = robust_mean(
                np.r_[rng.normal(size=180), rng.normal(15, 1, 20)], sample_weight=weights
            )
        covered.append(np.prod(result.interval()) < 0)
    assert 0.9 <= np.mean(covered) < 0.995
