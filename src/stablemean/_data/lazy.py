"""Tables that are computed on demand, and may give their rows in another order each time."""

import re
from operator import itemgetter
from typing import Any

from stablemean._data.layout import library_of
from stablemean._errors import InputError

# Dask's shuffles through the disk or between workers gather rows as they happen to arrive.
UNORDERED_TASK = re.compile(
    r"zpartd|diskshuffle|shuffle-?p2p|p2p-?shuffle|shuffle-barrier|hashjoinp2p"
)


def collected(data: Any) -> Any:
    """Run a Polars lazy frame, a DuckDB relation or another Arrow stream, and only once."""
    library = library_of(data)
    if library == "polars" and type(data).__name__ == "LazyFrame":
        return data.collect()
    is_stream = hasattr(type(data), "__arrow_c_stream__")
    if is_stream and (not library or (library == "pyarrow" and hasattr(data, "read_all"))):
        import pyarrow as pa

        return pa.table(data)
    return data


def is_unordered(collection: Any) -> bool:
    """Say whether a Dask collection may give its rows in another order in each pass."""
    from dask.utils import key_split

    plan = collection.optimize(fuse=False) if hasattr(collection, "expr") else collection
    return any(map(UNORDERED_TASK.search, set(map(key_split, plan.__dask_graph__()))))


def check_order(collection: Any) -> None:
    """Refuse a Dask collection whose rows would part from their scores, groups and weights."""
    if is_unordered(collection):
        raise InputError(
            "This Dask collection is shuffled on disk or between workers, so its rows come in "
            "another order each time. Call .persist() on the frame that it comes from."
        )


def in_fixed_order(frame: Any) -> Any:
    """Return a Dask frame with its merges and sorts planned so that each pass sees one order."""
    if not is_unordered(frame):
        return frame
    import dask

    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        fixed = frame.optimize()  # Now no later choice of columns can lead to another plan.
    check_order(fixed)
    return fixed


def column_of(frame: Any, name: Any) -> Any:
    """Return a Dask frame's column or columns. After a grouping, `frame[name]` can give others."""
    return frame.map_partitions(itemgetter(name), meta=frame._meta[name])
