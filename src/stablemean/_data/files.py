"""Files that are read in blocks: .npy and Parquet."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stablemean._backends import Rows
from stablemean._backends.array import NpyRows
from stablemean._data.arrays import layout_of
from stablemean._data.frames import check_schema
from stablemean._data.layout import Layout

PARQUET_SUFFIXES = (".parquet", ".pq")
MOST_LOADED_CELLS = 2**22  # A file this small is read once, and held.
MOST_LOADED_ROWS = 2**15  # The default sorts every column of this many rows.


class ParquetColumns(NamedTuple):
    """Some columns of a Parquet file, which have not been read."""

    path: Path
    names: list[str]

    @classmethod
    def of(cls, data: Any) -> "ParquetColumns | None":
        """Recognise the path of a Parquet file, with all but an index that pandas saved."""
        if isinstance(data, cls):
            return data
        path = Path(data) if isinstance(data, str | os.PathLike) else None
        if not (path and path.suffix.lower() in PARQUET_SUFFIXES and path.is_file()):
            return None
        schema = parquet_schema(path)
        return cls(path, [name for name in schema.names if name not in saved_index(schema)])

    def split_off(self, name: str) -> tuple["ParquetColumns", Any]:
        """Return the other columns, and this one's values."""
        import pyarrow.parquet as pq

        others = [other for other in self.names if other != name]
        return self._replace(names=others), pq.read_table(self.path, columns=[name])[0]


def from_path(name: str | os.PathLike[str] | ParquetColumns) -> tuple[Rows, Layout]:
    if columns := ParquetColumns.of(name):
        return from_parquet(*columns)
    path = Path(name)  # type: ignore[arg-type]
    if path.suffix.lower() not in (".npy", *PARQUET_SUFFIXES):
        raise TypeError(
            f"{str(name)!r:.60} is text, but not the path of a .npy or Parquet file. "
            "Read other tables with pandas first, or use the stablemean command."
        )
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    return from_npy(path)


def from_npy(path: Path) -> tuple[Rows, Layout]:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path.name} is not a whole .npy file of numbers ({error}).") from None
    layout = layout_of(values)
    return NpyRows(path), layout


def from_parquet(path: Path, columns: Sequence[str]) -> tuple[Rows, Layout]:
    """View these columns."""
    from stablemean._backends.parquet import ParquetRows

    schema = parquet_schema(path)
    check_schema([schema.field(name) for name in columns])
    rows = ParquetRows(path, columns)
    layout = Layout(
        "pyarrow", len(rows.labels), rows.labels, scale="shared" if all(rows.widths) else "columns"
    )
    n, d = rows.shape
    # Blocks of columns cost a pass each, and wide data is described by them.
    in_memory = n * d > 0 and (n * d <= MOST_LOADED_CELLS or n <= MOST_LOADED_ROWS)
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
