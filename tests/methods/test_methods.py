"""The named methods: against the printed algorithms, and against their guarantees."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import StableMeanWarning, Status, robust_mean
from stablemean.datasets import corrupt, heavy_tailed, spiked
from stablemean.methods import Filter, Que
from stablemean.methods import _cuts as cuts
from stablemean.methods import _lecture as lecture
from stablemean.theory import subgaussian_reference

WITHOUT_SIGMA = ["universal_filter", "que", "gradient_descent", "convex"]
ALL = [{"method": m} for m in WITHOUT_SIGMA] + [
    {"method": m, "sigma": 1} for m in ["auto", "filter", *WITHOUT_SIGMA]
]


def moments(X, w):
    mean = w @ X / w.sum()
    return mean, (X - mean).T * w @ (X - mean) / w.sum()


def top_scores(X, w):
    mean, covariance = moments(X, w)
    values, vectors = np.linalg.eigh(covariance)
    return ((X - mean) @ vectors[:, -1]) ** 2, values[-1]


def sharp_threshold(X, w, eps, sigma):
    n, d = X.shape
    return (sigma * (1 + np.sqrt(d / n))) ** 2 * (1 / (1 - 2 * eps) + 1 / w.sum())


def printed_filter(X, eps, sigma):
    """The lecture's Algorithm 1, with the new weights and the sharp threshold."""
    w = np.full(len(X), 1 / len(X))
    while (found := top_scores(X, w))[1] > sharp_threshold(X, w, eps, sigma):
        w = w * np.maximum(1 - found[0] / found[0][w > 0].max(), 0)
    return w / w.sum()


def printed_universal_filter(X, eps):
    """Theorem A.3, with each step capped."""
    w = np.full(len(X), 1 / len(X))
    while (left := w.sum() - (1 - 2 * eps)) > 1e-9:
        g = top_scores(X, w)[0]
        t = max(t for t in g if w[g >= t].sum() >= eps - 1e-12)
        f = np.where((g >= t) & (w > 0), g, 0)
        loss = w * (f / f.max())
        w = w - loss * min(1, min(eps, left) / loss.sum())
    return w / w.sum()


def printed_que(X, eps, alpha=10):
    w = np.ones(len(X))
    for _ in range(4):
        mean, covariance = moments(X, w)
        values, vectors = np.linalg.eigh(covariance)
        U = vectors * np.exp(alpha * values / values[-1]) @ vectors.T
        scores = np.einsum("ij,jk,ik->i", X - mean, U, X - mean) * w
        w[np.argsort(-scores)[: round(eps * len(X) / 4)]] = 0
    return w / w.sum()


@pytest.fixture(params=[(200, 6), (40, 60)], ids=["tall", "wide"])
def corrupted(request):
    return corrupt(heavy_tailed(*request.param, tail=5), 0.1, "shift", distance=25, directions=3).X


def test_the_filter_is_the_lectures(corrupted):
    result = robust_mean(corrupted, method="filter", contamination=0.1, sigma=1, prefilter=False)
    assert len(result.rounds) > 1
    assert_allclose(result.weights, printed_filter(corrupted, 0.1, 1), atol=1e-9)


def test_the_universal_filter_is_the_papers(corrupted):
    shared = robust_mean(
        corrupted, method="universal_filter", contamination=0.1, prefilter=False, scale="shared"
    )
    assert_allclose(shared.weights, printed_universal_filter(corrupted, 0.1), atol=1e-9)


def test_que_scores_are_the_matrix_exponential(corrupted):
    result = robust_mean(
        corrupted, method="que", contamination=0.1, prefilter=False, scale="shared"
    )
    assert_allclose(result.weights, printed_que(corrupted, 0.1), atol=1e-9)


def test_descent_comes_near_the_convex_optimum_and_both_beat_the_clean_rows():
    sample = corrupt(heavy_tailed(150, 5), 0.1, "shift", distance=6, directions=2)
    reached = {}
    for method in ("gradient_descent", "convex"):
        w = robust_mean(
            sample.X, method=method, contamination=0.1, prefilter=False, scale="shared"
        ).weights
        assert w.max() <= 1.0001 / (0.9 * 150)
        reached[method] = top_scores(sample.X, w)[1]
    assert reached["convex"] <= top_scores(sample.X, 1.0 * ~sample.bad)[1]
    assert reached["convex"] <= 1.001 * reached["gradient_descent"] <= 1.1 * reached["convex"]


def test_convex_refuses_a_large_problem():
    with pytest.raises(ValueError, match=r"too large.*gradient_descent"):
        robust_mean(np.zeros((10_000, 100)), method="convex", contamination=0.1)


