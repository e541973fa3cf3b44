"""The interface between a method and the cloud of rows."""

from typing import NamedTuple, Protocol

import numpy as np

from stablemean._arrays import Matrix, Vector
from stablemean._linalg.products import StandardRows


class Spectrum(NamedTuple):
    """The leading eigenvalues of a weighted covariance, largest first, and their unit axes."""

    variances: Vector
    axes: Matrix
    mean: Matrix  # The weighted mean of the rows, as one axis.


class UpperBound(NamedTuple):
    """A proven bound on the top eigenvalue, and the axis that comes nearest to it."""

    variance: float
    axis: Matrix | None = None
    failure_probability: float = 0.0


class Geometry(Protocol):
    """All that a method sees of the standardised rows Z.

    An *axis* is a vector in the geometry's own coordinates, which are linear but otherwise
    private. Axes come one to a row of a matrix.
    """

    rows: StandardRows
    lifts_by_a_pass: bool  # Whether `directions` must read the data.

    @property
    def radii(self) -> Vector:
        """Each row's distance from the centre."""

    def spectrum(self, weights: Vector, count: int) -> Spectrum:
        """Return up to `count` eigenpairs of the covariance under weights that sum to 1."""

    def upper_bound(self, weights: Vector, rng: np.random.Generator | None) -> UpperBound:
        """Bound the top eigenvalue: exactly, or from a start that `rng` or the data give."""

    def exponential(self, weights: Vector, rate: float) -> Matrix:
        """Return axes A with A.T @ A about exp(rate * (covariance / top eigenvalue - 1))."""

    def blend(self, mixtures: Matrix) -> Matrix:
        """Return the axes mixtures @ Z."""

    def lengths(self, axes: Matrix) -> Vector:
        """Return each axis's Euclidean length."""

    def project(self, axes: Matrix) -> Matrix:
        """Return the inner product of each axis with each row."""

    def directions(self, axes: Matrix) -> Matrix:
        """Express axes in the columns of Z."""
