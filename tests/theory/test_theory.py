"""`stablemean.theory` and `stablemean.datasets`."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import theory
from stablemean.datasets import corrupt, heavy_tailed, spiked


def needed_delta(rows, eps):
    spread = np.abs(np.linalg.eigvalsh(rows.T @ rows / len(rows)) - 1).max()
    return max(eps, np.linalg.norm(rows.mean(axis=0)), np.sqrt(eps * spread))


def large_subsets(X, eps):
    n = len(X)
    return (
        X[list(s)] for k in range(int(eps * n + 1e-9) + 1) for s in combinations(range(n), n - k)
    )


tiny = st.builds(
    lambda n, d, law, seed: heavy_tailed(n, d, law, rng=seed).X,
    st.integers(4, 10),
    st.integers(1, 3),
    st.sampled_from(["gaussian", "pareto"]),
    st.integers(0, 2**32),
)
shares = st.sampled_from([0.1, 0.2, 0.34, 0.45])


@given(tiny, shares)
def test_stability_brackets_brute_force(X, eps):
    exact = max(needed_delta(rows, eps) for rows in large_subsets(X, eps))
    found = theory.stability(X, contamination=eps, mean=0)
    assert 0.9 * exact <= found.lower <= exact + 1e-9 <= found.upper + 2e-9
    assert found.witness.sum() >= (1 - eps) * len(X) - 1e-9
    assert needed_delta(X[found.witness], eps) == pytest.approx(found.lower)


@given(tiny, shares, shares)
def test_claim_d1_holds(X, eps, target):
    bound = theory.stability_from_covariance(
        delta=needed_delta(X, eps), contamination=eps, target=target
    )
    assert max(np.linalg.norm(rows.mean(axis=0)) for rows in large_subsets(X, target)) <= bound
    assert max(needed_delta(rows, target) for rows in large_subsets(X, target)) <= bound


@given(tiny, shares)
def test_claim_e1_holds(X, eps):
    lowest = min(np.linalg.eigvalsh(rows.T @ rows / len(rows))[0] for rows in large_subsets(X, eps))
    delta = max(needed_delta(X, eps), np.sqrt(eps * max(1 - lowest, 0)))
    assert max(
        needed_delta(rows, eps) for rows in large_subsets(X, eps)
    ) <= theory.stability_from_moments(delta=delta)


@pytest.mark.parametrize("safe", [False, True])
@pytest.mark.parametrize(("eps", "removed"), [(0.1, 0.05), (0.1, 0.15), (0.3, 0.2)])
def test_three_points_attain_each_certificate(safe, eps, removed):
    """Clean rows lie at 0 and -1, and all those at -1 are lost. The bad rows that stay lie at 5."""
    good_lost, bad_left = (eps + removed / 2, eps - removed / 2) if safe else (eps + removed, eps)
    sigma, share = np.sqrt(good_lost * (1 - good_lost)), bad_left / (1 - removed)
    bound = theory.safe_steps_bound if safe else theory.any_weights_bound
    found = bound(
        contamination=eps, removed=removed, variance=25 * share * (1 - share), sigma=sigma
    )
    assert found == pytest.approx(5 * share + good_lost)


def test_lemma_1_1_is_the_corrected_one():
    expected = (2 * np.sqrt(0.1) + np.sqrt(0.1 * 3)) / np.sqrt(0.8)
    assert theory.spectral_signature_bound(contamination=0.1, variance=3) == pytest.approx(expected)


@pytest.mark.parametrize("rounding", ["largest", "random"])
def test_a_stable_subset_exists_where_the_sample_is_not_stable(rounding):
    X = heavy_tailed(1000, 10, tail=2.1).X
    X[0, 0] = 200
    found = theory.stable_subset(X, contamination=0.05, mean=0, rounding=rounding)
    rate = theory.stability_rate(
        n=1000, stable_rank=10, contamination=0.05, failure_probability=0.1
    )
    assert found.rows.sum() >= 900
    assert found.weights.max() <= 1.0001 / 950
    assert found.stability.upper < rate < theory.stability(X, contamination=0.05, mean=0).lower


def test_bucket_means_have_a_stable_subset():
    X = heavy_tailed(4000, 5, "pareto", tail=2.2).X
    means = theory.bucket_means(X, 200)
    assert_allclose(means.mean(axis=0), X.mean(axis=0))
    found = theory.stable_subset(means, contamination=0.05, mean=0, sigma=np.sqrt(200 / 4000))
    assert found.stability.upper < 1


def test_the_rates_are_the_corrected_ones():
    common = {"n": 400, "contamination": 0.01, "failure_probability": np.exp(-4)}
    assert theory.bounded_covariance_rate(trace=4, norm=4, **common) == pytest.approx(
        0.1 + 0.2 + 0.2
    )
    assert theory.bounded_covariance_rate(trace=100, norm=1, **common) == pytest.approx(
        np.log(100) ** 0.5 / 2 + 0.2
    )
    assert theory.median_of_means_rate(trace=100, norm=1, **common) == pytest.approx(0.5 + 0.2)
    assert theory.bounded_moment_rate(d=1, sigma=2, **common) == pytest.approx(
        2 * (0.05 + 0.01**0.75 + 0.1)
    )


@pytest.mark.parametrize("law", ["gaussian", "student", "pareto", "lognormal"])
def test_samples_have_the_stated_moments(law):
    sample = heavy_tailed(200_000, 2, law, tail=6)
    assert_allclose(sample.X.mean(axis=0), sample.mean, atol=0.01)
    assert_allclose(np.cov(sample.X.T), np.eye(2), atol=0.08)


def test_spikes_hold_half_the_variance():
    X = np.vstack([spiked(10, 2, failure_probability=0.3, rng=seed).X for seed in range(5000)])
    assert_allclose(np.cov(X.T), np.eye(2), atol=0.06)


@pytest.mark.parametrize(
    "pattern", ["cluster", "point", "shift", "scatter", "ladder", "fold", "nudge"]
)
def test_corruption_replaces_exactly_the_marked_rows(pattern):
    clean = heavy_tailed(100, 5)
    sample = corrupt(clean, 0.1, pattern)
    assert sample.bad.sum() == 10
    assert_array_equal((sample.X != clean.X).any(axis=1), sample.bad)
