"""What one pass over the data yields, and the work that it does on each block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._rows.frame import Block, Frame, product
from stablemean._rows.rule import Verdict


class Totals(NamedTuple):
    """Sums per column. Those of blocks of rows add up, and those of blocks of columns line up."""

    weight: Vector  # Of the cells that enter the mean.
    sum: Vector  # Of their standardised values, weighted.
    plain_weight: Vector  # Of all the cells that are not missing.
    plain_sum: Vector  # Of their raw values, weighted.
    missing: Vector

    @np.errstate(invalid="ignore")
    def mean(self, frame: Frame) -> Vector:
        """Return each column's mean in its own units, or NaN if no cell entered it."""
        shift = self.sum / self.weight
        if frame.unit is not None:
            shift *= frame.unit
        return np.add(shift, frame.centre, out=shift)  # type: ignore[arg-type]

    @np.errstate(invalid="ignore")
    def plain_mean(self) -> Vector:
        """Return the mean of all the cells that are not missing."""
        return self.plain_sum / self.plain_weight


class Scan(NamedTuple):
    """The verdict on every row, and the sums over those that were kept."""

    verdict: Verdict
    totals: Totals
    dropped: Index  # The (row, column) of each impossible cell in a kept row.


def total(
    frame: Frame, cells: Matrix, block: Block, columns: slice, kept: Mask, weights: Vector
) -> Matrix:
    """Sum one block. The result's rows are the fields of `Totals`."""
    assert frame.centre is not None
    z = block.z
    both = np.array([weights * kept, weights], dtype=z.dtype)
    sums = np.zeros((len(Totals._fields), z.shape[1]))
    totals = Totals(*sums)
    totals.weight[:], totals.plain_weight[:] = both.sum(axis=1, dtype=np.float64)
    totals.sum[:], totals.plain_sum[:] = product(both, z)
    if block.missing is not None:
        present = np.vstack([both, np.ones_like(both[0])]) @ ~block.missing
        totals.weight[:], totals.plain_weight[:] = present[:2]
        totals.missing[:] = len(z) - present[2]
    if block.impossible is not None:
        totals.weight[:] = both[0] @ (~block.impossible & ~np.isnan(cells))
    with np.errstate(all="ignore"):  # The plain mean is allowed to be infinite.
        if block.impossible is not None or block.clipped:
            counted = ~np.isnan(cells) & (weights > 0)[:, None]
            totals.plain_sum[:] = weights @ np.where(counted, cells, 0)
        else:
            totals.plain_sum[:] *= 1 if frame.unit is None else frame.unit[columns]
            totals.plain_sum[:] += totals.plain_weight * frame.centre[columns]
    return sums


def dropped_cells(block: Block, kept: Mask, rows: slice, columns: slice) -> Index:
    """Locate the impossible cells of a block's kept rows in the whole table."""
    if block.impossible is None:
        return np.empty((0, 2), dtype=np.intp)
    return np.argwhere(block.impossible & kept[:, None]) + np.array([rows.start, columns.start])


def join(verdicts: Sequence[Verdict]) -> Verdict:
    """Line up the verdicts on consecutive blocks of rows."""
    return Verdict(*map(np.concatenate, zip(*verdicts, strict=True)))
