"""Facts that hold for any data of a kind."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import robust_mean
from stablemean.datasets import corrupt, heavy_tailed

pytestmark = pytest.mark.filterwarnings("ignore::stablemean.StableMeanWarning")

seeds = st.integers(0, 2**32)
scales = st.sampled_from(["columns", "shared"])
METHODS = [
    {},
    {"sigma": 1},
    {"buckets": "auto"},
    {"method": "filter", "sigma": 1, "contamination": 0.2},
    {"method": "que", "contamination": 0.2},
    {"method": "universal_filter", "contamination": 0.2, "prefilter": False},
    {"method": "gradient_descent", "contamination": 0.2, "prefilter": False},
]


@st.composite
def samples(draw):
    n, d, seed = draw(st.integers(30, 300)), draw(st.sampled_from([1, 3, 25, 400])), draw(seeds)
    clean = heavy_tailed(
        n, d, draw(st.sampled_from(["gaussian", "student", "lognormal"])), rng=seed
    )
    pattern = draw(st.sampled_from(["cluster", "shift", "scatter"]))
    return corrupt(clean, draw(st.sampled_from([0, 0.03, 0.15])), pattern, distance=60, rng=seed).X


@given(samples(), scales, st.floats(-1e6, 1e6), st.integers(-30, 30))
def test_shifting_and_rescaling_move_the_mean_alike(X, scale, shift, exponent):
    factor = 1.7 * 10.0**exponent
    moved = robust_mean((X + shift) * factor, scale=scale).mean / factor - shift
    assert_allclose(moved, robust_mean(X, scale=scale).mean, atol=1e-6)


@given(samples(), scales, seeds)
def test_the_order_of_rows_changes_nothing(X, scale, seed):
    order = np.random.default_rng(seed).permutation(len(X))
    result, shuffled = robust_mean(X, scale=scale), robust_mean(X[order], scale=scale)
    assert_array_equal(shuffled.outliers, result.outliers[order])
    assert_allclose(shuffled.mean, result.mean, atol=1e-9)


@pytest.mark.parametrize("distribution", ["gaussian", "student"])
@pytest.mark.parametrize("d", [1, 8, 40])
def test_above_the_sampling_size_order_costs_a_tenth_of_an_error(d, distribution, rng):
    X = corrupt(heavy_tailed(60_000, d, distribution, tail=5), 0.1, distance=40).X
    means = [robust_mean(rng.permutation(X)).mean for _ in range(4)]
    assert np.ptp(means, axis=0).max() <= 0.1 / np.sqrt(len(X))


@given(st.integers(5, 60), st.sampled_from([1, 4, 30]), scales, st.floats(0, 300), seeds)
def test_one_row_moves_the_mean_a_bounded_way(n, d, scale, exponent, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    X[0] = 10**exponent * rng.standard_normal(d) * (rng.random(d) < rng.random())
    assert np.abs(robust_mean(X, scale=scale).mean - X[1:].mean(axis=0)).max() <= 150 / n


@pytest.mark.parametrize("options", METHODS, ids=str)
@given(arrays(st.sampled_from(["f4", "f8"]), array_shapes(min_dims=2, max_dims=2, max_side=12)))
@example(np.array([[30.0, 1], *[[88, 88]] * 4]))  # The only value that is no code is in an outlier.
@example(np.array([[1, 0], [1, 0], [0, 1e46], [0, 0], [0, 0]]))  # Usual lengths underflow float32.
def test_any_floats_are_left_unchanged_and_give_a_consistent_result(options, X):
    X.flags.writeable = False
    result = robust_mean(X, **options)
    assert_array_equal(result.scores > 1, result.outliers)
    assert np.isfinite(result.scores).all()
    assert (result.weights >= 0).all()
    if np.isfinite(X).all():
        assert result.weights.sum() == pytest.approx(1)
        assert np.isfinite(result.mean).all()
