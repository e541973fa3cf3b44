"""Steps 1 and 2 for a large sparse matrix, from its stored entries alone.

Sorting its columns as if they were dense would cost far more than all the rest.
"""

from typing import Any

import numpy as np

from stablemean._arrays import Mask, Vector
from stablemean._backends import Rows
from stablemean._backends.tiled import SETTLED_CELLS

THICK_SHARE = 0.5  # A column that is emptier than this has its median at zero.


def entries_of(rows: Rows) -> Any | None:
    """Return the CSR array of a sparse back end that is too large to survey, or else None."""
    values = getattr(rows, "values", None)
    large = rows.shape[0] * rows.shape[1] > SETTLED_CELLS
    return values if large and hasattr(values, "indptr") else None


def row_peaks(entries: Any, centre: Vector | None = None) -> Vector:
    """Return each row's largest finite distance from the centre, among its stored entries."""
    sizes = entries.copy()
    sizes.data = np.abs(entries.data - (0 if centre is None else centre[entries.indices]))
    np.nan_to_num(sizes.data, copy=False, posinf=0)
    return sizes.max(axis=1).toarray().ravel()


def infinite_rows(entries: Any) -> Mask:
    """Mark the rows that hold an infinite value."""
    rows = np.searchsorted(entries.indptr, np.flatnonzero(np.isinf(entries.data)), side="right") - 1
    return np.isin(np.arange(entries.shape[0]), rows)


def thin_quartiles(entries: Any) -> tuple[Vector, Any, Mask]:
    """Return each column's size and untied count about 0, and where the median may not be 0."""
    d, finite = entries.shape[1], np.isfinite(entries.data)
    columns, sizes = entries.indices[finite], np.abs(entries.data[finite])
    untied = np.bincount(columns, minlength=d)
    ordered = np.r_[0, sizes[np.lexsort((sizes, columns))]]
    size = np.where(untied > 0, ordered[np.cumsum(untied) - untied // 4], 0)
    return size, untied, np.bincount(entries.indices, minlength=d) >= THICK_SHARE * entries.shape[0]
