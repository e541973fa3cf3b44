"""Standardised rows in which cells may be missing, and their mean and covariance."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector, ratio, union
from stablemean._backends import Block, CellList, Rows
from stablemean._backends.rows import BLOCK_CELLS
from stablemean._default.scan import missing_cells
from stablemean._linalg import Standardizer
from stablemean._linalg.products import add_up

RESOLUTION = 1e-8  # Less variance than this share of the columns' own is rounding, as in a total.
# The steps end once no correlation moves by more than one of these: in the search, and at its end.
EM_STEPS, ROUGH, SETTLED = 100, 3e-3, 1e-4
EM_SHRINKAGE = 0.01  # Times columns / rows. It keeps the steps stable where rows are few.


class Spread(NamedTuple):
    """The mean and the covariance of some rows, which is divided by their number."""

    mean: Vector
    covariance: Matrix
    size: float

    @classmethod
    def of(cls, products: Matrix) -> "Spread":
        """Read the cross-products of rows that each end in a 1."""
        count = float(products[-1, -1])
        mean = ratio(products[-1, :-1], count)
        return cls(mean, ratio(products[:-1, :-1], count) - np.outer(mean, mean), count)

    @property
    def is_constant(self) -> Mask:
        """Whether a column's variance is rounding, or the trace that EM leaves of filled cells."""
        rounding = np.finfo(float).resolution * 100 * np.square(self.mean)
        return self.covariance.diagonal() <= np.maximum(rounding, RESOLUTION**4)

    @property
    def deviations(self) -> Vector:
        """Each column's, or 1 where it is constant."""
        return np.sqrt(np.where(self.is_constant, 1, self.covariance.diagonal()))

    def root_of_inverse(self, columns: Index, ridge: float = 0.0) -> Matrix:
        """Return W, where W.T @ W inverts these columns' covariance, but for its rounding."""
        deviations = self.deviations[columns]
        correlation = self.covariance[np.ix_(columns, columns)] / np.outer(deviations, deviations)
        values, vectors = np.linalg.eigh(correlation)
        values = values.clip(0) + ridge
        is_real = values > RESOLUTION**1.5 * len(columns)
        return (vectors[:, is_real] / np.sqrt(values[is_real])).T / deviations


class Batch(NamedTuple):
    """Incomplete rows that lack equally many cells."""

    rows: Index
    patterns: Index  # Each set of columns that some of them lack.
    pattern_of: Index


