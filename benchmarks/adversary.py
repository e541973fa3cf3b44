"""An adversary who knows the code searches for an input that exceeds a certificate.

python benchmarks/adversary.py

Each search climbs on error / bound, over the placement of two groups of bad rows and the shape of
the clean ones. The certificate's conditions are made true, and as tight as they can be. The bad
rows spare the rows that give the seed, so the adversary knows the sample and the Krylov start, and
may hide from both.
"""

import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits
from timing import print_table

from stablemean import robust_mean
from stablemean._backends import ArrayRows
from stablemean._default.sampling import sample_size
from stablemean._estimators.seeds import SEED_ROWS, seeded
from stablemean._linalg import eigen
from stablemean.methods import Filter, Que

SMALL, SQUARE, WIDE, TALL = (400, 3), (1200, 300), (150, 400), (40_000, 30)
SEARCHES = {
    "The default, given the data": ({}, [SMALL, SQUARE, WIDE, TALL]),
    "The default, with sigma": ({"method": "auto"}, [SMALL, SQUARE, TALL]),
    "filter": ({"method": "filter"}, [SMALL, SQUARE, WIDE]),
    "filter, by Krylov steps": ({"method": Filter(power_method=True)}, [SMALL, SQUARE]),
    "filter, subsampled": ({"method": Filter(subsample=100)}, [SMALL]),
    "universal_filter": ({"method": "universal_filter"}, [SMALL, WIDE]),
    "que": ({"method": "que"}, [SMALL, WIDE]),
    "que, alpha=0": ({"method": Que(alpha=0)}, [SMALL, WIDE]),
    "gradient_descent": ({"method": "gradient_descent"}, [SMALL]),
    "Buckets": ({"buckets": 133}, [SMALL]),
    "Gaussian moments": ({"method": "filter", "moments": "gaussian"}, [(20_000, 2)]),
    "The fourth moment": ({"method": "filter", "moments": 4, "moment_bound": 1.32}, [(20_000, 2)]),
}
SHARES = 0.01, 0.1, 0.3


def unseen(clean: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return rows outside the sample, and a direction outside the clean rows' Krylov space."""
    n, d = clean.shape
    free = np.arange(SEED_ROWS if n > 4 * SEED_ROWS else 11, n)
    if sample_size(n, d) < n:
        sample = seeded(None, ArrayRows(clean)).choice(n, sample_size(n, d), False, shuffle=False)
        free = np.setdiff1d(free, sample)
    if d < 100:
        return free, np.eye(d)[0]
    solver = eigen.Solver(int(seeded(None, ArrayRows(clean)).integers(2**63)))
    covariance = np.cov(clean[np.setdiff1d(np.arange(n), free[:count])].T)
    basis = eigen._ritz_pairs(covariance.__rmatmul__, solver.start(5, d))[2]
    return free, np.linalg.qr(np.vstack([basis, np.ones(d)]).T)[0][:, -1]


def ratio(options: dict, share: float, noise: np.ndarray, hiding, genes: np.ndarray) -> float:
    """Return error / bound for the input that these numbers describe."""
    (n, d), (free, direction), clean = noise.shape, hiding, noise.copy()
    count, (near, far, split, tail, blur, both_sides) = int(share * n), genes
    if (
        "moments" not in options
    ):  # The worst clean sample has a far part, for the attack to replace.
        clean[SEED_ROWS:] *= 1 / (1 + np.exp(blur))
        clean[free[:count]] -= np.exp(tail) / share**0.5 * direction
    X, bad = clean.copy(), free[np.argsort(clean[free] @ direction)[:count]]
    is_near = np.arange(count) < count / (1 + np.exp(-split))
    distances = np.where(is_near, np.exp(near), np.sign(both_sides) * np.exp(far)) / share**0.5
    X[bad] = np.delete(clean, bad, axis=0).mean(axis=0) + np.outer(distances, direction)

    deviation = np.linalg.eigvalsh(np.atleast_2d(np.cov(clean.T, ddof=0)))[-1] ** 0.5
    if "moments" in options:
        result = robust_mean(X, contamination=share, sigma=1, **options)
        bound = result.certificate().bound
    elif "method" in options:
        result = robust_mean(
            X, contamination=share, sigma=deviation / (1 + (d / n) ** 0.5), **options
        )
        bound = result.certificate().bound
    else:
        result = robust_mean(X, contamination=share, scale="shared", **options)
        bound = result.certificate(X, sigma=deviation).bound
    return float(np.linalg.norm(result.mean - clean.mean(axis=0)) / bound)


@threadpool_limits.wrap(limits=1)
def climb(job: tuple[dict, tuple[int, int], float]) -> tuple[int, float]:
    """Return the number of trials, and the largest ratio."""
    options, shape, share = job
    rng, trials = np.random.default_rng(0), 150 if shape == SMALL else 30
    noise = rng.standard_normal(shape)
    hiding, best, genes = unseen(noise, int(share * shape[0])), 0.0, np.array([0, 1, 2, 0, 0, 1.0])
    for trial in range(trials):
        changed = genes + rng.normal(size=6) * (rng.random(6) < 0.5) * (1.5 - trial / trials * 1.4)
        if (found := ratio(options, share, noise, hiding, changed)) > best:
            best, genes = found, changed
    return trials, best


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = []
    with ProcessPoolExecutor() as pool:
        for name, (options, shapes) in SEARCHES.items():
            shares = SHARES[:2] if "buckets" in options else SHARES
            jobs = [(options, shape, share) for shape in shapes for share in shares]
            trials, ratios = zip(*pool.map(climb, jobs), strict=True)
            rows.append(
                {
                    "Certificate": name,
                    "Trials": sum(trials),
                    "Largest error / bound": f"{max(ratios):.9f}",
                }
            )
    print_table(rows)
