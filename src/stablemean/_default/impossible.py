"""Step 1 of the default: values that cannot be right, from what is known of people's data.

Only these may exceed the budget. They are infinite, a code for "no value", or beyond a wide void
in the magnitudes of their column or of the rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Mask, Matrix, Vector, ratio
from stablemean._backends import Rows, Screen
from stablemean._default import thin
from stablemean._default.order import SortedColumns

VOID = 50  # One value this many times larger than all below it is an error, not a tail.
WIDEST_VOID = 1e4  # Many different values could be a natural group, and need up to this factor.
CODES = (-9, -99, -999, -9999, -99999, 9999, 99999, 999999)  # What people type for "no value".
LEAST_POSITIVE_CODE = min(code for code in CODES if code > 0)
CODE_CLEARANCE = 3  # A code is this many times larger than its column's own values.
CODE_QUANTILE = 0.99  # A negative code is compared with this, so that one slip cannot hide it.


class _Findings(NamedTuple):
    limit: Vector  # Per column, the magnitude below its void, or infinity.
    largest: float  # The largest magnitude that is not beyond a void.
    codes: Mask  # Which of `CODES` each column uses.
    typical: Vector  # Per column, the magnitude that its cells are compared with across a row.
    peaks: Vector  # Per row, the largest such ratio.
    infinite: bool


def screen(rows: Rows, counts: Vector, allowance: float, shared: bool) -> tuple[Screen, Mask]:
    """Find what cannot be right. Return the screen, and the rows that it condemns.

    Rows go with their impossible cells, unless that would take more than `allowance` of them.
    """
    n, d = rows.shape
    if shared and (entries := thin.entries_of(rows)) is not None:
        peaks = thin.row_peaks(entries)
        void = VOID * _void(_at_least_one(peaks)[:, None])[0]
        return Screen(row_limit=np.full(d, void)), (peaks > void) | thin.infinite_rows(entries)
    if all(rows.survey(lambda cells, _: cells.min() > CODES[0] and cells.max() < VOID)):
        return Screen(), np.zeros(n, dtype=bool)  # As for most embeddings and model updates.
    blocks = rows.survey(lambda cells, _: _inspect(cells, shared))
    limit = VOID * np.concatenate([block.limit for block in blocks])
    if shared:  # In one space, no magnitude is impossible that some other column reaches.
        limit = np.maximum(limit, max(block.largest for block in blocks))
    uses = np.concatenate([block.codes for block in blocks], axis=1)
    row_void = VOID * _void(np.max([block.peaks for block in blocks], axis=0)[:, None])[0]
    found = Screen(
        limit=limit if np.isfinite(limit).any() else None,
        codes=tuple(np.where(on, c, np.nan) for c, on in zip(CODES, uses, strict=True) if on.any()),
    )
    if np.isfinite(row_void):
        found = replace(found, row_limit=row_void * np.concatenate([b.typical for b in blocks]))
    elif not found.active and not any(block.infinite for block in blocks):
        return replace(found, condemns=allowance > 0), np.zeros(n, dtype=bool)

    def tally(cells: Matrix, columns: slice) -> Vector:
        return found.impossible(cells, columns).sum(axis=1) + d * found.spoilt(cells, columns)

    impossible = np.sum(rows.survey(tally), axis=0)
    lost, touched = impossible >= d, impossible > 0
    condemns = bool(counts @ (touched & ~lost) <= allowance * counts.sum())
    return replace(found, condemns=condemns), touched if condemns else lost


def _inspect(cells: Matrix, shared: bool) -> _Findings:
    width = cells.shape[1]
    limit, codes = np.full(width, np.inf), np.zeros((len(CODES), width), dtype=bool)
    lowest, highest = cells.min(), cells.max()
    sizes, infinite = np.abs(cells), False
    if not (np.isfinite(lowest) and np.isfinite(highest)):
        infinite = bool(np.isinf(sizes).any())
        np.putmask(sizes, ~np.isfinite(sizes), 0)
    largest = float(sizes.max())
    if largest > VOID:
        top = sizes.max(axis=0)
        gappy = (top > VOID) & (2 * np.count_nonzero(sizes < top / VOID, axis=0) > len(sizes) // 2)
        if gappy.any():
            limit[gappy] = _void(_at_least_one(np.abs(_filled(cells[:, gappy]))))
            largest = float(np.minimum(top, limit).max())
    if not (lowest > CODES[0] and highest < LEAST_POSITIVE_CODE):
        nines = np.flatnonzero((cells <= CODES[0]) | (cells >= LEAST_POSITIVE_CODE))
        rows, columns = np.divmod(nines, width)
        if len(coded := np.unique(columns[np.isin(cells[rows, columns], CODES)])):
            codes[:, coded] = _codes(cells[:, coded])

    typical, peaks = np.broadcast_to(1.0, width), _at_least_one(sizes.max(axis=1))
    if not shared:
        sizes = _at_least_one(sizes)
        typical = np.maximum(SortedColumns(np.where(sizes > 0, sizes, np.nan)).median, 1)
        peaks = (sizes / typical).max(axis=1)
    return _Findings(limit, largest, codes, typical, peaks, infinite)


def _void(sizes: Matrix) -> Vector:
    """Per column, the largest magnitude below the first wide gap in its upper half, or infinity."""
    n = len(sizes)
    upper = np.sort(sizes, axis=0)[n // 2 :].astype(np.float64)
    below, above = upper[:-1], upper[1:]
    gaps = ratio(above, below)
    if not (gaps > VOID).any():
        return np.full(sizes.shape[1], np.inf)
    kinds = np.cumsum((above > below)[::-1], axis=0)[::-1]  # Distinct values above each gap.
    count = np.arange(len(above), 0, -1)[:, None]  # Cells above each gap.
    needed = np.minimum(VOID * np.maximum(kinds, 1) ** 2, WIDEST_VOID)
    wide = gaps > np.where(count > 1 + n / 5, WIDEST_VOID, needed)  # So could over a fifth.
    wide &= count <= VOID * (np.count_nonzero(sizes, axis=0) - count)  # A stray value is no base.
    return np.where(wide, below, np.inf).min(axis=0)


def _codes(cells: Matrix) -> Mask:
    """Say which codes occur in each column and lie well clear of its other values."""
    nines = np.isin(cells, CODES)
    rest = _filled(np.where(nines, np.nan, cells))
    usual, top = np.quantile(np.abs(rest).astype(np.float64), [CODE_QUANTILE, 1], axis=0)
    codes = np.array(CODES)[:, None]
    clear = (np.abs(codes) / CODE_CLEARANCE > np.where(codes < 0, usual, top)) & (top > 0)
    clear |= (codes < 0) & (rest >= 0).all(axis=0)
    present = np.array([(cells == code).any(axis=0) for code in CODES])
    return present & clear & (np.isfinite(cells) & ~nines).any(axis=0)


def _at_least_one(sizes: Matrix) -> Matrix:
    """Raise small magnitudes to 1, or a probability of 1 would be a void above one of 1e-9."""
    return np.maximum(sizes, sizes > 0)


def _filled(cells: Matrix) -> Matrix:
    finite = np.isfinite(cells)
    if finite.all():
        return cells
    return np.where(finite, cells, SortedColumns(np.where(finite, cells, np.nan)).median)