class Cloud:
    """Rows, of which those with missing cells are held in memory, with the gaps filled in."""

    def __init__(
        self, rows: Rows, standardizer: Standardizer, blank: CellList, wanted: Mask, has_gaps: bool
    ) -> None:
        """`blank` lists cells to take as missing too. Only the `wanted` rows have theirs filled."""
        self.rows, self.standardizer = rows, standardizer
        gaps = CellList.joined([missing_cells(rows, standardizer.invalid, has_gaps), blank])
        self.lacks_cells, gaps = gaps.touched(len(wanted)), gaps.where(wanted[gaps.rows])
        self.incomplete: Index = union(gaps.rows, gaps.rows[:0])
        self._filled = self._read(self.incomplete)
        self._gaps: Mask = np.zeros(self._filled.shape, dtype=bool)
        self._gaps[self.incomplete.searchsorted(gaps.rows), gaps.columns] = True
        self._filled[self._gaps] = 0
        self._last: Spread | None = None  # Where the next steps start.

    def take(self, index: Index) -> Matrix:
        """Return the rows at these ascending positions."""
        z, is_filled = self._read(index), np.isin(index, self.incomplete)
        z[is_filled] = self._filled[self.incomplete.searchsorted(index[is_filled])]
        return z

    def empty_rows(self) -> Index:
        """Return the wanted rows that have no cell at all."""
        return self.incomplete[self._gaps.all(axis=1)]

    def apply(self, function: Callable[[Matrix], Matrix]) -> Matrix:
        """Map blocks of rows to series with a value for each row, in one pass."""
        standardize = self.standardizer
        found = np.hstack(
            self.rows.map_blocks("Measuring", lambda b: function(standardize(b).z), 0)
        )
        if len(self.incomplete):
            found[:, self.incomplete] = function(self._filled)
        return found

    def products(self, weights: Vector) -> Matrix:
        """Return the weighted cross-products of the complete rows, each with a 1 at its end."""
        standardize, weights = self.standardizer, weights * ~self.lacks_cells

        def work(block: Block) -> Matrix:
            return cross_products(standardize(block).z, weights[block.rows])

        return self.rows.map_blocks("Multiplying", work, 0, 2 * self.rows.shape[1], add_up)

    def spread(self, kept: Mask, tolerance: float = ROUGH) -> Spread:
        """Estimate from the kept rows: by the EM algorithm, if any of them lacks a cell."""
        complete, weights = self.products(1.0 * kept), 1.0 * kept[self.incomplete]
        if not weights.any():
            return Spread.of(complete)
        found = self._last or Spread.of(complete + cross_products(self._filled, weights))
        for _ in range(EM_STEPS):
            before, products = found, complete.copy()
            products[:-1, :-1] += self.fill(found, weights)
            found = Spread.of(products + cross_products(self._filled, weights))
            scales = np.outer(found.deviations, found.deviations)
            if (np.abs(found.covariance - before.covariance) < tolerance * scales).all():
                break
        self._last = found
        return found

    def fill(self, spread: Spread, weights: Vector) -> Matrix:
        """Give each gap the value that its row predicts. Return the covariance that those lack."""
        d = len(spread.mean)
        root = spread.root_of_inverse(np.arange(d), max(EM_SHRINKAGE * d / spread.size, RESOLUTION))
        precision, lacking = root.T @ root, np.zeros(d * d)
        pulls = np.where(self._gaps, 0, self._filled - spread.mean) @ precision
        for rows, patterns, pattern_of in self._batches:
            places = patterns[:, :, None] * d + patterns[:, None, :]
            unknown = np.linalg.inv(precision.take(places))
            cells = rows[:, None], patterns[pattern_of]
            shifts = (unknown[pattern_of] @ pulls[cells][:, :, None])[:, :, 0]
            self._filled[cells] = spread.mean[cells[1]] - shifts
            unknown *= np.bincount(pattern_of, weights[rows])[:, None, None]
            lacking += np.bincount(places.ravel(), unknown.ravel(), d * d)
        return lacking.reshape(d, d) * np.outer(~spread.is_constant, ~spread.is_constant)

    @cached_property
    def _batches(self) -> list[Batch]:
        counts, found = self._gaps.sum(axis=1), []
        for count in np.unique(counts).tolist():
            rows, step = np.flatnonzero(counts == count), BLOCK_CELLS // count**2 + 1
            columns = np.argwhere(self._gaps[rows])[:, 1].reshape(-1, count)
            patterns, pattern_of = np.unique(columns, axis=0, return_inverse=True)
            order = np.argsort(pattern_of)
            for some in np.split(order, range(step, len(order), step)):
                first, last = pattern_of[some[[0, -1]]]
                found.append(
                    Batch(rows[some], patterns[first : last + 1], pattern_of[some] - first)
                )
        return found

    def _read(self, index: Index) -> Matrix:
        d = self.rows.shape[1]
        if not len(index):
            return np.empty((0, d))
        return self.standardizer(
            Block(self.rows.take(index).to_numpy(), slice(0, len(index)), slice(0, d))
        ).z


def cross_products(z: Matrix, weights: Vector) -> Matrix:
    """Return the weighted cross-products of rows, each with a 1 at its end."""
    rooted = np.empty((len(z), z.shape[1] + 1))
    rooted[:, -1] = np.sqrt(weights)
    np.multiply(z, rooted[:, -1:], out=rooted[:, :-1])
    return rooted.T @ rooted
