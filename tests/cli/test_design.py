"""Units, periods and experiments through the command."""

import numpy as np
import pandas as pd
import pytest

from stablemean import compare_means

COMPARE = "--by", "arm", "--baseline", "a"


@pytest.fixture
def orders(rng):
    user = rng.integers(0, 200, 3000)
    return pd.DataFrame(
        {
            "order_id": np.arange(3000),
            "session": [f"s{own}-{rng.integers(3)}" for own in user],
            "userid": user,
            "product_id": rng.integers(0, 50, 3000),
            "arm": np.array(["a", "b"])[user % 2],
            "revenue": rng.normal(100, 20, 200)[user] + rng.normal(0, 5, 3000),
            "items": rng.integers(1, 5, 3000),
        }
    )


@pytest.fixture
def saved(tmp_path):
    def save(table, suffix="csv"):
        path = tmp_path / f"table.{suffix}"
        writers = {"csv": table.to_csv, "parquet": table.to_parquet, "xlsx": table.to_excel}
        writers[suffix](path, index=False)
        return path

    return save


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("options", [[], ["--columns", "revenue"]], ids=str)
def test_the_coarsest_identifier_within_the_arms_is_the_unit(
    suffix, options, orders, saved, command, means
):
    path = saved(orders, suffix)
    expected = compare_means(orders.revenue, orders.arm, baseline="a", unit=orders.userid)["b"]
    found = means(path, *COMPARE, *options).loc["b", "revenue"]
    assert (found.difference_low, found.difference_high) == pytest.approx(expected.interval)
    assert "'userid' repeats within the arms" in command(path, *COMPARE, *options).stdout


def test_the_unit_can_be_named_or_set_aside(orders, saved, command):
    path = saved(orders)
    assert "there are 50 units" in command(path, "--unit", "product_id").stdout
    assert "'session' repeats" in command(path, *COMPARE, "--exclude", "userid").stdout
    assert (
        "units"
        not in command(saved(orders.query("userid < 38")), *COMPARE, "--exclude", "session").stdout
    )


def test_ratios_covariates_and_caps_are_the_functions(orders, saved, means):
    table = orders[["arm", "revenue", "items"]].assign(**{"eur/day": orders.revenue.round(-1)})
    options = "--ratio", "price=revenue/items", "--covariate", "revenue=eur/day", "--cap", 0.95
    found = means(saved(table), *COMPARE, *options, "--columns", "revenue").loc["b"]
    keywords = {"ratios": {"price": ("revenue", "items")}, "covariates": {"revenue": "eur/day"}}
    expected = compare_means(table, "arm", baseline="a", cap=0.95, **keywords)["b"]
    assert found.p_value.to_dict() == pytest.approx(expected.p_value.to_dict())


def test_counts_and_an_allocation(saved, command):
    table = pd.DataFrame({"arm": list("aabb"), "bought": [0, 1, 0, 1], "n": [8100, 900, 850, 150]})
    arguments = saved(table), *COMPARE, "--count", "n"
    assert "bought rose from 10.0% to 15.0%, by 50%" in command(*arguments).stdout
    assert "The split is 9,000 in a, 1,000 in b" in command(*arguments).stdout
    assert "split" not in command(*arguments, "--allocation", "a=90%,b=10%").stdout


DAYS = pd.Series(pd.to_datetime(["2026-11-30 23:30", "2027-01-03 08:00", "2026-12-01 00:10", None]))


@pytest.mark.parametrize(
    ("period", "expected"),
    [
        ("day", ["2026-11-30", "2026-12-01", "2027-01-03"]),
        ("week", ["2026-W49", "2026-W53"]),
        ("Month", ["2026-11", "2026-12", "2027-01"]),
        ("quarter", ["2026-Q4", "2027-Q1"]),
        ("year", ["2026", "2027"]),
    ],
)
def test_periods_come_in_the_order_of_time(period, expected, saved, command):
    path = saved(pd.DataFrame({"when": DAYS.dt.tz_localize("Asia/Tokyo"), "x": 1.5}), "parquet")
    lines = command(path, "--by", f"when:{period}", "--format", "csv").stdout.splitlines()
    assert [line.split(",")[-1].strip('"') for line in lines[1:]] == [*expected, ""]


