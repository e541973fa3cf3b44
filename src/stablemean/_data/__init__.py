"""Turn what users pass into `Rows`, and results back into the same kind of thing."""

import os
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from stablemean._backends import Rows
from stablemean._data import arrays, files, frames, lazy
from stablemean._data.layout import Layout, library_of, listing, unwrap
from stablemean._errors import InputError
from stablemean._memory import check_memory

__all__ = ["Dataset", "Layout", "as_rows", "library_of", "listing", "rows_like", "unwrap"]

BYTES_PER_ROW = 48  # Its score, weight, reason and flag, and working copies of those.
BYTES_PER_COLUMN = 160  # Its centre, sums and means, and the leading directions.


class Dataset(NamedTuple):
    """An input that has been recognised. Every function that takes data takes this too."""

    rows: Rows
    layout: Layout


def as_rows(data: Any) -> Dataset:
    """Check the data and view it as rows, without changing it."""
    rows, layout = _recognise(lazy.collected(data))
    n, d = rows.shape
    if not (n and d):
        raise InputError(f"The data is empty: it has no {'columns' if n else 'rows'}.")
    check_memory(
        BYTES_PER_ROW * n + BYTES_PER_COLUMN * d,
        f"the scores and means of {n:,} x {d:,}",
        "Average a random sample of the rows, or split them and average each part.",
    )
    return Dataset(rows, layout)


def _recognise(data: Any) -> tuple[Rows, Layout]:
    library = library_of(data)
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str | os.PathLike | files.ParquetColumns):
        return files.from_path(data)
    if library == "dask":
        return (frames if hasattr(data, "index") else arrays).from_dask(data)
    if library == "pandas":
        return frames.from_pandas(data)
    if library in ("polars", "pyarrow"):
        return frames.from_arrow(data)
    if library == "scipy":
        return arrays.from_sparse(data)
    if library in ("torch", "cupy") or (not library and hasattr(data, "__array_namespace__")):
        return arrays.from_device(data)
    return arrays.from_numpy(data)


def rows_like(data: Any, labels: Sequence[Hashable] | None, width: int) -> Dataset:
    """View data that must have these columns. A frame may have others too, in any order."""
    data = lazy.collected(data)
    if labels is not None and frames.is_frame(data):
        data = frames.select(data, frames.sources_of(labels, frames.names_of(data)))
    elif labels is not None and (stored := files.ParquetColumns.of(data)):
        wanted = dict.fromkeys(map(str, frames.sources_of(labels, stored.names)))
        data = stored._replace(names=list(wanted))
    elif labels is not None and frames.is_lazy_frame(data):
        data = lazy.column_of(
            lazy.in_fixed_order(data), frames.sources_of(labels, list(data.columns))
        )
    found = as_rows(data)
    own = found.layout.labels
    if found.layout.width != width:
        hint = " Pass one row as a table of one row." if found.rows.shape == (width, 1) else ""
        raise InputError(
            f"The mean has {width:,} columns, but these rows {found.layout.width:,}.{hint}"
        )
    if (
        labels is not None
        and own is not None
        and width > 1
        and list(map(str, own)) != list(map(str, labels))
    ):
        raise InputError("These rows must have the mean's column names, in the same order.")
    return found
