"""Search for the placement of 10% bad rows that moves the default most.

python benchmarks/worst.py

The clean rows are N(0, I). Errors are in units of sqrt(0.1), the papers' rate for a deviation of 1.
"""

from collections.abc import Iterator

import numpy as np
from timing import print_table, run_parts

from stablemean import robust_mean

SHARE = 0.1
SETTINGS = [(3000, 1, "column"), (100_000, 1, "column"), (3000, 30, "column"), (3000, 30, "blend")]


def placements(count: int) -> Iterator[np.ndarray]:
    """Yield distances that grow smoothly, so that no gap gives them away."""
    ranks = count / np.arange(1, count + 1)
    for start in (0.5, 1, 2, 3, 4.5, 6):
        for power in (0, 0.5, 0.8, 1, 1.3, 1.6, 2, 3, 4):
            yield start * ranks**power
    for start in (0.1, 2):
        for end in (10, 30, 100, 500, 1e5):
            yield np.linspace(start, end, count)
            yield np.geomspace(start, end, count)


def worst_error(n: int, d: int, along: str) -> float:
    clean, count = np.random.default_rng(0).standard_normal((n, d)), round(SHARE * n)
    direction = np.eye(d)[0] if along == "column" else np.ones(d) / np.sqrt(d)
    errors = []
    for distances in placements(count):
        X = clean.copy()
        X[:count] += np.outer(distances - X[:count] @ direction, direction)
        errors.append(np.linalg.norm(robust_mean(X).mean - clean[count:].mean(axis=0)))
    return max(errors) / np.sqrt(SHARE)


def worst() -> None:
    figures = {"{:,} x {}, along a {}".format(*own): worst_error(*own) for own in SETTINGS}
    print_table([{name: f"{error:.1f}" for name, error in figures.items()}])


if __name__ == "__main__":
    run_parts(worst)
