"""Small summaries of a run, which let a result draw itself without the data."""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._default.tails import Tails, block_edges

MOST_POINTS = 1000  # Of the kept rows and of the others: enough for the eye.


class Profile(NamedTuple):
    """The distances that a cut was made on: the share of rows at each distance or beyond."""

    distances: Vector
    shares: Vector
    threshold: float


class Map(NamedTuple):
    """Some rows, by position, with their coordinates on the two top directions."""

    rows: Index
    points: Matrix


def profile_of(tails: Tails, series: Index, n: Vector, thresholds: Vector) -> list[Profile]:
    """Summarise some series of n rows each, closely in their tails."""
    some, k = tails.select(series), block_edges(tails.distances.shape[1])[1:]
    return list(map(Profile, some.distances[:, k - 1], some.rows_in(k) / n[:, None], thresholds))


def thinned_map(projections: Matrix, kept: Mask) -> Map:
    """Keep evenly spaced rows of each kind, so that a few flagged rows are never thinned away."""
    kinds = np.flatnonzero(kept), np.flatnonzero(~kept)
    rows = np.concatenate([kind[:: len(kind) // MOST_POINTS + 1] for kind in kinds])
    return Map(rows, projections[:2, rows].T)
