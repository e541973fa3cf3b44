"""Clean data with an awkward shape: the default must give the plain mean."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stablemean import robust_mean

SCALES = ["columns", "shared"]


def flag(ones, n):
    return (np.arange(n) < ones).astype(float)


def one_hot(rng, shares, n=1000):
    return np.eye(len(shares))[rng.choice(len(shares), n, p=shares)]


def refunds(rng, n=2000):
    refunded = rng.random(n) < 0.05
    refund = [np.ones(n), rng.lognormal(3.5, 0.6, n), rng.integers(1, 4, n)]
    return np.c_[rng.lognormal(4, 0.6, n), rng.poisson(3, n) + 1, (refunded * refund).T]


def mostly_zero_rows(rng, d, n=2000):
    return rng.lognormal(size=(n, d)) * (rng.random((n, 1)) < 0.15)


def needles(rng, n=200_000):
    return rng.permutation(np.r_[rng.lognormal(size=20), np.zeros(n)])


def probabilities(rng, shares, n=3000):
    odds = np.exp(12 * one_hot(rng, shares, n) + 2 * rng.standard_normal((n, len(shares))))
    return odds / odds.sum(axis=1, keepdims=True)


def solar(rng, n=24 * 90):
    sun = np.maximum(-np.cos(2 * np.pi * np.arange(n) / 24) - 0.15, 0)
    return 900 * sun * rng.uniform(0.3, 1, n) + np.abs(rng.normal(0, 0.01, n))


def balance(rng, n=1000):
    a, b = rng.uniform(1, 500, (2, n))
    return np.where(rng.random(n) < 0.85, (a + b) - a - b, rng.lognormal(3, 0.7, n))


def price_in_two_precisions(rng, n=1000):
    usual = rng.choice([19.99, float(np.float32(19.99))], n)
    return np.where(rng.random(n) < 0.3, rng.uniform(5, 60, n), usual)


def sales_by_day(rng):
    days = pd.date_range("2024-11-01", periods=91).strftime("%Y%m%d").astype(float)
    return np.c_[np.repeat(days, 5), rng.lognormal(5, 0.4, 455)]


def census(rng, n=3000):
    gains = rng.lognormal(8.5, 1, n).round() * (rng.random(n) < 0.08)
    return np.c_[rng.integers(17, 80, n), rng.integers(6, 17, n), gains]


EITHER_SCALE = {
    "6 rows of 40 columns": lambda rng: rng.standard_normal((6, 40)),
    "one-hot 95/5": lambda rng: one_hot(rng, [0.95, 0.05]),
    "one-hot 90/5/3/2": lambda rng: one_hot(rng, [0.9, 0.05, 0.03, 0.02]),
    "refunds": refunds,
    "zero rows, 1 column": lambda rng: mostly_zero_rows(rng, 1),
    "20 values among 200,000 zeros": needles,
    "3 classes": lambda rng: probabilities(rng, [0.7, 0.2, 0.1]),
    "10 classes": lambda rng: probabilities(rng, [0.1] * 10),
    "30 classes": lambda rng: probabilities(rng, [1 / 30] * 30),
    "two prices": lambda rng: rng.choice([9.99, 999], 1000, p=[0.55, 0.45]),
    "three prices": lambda rng: rng.choice([1999, 3999, 9999], 1000, p=[0.5, 0.35, 0.15]),
    "solar output": solar,
    "decay": lambda rng: np.exp(-np.arange(500) / 15),
    "balance": balance,
    "price in two precisions": price_in_two_precisions,
    "sales by day": sales_by_day,
    "30 ones in 100": lambda rng: flag(30, 100),
    "30 ones in 1,000": lambda rng: flag(30, 1000),
}


@pytest.mark.filterwarnings("ignore::stablemean.StableMeanWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("case", EITHER_SCALE)
def test_clean_data_gives_the_plain_mean(case, scale, seed):
    X = EITHER_SCALE[case](np.random.default_rng(seed))
    result = robust_mean(X, scale=scale)
    assert result.outliers.sum() == 0
    assert_allclose(result.mean, X.mean(axis=0), rtol=1e-9)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("d", [5, 40])
def test_mostly_zero_rows_nearly_always_give_the_plain_mean(d, scale, rng):
    """Not always: one in ten samples of 12,000 lognormal values has one 30 deviations out."""
    flagged = [robust_mean(mostly_zero_rows(rng, d), scale=scale).outliers.any() for _ in range(60)]
    assert np.mean(flagged) <= 0.2


def test_rare_large_gains_stay(rng):
    X = census(rng)
    assert_allclose(robust_mean(X).mean, X.mean(axis=0))


@pytest.mark.parametrize("copies", [1, 5])
def test_identical_rows_give_that_row(copies):
    row = [0.1, -3.0, 7e8]
    result = robust_mean([row] * copies)
    assert result.mean.tolist() == row
    assert not result.outliers.any()


def test_a_tied_sample_has_a_finite_mean():
    assert 2 <= robust_mean([2, 2, 2, 2, 2, 2, 2, 3, 5, 9]).mean <= 3.1


def test_small_skewed_samples_are_rarely_flagged(rng):
    flagged = [robust_mean(rng.lognormal(size=15)).outliers.any() for _ in range(1000)]
    assert np.mean(flagged) <= 0.05


def test_rows_of_very_different_sizes_cost_little_accuracy(rng):
    errors = []
    for _ in range(50):
        X = rng.gamma(0.3, size=(2000, 1)) * rng.gamma(5, size=(2000, 30))
        errors.append([robust_mean(X).mean - 1.5, X.mean(axis=0) - 1.5])
    robust, plain = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
    assert robust <= 1.2 * plain


@pytest.mark.parametrize("d", [1, 10, 50])
def test_contamination_is_no_quota(d, rng):
    assert robust_mean(rng.standard_normal((200, d)), contamination=0.1).outliers.sum() <= 1


def test_large_medical_bills_are_real(rng):
    """A look-alike of the RAND costs: mostly small bills, and a hospital stay in one row in ten."""
    n = 20_000
    visits = rng.poisson(rng.gamma(0.7, 4, n))
    outpatient = visits * rng.lognormal(2.6, 0.8, n)
    inpatient = (rng.random(n) < 0.09) * rng.lognormal(6.5, 1, n)
    costs = pd.DataFrame({"visits": visits, "out": outpatient, "in": inpatient})
    costs = costs.assign(total=outpatient + inpatient, female=rng.integers(0, 2, n))
    assert robust_mean(costs).mean["total"] == pytest.approx(costs.total.mean(), rel=0.02)


def test_dummy_columns_move_no_mean(rng):
    n = 3000
    kind = rng.choice(30, n, p=(shares := 0.8 ** np.arange(30)) / shares.sum())
    measures = rng.lognormal(0.02 * kind[:, None], 0.5, (n, 4))
    table = pd.DataFrame(measures).join(pd.get_dummies(kind, prefix="kind")).astype(float)
    assert ((robust_mean(table).mean - table.mean()).abs() <= 2 * table.sem()).all()


def short_days(rng, n=24 * 90):
    sun = np.maximum(-np.cos(2 * np.pi * np.arange(n) / 24) - np.cos(0.29 * np.pi), 0)
    return 900 * sun * rng.uniform(0.3, 1, n) + np.abs(rng.normal(0, 0.01, n))


@pytest.mark.filterwarnings("ignore::stablemean.StableMeanWarning")
@pytest.mark.parametrize(
    "draw", [short_days, lambda rng: 1 + rng.pareto(1.16, 2000)], ids=["solar", "pareto"]
)
def test_a_very_heavy_tail_gets_no_deep_cut(draw, rng):
    assert max(robust_mean(draw(rng)).outliers.mean() for _ in range(40)) < 0.005


def test_the_end_of_a_long_heavy_tail_is_not_nibbled(rng):
    assert robust_mean(rng.lognormal(size=(400_000, 10))).outliers.sum() <= 3


@pytest.mark.filterwarnings("ignore::stablemean.StableMeanWarning")
def test_data_that_is_all_groups_keeps_its_furthest_too(rng):
    centres = rng.standard_normal((30, 50)) * 1.3 ** np.arange(30)[:, None]
    result = robust_mean(np.repeat(centres, 30, axis=0) + 0.01 * rng.standard_normal((900, 50)))
    assert not result.outliers.any()
    assert any("Group after group" in note for note in result.notes)