@pytest.mark.parametrize(
    "spelt",
    [
        *map(
            DAYS.dt.strftime, ["%Y-%m-%dT%H:%M:%S+09:00", "%d/%m/%Y %H:%M", "%m/%d/%y", "%d.%m.%Y"]
        ),
        *map(DAYS.dt.strftime, ["%b %d, %Y %I:%M %p", "%d-%b-%y", "%Y%m%d", "%Y/%m/%d", "%B %Y"]),
        (DAYS - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1),
        (DAYS - pd.Timestamp("1970-01-01")) / pd.Timedelta(milliseconds=1),
    ],
    ids=lambda spelt: str(spelt[0]),
)
def test_any_spelling_of_dates_gives_the_same_months(spelt, saved, means):
    found = means(
        saved(pd.DataFrame({"when": spelt, "x": [1.5, 2.5, 3.5, 4.5]})), "--by", "when:month"
    )
    assert found["mean"].tolist() == [1.5, 3.5, 2.5, 4.5]


def test_dates_that_could_be_either_way_round_are_not_guessed(saved, command, means):
    path = saved(pd.DataFrame({"when": ["01/02/2026", "01/03/2026"], "x": [1.5, 2.5]}))
    assert "--day-first or --month-first" in command(path, "--by", "when:month").stderr
    assert len(means(path, "--by", "when:month", "--day-first")) == 2
    assert len(means(path, "--by", "when:month", "--month-first")) == 1


def test_two_keys_give_a_pivot(orders, saved, command, means):
    path = saved(orders[["arm", "items", "revenue"]])
    found = means(path, "--by", "arm", "--by", "items")
    assert found["mean"].tolist() == pytest.approx(
        orders.groupby(["arm", "items"]).revenue.mean().tolist()
    )
    assert found.arm.tolist() == list("aaaabbbb")
    assert command(path, "--by", "arm,items").stdout.split()[:5] == [
        "Mean",
        "revenue",
        "items",
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "arm:month"], "'a', which is not a date"),
        (["--by", "arm:hour"], "one of day, week, month, quarter, year"),
        (["--cap", 0.99], "needs --by and --baseline"),
        ([*COMPARE, "--ratio", "revenue"], "must be like"),
        ([*COMPARE, "--allocation", "a=half"], "not a number"),
        (["--count", "revenue"], "no whole number on line 2"),
        (["--unit", "visitor"], "no column 'visitor'"),
    ],
)
def test_a_mistaken_option_is_named(options, message, orders, saved, command):
    result = command(saved(orders.sort_values("arm")), *options)
    assert result.exit_code == 1
    assert message in result.stderr


def test_an_identifier_that_is_no_sure_unit_is_pointed_out(orders, saved, command, means):
    table = orders[["arm", "revenue"]].assign(
        clinic=np.where(orders.userid % 2, "n", "s"), id=orders.userid // 2
    )
    assert "'id' repeats, but across the arms" in command(saved(table), *COMPARE).stdout
    assert "there are 200 units" in command(saved(table), "--unit", "clinic,id").stdout


def test_a_pivot_rounds_no_small_group_away(saved, command, rng):
    kind = np.repeat(["large", "larger", "small"], 40)
    table = pd.DataFrame(
        {"kind": kind, "half": np.arange(120) % 2, "x": rng.normal(4.7, 0.01, 120)}
    )
    table["x"] *= np.where(kind == "small", 1, 1e5)
    assert " 4.70" in command(saved(table), "--by", "kind,half").stdout.split("Means")[0]
