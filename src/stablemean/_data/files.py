"""Files that are read in blocks: .npy and Parquet."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stablemean._backends import Rows
from stablemean._backends.array import NpyRows
from stablemean._backends.rows import MOST_COPIED_CELLS
from stablemean._data.arrays import layout_of
from stablemean._data.frames import check_schema
from stablemean._data.layout import Layout

PARQUET_SUFFIXES = (".parquet", ".pq")
MOST_LOADED_ROWS = 2**15  # The default sorts every column of this many rows.


def from_path(name: str | os.PathLike[str]) -> tuple[Rows, Layout]:
    path = Path(name)
    if path.suffix.lower() not in (".npy", *PARQUET_SUFFIXES):
        raise TypeError(
            f"{str(name)!r:.60} is text, but not the path of a .npy or Parquet file. "
            "Read other tables with pandas first, or use the stablemean command."
        )
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    return from_npy(path) if path.suffix.lower() == ".npy" else from_parquet(path)


def from_npy(path: Path) -> tuple[Rows, Layout]:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path.name} is not a whole .npy file of numbers ({error}).") from None
    layout = layout_of(values)
    return NpyRows(path), layout


def from_parquet(path: Path, columns: Sequence[str] | None = None) -> tuple[Rows, Layout]:
    """View these columns, or else all but an index that pandas saved."""
    from stablemean._backends.parquet import ParquetRows

    schema = parquet_schema(path)
    if columns is None:
        columns = [name for name in schema.names if name not in saved_index(schema)]
    check_schema([schema.field(name) for name in columns])
    rows = ParquetRows(path, columns)
    layout = Layout(
        "pyarrow", len(rows.labels), rows.labels, scale="shared" if all(rows.widths) else "columns"
    )
    n, d = rows.shape
    # Blocks of columns cost a pass each, and wide data is described by them.
    in_memory = n * d > 0 and (n * d <= MOST_COPIED_CELLS or n <= MOST_LOADED_ROWS)
    return (rows.take(np.arange(n)) if in_memory else rows), layout


def parquet_schema(path: Path) -> Any:
    """Return a Parquet file's schema."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return pq.read_schema(path)
    except pa.ArrowInvalid:
        raise ValueError(f"{path.name} is not a whole Parquet file: it may be truncated.") from None


def saved_index(schema: Any) -> list[Any]:
    """Name the columns that hold the index of a pandas frame."""
    return (schema.pandas_metadata or {}).get("index_columns", [])
