"""Columns that are mostly one value, and the rare classes that dummies among them mark."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stablemean._arrays import Mask, Matrix, Vector
from stablemean._backends import Block, Rows
from stablemean._default.tail_test import FEWEST_VALUES
from stablemean._linalg.products import add_up

EXPLAINED = 0.75  # Overlapping classes can add up to over half by chance, but hardly to this.


@dataclass(frozen=True)
class Classes:
    """A dummy has two values, in any coding. The rows with the rarer one are its class."""

    rows: Rows
    is_tied: Mask
    marks: Vector  # The value that marks each column's class, or NaN.
    is_odd: Mask  # The rows that have neither value in a dummy.

    @classmethod
    def of(cls, rows: Rows, centre: Vector, among: Mask) -> "Classes":
        """Find them among some rows, given the columns' medians."""
        weights = 1.0 * among[None]
        ties = _count(rows, centre, weights)[0]
        is_tied, marks = 2 * ties >= among.sum(), np.full(len(centre), np.nan)
        if not is_tied.any():
            return cls(rows, is_tied, marks, np.zeros_like(among))
        found = rows.map_blocks("Counting", partial(_neighbours, centre), 0)
        below, above = np.max(found, axis=0) * [[1], [-1]]
        work = partial(_count_neighbours, centre, [below, above, 1 - centre], weights[0])
        others, at_below, at_above, at_flag = rows.map_blocks("Counting", work, 0, collect=add_up)
        marks = np.select([2 * at_above > others, 2 * at_below > others], [above, below], np.nan)
        # Junk may outnumber a rare class, which is then known by its spelling alone.
        is_flag = np.isin(centre, (0, 1)) & (at_flag > 0)
        marks = np.where(is_tied, np.where(is_flag, 1 - centre, marks), np.nan)
        is_odd = rows.map_blocks("Counting", partial(_has_other_values, centre, marks), 0)
        return cls(rows, is_tied, marks, np.concatenate(is_odd))

    def spared(self, taken: Mask, kept: Mask, fewest: int = FEWEST_VALUES) -> Mask:
        """Mark the rows taken that are most of a class. They are its nature, and no errors."""
        if np.isnan(self.marks).all():
            return np.zeros_like(taken)
        lost, whole = _count(self.rows, self.marks, 1.0 * np.array([taken, kept]))
        is_wiped = (2 * lost > whole) & (lost >= fewest)
        spared = taken & (self._predicted(np.append(is_wiped, 0)) > 0)
        return spared | self._baseline(taken & ~spared, kept & ~spared, whole >= FEWEST_VALUES)

    def _baseline(self, taken: Mask, kept: Mask, is_used: Mask) -> Mask:
        """Mark the rows taken that are a class with no dummy of its own, as after `drop_first`.

        The other dummies then predict, by least squares, which rows were taken.
        """
        taken, kept = taken & ~self.is_odd, kept & ~self.is_odd
        if taken.sum() < FEWEST_VALUES or is_used.sum() < 2:
            return np.zeros_like(taken)
        columns, marks = np.append(is_used, True), self.marks

        def work(block: Block) -> Matrix:
            dummies = _dummies(marks, block)[kept[block.rows]][:, columns].astype(float)
            return dummies.T @ np.column_stack([dummies, taken[block.rows][kept[block.rows]]])

        products = self.rows.map_blocks("Counting", work, 0, collect=add_up)
        terms = np.zeros(len(columns))
        terms[columns] = np.linalg.lstsq(products[:, :-1], products[:, -1])[0]
        found = taken & (self._predicted(terms) > EXPLAINED)
        return found if found.sum() >= FEWEST_VALUES else np.zeros_like(taken)

    def _predicted(self, terms: Vector) -> Vector:
        marks = self.marks
        return np.concatenate(
            self.rows.map_blocks("Counting", lambda block: _dummies(marks, block) @ terms, 0)
        )


def _dummies(marks: Vector, block: Block) -> Mask:
    """Return whether each row is in each class, and a last column for the intercept."""
    return np.column_stack([block.cells == marks, np.ones(len(block.cells), bool)])


def _count(rows: Rows, values: Vector, weights: Matrix) -> Matrix:
    """Sum each of some weights over the rows in which each column has its value."""
    return rows.map_blocks(
        "Counting", lambda b: weights[:, b.rows] @ (b.cells == values), 0, collect=add_up
    )


def _count_neighbours(
    centre: Vector, values: list[Vector], weights: Vector, block: Block
) -> Matrix:
    """Count each column's finite cells off its centre, and then those at each of some values."""
    cells = block.cells
    masks = [np.isfinite(cells) & (cells != centre), *(cells == own for own in values)]
    return np.array([weights[block.rows] @ mask for mask in masks])


def _neighbours(centre: Vector, block: Block) -> Matrix:
    """Return each column's nearest value below its centre, and the negated nearest above."""
    cells = block.cells
    below = cells.max(axis=0, where=cells < centre, initial=-np.inf)
    return np.array([below, -cells.min(axis=0, where=cells > centre, initial=np.inf)])


def _has_other_values(centre: Vector, marks: Vector, block: Block) -> Mask:
    cells = block.cells[:, is_dummy := ~np.isnan(marks)]
    is_other = (cells != centre[is_dummy]) & (cells != marks[is_dummy]) & ~np.isnan(cells)
    return np.asarray(is_other.any(axis=1))
