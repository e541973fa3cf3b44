"""Groups, comparisons, weights and intervals."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from stablemean import compare_means, robust_mean, robust_mean_by


def bills(rng, n):
    """A look-alike of the RAND costs, with a mean of about 180."""
    small = (rng.random(n) < 0.78) * rng.lognormal(3.9, 1.1, n)
    return small + (rng.random(n) < 0.09) * rng.lognormal(6.6, 1, n)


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


def test_a_small_group_keeps_its_tail(rng):
    n = 20_000
    table = pd.DataFrame({"cost": bills(rng, n), "visits": rng.poisson(3, n)})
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
        (pd.Series([1, 1, 2], index=[2, 1, 0]), "another index"),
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


def test_a_symmetric_sample_gets_students_interval(rng):
    half = rng.standard_normal(20)
    x = np.r_[half, -half] + 5
    assert_allclose(robust_mean(x).interval(0.9), stats.ttest_1samp(x, 0).confidence_interval(0.9))


def test_a_rate_gets_wilsons_interval():
    expected = stats.binomtest(3, 35).proportion_ci(method="wilson")
    assert_allclose(robust_mean([1] * 3 + [0] * 32).interval(), expected)


@pytest.mark.parametrize("case", ["outliers", "skewed", "weighted"])
def test_intervals_cover(case, rng):
    truth, covered = 0.78 * np.exp(3.9 + 1.1**2 / 2) + 0.09 * np.exp(7.1), []
    for _ in range(300):
        if case == "skewed":
            result = robust_mean(bills(rng, 200) - truth)
        else:
            weights = rng.lognormal(size=200) if case == "weighted" else None
            result = robust_mean(
                np.r_[rng.normal(size=180), rng.normal(15, 1, 20)], sample_weight=weights
            )
        covered.append(np.prod(result.interval()) < 0)
    assert 0.9 <= np.mean(covered) < 0.995


def test_samples_of_one_population_rarely_differ(rng):
    keys = np.arange(2500) < 250
    found = [
        compare_means(bills(rng, 2500), keys, baseline=False)[True].significant for _ in range(150)
    ]
    assert np.mean(found) <= 0.1


def test_a_real_difference_is_found_through_a_typo(rng):
    x, keys = np.r_[rng.normal(10, 1, 200), rng.normal(11, 1, 200)], np.repeat(["A", "B"], 200)
    x[3] = 1e6
    found = compare_means(x, keys, baseline="A")["B"]
    assert found.interval[0] < 1 < found.interval[1]
    assert (found.baseline_removed.tolist(), found.removed.tolist()) == ([3], [])
    assert found.plain_difference == pytest.approx(x[200:].mean() - x[:200].mean())
    assert found.significant
    assert found.rests_on_removed


def test_a_treatments_real_tail_is_pointed_out(rng):
    x, keys = rng.normal(10, 1, 2000), np.repeat(["A", "B"], 1000)
    x[-30:] += 40
    found = compare_means(x, keys, baseline="A")["B"]
    assert not found.significant
    assert found.plain_interval[0] > 0
    assert "rests on what was removed (30 rows" in found.verdict


def test_an_unknown_baseline_lists_the_groups():
    with pytest.raises(ValueError, match="The groups are 'A', 'B'"):
        compare_means([1, 2, 3], ["A", "B", "B"], baseline="C")
