"""How raw cells become standardised ones: the centre, the units, and the cells to ignore."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from stablemean._arrays import HUGE, Index, Mask, Vector
from stablemean._backends.blocks import Cells, like, namespace, rows_with_any

Columns: TypeAlias = slice | Index  # Where a block's columns lie in the table.

SAFE = 1e11  # Below this, sums of cubes over a block stay finite in float32.


@dataclass(frozen=True)
class Screen:
    """Which values cannot be right. Infinite ones never are."""

    limit: Vector | None = None  # Per column, the largest magnitude that a cell may have.
    codes: tuple[Vector, ...] = ()  # Per column, a number that stands for "no value", or NaN.
    row_limit: Vector | None = None  # Per column, a magnitude that always condemns its row.
    condemns: bool = True  # Whether an impossible cell takes its row with it.

    def impossible(self, cells: Cells, columns: Columns) -> Cells:
        """Mark the impossible cells of a block."""
        xp = namespace(cells)
        found = xp.isinf(cells) if self.limit is None else _beyond(cells, self.limit[columns])
        for code in self.codes:
            found |= cells == like(code[columns], cells)
        return found

    def spoilt(self, cells: Cells, columns: Columns) -> Mask:
        """Mark the rows of a block that lie beyond the row limit."""
        spoilt = np.zeros(cells.shape[0], dtype=bool)
        if self.row_limit is not None:
            spoilt[rows_with_any(_beyond(cells, self.row_limit[columns]))] = True
        return spoilt

    @property
    def active(self) -> bool:
        """Whether any finite cell can be impossible."""
        return self.limit is not None or bool(self.codes)


class Block(NamedTuple):
    """A standardised block. A mask is None where it would mark nothing."""

    z: Cells  # Zero in missing and impossible cells, as if they held the centre.
    missing: Cells | None = None
    impossible: Cells | None = None
    clipped: bool = False


@dataclass(frozen=True)
class Frame:
    """The map z = (x - centre) / unit. Without a centre, the cells are standard already."""

    centre: Vector | None = None
    unit: Vector | None = None  # None stands for 1, and saves a division.
    screen: Screen = field(default_factory=Screen)

    @property
    def units(self) -> Vector:
        """The unit, in a form that arithmetic can use."""
        return np.ones(1) if self.unit is None else self.unit

    def standardize(self, cells: Cells, columns: Columns) -> Block:
        """Standardise a block in its own precision, or in float64 where that would overflow."""
        if self.centre is None:
            return Block(cells)
        xp = namespace(cells)
        with np.errstate(all="ignore"):
            z = cells - like(self.centre[columns], cells)
            if self.unit is not None:
                z /= like(self.unit[columns], cells)
        if not self.screen.active and _is_safe(z):
            return Block(z)

        masks = xp.isnan(cells), self.screen.impossible(cells, columns)
        missing, impossible = (mask if xp.any(mask) else None for mask in masks)
        for mask in (missing, impossible):
            if mask is not None:
                z[mask] = 0
        if _is_safe(z):
            return Block(z, missing, impossible)
        if cells.dtype != xp.float64:
            return self.standardize(xp.astype(cells, xp.float64), columns)
        return Block(xp.clip(z, -HUGE, HUGE), missing, impossible, clipped=True)


def _beyond(cells: Cells, limit: Vector) -> Cells:
    xp = namespace(cells)
    return xp.abs(cells) > like(np.minimum(limit, xp.finfo(cells.dtype).max), cells)


def _is_safe(z: Cells) -> bool:
    xp = namespace(z)
    return bool(xp.max(z) < SAFE and xp.min(z) > -SAFE)  # False for NaN too.
