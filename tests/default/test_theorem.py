"""What the backstop guarantees, under a search for the worst placement of the bad rows."""

import numpy as np
import pytest
from scipy.stats import norm

from stablemean import robust_mean

pytestmark = pytest.mark.filterwarnings("ignore::stablemean.StableMeanWarning")

A = 44 * 1.1  # The manual's constant, for a thousand distinct values or more.
LAWS = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
}


def placements(count):
    """Distances that grow smoothly, so that no gap gives them away."""
    ranks = count / np.arange(1, count + 1)
    for start in (0.5, 2, 4.5):
        yield from (start * ranks**power for power in (0, 0.5, 1, 1.3, 2, 4))
    for end in (10, 100, 1e5):
        yield from (np.linspace(0.1, end, count), np.geomspace(0.1, end, count))


def corruptions(clean, share, direction):
    count = round(share * len(clean))
    for distances in placements(count):
        X = clean.copy()
        X[:count] += np.outer(distances - (X[:count] - clean.mean(axis=0)) @ direction, direction)
        yield X, clean[count:]


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("share", "contamination"), [(0.1, 0.2), (0.2, 0.2), (0.01, 0.01)])
def test_the_bound_for_a_column(share, contamination, law, rng):
    n = 2000
    b = int(np.ceil(1.15 * contamination * n))
    for X, good in corruptions(LAWS[law](rng, (n, 1)), share, np.ones(1)):
        result, x = robust_mean(X[:, 0], contamination=contamination), X[:, 0]
        distances = np.abs(x - np.sort(x)[n // 2])
        order = np.argsort(-distances)
        top = order[:b][~result.outliers[order[:b]]]
        assert distances[top].sum() <= A * b * distances[order[b]]

        r, beta = result.outliers.mean(), b / n
        bound = (np.sqrt(r) + 2 * (A + 2) * beta / np.sqrt(beta - share)) / (1 - r)
        assert abs(result.mean - good.mean()) <= bound * good.std()


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("along", ["column", "blend"])
def test_the_bound_for_a_shared_scale(along, law, rng):
    (n, d), share, checked = (1500, 12), 0.1, 0
    direction = np.eye(d)[0] if along == "column" else np.ones(d) / np.sqrt(d)
    for X, good in corruptions(LAWS[law](rng, (n, d)), share, direction):
        result = robust_mean(X, scale="shared")
        if any("real tail" not in note for note in result.notes):  # The filter was stopped.
            continue
        r, kept, checked = result.outliers.mean(), X[~result.outliers], checked + 1
        beta, top_variance = 1.15 * 0.2, np.linalg.eigvalsh(np.cov(kept.T))[-1]
        factor = 4 * (beta * A**2 + 1 + 4 * d / len(kept)) / ((1 - r) * beta - share)
        assert top_variance <= factor * np.linalg.eigvalsh(np.cov(good.T))[-1]
    assert checked > 20


@pytest.mark.parametrize(("d", "most"), [(1, 7), (30, 3)])
def test_the_search_finds_far_less_than_the_bound_allows(d, most, rng):
    found = corruptions(rng.standard_normal((3000, d)), 0.1, np.eye(d)[0])
    errors = [np.linalg.norm(robust_mean(X).mean - good.mean(axis=0)) for X, good in found]
    assert max(errors) <= most * np.sqrt(0.1)


def test_the_backstop_bounds_a_tail_that_no_other_condition_cuts():
    n, b = 20_000, 4600
    x = np.exp(4 * norm.ppf((np.arange(n) + 0.5) / n))
    distances, kept = (x - x[n // 2])[::-1], ~robust_mean(x).outliers[::-1]
    assert distances[:b].sum() > A * b * distances[b]
    assert distances[:b][kept[:b]].sum() <= A * b * distances[b]
