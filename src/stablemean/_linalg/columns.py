"""Geometries whose axes are plain directions in the space of columns."""

from functools import cached_property

import numpy as np

from stablemean._arrays import Matrix, Vector, ratio
from stablemean._checks import generator_from
from stablemean._linalg import eigen
from stablemean._linalg.products import StandardRows
from stablemean._linalg.protocol import Spectrum, UpperBound

ROUNDING = 1e-12  # A weight that changed by less than this share of itself did not change.
LIGHT_SHARE = 0.9  # Subtracting rows that held more of the variance would leave much noise.


class KrylovGeometry:
    """For data that is large in both directions: no square matrix is formed."""

    lifts_by_a_pass = False

    def __init__(self, rows: StandardRows) -> None:
        self.rows = rows.materialize()
        self._solver = (eigen.RoughSolver if rows.is_rough else eigen.Solver)(rows.seed)

    @cached_property
    def radii(self) -> Vector:
        return np.sqrt(self.rows.squared_norms(), dtype=np.float64)

    def spectrum(self, weights: Vector, count: int) -> Spectrum:
        covariance = self._covariance(weights, mean := self.blend(weights[None]))
        return Spectrum(*self._solver.approximate(covariance, self.rows.shape[1], count), mean)

    def upper_bound(self, weights: Vector, rng: np.random.Generator | None) -> UpperBound:
        mean = self.blend(weights[None])
        rng = rng or generator_from(mean, self.radii, weights)
        found = eigen.probable_top(self._covariance(weights, mean), self.rows.shape[1], rng)
        return UpperBound(*found, eigen.FAILURE)

    def exponential(self, weights: Vector, rate: float) -> Matrix:
        covariance = self._covariance(weights, self.blend(weights[None]))
        return eigen.sketch_exponential(covariance, self.rows.shape[1], rate, self._solver)

    def _covariance(self, weights: Vector, mean: Matrix) -> eigen.Operator:
        # The centre is a median, within a deviation of the mean, so little cancels here.
        return lambda axes: self.rows.moments_times(axes, weights) - (axes @ mean.T) * mean

    def blend(self, mixtures: Matrix) -> Matrix:
        return self.rows.combine(mixtures)

    def lengths(self, axes: Matrix) -> Vector:
        return np.sqrt(np.einsum("ij,ij->i", axes, axes))

    def project(self, axes: Matrix) -> Matrix:
        return self.rows.project(axes)

    def directions(self, axes: Matrix) -> Matrix:
        return axes


class CovarianceGeometry(KrylovGeometry):
    """For tall data: the spectrum comes from the d x d covariance, once that pays."""

    _last: tuple[Vector, Matrix] | None = None
    _spectra = 0

    def spectrum(self, weights: Vector, count: int) -> Spectrum:
        self._spectra += 1
        if not self._solver.is_worth_a_matrix(self.rows.shape[1], self._spectra):
            return super().spectrum(weights, count)
        mean = self.blend(weights[None])
        covariance = self._moments(weights) - mean.T * mean
        return Spectrum(*self._solver.leading(covariance.__rmatmul__, len(covariance), count), mean)

    def upper_bound(self, weights: Vector, rng: np.random.Generator | None) -> UpperBound:
        mean = self.blend(weights[None])
        return UpperBound(*eigen.exact_top(self._moments(weights) - mean.T * mean))

    def exponential(self, weights: Vector, rate: float) -> Matrix:
        return eigen.root_of_exponential(*self.spectrum(weights, self.rows.shape[1])[:2], rate)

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
