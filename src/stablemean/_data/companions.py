"""The per-row arguments that accompany the data: sample weights and group keys."""

from typing import Any

import numpy as np

from stablemean._arrays import Index, Vector
from stablemean._data import as_rows, frames, library_of
from stablemean._data.files import ParquetColumns
from stablemean._data.layout import find_column
from stablemean._data.lazy import collected, column_of, in_fixed_order, is_unordered
from stablemean._errors import InputError


def detach(X: Any, **companions: Any) -> tuple[Any, ...]:
    """Return the data, and then each companion with its rows in the data's order.

    One that is a column of the table, by name or as a series, is taken out of the data.
    """
    X = collected(X)
    if (
        library_of(X) == "dask"
        and hasattr(X, "index")
        and any(own is not None for own in companions.values())
    ):
        X, companions = _shuffled_together(X, companions)
    for keyword, companion in companions.items():
        X, companions[keyword] = _detach_one(X, _aligned(X, companion, keyword), keyword)
    return X, *companions.values()


def _shuffled_together(X: Any, companions: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Carry the companions through any shuffle of a Dask frame, as columns of it."""
    series = {f" {key} ": own for key, own in companions.items() if library_of(own) == "dask"}
    if not any(map(is_unordered, [X, *series.values()])):
        return X, companions
    for keyword, own in companions.items():
        if not (own is None or isinstance(own, str) or hasattr(own, "npartitions")):
            raise InputError(
                f"After a merge or a sort, Dask's rows have no fixed order, so {keyword} must be a "
                "column of the same frame, by name or as a Dask series."
            )
    frame = in_fixed_order((X.to_frame() if X.ndim == 1 else X).assign(**series))
    rest = column_of(frame, [name for name in frame.columns if name not in series])
    carried = {key.strip(): column_of(frame, key) for key in series}
    return rest[rest.columns[0]] if X.ndim == 1 else rest, companions | carried


def _aligned(X: Any, companion: Any, keyword: str) -> Any:
    """Put a pandas series in the order of the data's labels, as pandas itself would."""
    is_labelled = library_of(X) in ("pandas", "dask") and hasattr(X, "index")
    if not (is_labelled and library_of(companion) == "pandas" and hasattr(companion, "index")):
        return companion
    own, labels = companion.index, X.index.compute() if library_of(X) == "dask" else X.index
    # Dask numbers the rows of each partition anew, so there plain positions are all that is meant.
    is_positional = library_of(X) == "dask" and np.array_equal(own, np.arange(len(own)))
    if own.equals(labels) or (is_positional and not labels.is_unique):
        return companion
    if not (own.is_unique and labels.is_unique and labels.isin(own).all()):
        raise InputError(
            f"{keyword} has another index than the data, which lacks or repeats some labels. "
            "To pair the rows by position, pass its .to_numpy()."
        )
    return companion.reindex(labels)


def _detach_one(X: Any, companion: Any, keyword: str) -> tuple[Any, Any]:
    if isinstance(companion, str):
        return _split_off(X, companion, keyword)
    if frames.is_frame(X) and _is_a_column(companion, X):
        return frames.dropped(X, companion.name), companion
    return X, companion


def _is_a_column(companion: Any, frame: Any) -> bool:
    names, name = frames.names_of(frame), getattr(companion, "name", None)
    is_named = library_of(companion) == library_of(frame) and len(names) > 1 and name in names
    return is_named and bool(companion.equals(frame[name]))


def _split_off(X: Any, wanted: str, keyword: str) -> tuple[Any, Any]:
    """Take a column out by name. A file or a Dask frame is not loaded for it."""
    if stored := ParquetColumns.of(X):
        return stored.split_off(
            stored.source.names[find_column(wanted, stored.source.names, keyword)]
        )
    if (
        library_of(X) == "pandas"
        and wanted in getattr(X, "index", X).names
        and wanted not in getattr(X, "columns", ())
    ):
        return X, X.index.get_level_values(wanted)
    if not (frames.is_frame(X) or frames.is_lazy_frame(X)):
        raise TypeError(f"{keyword}={wanted!r} names a column, but the data is no table.")
    name = frames.names_of(X)[find_column(wanted, frames.names_of(X), keyword)]
    return frames.dropped(X, name), column_of(X, name) if frames.is_lazy_frame(X) else X[name]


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
        raise InputError(f"sample_weight needs one number for each of the {n:,} rows, got {got}.")
    weights = rows.to_numpy()[:, 0].astype(np.float64)
    blank = np.flatnonzero(np.isnan(weights))
    weights[blank] = 0
    if len(wrong := np.flatnonzero((weights < 0) | np.isinf(weights))):
        raise InputError(
            "sample_weight must be finite and at least 0, "
            f"but row {wrong[0]} has {weights[wrong[0]]}."
        )
    if not weights.any():
        raise InputError("sample_weight is missing or 0 in every row: there is nothing to average.")
    return weights / weights.max(), blank
