"""False winners and power on real customers, and speed beside tea-tasting and Astropy.

python benchmarks/experiments.py [false_winners] [power] [speed] [tools] [stacking]
"""

import inspect
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tea_tasting as tt
from real import cdnow_orders, cdnow_users
from scipy import stats
from timing import milliseconds, print_table, run_parts, seconds

import stablemean
from stablemean import compare_means

TRIALS = 2000
METRICS = ["spend", "cds", "orders", "bought", "repeated"]


def finds_a_winner(table: pd.DataFrame, arms: np.ndarray, unit=None) -> tuple[bool, bool]:
    """Return our verdict, and that of Welch's test on each metric and arm."""
    found = compare_means(table, arms, baseline=0, unit=unit)
    others = (table[arms == arm] for arm in found)
    welch = [stats.ttest_ind(own, table[arms == 0], equal_var=False).pvalue for own in others]
    return any(own.significant.any() for own in found.values()), np.min(welch) < 0.05


def false_winners() -> None:
    rng, orders, users = np.random.default_rng(0), cdnow_orders(), cdnow_users()
    is_rare = users.spend > users.spend.quantile(0.99)
    rare = pd.DataFrame({"conversion": 1.0 * is_rare, "revenue": users.spend * is_rare})

    def by_order():
        arms = rng.integers(0, 2, orders.user.max() + 1)[orders.user]
        return finds_a_winner(orders[["spend"]], arms, orders.user)

    def by_user(table: pd.DataFrame, *sizes: int):
        arms = np.repeat(np.arange(len(sizes)), sizes)
        return lambda: finds_a_winner(table.sample(len(arms), random_state=rng), arms)

    cases = {
        "One row for each order, randomised by user": by_order,
        "A 1% conversion, arms of 2,000 and 100": by_user(rare[["conversion"]], 2000, 100),
        "The revenue of those conversions": by_user(rare[["revenue"]], 2000, 100),
        "Five metrics and four arms of 2,000": by_user(users[METRICS], *[2000] * 4),
        "Spend, arms of 4,500 and 500": by_user(users[["spend"]], 4500, 500),
    }
    found = {name: np.mean([run() for _ in range(TRIALS)], axis=0) for name, run in cases.items()}
    print_table(
        [
            {"A/A test": name, "compare_means": f"{ours:.1%}", "Welch's tests": f"{welch:.1%}"}
            for name, (ours, welch) in found.items()
        ]
    )


