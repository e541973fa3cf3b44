"""What `robust_mean` accepts, what it returns for each kind, and what it refuses."""

import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import Status, robust_mean

COLUMNS = {"a": [1.0, 2, None, 4, 1e9, 3], "b": [True, False, True, None, True, False]}
EXPECTED = {"a": 2.5, "b": 0.6}


@pytest.mark.parametrize(
    ("dtype", "returned"),
    [
        ("f2", "f4"),
        ("f4", "f4"),
        (">f4", "f4"),
        ("f8", "f8"),
        ("u1", "f8"),
        ("i8", "f8"),
        ("?", "f8"),
    ],
)
def test_every_real_dtype_works(dtype, returned, rng):
    X = rng.integers(0, 2, (50, 3)).astype(dtype)
    mean = robust_mean(X).mean
    assert mean.dtype == returned
    assert_allclose(mean, X.mean(axis=0, dtype=float), rtol=1e-6)


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pl.Series, pa.array])
def test_one_dimension_gives_a_scalar(kind):
    result = robust_mean(kind([1.0, 2, 3, 4, 1e9]))
    assert isinstance(result.mean, float)
    assert result.mean == 2.5
    assert result.plain_mean == pytest.approx(200_000_002)


def test_pandas_keeps_its_labels_and_nullable_types():
    result = robust_mean(pd.DataFrame(COLUMNS).astype({"a": "Float64", "b": "boolean"}))
    assert result.mean.to_dict() == pytest.approx(EXPECTED)
    assert result.missing.to_dict() == {"a": 1, "b": 1}


def test_pandas_objects_sparse_dummies_and_repeated_names():
    table = pd.get_dummies(pd.Series(list("xxyx")), sparse=True)
    table["z"] = pd.Series([Decimal(1), None, Decimal(2), Decimal(3)])
    mean = robust_mean(table.set_axis(["x", "x", 3], axis=1)).mean
    assert list(mean.items()) == [("x", 0.75), ("x", 0.25), (3, 2)]


def test_polars_and_arrow_give_a_one_row_table():
    assert robust_mean(pl.DataFrame(COLUMNS)).mean.to_dicts() == [pytest.approx(EXPECTED)]
    assert robust_mean(pa.table(COLUMNS)).mean.to_pylist() == [pytest.approx(EXPECTED)]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_list_column_is_a_vector(kind, clustered):
    X = clustered(200, 8)
    result = robust_mean(kind({"v": X.tolist()}))
    assert result.scale == "shared"
    assert_allclose(np.ravel(result.mean), X[20:].mean(axis=0))


def test_masked_cells_are_missing():
    result = robust_mean(np.ma.array([3, 4, 5, 4, 3, 99, 99, 99], mask=[0] * 5 + [1] * 3))
    assert (result.mean, result.missing) == (pytest.approx(3.8), 3)
    rows = [np.ma.array([1, 50], mask=[0, 1]), np.ma.array([3, 2])]
    assert robust_mean(rows).mean.tolist() == [2, 2]


@pytest.mark.parametrize("blank", [np.nan, None])
def test_missing_cells_are_counted(blank):
    result = robust_mean([*range(1, 10), blank, blank, blank])
    assert (result.mean, result.plain_mean, result.missing) == (5, 5, 3)


def test_an_all_missing_column_is_nan_alone():
    result = robust_mean(pd.DataFrame({"a": [1.0, 2, 3], "gone": np.nan}))
    assert_array_equal(result.mean, [2, np.nan])
    assert any("NaN for 'gone'" in note and "missing" in note for note in result.notes)


def test_only_infinite_values_give_nan():
    assert np.isnan(robust_mean([np.inf, -np.inf, np.inf]).mean)


def test_weights_reproduce_the_mean(clustered):
    X = clustered(300, 5)
    result = robust_mean(X)
    assert_allclose(result.weights @ X, result.mean)
    assert_allclose(result.plain_mean, X.mean(axis=0))
    assert result.weights.sum() == pytest.approx(1)


def test_the_status_says_what_happened(clustered):
    assert robust_mean([1, 1e9]).status is Status.TOO_FEW_ROWS
    assert robust_mean([1, 2, 3]).status is Status.NOTHING_FOUND
    assert robust_mean(clustered(300, 5)).status is Status.FILTERED


