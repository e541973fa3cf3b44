"""Scores: how much each row adds to the variance that a method is trying to bring down."""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Matrix, Vector, ratio
from stablemean._linalg import Geometry
from stablemean._linalg.protocol import UpperBound

PROJECTED_CELLS = 2**23  # Projections are held this many numbers at a time.


class Along(NamedTuple):
    """Scores of the form (<axis, z> - centre)^2, in a form that can be applied to other rows."""

    axis: Vector
    centre: float
    worst: float  # The highest score of a row that had weight.


class Scores(NamedTuple):
    """One score for each row, under some weights."""

    values: Vector
    variance: float  # Their weighted mean: the variance along whatever was scored.
    trace: Along | None = None
    proven: UpperBound | None = None  # If the top eigenvalue under these weights has been bounded.


def top_direction(geometry: Geometry, weights: Vector) -> Scores:
    """Score by the squared projection on the top eigenvector: the lecture's equation (5)."""
    return along_axis(geometry, weights, geometry.spectrum(weights / weights.sum(), 1).axes)


def along_axis(geometry: Geometry, weights: Vector, axes: Matrix) -> Scores:
    """Score by the squared projection on the first of these axes."""
    shares = weights / weights.sum()
    along = geometry.project(axes)[0].astype(np.float64)
    values = np.square(_centred(along[None], shares)[0])
    trace = Along(axes[0], float(along @ shares), float(values[weights > 0].max()))
    return Scores(values, float(values @ shares), trace)


def quantum_entropy(geometry: Geometry, weights: Vector, alpha: float) -> Scores:
    """Score by (x - mean)' U (x - mean), with U proportional to exp(alpha Sigma / |Sigma|).

    This looks in all the directions of high variance at once (Dong, Hopkins and Li, 2019).
    """
    shares = weights / weights.sum()
    axes = geometry.exponential(shares, alpha)
    values, step = np.zeros(len(weights)), max(1, PROJECTED_CELLS // len(weights))
    for start in range(0, len(axes), step):
        offsets = _centred(geometry.project(axes[start : start + step]), shares)
        values += np.einsum("ij,ij->j", offsets, offsets)
    scores = ratio(values, np.square(geometry.lengths(axes)).sum())  # U has trace 1.
    return Scores(scores, float(scores @ shares))


def _centred(projections: Matrix, shares: Vector) -> Matrix:
    """Subtract the weighted means. Going by way of one row makes equal rows exactly zero."""
    offsets = projections - projections[:, [shares.argmax()]]
    offsets -= (offsets @ shares.astype(offsets.dtype))[:, None]
    return offsets
