"""Groups and weights."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import compare_means, robust_mean, robust_mean_by


def test_clean_classes_of_vectors_keep_their_rows(rng):
    X = rng.standard_normal((100, 12)) @ rng.standard_normal((12, 384)) + rng.standard_normal(
        (100, 384)
    )
    result = robust_mean_by(X + 5 * (np.arange(100) < 50)[:, None], np.arange(100) < 50)
    assert result.outliers.sum() <= 2
    assert "may still be wrong" in repr(result)


@pytest.mark.parametrize("kinds", [6, 8, 20])
def test_natural_subclasses_stay(kinds, rng):
    X = rng.standard_normal((kinds, 200))[rng.integers(0, kinds, 900)]
    assert not robust_mean(X + rng.standard_normal((900, 200))).outliers.any()


def test_data_made_of_tight_groups_keeps_them_all(rng):
    X = rng.standard_normal((12, 200))[rng.integers(0, 12, 900)]
    assert not robust_mean(X + 0.01 * rng.standard_normal((900, 200))).outliers.any()


def test_the_review_list_starts_with_the_mislabelled(rng):
    labels = np.repeat([0, 1, 2], 100)
    X = 0.6 * rng.standard_normal((3, 64))[labels] + rng.standard_normal((300, 64)) / 2
    labels[[0, 150]] = 2, 0
    result = robust_mean_by(X, labels)
    assert set(result.review(2)) == {0, 150}
    assert {key: rows[0] for key, rows in result.review_by_group(1).items() if key != 1} == {
        0: 150,
        2: 0,
    }


def test_in_a_small_class_a_stranger_does_not_hide_in_its_own_direction(rng):
    X = rng.standard_normal((27, 5)) @ rng.standard_normal((5, 500)) / 2 + rng.standard_normal(
        (27, 500)
    )
    X[:2] += 1.5 * rng.standard_normal(500)
    assert set(np.argsort(-robust_mean(X, contamination=0).scores)[:2]) == {0, 1}


def test_a_small_group_keeps_its_tail(bills, rng):
    n = 20_000
    table = pd.DataFrame({"cost": bills(n), "visits": rng.poisson(3, n)})
    plan = rng.choice([0, 25, 50, 95], n, p=[0.55, 0.2, 0.07, 0.18])
    table.loc[np.flatnonzero(plan == 50)[:2], "cost"] = 25_000, 32_000
    plain = table.cost.groupby(plan).mean()
    assert robust_mean_by(table, plan)[50].mean["cost"] == pytest.approx(plain[50], rel=0.01)


@pytest.mark.parametrize("slip", [20, 200])
def test_a_pen_is_judged_among_pens(slip, rng):
    table = pd.DataFrame({"price": np.r_[rng.normal(2, 0.2, 60), rng.normal(1000, 150, 300)]})
    table["product"] = ["pen"] * 60 + ["laptop"] * 300
    table.loc[7, "price"] = slip
    result = robust_mean_by(table, "product")
    assert np.flatnonzero(result.outliers).tolist() == [7]
    assert_array_equal(result["pen"].score(table[["price"]][:60]), result.scores[:60])


def test_tiny_groups_and_missing_keys_work():
    keys = pd.Series(["b", None, "a", "a", np.nan, "c", "c", "c", "c"], dtype="string")
    result = robust_mean_by([7, 1, 2, 4, 3, 5, 5, 5, 1e9], keys)
    assert {key: r.mean for key, r in result.items()} == {"a": 3, "b": 7, "c": 5, None: 2}
    assert list(result) == ["a", "b", "c", None]
    assert np.isnan(result["b"].interval()).all()


def test_many_tiny_clean_groups_lose_next_to_nothing(rng):
    keys = rng.integers(0, 500, 2000)
    assert robust_mean_by(rng.normal(10 + keys[:, None], 1, (2000, 3)), keys).outliers.sum() <= 2


def test_a_code_is_a_code_in_every_group(rng):
    values = np.r_[rng.normal(20, 3, 100), -999, -999, 21]
    assert robust_mean_by(values, [0] * 100 + [1] * 3)[1].mean == 21


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ([1, 2], "each of the 3 rows"),
        ("town", "not a column"),
        (np.zeros((3, 2)), "one key"),
        (pd.Series([1, 1, 2], index=[3, 1, 0]), "another index"),
    ],
)
def test_bad_groups_are_refused(groups, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        robust_mean_by(pd.DataFrame({"a": [1, 2, 3]}), groups)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("by_name", [True, False])
def test_counts_give_the_expanded_tables_mean(kind, by_name):
    table = kind({"value": np.arange(12.0), "count": [90_000, 300, 80, 20, 9, 5, 3, 2, 2, 1, 1, 1]})
    result = robust_mean(table, sample_weight="count" if by_name else table["count"])
    assert np.ravel(result.mean) == pytest.approx([np.repeat(np.arange(12), table["count"]).mean()])


def test_weights_change_the_means_and_not_the_verdict(clustered, rng):
    X, w, keys = clustered(400, 4), rng.uniform(1, 5, 400), np.arange(400) % 2
    result = robust_mean(X, sample_weight=w)
    assert_array_equal(result.outliers, np.arange(400) < 40)
    assert_allclose(result.mean, np.average(X[40:], axis=0, weights=w[40:]))
    assert_allclose(result.plain_mean, np.average(X, axis=0, weights=w))
    means = [np.average(X[40 + k :: 2], axis=0, weights=w[40 + k :: 2]) for k in (0, 1)]
    assert_allclose(
        compare_means(X, keys, baseline=0, sample_weight=w)[1].difference, means[1] - means[0]
    )


@pytest.mark.parametrize("share", [0.13, 0.2])
def test_a_groups_scale_holds_when_a_fifth_of_it_is_bad(share, rng):
    x, bad = rng.normal(50, 5, 2000), int(1000 * share)
    x[:bad] = rng.normal(40_000, 4000, bad)
    result = robust_mean_by(x, np.repeat(["a", "b"], 1000))
    assert result["a"].mean == pytest.approx(x[bad:1000].mean())


def test_a_slip_goes_from_a_column_that_is_constant_within_groups():
    x = np.repeat(60 + np.arange(40.0), 8)
    x[3] *= 1000
    assert robust_mean_by(x, np.arange(320) // 8)[0].mean == 60


def test_sparse_groups_keep_their_own_scales(rng):
    keys = np.repeat(["pen", "pad", "laptop"], [3000, 3000, 500])
    refunds = (rng.random(6500) < 0.05) * rng.lognormal(np.where(keys == "laptop", 7, 1), 0.3)
    assert not robust_mean_by(refunds, keys).outliers.any()


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Index, pl.Series, pa.array])
def test_spellings_of_a_key_are_one_group_as_in_the_command(kind):
    keys = ["Lyon", " lyon", "Lyon", "10", "9", "a", "A", ""]
    result = robust_mean_by([1, 2, 6, 4, 5, 7, 8, 9], kind(keys))
    assert list(result) == ["9", "10", "A", "a", "Lyon", None]
    assert result["LYON"].mean == 3
    assert "spelt in several ways, each taken as one: 'Lyon'" in repr(result)


def test_a_row_without_a_weight_counts_for_nothing_as_in_the_command():
    result = robust_mean([1, 3, 5], sample_weight=[1, 1, None])
    assert result.mean == 2
    assert "count for nothing: 1, from row 2" in repr(result)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_to_frame_has_a_row_for_each_group_and_column(kind):
    table = kind({"k": list("aabb"), "x": [1.0, 3, 5, None], "y": [2.0, 4, 6, 10]})
    frame = robust_mean_by(table, "K").to_frame()
    assert type(frame) is type(table)
    found = pa.table(frame).select(["group", "column", "mean", "missing"]).to_pydict()
    assert list(found.values()) == [list("aabb"), list("xyxy"), [2, 3, 5, 8], [0, 0, 1, 0]]
