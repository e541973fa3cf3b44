"""Products with the standardised rows Z, each in one pass over any back end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from stablemean._arrays import Index, Matrix, Vector
from stablemean._backends import Block, Rows
from stablemean._backends.blocks import Cells, Side
from stablemean._linalg.standardizer import Standardizer


@dataclass(frozen=True)
class StandardRows:
    """Rows, seen through a standardizer. Without one, they are standard already."""

    rows: Rows
    standardizer: Standardizer | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    def take(self, index: Index) -> "StandardRows":
        return StandardRows(self.rows.take(index), self.standardizer)

    def materialize(self) -> "StandardRows":
        """Prepare for many products, by one standardised copy if the back end can afford it."""
        standardize = self.standardizer
        copy = standardize and self.rows.materialize(lambda block: standardize(block)[:2])
        return StandardRows(copy, None) if copy else self

    def squared_norms(self) -> Vector:
        """Return the squared length of each row of Z."""
        return self._multiply(lambda block, z: block.squared_norms(z), axis=0)

    def project(self, directions: Matrix) -> Matrix:
        """Return directions @ Z.T."""
        return self._multiply(lambda block, z: block.across(directions, z), axis=0)

    def combine(self, weights: Matrix) -> Matrix:
        """Return weights @ Z."""
        return self._multiply(lambda block, z: block.down(weights[:, block.rows], z), axis=1)

    def count_untied(self, weights: Matrix) -> Matrix:
        """Return weights @ (Z != 0)."""
        return self._multiply(lambda b, z: b.down(weights[:, b.rows], b.as_floats(z != 0)), axis=1)

    def gram(self, weights: Vector | None, side: Side) -> Matrix:
        """Return Y @ Y.T for "rows" or Y.T @ Y for "columns", where Y = diag(sqrt(weights)) @ Z."""

        def square(block: Block, z: Cells) -> Matrix:
            return block.gram(z, None if weights is None else weights[block.rows], side)

        axis = int(side == "rows")
        least = 4 * self.shape[1 - axis]  # Or adding up the blocks' products would dominate.
        return self.rows.map_blocks("Multiplying", self._on_z(square), axis, least, _add_up)

    def _multiply(self, multiply: Callable[[Block, Cells], Matrix], axis: int) -> Matrix:
        """Assemble a product whose last index runs along `axis` of the table."""
        collect = _side_by_side if axis == self.rows.block_axis else _add_up
        return self.rows.map_blocks("Multiplying", self._on_z(multiply), collect=collect)

    def _on_z(self, multiply: Callable[[Block, Cells], Matrix]) -> Callable[[Block], Matrix]:
        standardize = self.standardizer
        if standardize is None:
            return lambda block: multiply(block, block.cells)
        return lambda block: multiply(*standardize(block)[:2])


def _add_up(parts: Iterator[Matrix]) -> Matrix:
    return reduce(np.ndarray.__iadd__, parts, next(parts).astype(np.float64))


def _side_by_side(parts: Iterator[Matrix]) -> Matrix:
    pieces = list(parts)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=-1)
