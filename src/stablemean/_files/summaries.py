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

_SUM = (
    r"(?:(?:grand|sub|sous)[ -]?)?totals?|totale|totaal|sum|summe|somme|(?:ins)?gesamt\w*|overall"
)
_COUNT = "n|obs|observations"  # These label a row only beside other labels, as N is north too.
STATISTICS: dict[str, Callable[..., Any]] = {
    _SUM: np.nansum,
    "total (?:credit|deposit|in)s?": lambda values, axis: np.fmax(values, 0).sum(axis=axis),
    "total (?:debit|withdrawal|out)s?": lambda values, axis: np.fmin(values, 0).sum(axis=axis),
    "average|avg|mean|mittelwert": np.nanmean,
    "median": np.nanmedian,
    **dict.fromkeys(["count|rows", _COUNT], lambda values, axis: (~np.isnan(values)).sum(axis)),
    "min|minimum": np.nanmin,
    "max|maximum": np.nanmax,
    r"st\w*\.? ?dev\w*|sd": partial(np.nanstd, ddof=1),
}
_STATISTIC = "|".join(names for names in STATISTICS if names != _COUNT)
BARE_LABEL = rf"(?i)^\W*(?:{_STATISTIC})(?:\W*|\s*\(.*\)\W*)$"
LABEL = rf"{BARE_LABEL}|^\W*(?:{_SUM})\b.{{0,30}}$|^.{{1,40}} (?:sub)?total\W*$"
COUNT_LABEL = rf"(?i)^\W*(?:{_COUNT})\W*$"
BALANCE = r"(?i)^(?:(?:opening|closing|beginning|ending) balance|(?:anfangs|end|schluss)saldo)\b"
MOST_CHARGES = 5  # Tax, shipping and the like may follow an invoice's subtotal in this many rows.
MOST_MISSES = 20  # A label that fails to add up this often is a category.
FEWEST_ADDENDS = 5  # One of fewer numbers may be their sum by chance.
ROUGHLY = 0.03  # Beside a label, this is near enough.
TOLERANCE = 1e-3  # Totals are often rounded, or summed before rounding.


def summary_rows(
    grid: Grid, values: Matrix, words: Mapping[str, Index | None]
) -> tuple[list[int], list[str]]:
    """Return the summary rows, and notes. `words` gives a column's rows of text, or None for all.

    A label alone is not enough, as "Total" is a brand and "SD" a state. The row must add up, or
    stand at the table's edge and hold what its label says. One there that adds up needs no label.
    """
    n, labelled = len(values), _matching(grid, words, LABEL)
    if labelled.any():
        beside = np.roll(labelled, 1) | np.roll(labelled, -1)
        labelled |= beside & _matching(
            grid, dict.fromkeys(words, np.flatnonzero(beside)), COUNT_LABEL
        )
    found = _subtotals(values, labelled, _lacks_cells(grid, labelled))
    if found and n - found[0] <= MOST_CHARGES + 1:
        after = np.arange(n) >= found[0]
        found = np.flatnonzero(after).tolist() if _lacks_cells(grid, after)[after].all() else found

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
    if not found:
        ends = {n - 1: values[:-1], 0: values[1:]}
        found = [row for row, others in ends.items() if _is_a_bare_total(values[row], others)][:1]
    balances = _matching(grid, dict.fromkeys(words, np.unique([0, n - 1])), BALANCE)
    found = sorted({*found, *np.flatnonzero(balances).tolist()})
    return (found, notes) if len(found) < n else ([], [])


def _subtotals(values: Matrix, labelled: Mask, lacks_cells: Mask) -> list[int]:
    """Return the labelled rows that add up those since the last such row."""
    found, start = list[int](), 0
    for tried, row in enumerate(np.flatnonzero(labelled).tolist()):
        if len(found) + MOST_MISSES < tried:
            break
        if _adds_up(values[row], values[start:row]).any() and (row - start > 1 or lacks_cells[row]):
            found.append(row)
            start = row + 1
    return found


def _is_a_bare_total(row: Vector, others: Matrix) -> bool:
    """Without a label, most of a row must add up, and from too many numbers for chance."""
    adds = _adds_up(row, others)
    if not adds.any() or 2 * adds.sum() < np.count_nonzero(np.nan_to_num(row)):
        return False
    addends = np.count_nonzero(np.nan_to_num(others[:, adds]), axis=0)
    return bool(addends[addends > 2].sum() >= FEWEST_ADDENDS)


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
def _adds_up(row: Matrix, others: Matrix) -> Mask:
    sums = others.sum(axis=0)
    for j in np.flatnonzero(np.isnan(sums)):
        sums[j] = np.nansum(others[:, j])
    return (np.abs(row - sums) <= TOLERANCE * np.abs(row)) & (row != 0) & np.isfinite(row)
