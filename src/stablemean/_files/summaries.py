"""Find the rows of a table that sum up other rows."""

import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._files.numbers import pick
from stablemean._files.table import Grid

_SUM = r"(?:(?:grand|sub|sous)[ -]?)?totals?|totale|totaal|sum|summe|somme|gesamt\w*|overall"
STATISTICS: dict[str, Callable[..., Any]] = {
    _SUM: np.nansum,
    "average|avg|mean|mittelwert": np.nanmean,
    "median": np.nanmedian,
    "count|rows": lambda values, axis: (~np.isnan(values)).sum(axis=axis),
    "min|minimum": np.nanmin,
    "max|maximum": np.nanmax,
    r"st\w*\.? ?dev\w*|sd": partial(np.nanstd, ddof=1),
}
_STATISTIC = "|".join(STATISTICS)
BARE_LABEL = rf"(?i)^\W*(?:{_STATISTIC})(?:\W*|\s*\(.*\)\W*)$"
LABEL = rf"{BARE_LABEL}|^\W*(?:{_SUM})\b.{{0,30}}$|^.{{1,40}} (?:sub)?total\W*$"
MOST_MISSES = 20  # A label that fails to add up this often is a category.
FEWEST_ADDENDS = 5  # One of fewer numbers may be their sum by chance.
ROUGHLY = 0.03  # Beside a label, this is near enough.
TOLERANCE = 1e-3  # Totals are often rounded, or summed before rounding.


def summary_rows(
    grid: Grid, values: Matrix, words: Mapping[str, Index | None]
) -> tuple[list[int], list[str]]:
    """Return the summary rows, and notes. `words` gives a column's rows of text, or None for all.

    A label alone is not enough, as "Total" is a brand and "SD" a state. The row must add up, or
    stand at the table's edge and hold what its label says. Without a label, the last must add up.
    """
    n, found, start = len(values), list[int](), 0
    labelled = _matching(grid, words, LABEL)
    sparse = _lacks_cells(grid, labelled)
    for tried, row in enumerate(np.flatnonzero(labelled).tolist()):
        if len(found) + MOST_MISSES < tried:
            break
        if _adds_up(values[row], values[start:row]).any() and (row - start > 1 or sparse[row]):
            found.append(row)
            start = row + 1

    edge = np.logical_and.accumulate(labelled[::-1])[::-1] | np.logical_and.accumulate(labelled)
    is_category, notes = (labelled & ~edge).sum() > len(found), list[str]()
    for row in np.setdiff1d(np.flatnonzero(edge), found)[:MOST_MISSES].tolist():
        label, others = " ".join(grid.row(row)), values[~labelled]
        if _adds_up(values[row], others).any() or (
            not is_category and _is_as_labelled(label, values[row], others)
        ):
            found.append(row)
        elif re.search(rf"(?i)\b(?:{_SUM})\b", label) and not is_category:
            notes.append(f"Line {grid.lines[row]} says total but sums nothing up, so it counts.")
    if not found and n > FEWEST_ADDENDS:
        adds = _adds_up(values[-1], values[:-1])
        if 2 * adds.sum() >= max(np.count_nonzero(np.nan_to_num(values[-1])), 1):
            addends = np.count_nonzero(np.nan_to_num(values[:-1, adds]), axis=0)
            found += [n - 1] * bool(addends.max() >= FEWEST_ADDENDS)
    return (sorted(found), notes) if len(found) < n else ([], [])


def _is_as_labelled(label: str, row: Vector, others: Matrix) -> bool:
    """Say whether most of a row's numbers are the statistic that it names, as far as rounding goes.

    A total may be the mean of a column of rates, and may include a little that is not listed.
    """
    filled = ~np.isnan(row) & ~np.isnan(others).all(axis=0)
    row, others, fits = row[filled], others[:, filled], np.zeros(filled.sum(), dtype=bool)
    rounding = np.where(row % 1 == 0, 0.5, 0.05) * (np.abs(row) >= 1)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for names, statistic in STATISTICS.items():
            if re.search(rf"(?i)\b(?:{names})\b", label):
                fits |= np.abs(row - statistic(others, axis=0)) <= rounding + ROUGHLY * np.abs(row)
    is_rate = (np.nanmin(others, axis=0, initial=np.inf) <= row) & (
        row <= np.nanmax(others, axis=0, initial=-np.inf)
    )
    return bool(fits.any() and 2 * (fits | is_rate).sum() > len(row))


def _matching(grid: Grid, words: Mapping[str, Index | None], pattern: str) -> Mask:
    matching = np.zeros(len(grid.lines), dtype=bool)
    for name, rows in words.items():
        if rows is not None and not len(rows):
            continue
        cells = grid.cells[grid.places[name]]
        found = pc.match_substring_regex(cells if rows is None else pick(cells, rows), pattern)
        matching[slice(None) if rows is None else rows] |= np.asarray(found, dtype=bool)
    return matching


def _lacks_cells(grid: Grid, rows: Mask) -> Mask:
    """Mark those of these rows that leave blank a column which all other rows fill."""
    lacking = np.zeros(len(rows), dtype=bool)
    for column in grid.cells if rows.any() else ():
        blank = np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not (blank & ~rows).any():
            lacking |= blank
    return lacking


@np.errstate(all="ignore")
def _adds_up(row: Matrix, others: Matrix) -> np.ndarray:
    sums = others.sum(axis=0)
    for j in np.flatnonzero(np.isnan(sums)):
        sums[j] = np.nansum(others[:, j])
    return (np.abs(row - sums) <= TOLERANCE * np.abs(row)) & (row != 0) & np.isfinite(row)
