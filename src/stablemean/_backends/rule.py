"""A fitted rule: a value that judges any row, from the sample it was fitted on or not."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Matrix, Vector
from stablemean._backends.blocks import Cells, host, like, pick, product, rows_with_any
from stablemean._backends.frame import Block, Frame

KEPT, IMPOSSIBLE = -1, -2  # Other reasons count from 0: first the cuts, then the columns.
IMPOSSIBLE_SCORE = 1e12  # Finite, for the tools that rank scores; no other row gets more.


@dataclass(frozen=True)
class Cut:
    """Remove the standardised rows z whose distance exceeds `threshold`.

    The distance is |z @ axis - offset|, or for a radial cut the length of z * axis.
    """

    axis: Vector
    threshold: float
    offset: float = 0.0
    radial: bool = False


@dataclass(frozen=True)
class Ranking:
    """The length r by which kept rows are ranked: r^2 = z^2 @ metric - |discounts @ z|^2."""

    typical: float = 1.0  # The length that scores 1/2.
    metric: Vector | None = None  # None stands for ones.
    discounts: Matrix = field(default_factory=lambda: np.empty((0, 0)))


class Measures(NamedTuple):
    """What a block of columns contributes to the verdict on its rows."""

    squares: Matrix  # Weighted sums of squares: for the ranking, then for each radial cut.
    projections: Matrix  # On the axis of each other cut, then on each discount.
    impossible: Index  # The number of impossible cells; a spoilt row counts as full of them.
    excess: Vector  # How many times its column's reach the farthest cell is, if that is over 1.
    column: Index  # Where that cell is.

    def merge(self, other: "Measures") -> "Measures":
        """Combine the measures of the same rows in two blocks of columns."""
        return Measures(
            np.add(self.squares, other.squares, dtype=np.float64),
            np.add(self.projections, other.projections, dtype=np.float64),
            self.impossible + other.impossible,
            np.maximum(self.excess, other.excess),
            np.where(other.excess > self.excess, other.column, self.column),
        )


class Verdict(NamedTuple):
    """Each row's score, which is above 1 exactly when its reason is not `KEPT`."""

    scores: Vector
    reasons: Index


@dataclass(frozen=True)
class Rule:
    """Everything that decides a row's fate. With a frame alone, it removes only the impossible."""

    frame: Frame
    width: int  # The number of columns.
    cuts: tuple[Cut, ...] = ()
    reach: Vector | None = None  # Per column, the largest |z| that a kept row may have.
    ranking: Ranking = field(default_factory=Ranking)

    def probes(self, columns: slice) -> tuple[list[Vector], list[Vector]]:
        """Return the vectors behind `Measures.squares` and `Measures.projections`."""
        metric = (
            np.broadcast_to(1.0, self.width) if self.ranking.metric is None else self.ranking.metric
        )
        metrics = [metric[columns], *(cut.axis[columns] ** 2 for cut in self.cuts if cut.radial)]
        directions = [cut.axis[columns] for cut in self.cuts if not cut.radial]
        return metrics, [*directions, *self.ranking.discounts[:, columns]]

    def measure(self, cells: Cells, block: Block, squares: Cells, columns: slice) -> Measures:
        """Measure the rows of a block, given also the squares of its standardised cells."""
        z, n = block.z, cells.shape[0]
        impossible = self.frame.screen.spoilt(cells, columns) * self.width
        if block.impossible is not None:
            touched = rows_with_any(block.impossible)
            impossible[touched] += np.count_nonzero(host(pick(block.impossible, touched)), axis=1)
        excess, column = np.zeros(n), np.zeros(n, dtype=np.int32)
        if self.reach is not None:
            with np.errstate(over="ignore"):
                far = rows_with_any(squares > like(self.reach[columns] ** 2, z))
            ratios = np.abs(host(pick(z, far))) / self.reach[columns]
            excess[far], column[far] = ratios.max(axis=1), ratios.argmax(axis=1) + columns.start
        metrics, directions = self.probes(columns)
        return Measures(
            product(metrics, squares.T), product(directions, z.T), impossible, excess, column
        )

    def judge(self, measures: Measures) -> Verdict:
        """Score whole rows. A flagged row is blamed on the first test that it fails."""
        worst = measures.excess
        reasons = np.where(worst > 1, measures.column + len(self.cuts), KEPT)
        squares, projections = iter(measures.squares[1:]), iter(measures.projections)
        for number, cut in enumerate(self.cuts):
            distance = np.sqrt(next(squares)) if cut.radial else abs(next(projections) - cut.offset)
            excess = np.divide(distance, cut.threshold, dtype=np.float64)
            reasons[(excess > 1) & (reasons == KEPT)] = number
            worst = np.maximum(worst, excess)
        along = measures.projections[len(measures.projections) - len(self.ranking.discounts) :]
        discounted = measures.squares[0] - np.einsum("ij,ij->j", along, along)
        length = np.sqrt(np.maximum(discounted, 0), dtype=np.float64)
        scores = np.where(worst > 1, worst, length / (length + self.ranking.typical))
        condemned = measures.impossible >= (1 if self.frame.screen.condemns else self.width)
        scores[condemned], reasons[condemned] = IMPOSSIBLE_SCORE, IMPOSSIBLE
        return Verdict(np.minimum(scores, IMPOSSIBLE_SCORE), reasons)