def test_the_result_prints_its_rounds_and_holds_no_input(clustered):
    X = clustered(20_000, 50)
    result = robust_mean(X)
    assert "removed 2,000" in repr(result)
    stored = pickle.dumps(result)
    assert len(stored) < X.nbytes / 10
    assert_array_equal(pickle.loads(stored).score(X), result.scores)


@pytest.mark.parametrize("d", [3, 40])
def test_new_rows_are_scored_by_the_same_cuts(d, clustered):
    result, new = robust_mean(clustered(1000, d)), clustered(200, d)
    assert_array_equal(result.scores > 1, result.outliers)
    assert_array_equal(result.score(new) > 1, np.arange(200) < 20)
    with pytest.raises(ValueError, match="columns"):
        result.score(new[:, 1:])


def test_explain_names_the_cell_to_blame(rng):
    X = rng.normal(50, 5, (300, 4))
    X[7, 2], X[40, 1] = -999, 500
    blame = robust_mean(X).explain(X)
    assert (blame.rows.tolist(), blame.columns.tolist()) == ([7, 40], [2, 1])
    assert blame.values.tolist() == [-999, 500]
    assert blame.reasons == ["impossible value", "far out in its column"]


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([], "empty"),
        (np.empty((0, 3)), "no rows"),
        (np.empty((3, 0)), "no columns"),
        (pd.DataFrame(), "empty"),
        (3.0, "single number"),
        ("1,2,3", "text"),
        (["1", "2"], "text"),
        ([1, None, "2"], "text"),
        (pd.DataFrame({"a": [1], "town": ["x"]}), r"'town' \(text\)"),
        (pl.DataFrame({"a": [1], "town": ["x"]}), r"'town' \(text\)"),
        (pd.DataFrame({"when": pd.to_datetime(["2020"])}), "'when'"),
        (pd.DataFrame({"kind": pd.Categorical([1, 2])}), "'kind'"),
        (pd.DataFrame({"z": [1j]}), "complex"),
        ([1j, 2], "complex"),
        ([[1, 2], [3]], "ragged"),
        (pa.table({"v": [[1.0, 2], [3.0]]}), "ragged"),
        (np.zeros((2, 2, 2)), "3 dimensions"),
        (np.array(["2020"], dtype="datetime64[D]"), "dates"),
        ({"a": [1]}, "dict is not supported"),
        (iter([1, 2]), "not supported"),
        ("nowhere.npy", "no file"),
    ],
)
def test_bad_input_is_refused_by_its_cause(X, cause):
    with pytest.raises((TypeError, ValueError, FileNotFoundError), match=cause):
        robust_mean(X)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"contamination": 10}, "For 10%, pass 0.1"),
        ({"contamination": 0.5}, "below 0.5"),
        ({"contamination": -0.1}, "at least 0"),
        ({"contamination": np.nan}, "finite"),
        ({"contamination": "0.1"}, "must be a number"),
        ({"scale": "rows"}, "'columns', 'shared'"),
        ({"rng": "seed"}, "rng"),
        ({"method": "median"}, "'universal_filter'"),
        ({"method": "que"}, "needs contamination"),
        ({"method": "filter", "contamination": 0.1}, "needs sigma"),
        ({"sigma": 0}, "above 0"),
        ({"sigma": 1, "scale": "columns"}, "shared scale"),
        ({"prefilter": False}, "name a method"),
        ({"failure_probability": 1}, "below 1"),
        ({"failure_probability": 1e-30}, "too few"),
        ({"buckets": 2.5}, "whole number"),
        ({"buckets": 101}, "at most the 100 rows"),
        ({"buckets": 10, "contamination": 0.1}, "spoil half"),
        ({"sample_weight": [1, 2]}, "each of the 100 rows"),
        ({"sample_weight": -np.ones(100)}, "row 0 has -1"),
        ({"sample_weight": np.zeros(100)}, "0 in every row"),
    ],
)
def test_impossible_arguments_are_refused_by_their_cause(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        robust_mean(np.arange(100.0), **options)


def test_a_job_past_the_memory_limit_is_refused_at_once():
    with pytest.raises(MemoryError, match=r"1,000,000,000,000 x 2.*sample"):
        robust_mean(np.broadcast_to(1.0, (10**12, 2)))


def test_importing_loads_no_heavy_library():
    heavy = {"pandas", "sklearn", "matplotlib", "torch", "scipy", "pyarrow", "dask"}
    script = (
        f"import sys, stablemean as s; s.robust_mean([1, 2]); print({heavy} & {{*sys.modules}})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
