"""How often the 95% intervals cover, and how often two samples of one population differ.

python benchmarks/intervals.py
"""

import warnings

import numpy as np
from real import medical_costs
from scipy import stats
from timing import print_table

from stablemean import compare_means, robust_mean

TRIALS = 2000


def coverage(name: str, draw, truth: float, good: slice = slice(None)) -> dict[str, object]:
    """Compare our interval with Student's on the good rows."""
    samples = [draw() for _ in range(TRIALS)]
    ours = np.array([robust_mean(x).interval() for x in samples]) - truth
    oracle = (
        np.array([stats.ttest_1samp(x[good], 0).confidence_interval() for x in samples]) - truth
    )
    return {
        "Data": name,
        "Coverage": f"{np.mean(ours.prod(axis=1) < 0):.1%}",
        "Student's, on the good rows": f"{np.mean(oracle.prod(axis=1) < 0):.1%}",
        "Median width / Student's": f"{np.median(np.diff(ours) / np.diff(oracle)):.2f}",
    }


def false_differences(population: np.ndarray, sizes: tuple[int, int], rng) -> dict[str, object]:
    second, found = np.arange(sum(sizes)) >= sizes[0], []
    for _ in range(TRIALS):
        x = rng.choice(population, sum(sizes))
        welch = stats.ttest_ind(x[second], x[~second], equal_var=False)
        found.append(
            [compare_means(x, second, baseline=False)[True].significant, welch.pvalue < 0.05]
        )
    ours, welch = np.mean(found, axis=0)
    return {
        "Two samples of RAND costs": "{:,} and {:,}".format(*sizes),
        "compare_means": f"{ours:.1%}",
        "Welch test": f"{welch:.1%}",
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
            coverage("Lognormal, n = 30", lambda: rng.lognormal(size=30), np.exp(0.5)),
        ]
    )
    print_table([false_differences(costs, sizes, rng) for sizes in [(1000, 1000), (4500, 500)]])
