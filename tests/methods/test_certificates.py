"""Certificates against inputs that were made to break them, and the sharper stops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import InputError, StableMeanWarning, Status, robust_mean
from stablemean._linalg import eigen
from stablemean.methods import Filter, Que


def error(result, clean):
    return np.linalg.norm(result.mean - clean.mean(axis=0))


def deviation(rows):
    return np.linalg.norm(rows - rows.mean(axis=0), 2) / len(rows) ** 0.5


def with_point(clean, share, point):
    X = clean.copy()
    X[: int(share * len(X))] = point
    return X


@pytest.mark.parametrize("method", ["filter", "que", Filter(power_method=True)], ids=str)
def test_a_cluster_that_the_usual_steps_cannot_see_is_found(method, rng, monkeypatch):
    clean = rng.standard_normal((3000, 300)) * (np.arange(300) > 0)
    start = eigen.Solver.start
    monkeypatch.setattr(eigen.Solver, "start", lambda *own: start(*own) * (np.arange(300) > 0))
    X = with_point(clean, 0.1, clean[300:].mean(axis=0) + 40 * np.eye(300)[0])
    result = robust_mean(X, method=method, sigma=1.02, contamination=0.1)
    assert error(result, clean) < 0.2 < result.certificate().bound < 2


@pytest.mark.parametrize("size", [2, 30, 20_000])
def test_the_random_bound_lies_just_above_the_top_eigenvalue(size, rng):
    values = np.linspace(0.5, 1, size)
    bound, _ = eigen.probable_top(lambda block: block * values, len(values), rng)
    assert 1 <= bound <= 1.000001 / (1 - eigen.SHORTFALL)


def test_bad_rows_outside_a_known_sample_are_found(rng):
    X = rng.standard_normal((40_000, 100))
    sample = np.random.default_rng(5).choice(40_000, 8192, replace=False, shuffle=False)
    bad = np.setdiff1d(np.arange(40_000), sample)[:4000]
    X[bad] = 1.4
    assert_array_equal(np.flatnonzero(robust_mean(X, rng=5).outliers), bad)


def test_the_seed_comes_from_the_data(rng):
    def buckets(X):
        scores = robust_mean(X, buckets=10).scores
        return scores == scores[0]

    X = rng.standard_normal((200, 3))
    assert_array_equal(buckets(X), buckets(X.copy()))
    assert (buckets(X) != buckets(X + 1)).any()


def test_the_defaults_estimate_is_a_condition_until_it_has_the_data(rng, monkeypatch):
    clean = 1000 * rng.standard_normal((2000, 3)) * [1, 30, 0.01]
    X = with_point(clean, 0.1, [2000, 60_000, 20])
    with monkeypatch.context() as patch:
        patch.delattr(eigen, "exact_top")  # The default must not pay for it.
        result = robust_mean(X)
    assert result.scale == "columns"
    assert "only an estimate" in result.certificate().conditions[0]
    proven = result.certificate(X)
    assert "estimate" not in str(proven)
    assert f"at most {deviation(X[~result.outliers]):.4g} in every direction" in str(proven)
    assert error(result, clean) <= proven.bound <= result.certificate().bound


@pytest.mark.parametrize("shape", [(60, 300), (3000, 250)], ids=str)
def test_que_is_certified_by_the_top_eigenvalue(shape, rng):
    X = with_point(clean := rng.standard_normal(shape), 0.1, 17 * np.eye(shape[1])[0])
    with pytest.warns(StableMeanWarning):
        result = robust_mean(X, method=Que(alpha=0), sigma=0.5, contamination=0.1)
    certificate = result.certificate(sigma=deviation(clean))
    assert error(result, clean) <= certificate.bound
    assert_allclose(result.certificate(X, sigma=deviation(clean)).bound, certificate.bound)


def test_a_bucketed_certificate_counts_buckets(rng):
    certificate = robust_mean(rng.standard_normal((4001, 5)), buckets="auto").certificate()
    assert certificate.conditions[0].startswith("at most 8 of the 40 buckets")


@pytest.mark.parametrize(
    "options", [{"scale": "shared"}, {"method": "filter", "sigma": 1}], ids=str
)
def test_a_missing_cell_in_a_removed_row_costs_no_certificate(options, rng):
    X = clean = rng.standard_normal((1000, 20))
    X = X + 6 * (np.arange(1000) < 100)[:, None]
    X[0, 0] = np.nan
    result = robust_mean(X, contamination=0.1, **options)
    assert error(result, clean) <= result.certificate(X).bound < 1


@pytest.mark.parametrize(
    "method", ["auto", "filter", "universal_filter", "que", "gradient_descent"]
)
def test_light_tails_give_a_sharper_stop_and_certificate(method, rng):
    clean = rng.standard_normal((40_000, 3))
    X, known = (
        with_point(clean, 0.01, [5.5, 0, 0]),
        {"method": method, "sigma": 1, "contamination": 0.01},
    )
    loose, sharp = robust_mean(X, **known), robust_mean(X, moments="gaussian", **known)
    assert (sharp.status, sharp.certificate().kind) == (Status.BOUND_MET, "stability")
    assert error(sharp, clean) < error(loose, clean) / 2 or error(loose, clean) < 0.01
    assert error(sharp, clean) <= sharp.certificate().bound < loose.certificate().bound / 1.5
    assert "Gaussian rows" in str(sharp.certificate())


@pytest.mark.parametrize("shape", [(100, 1), (5000, 1), (2000, 50)], ids=str)
def test_clean_rows_pass_the_sharper_stops(shape, rng):
    known = {"method": "filter", "sigma": 1, "contamination": 0.001}
    for _ in range(20):
        assert not robust_mean(rng.standard_normal(shape), moments="gaussian", **known).rounds
        student = rng.standard_t(8, shape) * 0.75**0.5
        assert not robust_mean(student, moments=4, moment_bound=4.5**0.25, **known).rounds


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"moments": 3}, "even number"),
        ({"moments": 4, "sigma": 1}, "moment_bound goes with"),
        ({"moment_bound": 2, "sigma": 1}, "moment_bound goes with"),
        ({"moments": 4, "moment_bound": 0.5, "sigma": 1}, "at least 1"),
        ({"moments": "gaussian"}, "needs sigma"),
        ({"moments": "gaussian", "sigma": 1, "buckets": 5}, "heavy tails"),
    ],
)
def test_moments_are_checked(options, message):
    with pytest.raises(InputError, match=message):
        robust_mean(np.eye(9), **options)
