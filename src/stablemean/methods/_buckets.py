"""Median-of-means (Prop. 1.6): average random buckets of rows, and filter the averages."""

import math

import numpy as np

from stablemean._arrays import Index, Matrix, Vector
from stablemean._backends import Block, Rows
from stablemean._linalg import InvalidValues

FEWEST_BUCKETS = 40  # So that the least share filtered is two buckets.
BUCKETS_PER_LOG = 8  # The classical constant for one column: k = 8 ln(1 / failure probability).
BUCKETS_PER_BAD_ROW = 15  # Keeps the spoilt buckets under 7%.
LEAST_SHARE = 0.05  # Heavy tails alone may spoil this share of the buckets.


def bucket_count(n: int, contamination: float, failure_probability: float | None) -> int:
    """Choose the number of buckets. At n, there is no bucketing."""
    for_tails = BUCKETS_PER_LOG * -math.log(failure_probability or 1)
    return min(
        n, math.ceil(max(FEWEST_BUCKETS, for_tails, BUCKETS_PER_BAD_ROW * contamination * n))
    )


def bucket_share(n: int, count: int, contamination: float) -> float:
    """Return the share of buckets that may be bad: each bad row can spoil one."""
    return max(LEAST_SHARE, contamination * n / count)


def bucket_means(
    rows: Rows,
    count: int,
    rng: np.random.Generator,
    weights: Vector | None = None,
    invalid: InvalidValues | None = None,
) -> tuple[Matrix, Index]:
    """Deal the rows evenly into buckets. Return their means, and each row's bucket."""
    n = rows.shape[0]
    order, starts = rng.permutation(n), np.arange(count) * n // count
    labels = np.empty(n, dtype=np.intp)
    labels[order] = np.searchsorted(starts, np.arange(n), side="right") - 1
    shares = np.ones(n) if weights is None else weights
    shares = (shares / np.maximum(np.bincount(labels, shares), np.finfo(float).tiny)[labels])[order]

    @np.errstate(invalid="ignore")
    def average(block: Block) -> Matrix:
        cells = block.dense()[order]
        if invalid:  # A bucket's mean would no longer show these values.
            cells = invalid.blank(cells.T, block.columns).T
        present = ~np.isnan(cells) * shares[:, None]
        sums = np.add.reduceat(np.where(present > 0, cells * present, 0), starts)
        sums[np.isnan(sums)] = np.inf  # Infinities of both signs must not pass for a missing cell.
        return sums / np.add.reduceat(present, starts)

    return np.hstack(rows.densely().map_blocks("Averaging buckets", average, axis=1)), labels
