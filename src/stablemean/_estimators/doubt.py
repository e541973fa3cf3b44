"""Find the removed values that are few enough and near enough to be a real tail."""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Vector, union
from stablemean._default.groups import Groups
from stablemean._default.rule import INVALID
from stablemean._default.scan import Scan

DOUBTFUL_SCORE = 5  # A value this many times past its threshold is no part of any tail.
DOUBTFUL_ROWS = 1 / 2  # Nor are more than this times the root of n values that fail one test.
# Clean skewed data often loses up to this many values, whose scores multiply to at most this.
LIKELY_VALUES, LIKELY_PRODUCT = 8, 100


class Doubt(NamedTuple):
    """The rows that went, or lost a cell, but may be real."""

    rows: Index = np.empty(0, dtype=np.intp)
    is_likely: Mask | bool = False  # For each group and column: a real tail is the likely cause.


def doubt_of(found: Scan, width: int, groups: Groups | None) -> Doubt:
    labels, counts, dropped = found.labels, found.census.rows, found.labels.dropped
    most, rows = DOUBTFUL_ROWS * len(labels.reasons) ** 0.5, np.empty(0, dtype=np.intp)
    if ((counts > 0) & (counts <= most))[INVALID:].any():
        rows = np.flatnonzero((labels.scores > 1) & (labels.scores < DOUBTFUL_SCORE))
        rows = rows[counts[labels.reasons[rows]] <= most]
    are_few = np.bincount(dropped.columns)[dropped.columns] <= most
    cells = dropped.where(is_doubtful := are_few & (labels.excess < DOUBTFUL_SCORE))
    if not len(index := union(rows, cells.rows)):
        return Doubt()

    def group_of(some: Index) -> Index:
        return np.zeros_like(some) if groups is None else groups.of_row[some]

    size = 1 if groups is None else groups.size
    places = group_of(cells.rows) * width + cells.columns
    is_likely = are_likely(labels.excess[is_doubtful], places, size * width).reshape(size, width)
    is_likely &= are_likely(labels.scores[rows], group_of(rows), size)[:, None]
    return Doubt(index, is_likely[0] if groups is None else is_likely)


def are_likely(scores: Vector, places: Index, size: int) -> Mask:
    """Mark the places whose removed values are no more, and no further out, than a tail's."""
    are_few = np.bincount(places, minlength=size) <= LIKELY_VALUES
    return are_few & (np.bincount(places, np.log(scores), size) <= np.log(LIKELY_PRODUCT))
