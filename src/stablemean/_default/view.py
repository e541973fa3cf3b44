"""One round's view of the kept rows: the axes along which bad rows would show."""

import copy

import numpy as np

from stablemean._arrays import Mask, Matrix, Vector, ratio
from stablemean._default.columns import Columns
from stablemean._linalg import Geometry

DIRECTIONS = 12  # Bad rows can hide below the clean rows' own leading directions.


class View:
    """The leading eigenvectors, the way from the medians to the mean, and two aimed axes."""

    def __init__(
        self, geometry: Geometry, columns: Columns, kept: Mask, counts: Vector | None
    ) -> None:
        self.geometry, self.columns, self._counts = geometry, columns, counts
        self._keep(kept)
        self.spectrum = geometry.spectrum(self.weights, DIRECTIONS)
        leading = geometry.project(self.spectrum.axes)
        extra = geometry.blend(np.vstack([self.weights, self._extreme_groups(leading)]))
        extra = ratio(extra, geometry.lengths(extra)[:, None])
        self.axes = np.vstack([self.spectrum.axes, extra])
        self.projections = np.vstack([leading, geometry.project(extra)], dtype=np.float64)

    def narrowed(self, kept: Mask) -> "View":
        """Return a view of fewer rows along the same axes, which spares finding new ones."""
        view = copy.copy(self)
        view._keep(kept)
        return view

    def _keep(self, kept: Mask) -> None:
        masses = kept if self._counts is None else kept * self._counts
        self.kept, self.counts = kept, None if self._counts is None else self._counts[kept]
        self.weights: Vector = masses / masses.sum()

    def _extreme_groups(self, leading: Matrix) -> Matrix:
        """Return the mixtures that lead from the mean to the rows around two extreme ones.

        One is the farthest row: a small far group adds too little variance to have an eigenvector.
        The other stands out most along an eigenvector: several like groups blur one another's.
        """
        geometry, weights = self.geometry, self.weights
        deviations = ratio(np.abs(leading), np.sqrt(self.spectrum.variances)[:, None]).max(axis=0)
        seeds = np.argmax(np.array([geometry.radii, deviations]) * self.kept, axis=1)
        towards = (np.arange(len(weights)) == seeds[:, None]) - weights
        along = geometry.project(geometry.blend(towards))
        along = (along - (along @ weights)[:, None]) * self.kept
        groups = along > along.max(axis=1, keepdims=True) / 2
        return ratio(groups, groups.sum(axis=1, keepdims=True)) - weights
