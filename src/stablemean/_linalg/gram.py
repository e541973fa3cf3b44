"""The geometry of wide data, whose axes are mixtures of the rows."""

from functools import partial

import numpy as np

from stablemean._arrays import Matrix, Vector, ratio
from stablemean._linalg import eigen
from stablemean._linalg.products import StandardRows
from stablemean._linalg.protocol import Spectrum, UpperBound

NOISE = 1e-7  # Float32 products cannot resolve an eigenvalue this far below the largest.


class GramGeometry:
    """One pass builds the n x n matrix of inner products, and every round runs on that."""

    lifts_by_a_pass = True

    def __init__(self, rows: StandardRows) -> None:
        self.rows, self._gram = rows, rows.gram(None, "rows")
        self._solver = (eigen.RoughSolver if rows.is_rough else eigen.Solver)(rows.seed)
        self.radii: Vector = np.sqrt(self._gram.diagonal())

    def spectrum(self, weights: Vector, count: int) -> Spectrum:
        covariance = partial(self._covariance, weights)
        variances, vectors = self._solver.leading(covariance, len(weights), count)
        real = max(1, np.count_nonzero(variances > NOISE * variances[0]))
        axes = ratio(_centred(weights, vectors[:real]), np.sqrt(variances[:real, None]))
        return Spectrum(variances[:real], axes, weights[None])

    def upper_bound(self, weights: Vector, rng: np.random.Generator | None) -> UpperBound:
        variance, vector = eigen.exact_top(self._covariance(weights, np.eye(len(weights))))
        return UpperBound(variance, ratio(_centred(weights, vector), variance**0.5))

    def _covariance(self, weights: Vector, vectors: Matrix) -> Matrix:
        along = self.project(_centred(weights, vectors))
        return (along - (along @ weights)[:, None]) * np.sqrt(weights)

    def exponential(self, weights: Vector, rate: float) -> Matrix:
        return eigen.root_of_exponential(*self.spectrum(weights, len(weights))[:2], rate)

    def blend(self, mixtures: Matrix) -> Matrix:
        return mixtures

    def lengths(self, axes: Matrix) -> Vector:
        return np.sqrt(np.maximum((self.project(axes) * axes).sum(axis=1), 0))

    def project(self, axes: Matrix) -> Matrix:
        return axes @ self._gram

    def directions(self, axes: Matrix) -> Matrix:
        return self.rows.combine(axes)


def _centred(weights: Vector, vectors: Matrix) -> Matrix:
    """Turn vectors over the weighted rows into mixtures of the rows less their mean."""
    mixtures = vectors * np.sqrt(weights)
    return mixtures - mixtures.sum(axis=1, keepdims=True) * weights
