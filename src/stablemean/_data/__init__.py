"""Turn what users pass into `Rows`, and results back into the same kind of thing."""

import os
from typing import Any

from stablemean._backends import Rows
from stablemean._data import arrays, frames
from stablemean._data.layout import Layout, library_of, listing, unwrap
from stablemean._memory import check_memory

__all__ = ["Layout", "as_rows", "library_of", "listing", "unwrap"]

BYTES_PER_ROW = 48  # Its score, weight, reason and flag, and working copies of those.
BYTES_PER_COLUMN = 160  # Its centre, sums and means, and the leading directions.


def as_rows(data: Any) -> tuple[Rows, Layout]:
    """Check the data and view it as rows, without changing it."""
    library = library_of(data)
    if isinstance(data, str | os.PathLike):
        from stablemean._data.files import from_path

        rows, layout = from_path(data)
    elif library == "dask":
        rows, layout = (
            frames if hasattr(data, "map_partitions") and hasattr(data, "index") else arrays
        ).from_dask(data)
    elif library == "pandas":
        rows, layout = frames.from_pandas(data)
    elif library in ("polars", "pyarrow"):
        rows, layout = frames.from_arrow(data)
    elif library == "scipy":
        rows, layout = arrays.from_sparse(data)
    elif library == "torch" or (not library and hasattr(data, "__array_namespace__")):
        rows, layout = arrays.from_device(data)
    else:
        rows, layout = arrays.from_numpy(data)
    n, d = rows.shape
    if not (n and d):
        raise ValueError(f"The data is empty: it has no {'columns' if n else 'rows'}.")
    check_memory(
        BYTES_PER_ROW * n + BYTES_PER_COLUMN * d,
        f"the scores and means of {n:,} x {d:,}",
        "Average a random sample of the rows, or split them and average each part.",
    )
    return rows, layout
