"""Standardised rows in which cells may be missing, and their mean and covariance."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector, ratio, union
from stablemean._backends import Block, CellList, Rows
from stablemean._backends.rows import BLOCK_CELLS
from stablemean._default.scan import missing_cells
from stablemean._linalg import Standardizer
from stablemean._linalg.products import add_up

RESOLUTION = 1e-8  # Less variance than this share of the columns' own is rounding, as in a total.
EM_STEPS, SETTLED = 100, 1e-4  # The steps end once no correlation moves by more.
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
    def deviations(self) -> Vector:
        """Each column's, or 1 where it is constant."""
        variances = self.covariance.diagonal()
        is_real = variances > np.finfo(float).resolution * 100 * np.square(self.mean)
        return np.sqrt(np.where(is_real, variances, 1))

    def root_of_inverse(self, columns: Index, ridge: float = 0.0) -> Matrix:
        """Return W, where W.T @ W inverts these columns' covariance, but for its rounding."""
        deviations = self.deviations[columns]
        correlation = self.covariance[np.ix_(columns, columns)] / np.outer(deviations, deviations)
        values, vectors = np.linalg.eigh(correlation)
        values = values.clip(0) + ridge
        is_real = values > RESOLUTION**1.5 * len(columns)
        return (vectors[:, is_real] / np.sqrt(values[is_real])).T / deviations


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

    def spread(self, kept: Mask) -> Spread:
        """Estimate from the kept rows: by the EM algorithm, if any of them lacks a cell."""
        complete, weights = self.products(1.0 * kept), 1.0 * kept[self.incomplete]
        if not weights.any():
            return Spread.of(complete)
        found = Spread.of(complete + cross_products(self._filled, weights))
        for _ in range(EM_STEPS):
            before, products = found, complete.copy()
            products[:-1, :-1] += self.fill(found, weights)
            found = Spread.of(products + cross_products(self._filled, weights))
            scales = np.outer(found.deviations, found.deviations)
            if (np.abs(found.covariance - before.covariance) < SETTLED * scales).all():
                break
        return found

    def fill(self, spread: Spread, weights: Vector) -> Matrix:
        """Give each gap the value that its row predicts. Return the covariance that those lack."""
        d = len(spread.mean)
        root = spread.root_of_inverse(np.arange(d), max(EM_SHRINKAGE * d / spread.size, RESOLUTION))
        precision, lacking = root.T @ root, np.zeros(d * d)
        for rows, columns in self._by_number_of_gaps():
            offsets = np.where(self._gaps[rows], 0, self._filled[rows] - spread.mean)
            pull = np.take_along_axis(offsets @ precision, columns, axis=1)
            places = columns[:, :, None] * d + columns[:, None, :]
            unknown = np.linalg.inv(precision.take(places))
            self._filled[rows[:, None], columns] = spread.mean[columns] - np.vecdot(
                unknown, pull[:, None]
            )
            lacking += np.bincount(
                places.ravel(), (unknown * weights[rows, None, None]).ravel(), d * d
            )
        is_constant = spread.covariance.diagonal() <= 0
        return lacking.reshape(d, d) * np.outer(~is_constant, ~is_constant)

    def _by_number_of_gaps(self) -> Iterator[tuple[Index, Index]]:
        """Yield batches of the incomplete rows that lack equally many cells, and those columns."""
        counts = self._gaps.sum(axis=1)
        for count in np.unique(counts).tolist():
            rows, step = (
                np.flatnonzero(counts == count),
                BLOCK_CELLS // (count**2 + self._gaps.shape[1]) + 1,
            )
            for batch in np.split(rows, range(step, len(rows), step)):
                yield batch, np.argwhere(self._gaps[batch])[:, 1].reshape(-1, count)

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
