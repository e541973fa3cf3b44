"""Columns that are mostly one value, and the rare classes that dummies among them mark."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._backends import Block, Rows
from stablemean._default.tail_test import FEWEST_VALUES
from stablemean._linalg.products import add_up


@dataclass(frozen=True)
class Classes:
    """A class is the rows with a 1 in a column of mostly 0, or the other way round."""

    rows: Rows
    is_tied: Mask
    marks: Vector  # The value that marks each column's class, or NaN.
    is_odd: Mask  # The rows that have neither 0 nor 1 in such a column.

    @classmethod
    def of(cls, rows: Rows, centre: Vector, among: Mask) -> "Classes":
        """Find them among some rows, given the columns' medians."""
        is_tied = 2 * _count(rows, centre, 1.0 * among[None])[0] >= among.sum()
        marks = np.where(is_tied & np.isin(centre, (0, 1)), 1 - centre, np.nan)
        is_odd = np.zeros_like(among)
        if not np.isnan(marks).all():
            marks[_count(rows, marks, 1.0 * among[None])[0] == 0] = np.nan
            work = partial(_has_other_values, np.flatnonzero(~np.isnan(marks)))
            is_odd = np.concatenate(rows.map_blocks("Counting", work, 0))
        return cls(rows, is_tied, marks, is_odd)

    def spared(self, taken: Mask, kept: Mask, fewest: int = FEWEST_VALUES) -> Mask:
        """Mark the rows taken that are most of a class. They are its nature, and no errors."""
        if np.isnan(self.marks).all():
            return np.zeros_like(taken)
        lost, whole = _count(self.rows, self.marks, 1.0 * np.array([taken, kept]))
        if not (is_wiped := (2 * lost > whole) & (lost >= fewest)).any():
            return np.zeros_like(taken)
        marks = partial(_has_any, np.where(is_wiped, self.marks, np.nan))
        return taken & np.concatenate(self.rows.map_blocks("Counting", marks, 0))


def _count(rows: Rows, values: Vector, weights: Matrix) -> Matrix:
    """Sum each of some weights over the rows in which each column has its value."""
    return rows.map_blocks(
        "Counting", lambda b: weights[:, b.rows] @ (b.cells == values), 0, collect=add_up
    )


def _has_any(values: Vector, block: Block) -> Mask:
    return (block.cells == values).any(axis=1)


def _has_other_values(columns: Index, block: Block) -> Mask:
    cells = block.cells[:, columns]
    return np.asarray(((cells != 0) & (cells != 1) & ~np.isnan(cells)).any(axis=1))
