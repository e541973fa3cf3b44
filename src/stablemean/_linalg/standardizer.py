"""How raw cells become standardised ones: the centre, the unit, and the cells to leave out."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import HUGE, Index, Mask, Matrix, Vector
from stablemean._backends import Block, CellList
from stablemean._backends.blocks import Cells, like, namespace, zeroed

SAFE = 1e11  # Below this, sums of cubes over a block stay finite in float32.


@dataclass(frozen=True)
class InvalidValues:
    """The finite values that are no measurements, whatever the other values are."""

    missing: tuple[float, ...] = ()  # These count as missing cells, in every column.
    codes: Matrix | None = None  # Each row holds a code for every column, or NaN.
    bounds: Matrix | None = None  # The least and the greatest valid value of every column.

    def __bool__(self) -> bool:
        return bool(self.missing) or self.codes is not None or self.bounds is not None

    def code_list(self) -> list[tuple[int, float]]:
        """Return the (column, code) of each code."""
        table = np.empty((0, 0)) if self.codes is None else self.codes.T
        return [(j, float(table[j, slot])) for j, slot in np.argwhere(~np.isnan(table)).tolist()]

    def with_codes(self, pairs: list[tuple[int, float]], width: int) -> "InvalidValues":
        """Add codes, each given with its column."""
        if not pairs:
            return self
        columns, values = np.array(sorted({*pairs, *self.code_list()})).T
        slots = np.arange(len(columns)) - np.searchsorted(columns, columns)
        table = np.full((slots.max() + 1, width), np.nan)
        table[slots, columns.astype(np.intp)] = values
        return replace(self, codes=table)

    def are_missing(self, cells: Cells) -> Cells:
        """Mark NaN, and the values that stand for it."""
        given = (cells == like(value, cells) for value in self.missing)
        return reduce(or_, given, namespace(cells).isnan(cells))

    def are_invalid(self, cells: Cells, per_column: Any) -> Cells:
        """Mark infinities, codes and values out of bounds. `per_column` broadcasts to the cells."""
        found = namespace(cells).isinf(cells)
        for code in () if self.codes is None else self.codes:
            found = found | (cells == per_column(code))
        if self.bounds is not None:
            low, high = map(per_column, self.bounds)
            found = found | (cells < low) | (cells > high)
        return found

    @np.errstate(over="ignore")
    def blank(self, series: Matrix, columns: Index | slice) -> Matrix:
        """Copy columns, given as rows, with NaN for every cell that is missing or invalid."""
        copy = np.array(series, order="C")
        unusable = self.are_invalid(copy, lambda vector: like(vector[columns, None], copy))
        copy[unusable | self.are_missing(copy) if self.missing else unusable] = np.nan
        return copy

    @np.errstate(over="ignore")
    def among(self, cells: CellList) -> Mask:
        """Mark the listed cells that are invalid."""
        values = cells.values
        return self.are_invalid(values, lambda vector: like(vector[cells.columns], values))


class Standardized(NamedTuple):
    """A standardised block. A mask is None where it would mark nothing."""

    block: Block
    z: Cells  # Zero in missing and bad cells, as if they held the centre.
    missing: Cells | None = None
    bad: Cells | None = None  # The cells that are invalid or past their cutoff.


@dataclass(frozen=True)
class Standardizer:
    """The map z = (x - centre) / unit. For groups, both have a row for each group."""

    centre: Vector
    unit: Vector | None = None  # None stands for 1, and saves a division.
    invalid: InvalidValues = field(default_factory=InvalidValues)
    cutoffs: Vector | None = None  # Per column, the largest |z| that counts, up to HUGE.

    @property
    def units(self) -> Vector:
        """The unit, in a form that arithmetic can use."""
        return np.ones(1) if self.unit is None else self.unit

    @np.errstate(all="ignore")
    def __call__(self, block: Block) -> Standardized:
        """Standardise a block in its own precision, or in float64 where that would overflow."""
        block, z = self.unchecked(block)
        is_sound = not self.invalid and _is_within(z, self._least_cutoff)
        return Standardized(block, z) if is_sound else self._checked(block, z)

    @np.errstate(all="ignore")
    def with_squares(self, block: Block, is_sound: bool = False) -> tuple[Standardized, Cells]:
        """Standardise a block and square it. The squares show more cheaply that all is well."""
        block, z = self.unchecked(block)
        if is_sound or not self.invalid:
            squares = block.squared(z)
            if is_sound or _is_at_most(squares, self._least_cutoff**2):
                return Standardized(block, z), squares
        standard = self._checked(block, z)
        return standard, standard.block.squared(standard.z)

    def _checked(self, block: Block, z: Cells) -> Standardized:
        cells, xp = block.cells, namespace(block.cells)
        cutoffs = like(HUGE, z) if self.cutoffs is None else block.per_column(self.cutoffs)
        missing, bad = self.invalid.are_missing(cells), xp.abs(z) > cutoffs
        if self.invalid or self._reaches_past_safe:
            bad = (bad | self.invalid.are_invalid(cells, block.per_column)) & ~missing
        z = zeroed(z, missing | bad)
        if self._reaches_past_safe and cells.dtype == xp.float32 and not _is_within(z, SAFE):
            return self(block.widened())
        return Standardized(block, z, *(mask if xp.any(mask) else None for mask in (missing, bad)))

    def unchecked(self, block: Block, narrow: bool = False) -> tuple[Block, Cells]:
        """Standardise a block that has nothing to leave out. If `narrow`, float32 will do."""
        block = block.with_zeros(self._alters_zeros)
        z = block.minus(block.per_column(self.centre), narrow)
        if self.unit is not None:
            z /= like(block.per_column(self.unit), z)
        return block, z

    @cached_property
    def _reaches_past_safe(self) -> bool:
        """Say whether a cell within its cutoff could overflow float32, or even be infinite."""
        return self.cutoffs is None or bool(self.cutoffs.max() > SAFE)

    @cached_property
    def _least_cutoff(self) -> float:
        return SAFE if self.cutoffs is None else min(float(self.cutoffs.min()), SAFE)

    @np.errstate(over="ignore")
    def _alters_zeros(self) -> Mask:
        """Mark the columns in which a zero does not standardise to a zero that counts."""
        zeros = np.zeros(len(self.centre))
        return (self.centre != 0) | np.isnan(self.invalid.blank(zeros[:, None], slice(None))[:, 0])


@np.errstate(over="ignore")
def narrowed(z: Cells) -> Cells:
    """Return standardised cells in float32, unless their products would overflow it."""
    xp = namespace(z)
    if z.dtype == xp.float32:
        return z
    narrow = xp.astype(z, xp.float32)
    return narrow if _is_within(narrow, SAFE) else z


def _is_at_most(values: Cells, limit: float) -> bool:
    """Say whether no value is NaN or above the limit. Not every library's `max` reports NaN."""
    if isinstance(values, np.ndarray):
        return not values.size or bool(values.max() <= limit)
    return bool(namespace(values).all(values <= limit))


def _is_within(z: Cells, limit: float) -> bool:
    if isinstance(z, np.ndarray):
        return _is_at_most(z, limit) and (not z.size or bool(z.min() >= -limit))
    return _is_at_most(abs(z), limit)
