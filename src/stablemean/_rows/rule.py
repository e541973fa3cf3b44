"""A fitted rule: a value that judges any row, from the sample it was fitted on or not."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Matrix, Vector
from stablemean._rows.frame import Block, Frame, product

KEPT, IMPOSSIBLE = -1, -2  # Other reasons count from 0: first the cuts, then the columns.
IMPOSSIBLE_SCORE = 1e12  # Finite, for the tools that rank scores; no other row gets more.


@dataclass(frozen=True)
class Cut:
    """Remove the rows whose distance exceeds `threshold`.

    With y = x - centre, the distance is |y @ axis - offset|, or |y * axis| for a radial cut.
    """

    axis: Vector
    threshold: float
    offset: float = 0.0
    radial: bool = False


class Measures(NamedTuple):
    """What a block of columns contributes to the verdict on its rows."""

    squares: Matrix  # The squared radius, then that of each radial cut.
    projections: Matrix  # One series for each other cut.
    impossible: Index  # The number of impossible cells; a spoilt row counts as full of them.
    excess: Vector  # How many times its column's reach the farthest cell is, if that is over 1.
    column: Index  # Where that cell is.

    def merge(self, other: "Measures") -> "Measures":
        """Combine the measures of the same rows in two blocks of columns."""
        return Measures(
            self.squares + other.squares,
            self.projections + other.projections,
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
    """Everything that decides a row's fate. A rule with a bare frame removes only the impossible."""

    frame: Frame
    width: int  # The number of columns.
    cuts: tuple[Cut, ...] = ()
    reach: Vector | None = None  # Per column, the largest deviation that a kept row may have.
    radius: float = 1.0  # The length of a typical standardised row, which scores 1/2.

    def measure(self, cells: Matrix, block: Block, squares: Matrix, columns: slice) -> Measures:
        """Measure the rows of a block, given also the squares of its standardised cells."""
        z, (metrics, directions) = block.z, self._probes
        impossible = self.frame.screen.spoilt(cells, columns) * self.width
        if block.impossible is not None:
            impossible += np.count_nonzero(block.impossible, axis=1)
        excess, column = np.zeros(len(z)), np.zeros(len(z), dtype=np.int32)
        if self.reach is not None:
            with np.errstate(over="ignore"):
                reach = self._standard_reach[columns]
                far = np.unique(np.flatnonzero(squares > (reach**2).astype(z.dtype)) // z.shape[1])
            ratios = np.abs(z[far]) / reach
            excess[far], column[far] = ratios.max(axis=1), ratios.argmax(axis=1) + columns.start
        return Measures(
            product([metric[columns] for metric in metrics], squares.T),
            product([direction[columns] for direction in directions], z.T),
            impossible,
            excess,
            column,
        )

    def judge(self, measures: Measures) -> Verdict:
        """Score whole rows. A flagged row is blamed on the first test that it fails."""
        radii = np.sqrt(measures.squares, dtype=np.float64)
        worst = measures.excess
        reasons = np.where(worst > 1, measures.column + len(self.cuts), KEPT)
        lengths, projections = iter(radii[1:]), iter(measures.projections)
        for number, cut in enumerate(self.cuts):
            distance = next(lengths) if cut.radial else np.abs(next(projections) - cut.offset)
            excess = np.divide(distance, cut.threshold, dtype=np.float64)
            reasons[(excess > 1) & (reasons == KEPT)] = number
            worst = np.maximum(worst, excess)
        scores = np.where(worst > 1, worst, radii[0] / (radii[0] + self.radius))
        condemned = measures.impossible >= (1 if self.frame.screen.condemns else self.width)
        scores[condemned], reasons[condemned] = IMPOSSIBLE_SCORE, IMPOSSIBLE
        return Verdict(np.minimum(scores, IMPOSSIBLE_SCORE), reasons)

    @cached_property
    def _probes(self) -> tuple[list[Vector], list[Vector]]:
        """The cuts' axes in the frame's units: weights for the squares, and directions."""
        unit = self.frame.unit
        axes = [(cut.radial, cut.axis if unit is None else cut.axis * unit) for cut in self.cuts]
        metrics = [np.broadcast_to(1.0, self.width), *(axis**2 for radial, axis in axes if radial)]
        return metrics, [axis for radial, axis in axes if not radial]

    @cached_property
    def _standard_reach(self) -> Vector:
        assert self.reach is not None
        return self.reach if self.frame.unit is None else self.reach / self.frame.unit