def power() -> None:
    rng, users, n = np.random.default_rng(0), cdnow_users()[["spend", "earlier"]], 20_000
    arms, adjusted = np.arange(n) % 2, {"covariates": {"spend": "earlier"}}

    def trial(lift: float, bots: int) -> list[bool]:
        table = users.sample(n, replace=True, random_state=rng, ignore_index=True)
        table["spend"] *= 1 + lift * arms
        table.loc[rng.choice(n, bots), "spend"] = rng.lognormal(np.log(6000), 0.7, bots)
        ours = [
            compare_means(table[["spend"]], arms, baseline=0),
            compare_means(table, arms, baseline=0, **adjusted),
            compare_means(table, arms, baseline=0, cap=0.99, **adjusted),
        ]
        practices = [
            table.clip(upper=own.quantile(0.99), axis=1) for own in (table[table > 0], table)
        ]
        metric = tt.Mean("spend", "earlier")
        theirs = [metric.analyze(own.assign(arm=arms), 0, 1, "arm") for own in practices]
        return [own[1].significant["spend"] for own in ours] + [own.pvalue < 0.05 for own in theirs]

    names = (
        "Default",
        "With the covariate",
        "And cap=0.99",
        "tea-tasting, non-zeros' cap",
        "All users' cap",
    )
    rows = []
    for lift, bots in [(0.12, 0), (0.12, 10), (0, 0), (0, 10)]:
        shares = np.mean([trial(lift, bots) for _ in range(TRIALS // 2)], axis=0)
        found = {name: f"{share:.1%}" for name, share in zip(names, shares, strict=True)}
        rows.append({"Lift": f"{lift:.0%}", "Bots": bots, **found})
    print_table(rows)


def experiment(n: int) -> pd.DataFrame:
    """Return resampled customers with a few bots, as n rows of n / 3 units."""
    rng = np.random.default_rng(0)
    table = cdnow_users()[["spend", "orders", "bought", "earlier"]]
    table = table.sample(n, replace=True, random_state=rng, ignore_index=True).round(2)
    table.loc[::5000, "spend"] = 1e6
    user = rng.integers(0, n // 3, n)
    return table.assign(user=user, arm=user % 2)


def teas(table: pd.DataFrame, case: str) -> object:
    """Make the same comparisons with tea-tasting, and pandas for what that lacks."""
    metrics = {name: tt.Mean(name) for name in ("spend", "orders", "bought")}
    if case == "unit":
        table = table.assign(rows=1).groupby(["user", "arm"], as_index=False, sort=False).sum()
        metrics = {name: tt.RatioOfMeans(name, "rows") for name in metrics}
    if case == "ratio":
        metrics["value"] = tt.RatioOfMeans("spend", "orders")
    if case == "cap":
        amounts = table[["spend", "orders", "earlier"]]
        table = table.assign(**amounts.clip(upper=amounts[amounts > 0].quantile(0.99), axis=1))
    if case in ("covariate", "cap"):
        metrics["spend"] = tt.Mean("spend", "earlier")
    return tt.Experiment(metrics, variant="arm").analyze(table)


CASES = {
    "plain": ({}, []),
    "unit": ({"unit": "user"}, ["--unit", "user"]),
    "ratio": ({"ratios": {"value": ("spend", "orders")}}, ["--ratio", "value=spend/orders"]),
    "covariate": ({"covariates": {"spend": "earlier"}}, ["--covariate", "spend=earlier"]),
    "cap": (
        {"covariates": {"spend": "earlier"}, "cap": 0.99},
        ["--covariate", "spend=earlier", "--cap", "0.99"],
    ),
}
SCRIPT = f"""import sys, pandas as pd, tea_tasting as tt
{inspect.getsource(teas)}
print(teas(pd.read_csv(sys.argv[1]), sys.argv[2]))"""
MONTHLY = """import sys, pandas as pd
table = pd.read_csv(sys.argv[1], parse_dates=["day"])
print(table.groupby([table.pop("day").dt.to_period("M"), "arm"]).median())"""


def process(*arguments: object) -> float:
    words = [sys.executable, *map(str, arguments)]
    return seconds(lambda: subprocess.run(words, check=True, capture_output=True), 3)


def timed(table: pd.DataFrame, case: str, path: Path) -> dict[str, object]:
    keywords, options = CASES[case]
    unused = {"user"} - set(options) | ({"earlier"} if "covariates" not in keywords else set())
    table = table.drop(columns=list(unused))
    table.to_csv(path, index=False)
    ours = seconds(lambda: compare_means(table, "arm", baseline=0, **keywords), 3)
    command = process("-m", "stablemean", path, "--by", "arm", "--baseline", 0, *options)
    return {
        "Rows": f"{len(table):,}",
        "Case": case,
        "The function": milliseconds(ours),
        "Time / tea-tasting's": f"{ours / seconds(lambda: teas(table, case), 3):.2f}",
        "The command": milliseconds(command),
        "Time / its script's": f"{command / process('-c', SCRIPT, path, case):.2f}",
    }


def speed() -> None:
    with tempfile.TemporaryDirectory() as folder:
        tables = map(experiment, (10_000, 10_000_000))
        print_table([timed(own, case, Path(folder, "t.csv")) for own in tables for case in CASES])


def tools() -> None:
    """Time the rest of what an analyst calls, beside the median that they would use."""
    rows = []
    for n in (10_000, 10_000_000):
        table = experiment(n)[["spend", "orders", "arm"]]
        table["day"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(n) % 730, unit="D")
        rows += _tools(table)
    print_table(rows)


def _tools(table: pd.DataFrame) -> list[dict[str, object]]:
    monthly = table.assign(day=table.day.dt.year * 100 + table.day.dt.month)
    spend, counts, keys = monthly.groupby("day").spend, table.orders + 1, ["day", "arm"]
    calls = {
        "mean(x)": (lambda: stablemean.mean(table.spend), table.spend.median),
        "groupby().agg(mean), 24 groups": (lambda: spend.agg(stablemean.mean), spend.median),
        "Two keys": (
            lambda: stablemean.robust_mean_by(monthly, keys).to_frame(),
            lambda: monthly.groupby(keys).median(),
        ),
        "Counts": (
            lambda: stablemean.robust_mean(table.spend, frequency_weight=counts).interval(),
            lambda: np.median(np.repeat(table.spend.to_numpy(), counts.astype(int))),
        ),
    }
    found = [(name, seconds(ours, 3), seconds(median, 3)) for name, (ours, median) in calls.items()]
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "t.csv"), index=False)
        pandas = process("-c", MONTHLY, path)
        command = "-m", "stablemean", path, "--by", "day:month,arm"
        found.append(("--by day:month,arm", process(*command), pandas))
        found.append(
            ("With --report", process(*command, "--report", Path(folder, "r.html")), pandas)
        )
    return [
        {
            "Rows": f"{len(table):,}",
            "Call": name,
            "Time": milliseconds(ours),
            "Time / the median's": f"{ours / median:.2f}",
        }
        for name, ours, median in found
    ]


def stacked(name: str, share: float, heights) -> dict[str, object]:
    """Stack 15 frames of a sky with stars, with cosmic rays in this share of the pixels."""
    from astropy.stats import sigma_clip

    rng = np.random.default_rng(0)
    sky = 1000 + 20_000 * (rng.random((2000, 2000)) < 0.002) * rng.random((2000, 2000))
    frames = rng.poisson(sky, (15, 2000, 2000)).astype(np.float32)
    hits = rng.random(frames.shape, dtype=np.float32) < share
    frames[hits] += heights(rng, hits.sum())
    calls = {
        "ours": lambda: stablemean.mean(frames, axis=0),
        "Astropy": lambda: np.nanmean(sigma_clip(frames, axis=0, masked=False), axis=0),
        "with mad_std": lambda: np.nanmean(
            sigma_clip(frames, axis=0, stdfunc="mad_std", masked=False), axis=0
        ),
        "median": lambda: np.median(frames, axis=0),
    }
    found = {"Cosmic rays": name}
    for who, call in calls.items():
        error = np.sqrt(np.mean(np.square(call() - sky) / (sky / 15)))
        found[who] = f"{error:.3f} ({milliseconds(seconds(call, 3))})"
    return found


def stacking() -> None:
    print_table(
        [
            stacked(
                "1% of pixels, 30 to 1,000 deviations",
                0.01,
                lambda rng, k: rng.uniform(1e3, 3e4, k),
            ),
            stacked(
                "0.1%, exponential with a mean of 60", 0.001, lambda rng, k: rng.exponential(2e3, k)
            ),
            stacked(
                "1%, exponential with a mean of 15", 0.01, lambda rng, k: rng.exponential(500, k)
            ),
            stacked(
                "0.1%, exponential with a mean of 15", 0.001, lambda rng, k: rng.exponential(500, k)
            ),
        ]
    )


if __name__ == "__main__":
    run_parts(false_winners, power, speed, tools, stacking)
