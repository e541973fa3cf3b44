"""The geometry of wide data, whose axes are mixtures of the rows."""

import numpy as np

from stablemean._arrays import Matrix, Vector, ratio
from stablemean._linalg import eigen
from stablemean._linalg.products import StandardRows
from stablemean._linalg.protocol import Spectrum

NOISE = 1e-7  # Float32 products cannot resolve an eigenvalue this far below the largest.


class GramGeometry:
    """One pass builds the n x n matrix of inner products, and every round runs on that."""

    lifts_by_a_pass = True

    def __init__(self, rows: StandardRows) -> None:
        self.rows, self._gram = rows, rows.gram(None, "rows")
        self._solver = eigen.RoughSolver() if rows.is_rough else eigen.Solver()
        self.radii: Vector = np.sqrt(self._gram.diagonal())

    def spectrum(self, weights: Vector, count: int) -> Spectrum:
        roots = np.sqrt(weights)

        def centred(vectors: Matrix) -> Matrix:
            mixtures = vectors * roots
            return mixtures - mixtures.sum(axis=1, keepdims=True) * weights

        def covariance(vectors: Matrix) -> Matrix:
            along = self.project(centred(vectors))
            return (along - (along @ weights)[:, None]) * roots

        variances, vectors = self._solver.leading(covariance, len(weights), count)
        real = max(1, np.count_nonzero(variances > NOISE * variances[0]))
        axes = ratio(centred(vectors[:real]), np.sqrt(variances[:real, None]))
        return Spectrum(variances[:real], axes, weights[None])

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
