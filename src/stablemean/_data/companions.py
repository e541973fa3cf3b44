"""The per-row arguments that accompany the data: sample weights and group keys."""

from typing import Any

import numpy as np

from stablemean._arrays import Index, Vector
from stablemean._data import as_rows, frames, library_of
from stablemean._data.files import ParquetColumns
from stablemean._data.layout import find_column


def detach(X: Any, companion: Any, keyword: str) -> tuple[Any, Any]:
    """If the companion is a column of the table, by name or as a series, take it out of `X`."""
    are_pandas = library_of(companion) == library_of(X) == "pandas" and hasattr(companion, "index")
    if are_pandas and not companion.index.equals(X.index):
        raise ValueError(f"{keyword} has another index than the data. Use .reindex(X.index).")
    if not frames.is_frame(X):
        return (
            _detach_unread(X, companion, keyword) if isinstance(companion, str) else (X, companion)
        )
    names, name = frames.names_of(X), getattr(companion, "name", None)
    if isinstance(companion, str):
        name = names[find_column(companion, names, keyword)]
        companion = X[name]
    elif not (
        library_of(companion) == library_of(X) and name in names and len(names) > 1
    ) or not companion.equals(X[name]):
        return X, companion
    return frames.select(X, [other for other in names if other != name]), companion


def _detach_unread(X: Any, wanted: str, keyword: str) -> tuple[Any, Any]:
    """Take a column from a Parquet file or a Dask frame, and leave the others unread."""
    if stored := ParquetColumns.of(X):
        return stored.split_off(stored.names[find_column(wanted, stored.names, keyword)])
    if frames.is_lazy_frame(X):
        name = X.columns[find_column(wanted, list(X.columns), keyword)]
        return X.drop(columns=[name]), X[name]
    raise TypeError(f"{keyword}={wanted!r} names a column, but the data is no table.")


def as_weights(sample_weight: Any, n: int) -> tuple[Vector | None, Index]:
    """Check the weights, and scale them to at most 1 so that no sum overflows.

    Return also the rows whose weight is missing, which count for nothing.
    """
    if sample_weight is None:
        return None, np.empty(0, dtype=np.intp)
    try:
        rows, layout = as_rows(sample_weight)
    except (TypeError, ValueError) as error:
        raise type(error)(f"sample_weight: {error}") from None
    if rows.shape != (n, 1):
        got = rows.shape[: 1 if layout.scalar else 2]
        raise ValueError(f"sample_weight needs one number for each of the {n:,} rows, got {got}.")
    weights = rows.to_numpy()[:, 0].astype(np.float64)
    blank = np.flatnonzero(np.isnan(weights))
    weights[blank] = 0
    if len(wrong := np.flatnonzero((weights < 0) | np.isinf(weights))):
        raise ValueError(
            "sample_weight must be finite and at least 0, "
            f"but row {wrong[0]} has {weights[wrong[0]]}."
        )
    if not weights.any():
        raise ValueError("sample_weight is missing or 0 in every row: there is nothing to average.")
    return weights / weights.max(), blank
