"""Files that are read in blocks: .npy and Parquet."""

import os
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stablemean._backends import Rows
from stablemean._backends.array import NpyRows
from stablemean._data.arrays import layout_of
from stablemean._data.frames import check_schema
from stablemean._data.layout import Layout
from stablemean._errors import InputError

if TYPE_CHECKING:
    from stablemean._backends.parquet_files import ParquetFiles

PARQUET_SUFFIXES = (".parquet", ".pq")
MOST_LOADED_CELLS = 2**22  # A file this small is read once, and held.
MOST_LOADED_ROWS = 2**15  # The default sorts every column of this many rows.


class ParquetColumns(NamedTuple):
    """Some columns of a Parquet file or folder, which have not been read."""

    source: "ParquetFiles"
    names: list[str]

    @classmethod
    def of(cls, data: Any) -> "ParquetColumns | None":
        """Recognise the path of Parquet data, with all but an index that pandas saved."""
        if isinstance(data, cls):
            return data
        path = Path(data) if isinstance(data, str | os.PathLike) else None
        if not (path and data and os.path.exists(path)):
            return None
        if not (path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES):
            return None
        from stablemean._backends.arrow import saved_index
        from stablemean._backends.parquet_files import ParquetFiles

        source = ParquetFiles(path)
        others = {*saved_index(source.schema), *source.partition_keys}
        return cls(source, [name for name in source.names if name not in others])

    def split_off(self, name: str) -> tuple["ParquetColumns", Any]:
        """Return the other columns, and this one's values."""
        others = [other for other in self.names if other != name]
        return self._replace(names=others), self.source.read([name])[0]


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
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(f"{path.name} is not a whole .npy file of numbers ({error}).") from None
    try:
        layout = layout_of(values)
    except TypeError as error:
        raise InputError(f"{path.name}: {error}") from None
    return NpyRows(path, values), layout


def from_parquet(source: "ParquetFiles", columns: Sequence[str]) -> tuple[Rows, Layout]:
    """View these columns."""
    from stablemean._backends.arrow import durations_of
    from stablemean._backends.parquet import ParquetRows

    check_schema(fields := [source.schema.field(name) for name in columns])
    rows = ParquetRows(source, columns)
    scale: Any = "shared" if all(rows.widths) else "columns"
    durations = durations_of([field.type for field in fields], rows.widths)
    layout = Layout("pyarrow", len(rows.labels), rows.labels, scale=scale, durations=durations)
    n, d = rows.shape
    # Blocks of columns cost a pass each, and wide data is described by them.
    in_memory = n * d > 0 and (n * d <= MOST_LOADED_CELLS or n <= MOST_LOADED_ROWS)
    return (rows.take(np.arange(n)) if in_memory else rows), layout