@pytest.mark.parametrize("options", ALL, ids=str)
def test_a_far_row_hides_no_cluster(options, clustered):
    X = clustered(200, 6)
    X[-1] = 1e6
    result = robust_mean(X, contamination=0.11, **options)
    assert np.linalg.norm(result.mean - X[20:-1].mean(axis=0)) < 0.3
    assert result.outliers[:20].all()
    assert result.outliers[-1]


@pytest.mark.parametrize("method", WITHOUT_SIGMA)
def test_shifting_the_rows_shifts_the_mean(method):
    X = corrupt(heavy_tailed(100, 4), 0.1).X
    moved = robust_mean(X + 1e6, contamination=0.15, method=method)
    assert_allclose(
        moved.mean - 1e6, robust_mean(X, contamination=0.15, method=method).mean, atol=1e-4
    )


@pytest.mark.parametrize("prefilter", [None, False])
@pytest.mark.parametrize("method", WITHOUT_SIGMA)
def test_ties_and_identical_rows_end_with_a_finite_mean(method, prefilter):
    options = {"method": method, "contamination": 0.1, "prefilter": prefilter}
    same = robust_mean([[0.1, 7.0]] * 20, **options)
    assert (same.mean.tolist(), same.status) == ([0.1, 7], Status.NO_SPREAD)
    assert 0.12 <= robust_mean([1.0] * 30 + [0.0] * 70, **options).mean <= 0.3
    assert 0.37 <= robust_mean([1.0, 0.0] * 50, **options).mean <= 0.63


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "filter"}, {"method": "universal_filter"}, {"method": "que"}],
    ids=str,
)
def test_a_true_sigma_costs_clean_rows_nothing(options, rng):
    X = rng.standard_normal((200, 100))
    result = robust_mean(X, sigma=1, contamination=0.1, **options)
    assert result.status is Status.BOUND_MET
    assert_allclose(result.mean, X.mean(axis=0))


def test_the_universal_filter_does_not_crawl_when_a_point_holds_most_of_the_weight(rng):
    X = rng.standard_normal((20_000, 3))
    X[:7000] = 0.5
    assert len(robust_mean(X, method="universal_filter", contamination=0.4).rounds) < 500


def test_sigma_makes_the_default_go_on(rng):
    X = rng.standard_normal((2000, 10))
    X[:400, 0] += 3 + 4 * rng.exponential(size=400)  # Passes for a tail.
    told, untold = robust_mean(X, sigma=1), robust_mean(X, scale="shared")
    assert top_scores(X, told.weights)[1] < sharp_threshold(X, np.array([0.6]), 0.2, 1)
    assert told.mean[0] < untold.mean[0] / 2


@pytest.mark.parametrize("method", ["filter", "que", "auto"])
def test_a_false_sigma_is_refuted(method, rng):
    with pytest.warns(StableMeanWarning, match="refutes"):
        result = robust_mean(
            3 * rng.standard_normal((500, 4)), method=method, contamination=0.05, sigma=1
        )
    assert result.status is Status.REFUTED
    assert result.certificate().bound == np.inf


def test_a_false_contamination_is_refuted_by_the_prune(rng):
    X = rng.standard_normal((100, 3))
    X[:30] += 1e4
    with pytest.warns(StableMeanWarning, match="refutes"):
        robust_mean(X, method="filter", contamination=0.1, sigma=1)


def test_unsafe_steps_refute_nothing(rng):
    with pytest.warns(StableMeanWarning, match="budget ran out"):
        robust_mean(
            3 * rng.standard_normal((500, 4)),
            method="universal_filter",
            contamination=0.05,
            sigma=1,
        )


@st.composite
def bounded_samples(draw):
    """Corrupted rows, the clean ones, and the population sigma whose allowance they just fill."""
    n, d, seed = (
        draw(st.integers(20, 150)),
        draw(st.sampled_from([1, 4, 30])),
        draw(st.integers(0, 2**32)),
    )
    eps = draw(st.sampled_from([0.05, 0.1, 0.3, 0.45]))
    clean = heavy_tailed(n, d, draw(st.sampled_from(["gaussian", "student", "pareto"])), rng=seed)
    pattern = draw(st.sampled_from(["point", "shift", "scatter", "ladder", "fold"]))
    distance, directions = draw(st.floats(1, 100)), draw(st.integers(1, d))
    sample = corrupt(clean, eps, pattern, distance=distance, directions=directions, rng=seed)
    sigma = np.sqrt(top_scores(clean.X, np.ones(n))[1]) / (1 + np.sqrt(d / n))
    return sample, clean.X, eps, sigma


