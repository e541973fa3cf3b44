"""Codes for "no value", real values that look like them, proportions and rounding residue."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stablemean import robust_mean, robust_mean_by

pytestmark = pytest.mark.filterwarnings("ignore::stablemean.StableMeanWarning")

COLUMNS = {
    "readings": lambda rng, n: rng.lognormal(5.3, 0.6, n).round(),
    "temperatures": lambda rng, n: rng.normal(5, 8, n).round(1),
    "ages": lambda rng, n: rng.integers(18, 90, n).astype(float),
    "1 to 5": lambda rng, n: rng.integers(1, 6, n).astype(float),
    "doses": lambda rng, n: rng.choice([0.0, 5, 10, 20], n),
}


@pytest.mark.parametrize(
    ("column", "codes", "share"),
    [
        ("readings", [-200], 0.6),
        ("readings", [-9], 0.3),
        ("readings", [65535], 0.3),
        ("readings", [-1e30], 0.7),
        ("temperatures", [-7999], 0.85),
        ("temperatures", [-99.9, 999.9], 0.4),
        ("temperatures", [-32768], 0.002),
        ("ages", [-1], 0.3),
        ("ages", [-8], 0.05),
        ("ages", [998, 999], 0.1),
        ("1 to 5", [-1], 0.3),
        ("1 to 5", [97, 98, 99], 0.3),
        ("1 to 5", [77, 88], 0.1),
        ("doses", [999], 0.4),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_codes_go_however_many_and_are_counted(column, codes, share, dtype, rng):
    x, count = COLUMNS[column](rng, 1000).astype(dtype), int(1000 * share)
    x[:count] = np.resize(codes, count)
    result = robust_mean(x)
    assert result.mean == pytest.approx(x[count:].mean(), rel=1e-5)
    assert sorted(result.codes) == pytest.approx(codes)
    assert sum(result.codes.values()) == count


def levels(values, shares):
    return lambda rng, n: rng.choice(values, n, p=np.divide(shares, sum(shares))).astype(float)


REAL = {
    "a lost stake": lambda rng, n: np.where(rng.random(n) < 0.6, -10, rng.lognormal(2.5, 0.6, n)),
    "a rare fee": lambda rng, n: np.where(
        rng.random(n) < 0.05, -20, rng.uniform(10, 90, n).round()
    ),
    "a small stake": lambda rng, n: np.where(rng.random(n) < 0.6, -5, rng.integers(5, 60, n)),
    "logs of zeros": lambda rng, n: np.log((rng.random(n) < 0.65) * rng.lognormal(1, 1, n) + 1e-6),
    "top-coded incomes": lambda rng, n: np.minimum(rng.lognormal(10.6, 0.8, n).round(), 99_999),
    "percentages": lambda rng, n: (100 * rng.beta(12, 0.6, n)).round(),
    "plans": levels([0, 9.99, 99], [6, 3, 1]),
    "plans with a large one": levels([0, 9.99, 999], [6, 2, 2]),
    "round plans": levels([0, 10, 99], [6, 3, 1]),
    "prices in nines": levels([999, 2999, 9999], [4, 3, 3]),
    "two prices": levels([10, 501], [85, 15]),
    "a discount": levels([0, -500], [9, 1]),
    "signs": levels([-1, 1], [1, 9]),
    "sentiment": levels([-1, 0, 1, 2], [1, 5, 3, 1]),
}


@pytest.mark.parametrize("case", REAL)
def test_real_spikes_are_no_codes(case, rng):
    x = REAL[case](rng, 1000)
    assert robust_mean(x).mean == pytest.approx(x.mean())


def test_a_code_that_one_column_shows_plainly_goes_from_a_short_one(rng):
    table = pd.DataFrame({"co": rng.uniform(0.5, 4, 28).round(1), "rare": -200.0, "dead": -200.0})
    table.loc[:4, "co"], table.loc[25:, "rare"] = -200, [91, 337, 311]
    table["balance"] = np.r_[-200, rng.normal(0, 300, 27)]
    result = robust_mean(table)
    assert_allclose(result.mean, [table.co[5:].mean(), 739 / 3, np.nan, table.balance.mean()])
    assert result.codes == {-200: 5 + 25 + 28}
    assert "-200 (58 cells, in 'co', 'rare', 'dead')" in repr(result)


def test_a_slip_beyond_a_code_does_not_hide_it(rng):
    sound = rng.uniform(100, 900, 699).round()
    assert robust_mean(np.r_[[-200] * 300, -9e5, sound]).mean == pytest.approx(sound.mean())


def test_a_code_that_only_one_group_shows_is_a_code_in_all(rng):
    x = np.r_[rng.uniform(1, 5, 100), [999] * 60, rng.uniform(300, 2000, 100).round() + 0.5, 999]
    result = robust_mean_by(x, [0] * 160 + [1] * 101)
    assert_allclose([own.mean for own in result.values()], [x[:100].mean(), x[160:-1].mean()])
    assert "999 (61 cells" in repr(result)


@pytest.mark.parametrize("cents", [2, 40])
def test_rounding_cents_do_not_make_an_unpaid_order_an_error(cents):
    balance = np.r_[[0.01] * cents, 143.2, 880, np.zeros(500)]
    assert robust_mean(balance).mean == pytest.approx(balance.mean())


def test_slips_go_from_probabilities_and_the_confident_ones_stay(rng):
    p = np.where(rng.random(2000) < 0.1, 1 - rng.beta(1, 500, 2000), rng.beta(1, 5e4, 2000))
    assert robust_mean(np.r_[[97.3] * 10, p]).mean == pytest.approx(p.mean())
