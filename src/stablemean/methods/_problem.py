"""What a named method is given, and what it returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from stablemean._arrays import Vector
from stablemean._linalg import Geometry, StandardRows, geometry_of
from stablemean._linalg.loop import Run
from stablemean._linalg.protocol import UpperBound
from stablemean.methods._scores import Scores, along_axis, top_direction
from stablemean.methods._tails import LightTails

ROUNDING = 1e-9  # A budget is spent when less than this share of the rows is left of it.


class Outcome(NamedTuple):
    """A method's run, and whether every step was sure to remove more bad weight than good."""

    run: Run[Scores]
    safe: bool = False


@dataclass(frozen=True)
class Problem:
    """Rows to be weighed. A weight runs from 1, a whole row, down to 0."""

    rows: StandardRows
    start: Vector  # Zero for the rows that were removed beforehand, which count against the budget.
    contamination: float
    sigma: float | None  # A bound on the clean population's deviation, standardised.
    rng: np.random.Generator
    is_rng_the_users: bool = False  # If not, a proof takes its random start from all the rows.
    tails: LightTails | None = None

    @cached_property
    def geometry(self) -> Geometry:
        return geometry_of(self.rows)

    def spare(self, weights: Vector, budget: float) -> float:
        """Return how much more weight may go, if a share `budget` of the rows may go in all."""
        n = len(weights)
        spare = float(weights.sum()) - (1 - budget) * n
        return spare if spare > ROUNDING * n else 0.0

    def examine(self, weights: Vector, geometry: Geometry | None = None) -> Scores:
        """Score along the top eigenvector. Before that lets a filter stop, it is found for sure."""
        geometry = geometry or self.geometry
        scores = top_direction(geometry, weights)
        if self.sigma is None or scores.variance > self.threshold(weights):
            return scores
        proven = self.upper_bound(weights, geometry)
        assert proven.axis is not None
        again = along_axis(geometry, weights, proven.axis)
        return (again if again.variance > self.threshold(weights) else scores)._replace(
            proven=proven
        )

    def upper_bound(self, weights: Vector, geometry: Geometry | None = None) -> UpperBound:
        rng = self.rng if self.is_rng_the_users else None
        return (geometry or self.geometry).upper_bound(weights / weights.sum(), rng)

    def threshold(self, weights: Vector) -> float:
        """Return the variance at which to stop, or 0 without sigma.

        With light tails it is sigma^2 (1 + delta^2 / eps), by Theorems 1.3 and A.3, with an
        allowance for sampling.
        """
        safe = self.safe_threshold(weights)
        if self.tails is None or self.sigma is None:
            return safe
        in_tail = self.tails.variance_in(self.contamination, *self.rows.shape)
        whole = (1 + self.tails.allowance(*self.rows.shape)) ** 2 / float(weights.mean())
        return min(safe, self.sigma**2 * (whole + in_tail))

    def safe_threshold(self, weights: Vector) -> float:
        """Return the variance above which a 1DFilter step is safe, or 0 without sigma.

        This is the sharp form of the lecture's constant C.
        """
        if self.sigma is None:
            return 0.0
        bound = sample_deviation(self.sigma, *self.rows.shape)
        return bound * bound * (1 / (1 - 2 * self.contamination) + 1 / float(weights.mean()))


def sample_deviation(sigma: float, n: int, d: int) -> float:
    """Allow for sampling: n rows spread further in some direction than their population does."""
    return sigma * (1 + (d / n) ** 0.5)


class Method(ABC):
    """A way to weigh rows, given the share of them that may be bad."""

    needs_sigma: ClassVar[bool] = False

    def check_size(self, n: int, d: int) -> None:  # noqa: B027
        """Refuse a problem that is too large, before any work is done."""

    @abstractmethod
    def weigh(self, problem: Problem) -> Outcome:
        """Run the method."""
