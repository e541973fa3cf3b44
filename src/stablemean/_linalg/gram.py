"""The geometry of wide data, whose axes are mixtures of the rows."""

from functools import cached_property

import numpy as np

from stablemean._arrays import Matrix, Vector, ratio
from stablemean._linalg import eigen
from stablemean._linalg.products import StandardRows
from stablemean._linalg.protocol import Spectrum

NOISE = 1e-7  # Float32 products cannot resolve an eigenvalue this far below the largest.


class GramGeometry:
    """Every round runs on the n x n matrix of inner products, which is formed once that pays."""

    lifts_by_a_pass = True

    def __init__(self, rows: StandardRows) -> None:
        self._solver = eigen.RoughSolver() if rows.is_rough else eigen.Solver()
        self.rows, self._spectra = rows, 0
        if not self._uses_matrix():
            self.rows = rows.materialize()

    @cached_property
    def radii(self) -> Vector:
        squares = self._gram.diagonal() if self._uses_matrix() else self.rows.squared_norms()
        return np.sqrt(squares, dtype=np.float64)

    def spectrum(self, weights: Vector, count: int) -> Spectrum:
        roots, self._spectra = np.sqrt(weights), self._spectra + 1

        def centred(vectors: Matrix) -> Matrix:
            mixtures = vectors * roots
            return mixtures - mixtures.sum(axis=1, keepdims=True) * weights

        def covariance(vectors: Matrix) -> Matrix:
            along = self.project(centred(vectors))
            return (along - (along @ weights)[:, None]) * roots

        solve = self._solver.leading if self._uses_matrix() else self._solver.approximate
        variances, vectors = solve(covariance, len(weights), count)
        real = max(1, np.count_nonzero(variances > NOISE * variances[0]))
        axes = ratio(centred(vectors[:real]), np.sqrt(variances[:real, None]))
        return Spectrum(variances[:real], axes)

    def exponential(self, weights: Vector, rate: float) -> Matrix:
        return eigen.root_of_exponential(*self.spectrum(weights, len(weights)), rate)

    def blend(self, mixtures: Matrix) -> Matrix:
        return mixtures

    def lengths(self, axes: Matrix, projections: Matrix | None = None) -> Vector:
        along = self.project(axes) if projections is None else projections
        return np.sqrt(np.maximum((along * axes).sum(axis=1), 0))

    def project(self, axes: Matrix) -> Matrix:
        return (
            axes @ self._gram if self._uses_matrix() else self.rows.gram_times(axes, None, "rows")
        )

    def directions(self, axes: Matrix) -> Matrix:
        return self.rows.combine(axes)

    def _uses_matrix(self) -> bool:
        return self._solver.is_worth_a_matrix(self.rows.shape[0], self._spectra)

    @cached_property
    def _gram(self) -> Matrix:
        return self.rows.gram(None, "rows")
