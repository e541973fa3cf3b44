"""Bad rows and cells that the default must find with no help."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from stablemean import StableMeanWarning, Status, robust_mean

SCALES = ["columns", "shared"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2, 3, 4, 1e9], 2.5),
        ([1, 2, 1e9], 1.5),
        ([5] * 499 + [1e9], 5),
        ([5] * 497 + [1e9] * 3, 5),
        ([4] * 24 + [800], 4),
        ([36.6, 36.6, 36.6, 36.7, 9999], 36.625),
        ([0, 1013, 1013, 1013, 1014], 1013.25),
        ([1] * 30 + [0] * 960 + [1e9] * 10, 30 / 990),
        ([1] * 7 + [0] * 983 + [1e9] * 10, 7 / 990),
        ([1] * 210 + [0] * 490 + [-999] * 300, 0.3),
    ],
)
def test_gross_values_go(values, expected):
    assert robust_mean(values).mean == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 3])
def test_gross_values_go_from_a_constant_column_of_a_table(count, rng):
    table = pd.DataFrame({"fives": 5.0, "noise": rng.standard_normal(500)})
    table.iloc[:count, 0] = 1e9
    assert robust_mean(table).mean["fives"] == 5


def test_a_code_goes_beside_epoch_seconds(rng):
    X = np.c_[rng.normal(15, 8, 1000), 1.7e9 + 3600 * np.arange(1000)]
    X[:50, 0] = -9999
    assert robust_mean(X).mean[0] == pytest.approx(X[50:, 0].mean())


def test_minus_nine_is_no_age(rng):
    ages = rng.integers(18, 90, 1000)
    assert robust_mean(np.r_[[-9] * 150, ages[150:]]).mean == pytest.approx(ages[150:].mean())


def test_one_slip_does_not_hide_a_code(rng):
    sound = rng.normal(15, 8, 699)
    assert robust_mean(np.r_[[-999] * 300, 650, sound]).mean == pytest.approx(sound.mean())


@pytest.mark.parametrize("constant", [0, 1])
def test_codes_in_most_rows_cost_only_their_cells(constant, rng):
    sound = np.c_[rng.normal(20, 5, (1000, 20)), np.full((1000, constant), 3.0)]
    coded = (rng.random(sound.shape) < 0.05) & (np.arange(20 + constant) < 20)
    result = robust_mean(np.where(coded, -999, sound))
    assert_allclose(result.mean, sound.mean(axis=0, where=~coded))
    assert_array_equal(result.dropped_cells, np.argwhere(coded))


def test_a_column_seen_only_in_flagged_rows_keeps_its_own_mean(rng):
    table = pd.DataFrame({"amount": rng.normal(50, 5, 200), "rare": np.nan})
    table.iloc[:3] = [[1e9, 1], [1e9, 2], [1e9, 6]]
    result = robust_mean(table)
    assert result.mean["rare"] == pytest.approx(3)
    assert any("rare" in note and "flagged" in note for note in result.notes)


def test_one_slow_timing_in_fifteen_is_flagged(rng):
    found = [
        robust_mean(3.4 + 0.02 * np.r_[18, rng.standard_normal(14)]).outliers.tolist()
        == [True] + [False] * 14
        for _ in range(200)
    ]
    assert np.mean(found) >= 0.98


@pytest.mark.parametrize("d", [1, 5, 40])
def test_a_group_across_a_clear_gap_in_one_column_goes(d, rng):
    X = rng.standard_normal((1000, d))
    X[:100, 0] += 8
    outliers = robust_mean(X).outliers
    assert outliers[:100].sum() >= 98
    assert not outliers[100:].any()


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("far", [1, 250])
def test_far_rows_do_not_hide_a_cluster(far, scale, rng):
    X = rng.standard_normal((1000, 30))
    X[:100] += 2
    X[100 : 100 + far] = 1e6
    assert_array_equal(robust_mean(X, scale=scale).outliers, np.arange(1000) < 100 + far)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("shape", [(200, 3), (200, 40), (30, 200), (40_000, 4)])
@pytest.mark.parametrize(
    ("dtype", "value"), [("f4", 1e30), ("f4", -3e38), ("f8", 1e300), ("f8", np.inf)]
)
def test_overflow_does_not_pass_for_success(dtype, value, shape, scale, rng):
    X = rng.standard_normal(shape).astype(dtype)
    bad = len(X) // 10
    X[:bad] = value
    assert_allclose(robust_mean(X, scale=scale).mean, X[bad:].mean(axis=0), atol=1e-5)


@pytest.mark.parametrize("scale", SCALES)
def test_an_offset_changes_no_weight(scale, rng):
    X = rng.standard_normal((1000, 30))
    X[:100] += 2
    assert_array_equal(
        robust_mean(X + 1e9, scale=scale).weights, robust_mean(X, scale=scale).weights
    )


def test_a_group_past_the_budget_stays_and_is_named(rng):
    X = rng.standard_normal((1000, 20))
    X[:300] += 12 / np.sqrt(20)
    with pytest.warns(StableMeanWarning, match="30%"):
        result = robust_mean(X)
    assert result.status is Status.GROUP_KEPT
    assert_allclose(result.mean, X.mean(axis=0))
    assert_allclose(result.group.mean_without, X[300:].mean(axis=0))
    without = robust_mean(X, contamination=result.group.contamination)
    assert_allclose(without.mean, result.group.mean_without)


def test_the_weather_file_loses_its_impossible_wind(examples):
    weather = pd.read_csv(examples / "nyc_weather.csv").select_dtypes("number")
    result = robust_mean(weather)
    assert result.outliers[1011 - 2]
    assert result.mean["wind_speed"] == pytest.approx(10.478, abs=0.002)
    assert result.outliers.mean() < 0.005


def test_the_orders_file_loses_its_two_slips(examples):
    orders = pd.read_csv(examples / "orders.csv").select_dtypes("number")
    result = robust_mean(orders)
    assert (np.flatnonzero(result.outliers) + 2).tolist() == [43, 89]
    orders.loc[41, "amount"] = orders.loc[87, "weight_kg"] = np.nan
    assert_allclose(result.mean, orders.mean())


@pytest.mark.parametrize(
    ("values", "mean"),
    [([40, 42, 38, 1000], 40), ([7, 8, 6, -140, 7, 9, 6, 7, 133, 8, 6, -190, 6], 7)],
)
def test_gross_values_among_few(values, mean):
    assert robust_mean(values).mean == pytest.approx(mean)


def test_gross_values_go_in_any_unit(rng):
    x = 1e-9 * np.r_[[1e6] * 250, rng.normal(5, 1, 750)]
    assert robust_mean(x).mean == pytest.approx(x[250:].mean(), rel=1e-6, abs=0)


def test_gross_junk_goes_past_the_budget_though_its_nearest_value_is_not_gross(rng):
    x = np.r_[5e3, 1e7 * rng.standard_normal(399), rng.standard_normal(600)]
    assert robust_mean(x).mean == pytest.approx(x[400:].mean())


@pytest.mark.parametrize(
    ("clean", "top"),
    [
        (lambda rng: rng.normal(50, 10, 1900), 500),
        (lambda rng: rng.lognormal(10.5, 0.6, 1900), 3e6),
    ],
    ids=["readings", "incomes"],
)
def test_junk_with_no_gap_before_it_goes(clean, top, rng):
    def error(x):
        return (robust_mean(np.r_[x, rng.uniform(0, top, 100)]).mean - x.mean()) / x.std()

    assert abs(np.median([error(clean(rng)) for _ in range(20)])) < 0.07


def test_a_ladder_from_6_to_173000_deviations(rng):
    x = np.r_[rng.standard_normal(2700), 6 * (300 / np.arange(1, 301)) ** 1.8]
    assert abs(robust_mean(x).mean) < 0.2


@pytest.mark.parametrize("n", [1000, 10_000])
def test_a_stuck_value_goes_from_a_column_of_whole_numbers(n, rng):
    ages = rng.integers(18, 90, n).astype(float)
    ages[: n // 20] = 680
    assert_array_equal(robust_mean(ages).outliers, ages == 680)


def test_near_copies_of_a_stranger_go_from_a_class(rng):
    X, labels = load_digits(return_X_y=True)
    found = []
    for label in range(10):
        own = X[labels == label]
        copies = rng.choice(X[labels != label]) + 0.1 * (own[:20] - own.mean(axis=0))
        found.append(robust_mean(np.vstack([copies, own])).outliers[:20].all())
    assert sum(found) >= 6


def test_a_share_that_is_a_little_over_the_bound_by_chance_still_goes(rng):
    x = np.r_[rng.normal(30, 1, 110), rng.standard_normal(890)]
    assert robust_mean(x, contamination=0.1).outliers.sum() == 110
