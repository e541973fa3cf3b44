"""Find the rows of a table that sum up other rows."""

from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc

from stablemean._arrays import Index, Mask, Matrix
from stablemean._files.numbers import pick
from stablemean._files.table import Grid

_SUM = r"(?:(?:grand|sub|sous)[ -]?)?totals?|totale|totaal|sum|summe|somme|gesamt\w*|overall"
_STATISTIC = (
    r"average|avg|mean|median|count|rows|min|max|m[ia][nx]imum|st\w*\.? ?dev\w*|sd|mittelwert"
)
BARE_LABEL = rf"(?i)^\W*(?:{_SUM}|{_STATISTIC})(?:\W*|\s*\(.*\)\W*)$"
LABEL = rf"{BARE_LABEL}|^\W*(?:{_SUM})\b.{{0,30}}$|^.{{1,40}} (?:sub)?total\W*$"
MOST_MISSES = 20  # A label that fails to add up this often is a category.
FEWEST_ADDENDS = 5  # One of fewer numbers may be their sum by chance.
TOLERANCE = 1e-3  # Totals are often rounded, or summed before rounding.


def summary_rows(grid: Grid, values: Matrix, words: Mapping[str, Index | None]) -> list[int]:
    """Return the summary rows. `words` gives each column's rows that hold text, or None for all.

    A label alone is not enough, as "Total" is a brand and "Average" a grade. The row must add up,
    or stand at the table's edge and either lack cells or have another summary beside it. Without a
    label, the last row must add up.
    """
    n, found, start = len(values), list[int](), 0
    labelled = _matching(grid, words, LABEL)
    bare = _matching(grid, dict.fromkeys(words, np.flatnonzero(labelled)), BARE_LABEL)
    sparse = _lacks_cells(grid, labelled)
    for tried, row in enumerate(np.flatnonzero(labelled).tolist()):
        if len(found) + MOST_MISSES < tried:
            break
        if _adds_up(values[row], values[start:row]).any() and (row - start > 1 or sparse[row]):
            found.append(row)
            start = row + 1

    foot = np.logical_and.accumulate(labelled[::-1])[::-1]
    edge = foot | (labelled & (np.arange(n) == 0))
    is_category = (bare & ~edge).sum() > len(found)
    for row in np.setdiff1d(np.flatnonzero(edge), found).tolist():
        set_apart = sparse[row] or (foot[row] and foot.sum() > 1)
        if (bare[row] and set_apart and not is_category) or _adds_up(
            values[row], values[~labelled]
        ).any():
            found.append(row)
    if not found and n > FEWEST_ADDENDS:
        adds = _adds_up(values[-1], values[:-1])
        if 2 * adds.sum() >= max(np.count_nonzero(np.nan_to_num(values[-1])), 1):
            addends = np.count_nonzero(np.nan_to_num(values[:-1, adds]), axis=0)
            found += [n - 1] * bool(addends.max() >= FEWEST_ADDENDS)
    return sorted(found) if len(found) < n else []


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
