"""What the user knows: missing values, bounds and trusted columns. And the cleaned table."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from stablemean import compare_means, robust_mean, robust_mean_by

WAYS = [{}, {"scale": "shared"}, {"buckets": 10}, {"method": "que", "contamination": 0}]


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("options", WAYS, ids=str)
def test_missing_values_are_missing(options, kind, rng):
    X = rng.integers(0, 6, (400, 3)).astype(float)
    result = robust_mean(kind(X), missing_values=[0, 3], **options)
    known = (X != 0) & (X != 3)
    assert_allclose(result.plain_mean, X.mean(axis=0, where=known))
    assert_allclose(result.mean, result.plain_mean, rtol=0.02 if "buckets" in options else 1e-9)
    assert_array_equal(result.missing, (~known).sum(axis=0))
    assert not result.outliers.any()


@pytest.mark.parametrize("n", [500, 50_000])
def test_cells_out_of_bounds_go_however_many(n, rng):
    table = pd.DataFrame({"Age": rng.uniform(-100, 100, n), "x": rng.uniform(0, 200, n)})
    result = robust_mean(table, bounds={"age": (0, None), "x": (None, 190)})
    sound = table.where((table >= 0) & (table <= 190))
    assert_allclose(result.mean, sound.mean())
    assert_allclose(result.plain_mean, table.mean())
    pd.testing.assert_frame_equal(result.clean(table), sound.dropna(how="all"))


def test_a_value_on_its_bound_stays():
    assert robust_mean(np.float32([0.1, 0.3, 0.7, 0.8]), bounds={0: (0.1, 0.7)}).outliers.sum() == 1


@pytest.mark.parametrize("options", [{}, {"scale": "shared"}, {"sigma": 1}], ids=str)
def test_trusted_cells_are_never_judged_but_go_with_a_bad_row(options, clustered):
    X = clustered(500, 8)
    X[100, 0], X[101:200, 0], X[200:240, 0] = 1e9, -999, 50
    result = robust_mean(X, trusted=[0], **options)
    assert_array_equal(result.outliers, np.arange(500) < 50)
    assert_allclose(result.mean, X[50:].mean(axis=0))


def test_groups_and_comparisons_take_the_same_keywords(rng):
    table = pd.DataFrame({"x": rng.normal(10, 1, 200), "big": rng.normal(10, 1, 200)})
    table.iloc[:3] = [[7, 1e6], [12.5, 10], [-5, 10]]
    table["arm"] = np.arange(200) % 2
    known = {"missing_values": [7], "bounds": {"x": (0, 12)}, "trusted": "big"}
    expected = table.assign(x=table.x.where(table.x.between(0, 12) & (table.x != 7)))
    expected = expected.groupby("arm").mean()
    for result in (
        robust_mean_by(table, "arm", **known),
        compare_means(table, "arm", baseline=0, **known).groups,
    ):
        assert_allclose([own.mean for own in result.values()], expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"missing_values": ["n/a"]}, "must be a number"),
        ({"bounds": {"c": (0, 1)}}, "'c' is not a column. The columns are 'a', 'b'"),
        ({"bounds": {"a": (1, 0)}}, "low <= high"),
        ({"bounds": {"a": 5}}, r"\(low, high\)"),
        ({"bounds": (0, 1)}, "must be a dict"),
        ({"trusted": ["c"]}, "not a column"),
        ({"rule": "rule.json"}, r"Rule\.load"),
    ],
)
def test_bad_knowledge_is_refused_by_its_cause(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        robust_mean(pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}), **options)


def frame(X):
    return pd.DataFrame(X).rename(columns=str)


def tensor(X):
    return pytest.importorskip("torch").tensor(X)


@pytest.mark.parametrize(
    ("kind", "returned"),
    [
        (np.array, None),
        (frame, None),
        (lambda X: pl.from_pandas(frame(X)), None),
        (lambda X: pa.table(frame(X)), None),
        (sparse.csc_matrix, None),
        (tensor, None),
        (da.from_array, np.ndarray),
        (lambda X: dd.from_pandas(frame(X), npartitions=2), pd.DataFrame),
    ],
)
def test_clean_gives_the_input_with_bad_cells_blank_and_bad_rows_gone(kind, returned, clustered):
    X = clustered(300, 12)
    X[40, 1], X[41, 2], X[42, 3] = 1e4, -999, 0.25
    given = kind(X.copy())
    cleaned = robust_mean(given, missing_values=[0.25]).clean(given)
    assert type(cleaned) is (returned or type(given))
    X[40, 1] = X[41, 2] = X[42, 3] = np.nan
    assert_array_equal(cleaned.toarray() if sparse.issparse(cleaned) else cleaned, X[30:])


def test_clean_keeps_a_frames_index_and_other_columns(examples):
    orders = pd.read_csv(examples / "orders.csv", index_col="order_id")
    before, expected = orders.copy(), orders.copy()
    expected.iloc[41, 2] = expected.iloc[87, 4] = np.nan
    result = robust_mean_by(orders.drop(columns="day"), "region")
    pd.testing.assert_frame_equal(result.clean(orders), expected)
    pd.testing.assert_frame_equal(orders, before)


@pytest.mark.parametrize("kind", [list, pd.Series, pl.Series, pa.array])
def test_clean_takes_one_dimension(kind):
    x = kind([1.0, 2, 3, 4, 1e9])
    assert np.asarray(robust_mean(x).clean(x)).tolist() == [1, 2, 3, 4]
