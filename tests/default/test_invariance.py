"""Units, other columns and grouping change nothing, below and above the sampling size."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import robust_mean, robust_mean_by
from stablemean._default.sampling import is_sampled

pytestmark = pytest.mark.filterwarnings("ignore::stablemean.StableMeanWarning")

SMALL, LARGE = 600, 40_000
LAWS = {
    "gaussian": lambda rng, n: rng.normal(50, 10, n),
    "skewed": lambda rng, n: rng.lognormal(3, 0.7, n),
    "counts": lambda rng, n: rng.poisson(4, n).astype(float),
    "sparse": lambda rng, n: rng.lognormal(4, 0.5, n) * (rng.random(n) < 0.3),
}
seeds, laws = st.integers(0, 2**32), st.sampled_from(list(LAWS))
few = settings(max_examples=15)
sizes = pytest.mark.parametrize("n", [SMALL, LARGE])
grouping = pytest.mark.parametrize("groups", [0, 3], ids=["whole", "grouped"])


def with_slips(rng, column, share=0.03):
    return np.where(rng.random(len(column)) < share, 1000.3 * column, column)


def dirty_table(rng, n, kinds):
    X = np.column_stack([with_slips(rng, LAWS[kind](rng, n), 0.01) for kind in kinds])
    X[: n // 20] += 25 * X[n // 20 :].clip(max=300).std(axis=0)
    return X


def means(X, groups, **options):
    """Return a row of means for each group."""
    if not groups:
        return np.atleast_2d(robust_mean(X, rng=1, **options).mean)
    result = robust_mean_by(X, np.arange(len(X)) % groups, rng=1, **options)
    return np.array([np.ravel(own.mean) for own in result.values()])


def test_the_two_sizes_lie_on_either_side_of_the_sampling_size():
    assert not is_sampled(SMALL, 25)
    assert is_sampled(LARGE, 1)


@sizes
@grouping
@pytest.mark.parametrize("scale", [None, "columns", "shared"])
@few
@given(st.lists(laws, min_size=1, max_size=5), st.floats(-25, 25), seeds)
def test_rescaling_rescales_the_mean_alike(n, groups, scale, kinds, exponent, seed):
    X, factors = dirty_table(np.random.default_rng(seed), n, kinds), np.full(len(kinds), 1.0)
    factors[: 1 if scale == "columns" else None] = np.pi * 10**exponent
    rescaled = means(X * factors, groups, scale=scale) / factors
    assert_allclose(rescaled, means(X, groups, scale=scale), rtol=1e-9)


@sizes
@grouping
@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame], ids=["array", "frame"])
@few
@given(laws, laws, st.sampled_from([1, 2, 20]), st.sampled_from([1e-4, 1, 1e5]), seeds)
def test_other_columns_move_a_mean_by_under_its_error(n, groups, kind, law, other, d, unit, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([LAWS[law](rng, n) for _ in range(d)])
    error = X[:, 0].std() / np.sqrt(n / max(groups, 1))
    X[:, 0] = with_slips(rng, X[:, 0])
    wider = np.column_stack([X, unit * LAWS[other](rng, n)])
    dirtier = np.column_stack([X[:, 0], *(with_slips(rng, column) for column in wider.T[1:])])
    before = means(kind(X), groups)[:, 0]
    assert_allclose(means(kind(wider), groups)[:, 0], before, atol=error, rtol=0)
    assert_allclose(means(kind(dirtier), groups)[:, 0], before, atol=error, rtol=0)


@sizes
@pytest.mark.parametrize("scale", [None, "columns", "shared"])
@few
@given(st.lists(laws, min_size=1, max_size=5), seeds)
def test_one_group_is_the_whole_table(n, scale, kinds, seed):
    X = dirty_table(np.random.default_rng(seed), n, kinds)
    whole, grouped = robust_mean(X, scale=scale), robust_mean_by(X, np.zeros(n), scale=scale)
    assert_allclose(grouped[0].mean, whole.mean, rtol=1e-9)
    assert_allclose(grouped[0].interval(), whole.interval(), rtol=1e-9)
    assert_array_equal(grouped.scores, whole.scores)


@sizes
@pytest.mark.parametrize("groups", [2, 10])
@few
@given(laws, st.sampled_from([0.1, 0.2, 0.35]), st.sampled_from([40, 1000]), seeds)
def test_a_group_is_cleaned_up_to_the_same_contamination(n, groups, law, share, distance, seed):
    rng, keys = np.random.default_rng(seed), np.arange(n) % groups
    x = LAWS[law](rng, n) * (1 + keys)
    bad = np.flatnonzero(keys == 0)[: int(share * n / groups)]
    deviation, x[bad] = x[keys == 0].std(), np.nan
    good = np.nanmean(x[keys == 0])
    x[bad] = good + deviation * rng.normal(distance, 1, len(bad))
    error = deviation / np.sqrt(n / groups)
    if abs(robust_mean(x[keys == 0], contamination=share).mean - good) < error:
        assert robust_mean_by(x, keys, contamination=share)[0].mean == pytest.approx(
            good, abs=error
        )


def test_and_no_further(rng):
    x, keys = rng.normal(50, 5, 10_000), np.arange(10_000) // 1000
    x[:400] += 200
    result = robust_mean_by(x, keys)
    assert not result.outliers.any()
    assert result[0].group.rows.sum() == 400
