"""Rows stay with their keys and weights, and every kind of column with its meaning."""

from datetime import timedelta

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from stablemean import InputError, compare_means, robust_mean, robust_mean_by
from stablemean._data import arrays

SECOND = timedelta(seconds=1)


@pytest.fixture
def table(rng):
    table = pd.DataFrame(rng.normal(5, 1, (6000, 2)), columns=["a", "b"])
    return table.assign(k=np.arange(6000) % 50)


def merged(table, **options):
    keys = dd.from_pandas(pd.DataFrame({"k": range(50)}), 3)
    return (
        dd.from_pandas(table, 4).merge(keys, on="k", broadcast=False, **options).drop(columns="k")
    )


@pytest.mark.parametrize("streamed", [False, True])
def test_keys_and_weights_follow_their_rows_through_a_merge(streamed, table, monkeypatch):
    monkeypatch.setattr(arrays, "SMALL_CELLS", 0 if streamed else arrays.SMALL_CELLS)
    table.loc[7, "b"] = 1e6
    frame = merged(table)
    result = robust_mean_by(frame, frame.a > 5, sample_weight=frame.a**2)
    high = table[table.a > 5]
    assert result[True].mean["a"] == pytest.approx(np.average(high.a, weights=high.a**2))
    assert result.explain(frame).values.tolist() == [1e6]
    assert robust_mean(frame).clean(frame).b.max() < 10


def test_an_order_that_cannot_be_fixed_is_refused(table):
    with pytest.raises(InputError, match="persist"):
        robust_mean(merged(table, shuffle_method="disk"))
    with pytest.raises(InputError, match="persist"):
        robust_mean(merged(table).to_dask_array())
    with pytest.raises(InputError, match="column of the same frame"):
        robust_mean_by(merged(table), table.k.to_numpy())
    assert_allclose(
        robust_mean(merged(table, shuffle_method="disk").persist()).mean, table[["a", "b"]].mean()
    )


def test_a_series_is_paired_by_its_labels():
    values, arms = pd.Series([1.0, 2, 3, 10, 11, 12]), pd.Series(list("aaabbb"))
    assert compare_means(values, arms[::-1], baseline="a")["b"].difference == 9
    with pytest.raises(InputError, match="another index"):
        robust_mean_by(values, arms.set_axis(range(1, 7)))


def test_an_index_can_be_the_groups():
    table = pd.DataFrame({"x": [1.0, 3, 5, 9]}, pd.Index(list("aabb"), name="shop"))
    for groups in (table.index, "shop"):
        assert robust_mean_by(table, groups).to_frame()["mean"].tolist() == [2, 7]


def test_a_stored_index_is_no_column(table):
    stored = pa.Table.from_pandas(table[table.a > 5])
    assert robust_mean(stored).mean.column_names == ["a", "b", "k"]


def test_pandas_na_and_a_missing_first_vector_are_missing():
    assert robust_mean(np.array([1, pd.NA, 3], dtype=object)).mean == 2
    assert robust_mean(pd.DataFrame({"e": [None, [1, 5], [3, 7]]})).mean.tolist() == [2, 6]


def test_wide_integers_lazy_frames_and_relations():
    frame = pl.DataFrame({"a": pl.Series([2**70, 3 * 2**70], dtype=pl.Int128), "g": ["x", "x"]})
    assert robust_mean(frame["a"]).mean == 2**71
    assert robust_mean_by(frame.lazy(), "g")["x"].mean.item() == 2**71
    relation = duckdb.sql("select range % 2 as g, range as x from range(6)")
    assert robust_mean_by(relation, "g").to_frame()["mean"].to_pylist() == [2, 3]


@pytest.mark.parametrize(
    "kind", [list, lambda x: np.array(x, "m8[s]"), pd.Series, pl.Series, pa.array]
)
def test_durations_give_a_duration(kind):
    result = robust_mean(kind([n and n * SECOND for n in (9, 10, 11, None, 10, 11, 9, 86_400)]))
    assert result.mean == np.timedelta64(10, "s")
    assert result.outliers.tolist() == [False] * 7 + [True]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_may_mix_durations_and_numbers(kind):
    mean = robust_mean(kind({"wait": [SECOND, 3 * SECOND], "x": [5.0, 7.0]})).mean
    found = mean if kind is pd.DataFrame else pa.table(mean).to_pylist()[0]
    assert (found["wait"], found["x"]) == (2 * SECOND, 6)


def test_a_comparison_of_durations_is_a_duration_and_its_table_is_in_seconds():
    table = pd.DataFrame({"wait": pd.to_timedelta([1, 2, 3, 5, 6, 7], "s"), "arm": list("aaabbb")})
    comparison = compare_means(table, "arm", baseline="a")
    assert comparison["b"].difference["wait"] == 4 * SECOND
    assert comparison.to_frame()["difference"].iloc[1] == 4


def test_labels_pair_a_series_with_a_dask_frame_too():
    table = pd.DataFrame({"v": [9.0, 1, 5, 3], "w": [10.0, 1, 2, 3]})
    frame = dd.from_pandas(table, 2)
    for weights in (table.w.sort_values(), frame.sort_values("v").w):
        assert robust_mean(frame.v, sample_weight=weights).mean == pytest.approx(110 / 16)


def test_repeated_labels_pair_nothing():
    twice = pd.concat([pd.Series([1.0, 2]), pd.Series([8.0, 9])])
    with pytest.raises(InputError, match="repeats"):
        robust_mean_by(twice, pd.Series(list("aabb")))


def test_a_column_of_a_grouped_dask_frame_is_the_one_named():
    table = pd.DataFrame({"g": list("aabb"), "k": [1, 2, 1, 2], "v": [1.0, 3, 5, 9]})
    means = dd.from_pandas(table, 2).groupby(["g", "k"]).v.mean().reset_index()
    assert robust_mean_by(means[["g", "v"]], "g").to_frame()["mean"].tolist() == [2, 7]
