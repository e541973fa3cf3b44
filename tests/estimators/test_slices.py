"""`stablemean.mean`, inside other tools."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import stablemean


@pytest.mark.parametrize("n", [1, 2, 7, 15, 200])
@pytest.mark.parametrize("whole", [False, True])
def test_each_slice_is_cleaned_as_it_would_be_alone(n, whole, rng):
    X = rng.lognormal(rng.normal(2, 3, 150), rng.uniform(0.1, 1.5, 150), (n, 150))
    X = X.round() if whole else X
    dirty = rng.random(X.shape) < 0.08
    X[dirty] = rng.choice([np.nan, np.inf, -999, 9999, -1, 1e7, 0], dirty.sum())
    expected = [stablemean.robust_mean(column).mean for column in X.T]
    assert_allclose(stablemean.mean(X, axis=0), expected, atol=1e-12)


def test_a_long_slice_is_too(rng):
    X = rng.lognormal(size=(2, 50_000))
    X[0, :500] *= 1e4
    assert_array_equal(stablemean.mean(X, axis=1), [stablemean.robust_mean(row).mean for row in X])


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()])
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, bool])
def test_clean_data_gives_what_nanmean_does(axis, keepdims, dtype, rng):
    X = (np.arange(120).reshape(4, 5, 6) % 7 + rng.random((4, 5, 6))).astype(dtype)
    found, expected = (
        stablemean.mean(X, axis, keepdims=keepdims),
        np.nanmean(X, axis, keepdims=keepdims),
    )
    assert type(found) is type(expected)
    assert_allclose(found, expected, rtol=1e-6, strict=True)


def test_no_values_give_nan():
    assert np.isnan([stablemean.mean([]), stablemean.mean(pd.Series([], dtype="Int64"))]).all()
    assert_array_equal(stablemean.mean(np.empty((0, 2)), axis=0), [np.nan, np.nan])
    assert_array_equal(
        stablemean.mean(np.ma.masked_equal([[1, 5], [3, 5]], 5), axis=0), [2, np.nan]
    )


def test_it_works_inside_pandas_and_xarray():
    days = pd.date_range("2026-01-01", periods=10).append(pd.date_range("2026-03-01", periods=10))
    sales = pd.Series(np.tile([9, 10, 11, 10, 9000], 4), days, dtype="Int64")
    assert sales.groupby(days.month).agg(stablemean.mean).tolist() == [10, 10]
    assert sales.resample("MS").agg(stablemean.mean).astype(float).fillna(0).tolist() == [10, 0, 10]
    assert_allclose(sales.rolling(10).apply(stablemean.mean).dropna(), 10)
    stack = xr.DataArray(np.outer(sales.astype(float), [1, 2]), dims=["day", "shop"])
    assert_allclose(stack.reduce(stablemean.mean, dim="day"), [10, 20])
    assert stablemean.mean(pd.to_timedelta(sales, unit="s")) == pd.Timedelta(seconds=10)


def test_text_is_refused():
    with pytest.raises(TypeError, match="text"):
        stablemean.mean([["1", "2"]], axis=0)
