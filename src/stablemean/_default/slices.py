"""The default on many short series at once, each of which is a data set of its own."""

import numpy as np

from stablemean._arrays import Mask, Matrix, Vector, at_ranks
from stablemean._backends import ArrayRows
from stablemean._checks import generator
from stablemean._default import codes
from stablemean._default.cells import CellTest
from stablemean._default.scaling import describe_columns
from stablemean._default.settings import Settings, budget_of
from stablemean._default.tail_test import COLUMN_MARGIN, FEW_VALUES, GAUSSIAN_TAIL, VOID


@np.errstate(all="ignore")
def means_of_series(values: Matrix, settings: Settings) -> Vector:
    """Return the mean of what is left of each row of `values`, which is used up."""
    values.sort(axis=1)
    n = values.shape[1]
    has_gaps = bool(np.isnan(values[:, -1]).any())
    present = n - np.isnan(values).sum(axis=1) if has_gaps else np.full(len(values), n)
    centre = at_ranks(values, present // 2 if has_gaps else n // 2)
    offsets = values - centre[:, None]
    if has_gaps:
        np.copyto(offsets, 0, where=np.isnan(values))
    means = centre + offsets @ np.ones(n, offsets.dtype) / present

    is_suspect = _might_lose_cells(offsets, settings.contamination)
    # Among values of one sign and size, none stands clear as a code must.
    varied = np.flatnonzero(
        ~is_suspect & ~(values[:, -1] < codes.CLEAR * values[:, 0]) & (present > 0)
    )
    if len(varied):
        is_suspect[varied] = codes.might_hold_codes(values[varied], present[varied])
    if is_suspect.any():
        means[is_suspect] = _cleaned_means(values[is_suspect], settings)
    return means


def _might_lose_cells(offsets: Matrix, contamination: float) -> Mask:
    """Mark the series whose largest offset is as far out as any cut must be. It uses them up.

    That is a margin of Gaussian tail scales of what the budget leaves, or a void past any minority.
    """
    squares, n = np.square(offsets, out=offsets), offsets.shape[1]
    squares.sort(axis=1)
    margin = COLUMN_MARGIN * GAUSSIAN_TAIL * (1 + FEW_VALUES / n)
    found = np.zeros(len(squares), dtype=bool)
    for left, least in [(n - budget_of(contamination, n), margin), (n // 2 + 1, VOID)]:
        bound = squares @ ((np.arange(n) < left) * least**2 / max(left, 1)).astype(squares.dtype)
        found |= ~((squares[:, -1] < bound) & np.isfinite(squares[:, -1]))
    return found


def _cleaned_means(values: Matrix, settings: Settings) -> Vector:
    rows, n = ArrayRows(values.T), values.shape[1]
    columns, invalid = describe_columns(rows, settings, generator(None))
    test = CellTest.of(columns, invalid, settings, shared=False, counts=None)
    far = test.run(rows, test.is_worth_testing(n), np.ones(n, dtype=bool))
    offsets = np.subtract(invalid.blank(values, slice(None)), columns.centre[:, None], dtype=float)
    stays = np.abs(offsets) <= np.where(far.found, far.cutoff, np.inf)[:, None]
    count = np.count_nonzero(stays, axis=1)
    offsets /= count[:, None]  # First, lest the sum overflow.
    return np.where(count > 0, columns.centre + np.where(stays, offsets, 0).sum(axis=1), np.nan)
