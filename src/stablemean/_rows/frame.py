"""How raw cells become standardised ones: the centre, the units, and the cells to ignore."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stablemean._arrays import HUGE, Mask, Matrix, Vector

FEW_VECTORS = 3
SAFE = 1e12  # Below this, sums of cubes over a block stay finite in float32.


@dataclass(frozen=True)
class Screen:
    """Which values cannot be right. Infinite ones never are."""

    limit: Vector | None = None  # Per column, the largest magnitude that a cell may have.
    codes: tuple[Vector, ...] = ()  # Per column, a number that stands for "no value", or NaN.
    row_limit: Vector | None = None  # Per column, a magnitude that always condemns its row.
    condemns: bool = True  # Whether an impossible cell takes its row with it.

    def impossible(self, cells: Matrix, columns: slice) -> Mask:
        """Mark the impossible cells of a block."""
        found = np.isinf(cells) if self.limit is None else _beyond(cells, self.limit[columns])
        for code in self.codes:
            found |= cells == code[columns].astype(cells.dtype)
        return found

    def spoilt(self, cells: Matrix, columns: slice) -> Mask:
        """Mark the rows of a block that lie beyond the row limit."""
        if self.row_limit is None:
            return np.zeros(len(cells), dtype=bool)
        return _beyond(cells, self.row_limit[columns]).any(axis=1)  # type: ignore[return-value]

    @property
    def active(self) -> bool:
        """Whether any finite cell can be impossible."""
        return self.limit is not None or bool(self.codes)


class Block(NamedTuple):
    """A standardised block. A mask is None where it would mark nothing."""

    z: Matrix  # Zero in missing and impossible cells, as if they held the centre.
    missing: Mask | None = None
    impossible: Mask | None = None
    clipped: bool = False


@dataclass(frozen=True)
class Frame:
    """The map z = (x - centre) / unit. Without a centre, the cells are standard already."""

    centre: Vector | None = None
    unit: Vector | None = None  # None stands for 1, and saves a product.
    screen: Screen = field(default_factory=Screen)

    def standardize(self, cells: Matrix, columns: slice) -> Block:
        """Standardise a block in its own precision, or in float64 where that would overflow."""
        if self.centre is None:
            return Block(cells)
        with np.errstate(all="ignore"):
            z = cells - self.centre[columns].astype(cells.dtype)
            if self.unit is not None:
                z /= self.unit[columns].astype(cells.dtype)
        if not self.screen.active and _is_safe(z):
            return Block(z)

        missing, impossible = np.isnan(cells), self.screen.impossible(cells, columns)
        np.putmask(z, missing | impossible, 0)
        clipped = not _is_safe(z)
        if clipped and cells.dtype != np.float64:
            return self.standardize(cells.astype(np.float64), columns)
        if clipped:
            np.clip(z, -HUGE, HUGE, out=z)
        return Block(z, _unless_empty(missing), _unless_empty(impossible), clipped)


def product(vectors: Sequence[Vector] | Matrix, block: Matrix) -> Matrix:
    """Return vectors @ block in the block's precision.

    BLAS is slow to set up a matrix product for so few vectors, and `np.dot`, unlike the operator,
    lets other threads run even when the result is small.
    """
    if len(vectors) > FEW_VECTORS:
        return np.dot(np.asarray(vectors, dtype=block.dtype), block)
    result = np.empty((len(vectors), block.shape[1]), dtype=block.dtype)
    for vector, row in zip(vectors, result, strict=True):
        np.dot(np.ascontiguousarray(vector, dtype=block.dtype), block, out=row)
    return result


def _beyond(cells: Matrix, limit: Vector) -> Mask:
    finite_limit = np.minimum(limit, np.finfo(cells.dtype).max).astype(cells.dtype)
    return np.abs(cells) > finite_limit


def _is_safe(z: Matrix) -> bool:
    return bool(z.max() < SAFE and z.min() > -SAFE)  # False for NaN too.


def _unless_empty(mask: Mask) -> Mask | None:
    return mask if mask.any() else None
