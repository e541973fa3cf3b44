"""Find the rows of a table that sum up other rows."""

import numpy as np
import pyarrow.compute as pc

from stablemean._arrays import Index, Matrix
from stablemean._tables.table import Column

LABEL = (
    r"(?i)^\W*(?:(?:(?:grand|sub|sous)[ -]?)?totals?|totale|totaal|sum|summe|somme|gesamt\w*|"
    r"average|avg|mean|median|count|rows|overall)\b[\w ():]{0,20}$|^.{1,40} (?:sub)?total\W*$"
)
EDGE_ROWS = 4  # Totals, averages and counts stack up this deep below a table.
FEWEST_ADDENDS = 5  # One of fewer numbers may be their sum by chance.
TOLERANCE = 1e-3  # Totals are often rounded, or summed before rounding.


def labelled_rows(cells: Column) -> Index:
    """Return the rows whose cell says "Total" or the like."""
    return np.flatnonzero(np.asarray(pc.match_substring_regex(cells, LABEL)))


def summary_rows(values: Matrix, labelled: Index, sparse: Index) -> list[int]:
    """Return the summary rows, given those with a label, and of these the ones with blank cells.

    A label alone is not enough, as "Total" is a brand too: the row must add up, or lie at the
    table's edge and lack what the other rows have. Without a label, the last row must add up.
    """
    n, found, start = len(values), [], 0
    finite = np.where(np.isfinite(values), values, 0) if len(labelled) else values
    for row in labelled.tolist():
        if _adds_up(values[row], finite[start:row]).any() and (row - start > 1 or row in sparse):
            found.append(row)
            start = row + 1
    for row in labelled[(labelled == 0) | (labelled >= n - EDGE_ROWS)].tolist():
        others = np.delete(finite, [*found, *labelled[labelled >= n - EDGE_ROWS], row], axis=0)
        if row not in found and (row in sparse or _adds_up(values[row], others).any()):
            found.append(row)
    if not found and n > FEWEST_ADDENDS:
        adds = _adds_up(values[-1], values[:-1])
        if 2 * adds.sum() >= max(np.count_nonzero(np.nan_to_num(values[-1])), 1):
            addends = np.count_nonzero(np.nan_to_num(values[:-1, adds]), axis=0)
            found += [n - 1] * bool(addends.max() >= FEWEST_ADDENDS)
    return sorted(found)


@np.errstate(all="ignore")
def _adds_up(row: Matrix, others: Matrix) -> np.ndarray:
    sums = others.sum(axis=0)
    for j in np.flatnonzero(np.isnan(sums)):
        sums[j] = np.nansum(others[:, j])
    return (np.abs(row - sums) <= TOLERANCE * np.abs(row)) & (row != 0) & np.isfinite(row)
