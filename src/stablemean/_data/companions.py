"""The per-row arguments that accompany the data: weights, units and group keys."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stablemean._data import frames, library_of
from stablemean._data.files import ParquetColumns
from stablemean._data.layout import find_column
from stablemean._data.lazy import collected, column_of, in_fixed_order, is_unordered
from stablemean._errors import InputError

MOST_KEYS = 8  # A longer list of words is taken for one key for each row.


def key_columns(X: Any, groups: Any) -> tuple[Any, list[str], list[Any]]:
    """Return the data, and the name and the values or column name of each of its keys.

    Several keys are a list of names or of series, or a table. Other lists have a key for each row.
    """
    X = collected(X)
    if frames.is_frame(groups) and groups.shape[1]:
        columns = [groups[name] for name in frames.names_of(groups)]
        return X, list(map(str, frames.names_of(groups))), columns
    if not (isinstance(groups, list | tuple) and groups and _are_several_keys(X, groups)):
        return X, [], [groups]
    names = [own if isinstance(own, str) else getattr(own, "name", None) for own in groups]
    return X, [str(name or f"key {i}") for i, name in enumerate(names, 1)], list(groups)


def _are_several_keys(X: Any, groups: Sequence[Any]) -> bool:
    if any(
        getattr(own, "ndim", 0) == 1 or library_of(own) == "polars" for own in groups[:MOST_KEYS]
    ):
        return True
    if len(groups) > MOST_KEYS or not all(isinstance(own, str) for own in groups):
        return False
    if stored := ParquetColumns.of(X):
        names: Sequence[Any] = stored.source.names
    elif frames.is_frame(X) or frames.is_lazy_frame(X):
        names = frames.names_of(X)
    else:
        return False
    is_too_short = frames.is_frame(X) and len(groups) != len(X)
    return is_too_short or (set(groups) < set(names) and len(set(groups)) == len(groups))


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
