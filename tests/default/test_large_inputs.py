"""The shortcuts that large inputs take must not change what is found."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import robust_mean
from stablemean._default.sampling import sample_size
from stablemean._linalg.eigen import RoughSolver


def shifted(rng, n, d, distance, dtype=np.float64):
    """Return rows of which the first tenth lie `distance` out along an even blend."""
    X = rng.standard_normal((n, d))
    X[: n // 10] += distance / np.sqrt(d)
    return X.astype(dtype), np.arange(n) < n // 10


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2000, 768), (1300, 1400), (500, 3000), (10_000, 200)], ids=str)
def test_a_group_within_the_clean_rows_shell_is_found(shape, dtype, rng):
    X, bad = shifted(rng, *shape, 20, dtype)
    result = robust_mean(X)
    assert_array_equal(result.outliers, bad)
    assert_allclose(result.mean, X[~bad].mean(axis=0, dtype=float), atol=1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("far", [1e3, 1e9, 1e30])
def test_a_far_group_does_not_hide_a_near_one(far, rng):
    X, bad = shifted(rng, 2000, 600, 12)
    X[-50:] += far * rng.standard_normal(600)
    bad[-50:] = True
    assert_array_equal(robust_mean(X).outliers, bad)


@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1), (0, 1e-30), (0, 1e30)])
@pytest.mark.parametrize("scale", ["columns", "shared"])
def test_a_search_in_float32_loses_nothing_of_float64(scale, origin, unit, rng):
    X, bad = shifted(rng, 3000, 400, 15)
    assert_array_equal(robust_mean(origin + unit * X, scale=scale).outliers, bad)


def test_a_code_is_found_among_columns_whose_medians_are_sampled(rng):
    X = rng.normal(500, 50, (3000, 500))
    X[::40, 7] = -200
    assert robust_mean(X).codes == {-200: 75}


def test_one_long_column_loses_its_cluster_and_a_value_past_any_float32(rng):
    x = rng.standard_normal(600_000)
    x[::10] += 40
    x[1] = 1e200
    result, bad = robust_mean(x), np.abs(x) > 20
    assert_array_equal(result.outliers, bad)
    assert result.mean == pytest.approx(x[~bad].mean(), abs=1e-12)
    assert [step.removed for step in result.rounds] == [bad.sum()]


def test_a_sample_is_a_small_part_and_has_rows_to_spare_for_its_columns():
    for n in (5000, 10_000, 40_000, 10**7):
        for d in (1, 100, 1000, 10_000):
            size = sample_size(n, d)
            assert size == n or min(4 * d, 8192) <= size <= n / 3


def test_rough_steps_single_out_a_spike_and_then_the_next(rng):
    axes = np.linalg.qr(rng.standard_normal((500, 2)))[0].T
    solver, bulk = RoughSolver(), np.diag(rng.uniform(0.2, 2, 500))
    for spikes, leading in [((50, 5), 0), ((0, 5), 1)]:
        matrix = bulk + (axes.T * spikes) @ axes
        vectors = solver.approximate(matrix.__rmatmul__, 500, 12)[1]
        assert abs(vectors[0] @ axes[leading]) > 0.95
