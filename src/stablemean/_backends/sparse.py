"""SciPy sparse matrices, which are never made dense.

A column whose median is not zero is at least half full. So storing those columns whole at most
doubles the entries, and then the centred matrix is sparse too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._backends.blocks import Block, CellList, Cells, Side
from stablemean._backends.ragged import padded
from stablemean._backends.rows import BlockFunction, ColumnBlock, Rows, Transform, in_threads, split

T = TypeVar("T")


class SparseBlock(Block):
    """A whole CSR array, whose `cells` are its stored entries."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix.data, slice(0, matrix.shape[0]), slice(0, matrix.shape[1]))
        self._matrix = matrix

    def holding(self, values: Cells) -> Any:
        """Return the matrix with other values for its entries."""
        own = self._matrix
        return sparse.csr_array((values, own.indices, own.indptr), shape=own.shape)

    def dense(self) -> Matrix:
        return self._matrix.toarray()

    def with_zeros(self, is_needed: Callable[[], Mask]) -> Block:
        n, full = self.rows.stop, np.flatnonzero(is_needed())
        if not len(full):
            return self
        entries = self._matrix.tocoo()
        rows = np.r_[entries.row, np.repeat(np.arange(n), len(full))]
        columns = np.r_[entries.col, np.tile(full, n)]
        data = np.r_[entries.data, np.zeros(n * len(full))]
        return SparseBlock(sparse.csr_array((data, (rows, columns)), shape=entries.shape))

    def per_column(self, vector: Vector) -> Cells:
        return vector[self._matrix.indices]

    def across(self, vectors: Sequence[Vector] | Matrix, values: Cells) -> Matrix:
        return (self.holding(values) @ np.reshape(vectors, (-1, self.columns.stop)).T).T

    def down(self, weights: Sequence[Vector] | Matrix, values: Cells) -> Matrix:
        return np.asarray(weights) @ self.holding(values)

    def count(self, weights: Sequence[Vector], absent: Cells | None) -> Matrix:
        total = super().count(weights, None)
        lost = 0 if absent is None else self.down(weights, absent)
        # Leave exactly 0 where only rounding error would remain.
        return np.where(np.isclose(lost, total, rtol=1e-12, atol=0), 0, total - lost)

    def squared_norms(self, values: Cells) -> Vector:
        return self.holding(values * values).sum(axis=1)

    def gram(self, values: Cells, weights: Vector | None, side: Side) -> Matrix:
        y = self.holding(values)
        y = y if weights is None else sparse.diags_array(np.sqrt(weights)) @ y
        return (y @ y.T if side == "rows" else y.T @ y).toarray()

    def zero_rows(self) -> Mask:
        return self.holding(self.cells != 0).sum(axis=1) == 0

    def find(self, mask: Cells) -> CellList:
        found, own = np.flatnonzero(mask), self._matrix
        rows = np.searchsorted(own.indptr, found, side="right") - 1
        return CellList(rows, own.indices[found].astype(np.intp), self.cells[found])


@dataclass(frozen=True)
class SparseRows(Rows):
    """The rows of a float64 CSR array without duplicate entries."""

    values: Any

    block_axis = 0

    @classmethod
    def of(cls, matrix: Any) -> "SparseRows":
        values = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        values.sum_duplicates()
        values.eliminate_zeros()
        return cls(values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def take(self, index: Index) -> "SparseRows":
        return SparseRows(self.values[index])

    def map_columns(
        self, describe: Callable[[ColumnBlock], T], chosen: Mask, most: int = 0
    ) -> list[T]:
        columns, found = np.flatnonzero(chosen), []
        entries = self.values[:, columns].tocsc()
        values, rows = np.append(entries.data, 0), np.append(entries.indices, 0)
        heights = np.minimum(2 * np.diff(entries.indptr) + 1, self.shape[0])
        for own, places, real in padded(entries.indptr, heights):
            block = ColumnBlock(np.where(real, values[places], 0), columns[own], rows[places])
            found.append(describe(block))
        return found

    def materialize(self, transform: Transform, most_cells: int) -> Rows:
        block, values = transform(SparseBlock(self.values))
        assert isinstance(block, SparseBlock)
        return SparseRows(block.holding(values))

    def densely(self) -> Rows:
        return _DenseView(self.values)

    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        yield work(SparseBlock(self.values))


class _DenseView(SparseRows):
    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        values = self.values.tocsc() if axis else self.values
        return in_threads(work, lambda at: values[at].toarray(), split(self.shape, axis, least))
