"""Products with the standardised rows Z, each in one pass over any back end."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

import numpy as np

from stablemean._arrays import Index, Matrix, Vector
from stablemean._backends import Block, Rows
from stablemean._backends.blocks import Cells, Side
from stablemean._backends.rows import MOST_COPIED_CELLS
from stablemean._linalg.standardizer import Standardizer, narrowed

T = TypeVar("T")

ROUGH_COPY_CELLS = 2**21  # A larger copy would add much to the memory that the input takes.


@dataclass(frozen=True)
class StandardRows:
    """Rows, seen through a standardizer. Without one, they are standard already."""

    rows: Rows
    standardizer: Standardizer | None
    is_rough: bool = False  # A search for directions needs neither float64 nor a large copy.
    is_sound: bool = False  # No cell is missing, bad or too large for float32, so none is checked.
    seed: int = 0  # Of the random start of any Krylov steps.

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    def take(self, index: Index) -> "StandardRows":
        return replace(self, rows=self.rows.take(index))

    def materialize(self) -> "StandardRows":
        """Prepare for many products, by one standardised copy if the back end can afford it."""
        most = ROUGH_COPY_CELLS if self.is_rough else MOST_COPIED_CELLS
        copy = self.standardizer and self.rows.materialize(self._on_z(lambda b, z: (b, z)), most)
        return replace(self, rows=copy, standardizer=None) if copy else self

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

    def moments_times(self, directions: Matrix, weights: Vector) -> Matrix:
        """Return directions @ Z.T @ diag(weights) @ Z, without that matrix."""

        def there_and_back(block: Block, z: Cells) -> Matrix:
            return block.down(block.across(directions, z) * weights[block.rows], z)

        least = 4 * len(directions)  # Or adding up the blocks' products would dominate.
        return self.rows.map_blocks("Multiplying", self._on_z(there_and_back), 0, least, add_up)

    def gram(self, weights: Vector | None, side: Side) -> Matrix:
        """Return Y @ Y.T for "rows" or Y.T @ Y for "columns", where Y = diag(sqrt(weights)) @ Z."""

        def square(block: Block, z: Cells) -> Matrix:
            return block.gram(z, None if weights is None else weights[block.rows], side)

        axis = int(side == "rows")
        least = 2 * self.shape[1 - axis]  # Or adding up the blocks' products would dominate.
        return self.rows.map_blocks("Multiplying", self._on_z(square), axis, least, add_up)

    def _multiply(self, multiply: Callable[[Block, Cells], Matrix], axis: int) -> Matrix:
        """Assemble a product whose last index runs along `axis` of the table."""
        collect = _side_by_side if axis == self.rows.block_axis else add_up
        return self.rows.map_blocks("Multiplying", self._on_z(multiply), collect=collect)

    def _on_z(self, work: Callable[[Block, Cells], T]) -> Callable[[Block], T]:
        standardize, is_rough, is_sound = self.standardizer, self.is_rough, self.is_sound

        def standardize_and_work(block: Block) -> T:
            if standardize is None:
                return work(block, block.cells)
            if is_sound:
                return work(*standardize.unchecked(block, narrow=is_rough))
            block, z = standardize(block)[:2]
            return work(block, narrowed(z) if is_rough else z)

        return standardize_and_work


def add_up(parts: Iterator[Matrix]) -> Matrix:
    """Sum the results of a pass in float64."""
    return reduce(np.ndarray.__iadd__, parts, next(parts).astype(np.float64))


def _side_by_side(parts: Iterator[Matrix]) -> Matrix:
    pieces = list(parts)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=-1)
