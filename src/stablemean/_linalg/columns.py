"""Geometries whose axes are plain directions in the space of columns."""

from functools import cached_property, partial

import numpy as np

from stablemean._arrays import Matrix, Vector, ratio
from stablemean._linalg import eigen
from stablemean._linalg.products import StandardRows
from stablemean._linalg.protocol import Spectrum

ROUNDING = 1e-12  # A weight that changed by less than this share of itself did not change.
LIGHT_SHARE = 0.9  # Subtracting rows that held more of the variance would leave much noise.


class KrylovGeometry:
    """For data that is large in both directions: no square matrix is formed."""

    def __init__(self, rows: StandardRows) -> None:
        self.rows = rows.materialize()

    @cached_property
    def radii(self) -> Vector:
        return np.sqrt(self.rows.squared_norms(), dtype=np.float64)

    def spectrum(self, weights: Vector, count: int) -> Spectrum:
        covariance = partial(self._apply_covariance, weights)
        return Spectrum(*eigen.of_operator(covariance, self.rows.shape[1], count))

    def exponential(self, weights: Vector, rate: float) -> Matrix:
        covariance = partial(self._apply_covariance, weights)
        return eigen.sketch_exponential(covariance, self.rows.shape[1], rate)

    def _apply_covariance(self, weights: Vector, axes: Matrix) -> Matrix:
        projections = self.project(axes)
        return self.blend((projections - (projections @ weights)[:, None]) * weights)

    def blend(self, mixtures: Matrix) -> Matrix:
        return self.rows.combine(mixtures)

    def lengths(self, axes: Matrix) -> Vector:
        return np.sqrt(np.einsum("ij,ij->i", axes, axes))

    def project(self, axes: Matrix) -> Matrix:
        return self.rows.project(axes)

    def directions(self, axes: Matrix) -> Matrix:
        return axes


class CovarianceGeometry(KrylovGeometry):
    """For tall data: the spectrum comes from the d x d covariance."""

    _last: tuple[Vector, Matrix] | None = None

    def spectrum(self, weights: Vector, count: int) -> Spectrum:
        # The centre is a median, within a deviation of the mean, so little cancels here.
        mean = self.blend(weights[None])
        return Spectrum(*eigen.of_matrix(self._moments(weights) - mean.T * mean, count))

    def exponential(self, weights: Vector, rate: float) -> Matrix:
        return eigen.root_of_exponential(*self.spectrum(weights, self.rows.shape[1]), rate)

    def _moments(self, weights: Vector) -> Matrix:
        """Return the second moments: from the last full product, if only a few rows have gone."""
        if self._last is not None:
            before, moments = self._last
            growth = ratio(weights, before).max()
            lost = growth * before - weights
            changed = np.flatnonzero(np.abs(lost) > ROUNDING * weights)
            light = lost @ self.radii**2 < LIGHT_SHARE * growth * moments.trace()
            if light and 0 < len(changed) < len(weights) / 4 and (lost[changed] > 0).all():
                gone = self.rows.take(changed).gram(lost[changed], "columns")
                return growth * moments - gone
        self._last = weights, self.rows.gram(weights, "columns")
        return self._last[1]
