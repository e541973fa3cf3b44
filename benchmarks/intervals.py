"""How often the 95% intervals cover.

python benchmarks/intervals.py
"""

import warnings

import numpy as np
from real import medical_costs
from scipy import stats
from timing import print_table

from stablemean import robust_mean

TRIALS = 2000


def coverage(name: str, draw, truth: float, good: slice = slice(None)) -> dict[str, object]:
    """Compare our interval with Student's on the good rows."""
    found = [
        (robust_mean(x).interval(), stats.ttest_1samp(x[good], 0).confidence_interval())
        for x in (draw() for _ in range(TRIALS))
    ]
    ours, oracle = np.swapaxes(found, 0, 1) - truth
    return {
        "Data": name,
        "Coverage": f"{np.mean(ours.prod(axis=1) < 0):.1%}",
        "Student's, on the good rows": f"{np.mean(oracle.prod(axis=1) < 0):.1%}",
        "Median width / Student's": f"{np.median(np.diff(ours) / np.diff(oracle)):.2f}",
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rng, costs = np.random.default_rng(0), medical_costs().meddol.to_numpy()
    print_table(
        [
            coverage("Gaussian, n = 200", lambda: rng.normal(size=200), 0),
            coverage(
                "The same, 10% of it 12 deviations out",
                lambda: rng.normal(12 * (np.arange(200) < 20)),
                0,
                slice(20, None),
            ),
            coverage("RAND costs, n = 200", lambda: rng.choice(costs, 200), costs.mean()),
            coverage("RAND costs, n = 1,000", lambda: rng.choice(costs, 1000), costs.mean()),
            coverage("RAND costs, n = 50,000", lambda: rng.choice(costs, 50_000), costs.mean()),
            coverage("Lognormal, n = 30", lambda: rng.lognormal(size=30), np.exp(0.5)),
        ]
    )
