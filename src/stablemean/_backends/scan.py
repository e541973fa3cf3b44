"""What one pass over the data yields, and the work that it does on each block."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Vector
from stablemean._backends.blocks import Cells, host, namespace, pick, product
from stablemean._backends.frame import Block, Frame
from stablemean._backends.rule import Verdict

SKEW_CELLS = 2**24  # Larger inputs skip the third moments, which cost a sixth of a pass.


class Totals(NamedTuple):
    """Weighted sums per column. One number may stand for all the columns."""

    weight: Any  # Of the cells that enter the mean,
    sum: Vector  # their standardised values,
    squares: Vector  # the squares of those,
    cubes: Any  # and the cubes, or NaN if they were skipped.
    plain_weight: Any  # Of all the cells that are not missing,
    plain_sum: Vector  # and their raw values.
    missing: Any

    @np.errstate(invalid="ignore")
    def mean(self, frame: Frame) -> Vector:
        """Return each column's mean in its own units, or NaN if no cell entered it."""
        shift = np.divide(self.sum, self.weight, dtype=np.float64)
        if frame.unit is not None:
            shift *= frame.unit
        return np.add(shift, frame.centre, out=shift)  # type: ignore[arg-type]

    @np.errstate(invalid="ignore")
    def plain_mean(self) -> Vector:
        """Return the mean of all the cells that are not missing."""
        return self.plain_sum / self.plain_weight

    @np.errstate(all="ignore")
    def plus(self, other: "Totals") -> "Totals":
        """Add the totals of other rows."""
        return Totals(*(np.add(a, b, dtype=np.float64) for a, b in zip(self, other, strict=True)))


class Scan(NamedTuple):
    """The verdict on every row, and the sums over those that were kept."""

    verdict: Verdict
    totals: Totals
    dropped: Index  # The (row, column) of each impossible cell in a kept row.


@np.errstate(all="ignore")  # The plain mean is allowed to be infinite.
def total(
    frame: Frame,
    cells: Cells,
    block: Block,
    squares: Cells,
    columns: slice,
    weights: tuple[Vector, Vector],
    skew: bool,
) -> Totals:
    """Sum one block, given the weights of its rows in the mean and in the plain mean."""
    assert frame.centre is not None
    z, (kept, every), xp = block.z, weights, namespace(cells)
    weight, plain_weight, missing = kept.sum(), every.sum(), np.float64(0)
    if block.missing is not None:
        present = product([kept, every, np.ones(len(kept))], xp.astype(~block.missing, z.dtype))
        weight, plain_weight, missing = present[0], present[1], len(kept) - present[2]
    first, plain = product(weights, z)
    if block.impossible is not None:
        weight = product([kept], xp.astype(~block.impossible & ~xp.isnan(cells), z.dtype))[0]
    if block.impossible is not None or block.clipped:
        raw = xp.astype(cells, xp.float64)
        raw[xp.isnan(raw)] = 0
        counted = np.flatnonzero(every)  # An infinite row without weight must not make a NaN.
        plain = product([every[counted]], raw if every.all() else pick(raw, counted))[0]
    else:
        plain = np.multiply(plain, 1 if frame.unit is None else frame.unit[columns], dtype=float)
        plain += np.multiply(plain_weight, frame.centre[columns], dtype=float)
    cubes = product([kept], squares * z)[0] if skew else np.float64(np.nan)
    return Totals(weight, first, product([kept], squares)[0], cubes, plain_weight, plain, missing)


def line_up(parts: Sequence[Totals]) -> Totals:
    """Join the totals of consecutive blocks of columns."""

    def joined(fields: Sequence[Any]) -> Any:
        if not any(np.ndim(field) for field in fields):
            return fields[0]
        pairs = zip(fields, parts, strict=True)
        return np.concatenate([np.broadcast_to(field, part.sum.shape) for field, part in pairs])

    return Totals(*map(joined, zip(*parts, strict=True)))


def dropped_cells(block: Block, kept: Mask, rows: slice, columns: slice) -> Index:
    """Locate the impossible cells of a block's kept rows in the whole table."""
    if block.impossible is None:
        return np.empty((0, 2), dtype=np.intp)
    return np.argwhere(host(block.impossible) & kept[:, None]) + np.array(
        [rows.start, columns.start]
    )


def join(verdicts: Sequence[Verdict]) -> Verdict:
    """Line up the verdicts on consecutive blocks of rows."""
    return Verdict(*map(np.concatenate, zip(*verdicts, strict=True)))
