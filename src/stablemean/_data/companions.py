"""The per-row arguments that accompany the data: sample weights and group keys."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from stablemean._arrays import Index, Vector
from stablemean._data import as_rows, library_of, listing


def detach(X: Any, companion: Any, keyword: str) -> tuple[Any, Any]:
    """If the companion is a column of the table, by name or as a series, take it out of `X`."""
    if companion is None:
        return X, None
    library, named = library_of(X), isinstance(companion, str)
    if library not in ("pandas", "polars", "pyarrow") or not hasattr(X, "columns"):
        if named:
            raise TypeError(
                f"{keyword}={companion!r} names a column, but the data is no table in memory."
            )
        return X, companion
    names = X.column_names if library == "pyarrow" else list(X.columns)
    if named:
        if companion not in names:
            known = listing([repr(name) for name in names])
            raise ValueError(f"{keyword}={companion!r} is not a column. The columns are {known}.")
        name, companion = companion, X[companion]
    else:
        name = getattr(companion, "name", None)
        if library == library_of(companion) == "pandas" and not companion.index.equals(X.index):
            raise ValueError(f"{keyword} has another index than the data. Use .reindex(X.index).")
        same_kind = library_of(companion) == library
        if not (same_kind and name in names and companion.equals(X[name])) or len(names) == 1:
            return X, companion
    if library == "pandas":
        return X.drop(columns=name), companion
    return X.select([other for other in names if other != name]), companion


def as_weights(sample_weight: Any, n: int) -> Vector | None:
    """Check the weights, and scale them to at most 1 so that no sum overflows."""
    if sample_weight is None:
        return None
    try:
        rows, layout = as_rows(sample_weight)
    except (TypeError, ValueError) as error:
        raise type(error)(f"sample_weight: {error}") from None
    if rows.shape != (n, 1):
        got = rows.shape[: 1 if layout.scalar else 2]
        raise ValueError(f"sample_weight needs one number for each of the {n:,} rows, got {got}.")
    weights = rows.survey(lambda cells, _: cells[:, 0].astype(np.float64))[0]
    if len(wrong := np.flatnonzero(~((weights >= 0) & np.isfinite(weights)))):
        raise ValueError(
            "sample_weight must be finite and at least 0, "
            f"but row {wrong[0]} has {weights[wrong[0]]}."
        )
    if not weights.any():
        raise ValueError("sample_weight is 0 in every row, so there is nothing to average.")
    return weights / weights.max()


def as_groups(groups: Any, n: int) -> dict[Hashable, Index]:
    """Return each key's rows: sorted by key, with the missing keys last as None."""
    if library_of(groups) == "dask":
        groups = groups.compute()
    flat = len(getattr(groups, "shape", (0,))) == 1
    if not (flat and hasattr(groups, "__len__")) or isinstance(groups, dict | set):
        raise TypeError("groups must be one key for each row, or the name of a table's column.")
    if len(groups) != n:
        raise ValueError(f"groups needs one key for each of the {n:,} rows, got {len(groups):,}.")
    if isinstance(groups, np.ndarray) and groups.dtype.kind in "Mm":
        groups = list(groups)  # tolist() would turn nanoseconds into integers.
    for convert in ("to_pylist", "to_list", "tolist"):
        if hasattr(groups, convert):
            groups = getattr(groups, convert)()
    seen: dict[Hashable, int] = {}
    codes = np.array([seen.setdefault(key, len(seen)) for key in groups])
    keys: list[Any] = [key for key in seen if not _is_missing(key)]
    try:
        keys.sort()
    except TypeError:
        keys.sort(key=str)
    ranks = np.full(len(seen), len(keys))
    ranks[[seen[key] for key in keys]] = np.arange(len(keys))
    codes = ranks[codes]
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip([*keys, None], members, strict=False))


def _is_missing(key: Any) -> bool:
    # pandas' NA refuses to be compared, and NaN and NaT differ from themselves.
    return key is None or type(key).__name__ == "NAType" or bool(key != key)
