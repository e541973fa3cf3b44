"""Errors in single cells, and when they take their rows along."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import robust_mean

KINDS = pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame], ids=["array", "frame"])


@KINDS
@pytest.mark.parametrize("shape", [(2000, 30), (40_000, 4), (60, 300)])
@pytest.mark.parametrize(("share", "factor"), [(0.03, 1000), (0.01, 100), (0.03, 10)])
def test_scattered_slips_cost_only_their_cells(share, factor, shape, kind, rng):
    X, slips = rng.normal(50, 5, shape), rng.random(shape) < share
    result = robust_mean(kind(np.where(slips, factor * X, X)))
    assert_allclose(result.mean, X.mean(axis=0, where=~slips), rtol=1e-3)
    assert_array_equal(result.dropped_cells, np.argwhere(slips))
    assert result.weights.all()


@KINDS
def test_a_row_that_lost_a_cell_is_an_outlier_until_such_rows_exceed_the_budget(kind, rng):
    X = rng.normal(50, 10, (1000, 3))
    X[:100, 0] = X[100:200, 1] = 5000
    assert_array_equal(robust_mean(kind(X)).outliers, np.arange(1000) < 200)
    X[200:300, 2] = 5000
    result = robust_mean(kind(X))
    assert not result.outliers.any()
    assert result.scores.max() < 1
    assert len(result.dropped_cells) == 300
    assert "Too many rows have a bad cell" in repr(result)


@pytest.mark.parametrize(("coded", "flagged"), [(300, 300), (700, 0)])
def test_a_row_with_no_cell_left_goes_unless_most_would(coded, flagged, rng):
    x = np.r_[[-999] * coded, rng.normal(20, 5, 1000 - coded)]
    result = robust_mean(x)
    assert result.mean == pytest.approx(x[coded:].mean())
    assert result.outliers.sum() == np.sum(result.weights == 0) == flagged


def test_a_dead_sensor_leaves_other_columns_alone(rng):
    X = np.c_[np.arange(1000) / 10, rng.normal(50, 10, 1000)]
    X[800:, 1] = -999
    assert_allclose(robust_mean(X).mean, [49.95, X[:800, 1].mean()])


def test_vectors_stay_or_go_whole(rng):
    X = rng.normal(50, 10, (500, 8))
    X[3, 1], X[4, 2], X[5, 3] = 5000, -999, np.inf
    result = robust_mean(X, scale="shared")
    assert np.flatnonzero(result.weights == 0).tolist() == [3, 4, 5]
    assert_allclose(result.mean, np.delete(X, [3, 4, 5], axis=0).mean(axis=0))


@pytest.mark.parametrize("pattern", ["tenfold", "shifted"])
def test_bad_rows_of_a_skewed_table_go_whole(pattern, rng):
    size = rng.lognormal(0, 0.5, (3000, 1))
    X = np.c_[size * rng.lognormal(0, 0.7, (3000, 6)), rng.uniform(20, 60, (3000, 2))]
    X[:300] = 10 * X[:300] if pattern == "tenfold" else X[:300] + 8 * X.std(axis=0)
    result = robust_mean(pd.DataFrame(X))
    assert not result.weights[:300].any()
    assert_allclose(result.mean, X[300:].mean(axis=0), rtol=0.02)


@pytest.mark.parametrize("outcomes", [["revenue", "bought"], ["revenue"], ["bought"]], ids=str)
@pytest.mark.parametrize("covariates", [["seconds"], ["seconds", "pages"]], ids=str)
def test_a_rare_outcome_survives_its_far_covariates(outcomes, covariates, rng):
    bought = rng.random(5000) < 0.03
    visits = pd.DataFrame({"bought": bought, "revenue": bought * rng.lognormal(3.5, 0.5, 5000)})
    visits["seconds"] = np.where(bought, rng.normal(600, 60, 5000), rng.exponential(30, 5000))
    visits["pages"] = np.where(bought, rng.normal(90, 8, 5000), rng.exponential(3, 5000))
    mean = robust_mean(visits[outcomes + covariates]).mean
    assert_allclose(mean[outcomes], visits[outcomes].mean())


def test_junk_rows_are_not_taken_for_a_rare_outcome(rng):
    X = np.c_[rng.normal(50, 10, (1000, 12)), np.zeros((1000, 2))]
    X[:100] += 400 * rng.standard_normal(14)
    assert_allclose(robust_mean(pd.DataFrame(X)).mean, X[100:].mean(axis=0), atol=1e-9)


def test_bad_values_may_outnumber_the_good_non_zeros(rng):
    x = (rng.random(10_000) < 0.02) * rng.lognormal(3.5, 0.5, 10_000)
    x[:300] = 5000
    assert robust_mean(x).mean == pytest.approx(x[300:].mean())


def test_false_alarms_do_not_multiply_in_a_short_wide_table(rng):
    tables = (pd.DataFrame(rng.lognormal(size=(20, 100))) for _ in range(60))
    assert np.mean([robust_mean(table).outliers.any() for table in tables]) <= 0.25


def test_an_arrays_scale_follows_its_spreads_and_not_its_width(rng):
    for d in (3, 21, 200):
        X = rng.normal(5, 1, (500, d))
        assert robust_mean(X).scale == "shared"
        assert robust_mean(X * 10.0 ** (np.arange(d) % 7)).scale == "columns"


def test_proportions_are_ranked_by_their_own_spread(rng):
    rates = rng.beta(2, 200, 1000)
    rates[:5] = rng.uniform(0.6, 1, 5)
    X = np.column_stack([rates, rng.normal(50, 10, (1000, 3))])
    result = robust_mean(X, scale="columns")
    assert not result.outliers.any()
    assert set(np.argsort(result.scores)[-5:]) == set(range(5))
