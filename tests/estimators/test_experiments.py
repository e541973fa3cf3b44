"""Units, ratios, covariates, caps and verdicts, beside tea-tasting and SciPy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tea_tasting as tt
from numpy.testing import assert_allclose
from scipy import stats

from stablemean import InputError, compare_means, robust_mean, robust_mean_by


@pytest.fixture
def users(rng):
    """One row for each user, with a 6% lift in revenue."""
    n = 6000
    habit, arm = rng.gamma(4, 0.25, n), rng.permutation(n) % 2
    orders, before = rng.poisson(3 * habit), 1 + rng.poisson(3 * habit)
    return pd.DataFrame(
        {
            "variant": arm,
            "orders": orders,
            "revenue": orders * rng.gamma(9, 5, n) * (1 + 0.06 * arm),
            "orders before": before,
            "revenue before": before * rng.gamma(9, 5, n),
        }
    )


@pytest.fixture
def orders(rng):
    """One row for each order, by users who each spend in their own way."""

    def make(count=400):
        user = np.repeat(np.arange(count), rng.geometric(0.15, count))
        value = rng.normal(100, 20, count)[user] + rng.normal(0, 10, len(user))
        return pd.DataFrame({"user": user, "arm": np.array(["a", "b"])[user % 2], "value": value})

    return make


def rate_of(finds, trials):
    return np.mean([bool(np.any(finds())) for _ in range(trials)])


@pytest.mark.parametrize(
    ("name", "metric", "covariates"),
    [
        ("revenue", tt.Mean("revenue"), None),
        ("revenue", tt.Mean("revenue", "revenue before"), {"revenue": "revenue before"}),
        ("value", tt.RatioOfMeans("revenue", "orders"), None),
        (
            "value",
            tt.RatioOfMeans("revenue", "orders", "orders before"),
            {"value": "orders before"},
        ),
        (
            "value",
            tt.RatioOfMeans("revenue", "orders", "revenue before", "orders before"),
            {"value": "value before"},
        ),
    ],
)
def test_clean_data_agrees_with_tea_tasting(users, name, metric, covariates):
    ratios = {"value": ("revenue", "orders"), "value before": ("revenue before", "orders before")}
    found = compare_means(users, "variant", baseline=0, ratios=ratios, covariates=covariates)
    ours, theirs = found[1], metric.analyze(users, 0, 1, "variant")
    width = theirs.effect_size_ci_upper - theirs.effect_size_ci_lower
    assert ours.difference[name] == pytest.approx(theirs.effect_size, abs=width / 500)
    assert ours.interval[0][name] == pytest.approx(theirs.effect_size_ci_lower, abs=width / 100)
    assert ours.interval[1][name] == pytest.approx(theirs.effect_size_ci_upper, abs=width / 100)
    assert ours.relative[name] == pytest.approx(theirs.rel_effect_size, abs=2e-4)
    assert ours.relative_interval[0][name] == pytest.approx(
        theirs.rel_effect_size_ci_lower, abs=5e-4
    )
    assert ours.relative_interval[1][name] == pytest.approx(
        theirs.rel_effect_size_ci_upper, abs=5e-4
    )
    assert np.log(ours.p_value[name]) == pytest.approx(np.log(theirs.pvalue), rel=0.02)
    assert not set((covariates or {}).values()) & set(ours.difference.index)


def test_arms_of_one_size_get_welchs_test(rng):
    a, b = rng.gamma(2, 1, 30), rng.gamma(2, 2, 30)
    found = compare_means(np.r_[a, b], np.repeat([0, 1], 30), baseline=0)[1]
    expected = stats.ttest_ind(b, a, equal_var=False)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert_allclose(found.interval, expected.confidence_interval())


@pytest.mark.parametrize("kind", ["skewed", "negative", "rate"])
def test_both_intervals_touch_zero_at_the_p_value(kind, rng):
    x, keys = rng.gamma(1, 1, 900), np.arange(900) < 100
    x = {"skewed": x, "negative": -x, "rate": x > 2}[kind]
    p_value = compare_means(x, keys, baseline=False)[True].p_value
    found = compare_means(x, keys, baseline=False, level=1 - p_value)[True]
    assert np.abs(found.interval).min() == pytest.approx(0, abs=1e-7)
    assert np.abs(found.relative_interval).min() == pytest.approx(0, abs=1e-6)
    assert np.sign(found.relative) == np.sign(found.difference)


def test_proportions_get_newcombes_interval():
    x, keys = np.r_[np.arange(80) < 56, np.arange(80) < 48], np.repeat([1, 0], 80)
    (low, high), (base_low, base_high) = (
        stats.binomtest(k, 80).proportion_ci(method="wilson") for k in (56, 48)
    )
    expected = (
        0.1 - np.hypot(0.7 - low, base_high - 0.6),
        0.1 + np.hypot(high - 0.7, 0.6 - base_low),
    )
    assert_allclose(compare_means(x, keys, baseline=0)[1].interval, expected)


def test_no_events_is_not_certainty():
    assert robust_mean(np.zeros(50, dtype=bool)).interval() == pytest.approx((0, 0.0713), abs=1e-4)
    found = compare_means(np.zeros(100), np.arange(100) % 2, baseline=0)[1]
    assert found.interval == pytest.approx((-0.0713, 0.0713), abs=1e-4)
    assert found.p_value == pytest.approx(1)


@pytest.mark.parametrize(
    ("share", "large", "amounts"), [(0.01, 2000, 0), (0.001, 20_000, 0), (0.01, 2000, 1)]
)
def test_rare_events_in_a_small_arm_make_no_winner(share, large, amounts, rng):
    def finds():
        x = (rng.random(large + 100) < share) * rng.lognormal(0, 0.5 * amounts, large + 100)
        return compare_means(x, np.arange(len(x)) < 100, baseline=False)[True].significant

    assert rate_of(finds, 150) <= 0.07


def test_the_verdict_allows_for_all_the_comparisons(rng):
    table, arms = pd.DataFrame(rng.normal(size=(800, 5))), np.arange(800) % 4
    table.loc[arms == 1, 0] += 0.5
    found = (
        compare_means(table, arms, baseline=0).to_frame().query("group > 0").sort_values("p_value")
    )
    expected = np.minimum(np.maximum.accumulate(found.p_value * np.arange(15, 0, -1)), 1)
    assert_allclose(found.adjusted_p_value, expected)
    assert found.significant.tolist() == [True] + [False] * 14


@pytest.mark.parametrize(("n", "decay"), [(40, 0), (600, 1)])
def test_vectors_get_one_test(n, decay, rng):
    def finds(shift):
        X, arms = (
            rng.normal(size=(n, 100)) / np.arange(1, 101) ** (decay / 2),
            np.arange(n) % 4 == 0,
        )
        X[arms] += shift / np.sqrt(n)
        found = compare_means(X, arms, baseline=False, scale="shared")[True]
        assert np.ndim(found.significant) == np.ndim(found.p_value) == 0
        return found.significant

    assert 0.01 <= rate_of(lambda: finds(0), 150) <= 0.1
    assert rate_of(lambda: finds(2.2), 20) >= 0.9


def test_rows_in_units_are_a_ratio_of_their_totals(orders):
    rows = orders()
    totals = rows.groupby(["user", "arm"], as_index=False).value.agg(["sum", "size"])
    theirs = tt.RatioOfMeans("sum", "size").analyze(totals, "a", "b", "arm")
    ours = compare_means(rows, "arm", baseline="a", unit="user")["b"]
    assert ours.difference["value"] == pytest.approx(theirs.effect_size)
    assert ours.interval[0]["value"] == pytest.approx(theirs.effect_size_ci_lower, abs=0.05)


def test_clustered_intervals_cover(orders):
    def misses():
        rows = orders(60)
        low, high = robust_mean(rows.value, unit=rows.user).interval()
        return not low < 100 < high

    assert rate_of(misses, 150) <= 0.09


def test_a_group_is_clustered_as_it_would_be_alone(orders):
    rows = orders().assign(arm=lambda own: np.arange(len(own)) % 2)
    alone = robust_mean(rows[rows.arm == 1].drop(columns="arm"), unit="user")
    assert_allclose(robust_mean_by(rows, "arm", unit="user")[1].interval(), alone.interval())
    assert "several arms" in compare_means(rows, "arm", baseline=0, unit="user").notes[0]


@pytest.mark.parametrize("method", [{}, {"method": "que", "contamination": 0.01}], ids=str)
@pytest.mark.parametrize(("count", "value"), [(5000, 110), (30_000, 1)])
def test_a_bot_goes_whole(orders, count, value, method, rng):
    rows = orders()
    bot = pd.DataFrame({"user": 777, "arm": "b", "value": rng.normal(value, value / 10, count)})
    table = pd.concat([rows, bot], ignore_index=True)
    found = compare_means(table, "arm", baseline="a", unit="user", **method)
    assert found.groups.outliers[len(rows) :].all()
    assert found.groups.outliers[: len(rows)].mean() <= 0.02
    assert f"777 ({count:,} rows)" in repr(found)
    assert found.groups.explain(table).reasons[-1] == "in a unit that stands apart"
    assert found["b"].plain_difference["value"] == pytest.approx(
        table.groupby("arm").value.mean().diff()["b"]
    )
    if not method:
        clean = compare_means(rows, "arm", baseline="a", unit="user")["b"]
        assert_allclose(found["b"].interval, clean.interval)


def test_a_unit_goes_whose_every_row_is_a_little_off(rng):
    sensor = np.repeat(np.arange(60), 200)
    result = robust_mean(rng.normal(size=12_000) + 2 * (sensor == 7), unit=sensor)
    assert (result.outliers == (sensor == 7)).all()


def test_heavy_users_and_guests_are_no_bad_units(rng):
    user = np.repeat(np.arange(500.0), np.where(np.arange(500) < 60, 80, 1))
    assert not robust_mean(rng.normal(size=len(user)), unit=user).outliers.any()
    user[user < 60] = np.nan
    result = robust_mean(x := rng.normal(size=len(user)), unit=user)
    assert_allclose(result.interval(), robust_mean(x).interval())


def test_a_cap_is_a_quantile_of_what_is_not_zero(rng):
    x, arms = (rng.random(4000) < 0.2) * rng.lognormal(3, 1, 4000), np.arange(4000) % 2
    capped = np.minimum(x, np.quantile(x[x > 0], 0.99))
    for unit in (None, np.arange(4000)):
        found = compare_means(x, arms, baseline=0, cap=0.99, unit=unit)
        assert_allclose(found[1].interval, compare_means(capped, arms, baseline=0)[1].interval)
        assert "differences of capped means" in repr(found)


def test_the_readout_says_when_a_cap_would_halve_the_interval(rng):
    def advice(spread):
        x = rng.lognormal(0, spread, 20_000)
        return repr(compare_means(x, np.arange(20_000) % 2, baseline=0, trusted=[0]))

    assert "cap=0.99 would" in advice(2.5)
    assert "cap=0.99 would" not in advice(1.1)


def test_a_missing_covariate_costs_no_row(users):
    users.loc[::3, "revenue before"] = np.nan
    found = compare_means(users, "variant", baseline=0, covariates={"revenue": "revenue before"})
    frame, plain = found.to_frame().query("column == 'revenue'"), found.groups.to_frame()
    assert frame["mean"].mean() == pytest.approx(users.revenue.mean())
    assert (frame.high - frame.low).max() < (plain.high - plain.low)[
        plain.column == "revenue"
    ].max()


def test_an_uneven_split_is_reported_and_changes_no_verdict(users):
    users = users.drop(users.index[users.variant == 1][:400])
    found = compare_means(users, "variant", baseline=0)
    planned = compare_means(users, "variant", baseline=0, allocation={0: 30, 1: 26})
    assert found.split_p_value == pytest.approx(stats.chisquare([3000, 2600]).pvalue)
    assert found.notes[0].startswith("The split is 3,000 in 0, 2,600 in 1")
    assert planned.split_p_value == pytest.approx(1)
    assert (planned.notes, planned[1].verdict) == (found.notes[1:], found[1].verdict)


def test_removed_bots_get_a_second_interval_and_leave_the_first(rng):
    spend, arms = (
        (rng.random(20_000) < 0.3) * rng.lognormal(4.2, 0.8, 20_000),
        np.arange(20_000) % 2,
    )
    spend[1:41:2] = 1e4 * rng.lognormal(0, 0.2, 20)
    result, found = robust_mean(spend), compare_means(spend, arms, baseline=0)
    kept = ~result.outliers
    assert_allclose(result.interval(), robust_mean(spend[kept]).interval())
    assert result.tail_interval()[0] < spend.mean() < result.tail_interval()[1]
    assert "real tail" in result.notes[0]
    assert_allclose(
        found[1].interval, compare_means(spend[kept], arms[kept], baseline=0)[1].interval
    )
    assert_allclose(found[1].tail_interval, found[1].plain_interval)
    assert "if a real tail" in repr(found[1])


@pytest.mark.parametrize(
    "keywords", [{}, {"cap": 0.9}, {"covariates": {"x": "y"}}, {"unit": "y"}], ids=str
)
def test_counts_are_the_rows_written_out(keywords, rng):
    table = pd.DataFrame(
        {"arm": np.arange(80) % 2, "x": rng.gamma(2, 1, 80), "y": np.arange(80) % 30}
    )
    table.loc[0, "x"], counts = 1e6, rng.integers(1, 9, 80)
    found = compare_means(table, "arm", baseline=0, frequency_weight=counts, **keywords)
    written = compare_means(table.loc[table.index.repeat(counts)], "arm", baseline=0, **keywords)
    columns = ["mean", "low", "high", "difference_low", "p_value", "plain_difference_high"]
    assert_allclose(found.to_frame()[columns], written.to_frame()[columns], rtol=1e-6)
    assert found.split_p_value == pytest.approx(written.split_p_value)


def test_a_common_value_is_no_outlier_in_a_table_of_counts():
    values, counts = [9, 10, 11, 12, 13, 14, 1000], np.array([5, 9, 20, 9, 5, 3, 34]) * 10**8
    with pytest.warns(UserWarning, match="1 of the rows, 40%"):
        result = robust_mean(values, frequency_weight=counts)
    assert result.mean == pytest.approx(np.average(values, weights=counts))


def test_nines_are_a_code_in_survey_weights_but_never_in_counts(rng):
    x, weights = rng.normal(50, 10, 1000), rng.integers(1, 4, 1000).astype(float)
    x[0], weights[0] = 75, 999_999
    survey, counted = (
        robust_mean(x, sample_weight=weights),
        robust_mean(x, frequency_weight=weights),
    )
    assert survey.mean == pytest.approx(np.average(x[1:], weights=weights[1:]))
    assert "The weight 999999 is taken as a code" in repr(survey)
    assert counted.mean == pytest.approx(np.average(x, weights=weights))
    assert "One row holds 100% of the weight: row 0." in counted.notes


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_several_keys_compare_within_segments(kind, rng):
    arm, device = np.arange(400) % 2, np.repeat(["phone", "desk"], 200)
    x = rng.normal(size=400) + 3 * arm * (device == "phone") + 5 * (device == "desk")
    table = kind({"device": device, "arm": arm, "x": x})
    assert list(robust_mean_by(table, ["device", "arm"])) == [
        ("desk", 0),
        ("desk", 1),
        ("phone", 0),
        ("phone", 1),
    ]
    found = compare_means(table, ["device", "arm"], baseline=0)
    assert {key: own.baseline for key, own in found.items()} == {
        ("desk", 1): ("desk", 0),
        ("phone", 1): ("phone", 0),
    }
    frame = found.to_frame(backend="pandas")
    assert frame.query("significant")[["device", "arm", "group"]].values.tolist() == [
        ["phone", 1, "phone / 1"]
    ]
    assert len(compare_means(table, ["device", "arm"], baseline=("desk", 0))) == 3


def test_a_comparison_prints_its_answer_and_its_numbers():
    x, arms = (
        np.r_[np.arange(40_000) < 7600, np.arange(40_000) < 7280],
        np.repeat(["a", "b"], 40_000),
    )
    found = compare_means(pd.DataFrame({"retention": x}), arms, baseline="a")
    assert found["b"].verdict.startswith("retention fell from 19.0% to 18.2%, by 4.2% (95% ")
    assert "-0.8 points" in repr(found)
    assert found["b"].to_frame().group.tolist() == ["b"]


def test_float_takes_one_column():
    assert float(robust_mean(pd.DataFrame({"x": [1, 2, 3]}))) == 2
    with pytest.raises(TypeError, match="one column"):
        float(robust_mean(np.eye(3)))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"ratios": {"r": ("revenue", "visits")}}, "'visits' is not a column"),
        ({"ratios": {"orders": ("revenue", "orders")}}, "name of a column"),
        ({"ratios": {"r": "revenue"}}, "numerator, denominator"),
        ({"covariates": {"revenue": "revenue"}}, "both a metric and a covariate"),
        ({"cap": 99}, "For 99%, pass 0.99"),
        ({"cap": 0.01}, "upper quantile"),
        ({"allocation": {0: 1}}, "lacks 1"),
        ({"allocation": {0: 1, 2: 1}}, "2 is not a group"),
        ({"unit": [1, 2]}, "unit needs one key for each"),
        ({"frequency_weight": "revenue"}, "belong in sample_weight"),
        ({"frequency_weight": "orders", "sample_weight": "revenue"}, "not both"),
    ],
)
def test_a_mistaken_design_is_named(users, keywords, message):
    with pytest.raises(InputError, match=message):
        compare_means(users, "variant", baseline=0, **keywords)


def test_arms_drawn_from_the_same_seed_are_sampled_like_any():
    arms = (rng := np.random.default_rng(0)).integers(0, 2, 2000)
    found = compare_means(rng.normal(size=(2000, 40)), arms, baseline=0, rng=0)
    assert found[1].p_value > 0.001


def test_what_cannot_be_compared_is_said():
    arm, shop = ["a", "a", "a", "b", "c", "c", None, "c"], list("xxxxxxxy")
    table = pd.DataFrame({"arm": arm, "shop": shop, "value": np.arange(8.0)})
    found = compare_means(table, ["arm", "shop"], baseline="a")
    assert list(found) == [("b", "x"), ("c", "x")]
    assert found["b", "x"].verdict == "Too few values to compare."
    assert "of a baseline: c / y, (blank) / x." in repr(found)


def test_an_adjusted_proportion_keeps_its_score_interval(rng):
    table = pd.DataFrame({"arm": np.arange(1000) < 60, "before": rng.normal(size=1000)})
    table["got"] = table.arm | (rng.random(1000) < 0.5)
    frame = compare_means(table, "arm", baseline=False, covariates={"got": "before"}).to_frame()
    assert frame.low[1] == pytest.approx(
        stats.binomtest(60, 60).proportion_ci(method="wilson").low, abs=0.01
    )