@pytest.mark.parametrize("method", ["filter", "que"])
@given(bounded_samples())
def test_every_step_keeps_the_lectures_invariant(method, case):
    sample, _, eps, sigma = case
    steps = []

    def watched(*arguments):
        steps.append(cuts.downweight(*arguments))
        return steps[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lecture, "downweight", watched)
        result = robust_mean(
            sample.X, method=method, contamination=eps, sigma=sigma, prefilter=False
        )
    assert result.status is Status.BOUND_MET
    assert len(result.rounds) == len(steps) <= 2 * eps * len(sample.X) + 1
    for weights in steps:
        assert (1 - weights[~sample.bad]).sum() <= (1 - weights[sample.bad]).sum() + 1e-9


@pytest.mark.filterwarnings("ignore::stablemean.StableMeanWarning")
@pytest.mark.parametrize(
    "method", ["auto", "filter", "universal_filter", "que", "gradient_descent"]
)
@given(bounded_samples())
def test_no_certificate_is_exceeded(method, case):
    sample, clean, eps, sigma = case
    result = robust_mean(sample.X, method=method, contamination=eps, sigma=sigma)
    assert result.status is not Status.REFUTED
    assert np.linalg.norm(result.mean - clean.mean(axis=0)) <= result.certificate().bound * (
        1 + 1e-9
    )


def test_the_certificate_says_what_it_rests_on(clustered):
    X = clustered(300, 25)
    assert (
        robust_mean(X, method="filter", contamination=0.1, sigma=1).certificate().kind
        == "safe steps"
    )
    assert robust_mean(X, contamination=0.1, sigma=1).certificate().kind == "any weights"
    assert "data cannot show this" in str(robust_mean(X).certificate())
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="missing cells"):
        robust_mean(X).certificate()


def test_the_prune_and_truncation_save_steps():
    X = corrupt(heavy_tailed(2000, 30, "gaussian"), 0.1, "ladder", distance=20, directions=20).X
    options = {"contamination": 0.1, "sigma": 1}
    published = len(robust_mean(X, method="filter", prefilter=False, **options).rounds)
    assert (
        len(robust_mean(X, method=Filter(truncate=True), prefilter=False, **options).rounds)
        < published / 2
    )
    assert (
        sum(
            "far out" not in step.description
            for step in robust_mean(X, method="filter", **options).rounds
        )
        < published / 2
    )


def test_que_needs_fewer_steps_for_many_directions():
    X = corrupt(heavy_tailed(3000, 60, "gaussian"), 0.1, distance=60, directions=50).X
    steps = {
        m: len(robust_mean(X, method=m, contamination=0.1, sigma=1, prefilter=False).rounds)
        for m in ("filter", "que")
    }
    assert steps["que"] * 4 < steps["filter"]


@pytest.mark.parametrize(
    "method", [Filter(subsample=1000), Filter(power_method=True), Que(alpha=4)], ids=str
)
def test_the_shortcuts_find_the_cluster(method, clustered):
    X = clustered(5000, 30)
    result = robust_mean(X, method=method, contamination=0.1, sigma=1)
    assert result.status is Status.BOUND_MET
    assert np.linalg.norm(result.mean - X[500:].mean(axis=0)) < 0.3


def test_failure_probability_alone_raises_the_share(rng):
    result = robust_mean(
        rng.standard_normal((500, 3)),
        method="que",
        contamination=0,
        failure_probability=np.exp(-20),
    )
    assert result.outliers.sum() == 20


def test_rows_share_their_buckets_fate(rng):
    X = rng.standard_normal((1003, 4))
    X[5] = 1e9
    result = robust_mean(X, buckets=40)
    assert result.outliers[5]
    assert result.outliers.sum() in (25, 26)
    assert len(np.unique(result.scores)) == 40
    assert len(result.notes) == 1
    assert robust_mean(X, buckets=40, sigma=1).certificate().bound < 1
    assert_allclose(result.weights @ X, result.mean)
    assert_allclose(result.plain_mean, X.mean(axis=0))


def test_heavy_contamination_means_no_buckets(clustered):
    X = clustered(300, 4)
    result = robust_mean(X, buckets="auto", contamination=0.1)
    assert "nothing was bucketed" in result.notes[-1]
    assert_array_equal(result.outliers, np.arange(300) < 30)


@pytest.mark.parametrize(
    "options", [{}, {"method": "universal_filter", "contamination": 0, "buckets": 40}], ids=str
)
def test_a_spike_leaves_the_error_subgaussian(options):
    samples = (spiked(1000, 10, failure_probability=0.01, rng=seed).X for seed in range(2000))
    hit = [X for X in samples if np.abs(X).max() > 100][:20]
    reference = subgaussian_reference(n=1000, trace=10, norm=1, failure_probability=0.01)
    assert min(np.linalg.norm(X.mean(axis=0)) for X in hit) > reference
    assert max(np.linalg.norm(robust_mean(X, **options).mean) for X in hit) < reference
