"""Tables with labels: pandas, Polars, Arrow and Dask."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stablemean._arrays import Mask, Matrix
from stablemean._backends import ArrayRows, CellList, Rows
from stablemean._checks import check_choice
from stablemean._data import arrays
from stablemean._data.layout import Layout, find_column, library_of, listing, unsupported
from stablemean._data.lazy import column_of, in_fixed_order

PLACE_IN_VECTOR = r"\[\d+\]$"  # How the label of a list column's element ends.
NUMERIC_OBJECTS = {"empty", "boolean", "integer", "floating", "mixed-integer-float", "decimal"}


def is_frame(data: Any) -> bool:
    """Say whether this is a pandas, Polars or Arrow table in memory."""
    return (
        library_of(data) in ("pandas", "polars", "pyarrow") and len(getattr(data, "shape", ())) == 2
    )


def is_lazy_frame(data: Any) -> bool:
    """Say whether this is a Dask data frame."""
    return library_of(data) == "dask" and hasattr(data, "columns")


def names_of(frame: Any) -> list[Hashable]:
    """Return the names of a frame's columns."""
    return list(frame.column_names if library_of(frame) == "pyarrow" else frame.columns)


def sources_of(labels: Sequence[Hashable], names: Sequence[Hashable]) -> list[Hashable]:
    """Return the columns among `names` that hold these labels. That of "v[3]" is "v"."""
    known, found = {str(name): name for name in names}, []
    for label in map(str, labels):
        source = label if label in known else re.sub(PLACE_IN_VECTOR, "", label)
        found.append(known[source] if source in known else names[find_column(source, names, "X")])
    return found


def select(frame: Any, names: Sequence[Hashable]) -> Any:
    """Return these columns of a frame, each once."""
    if list(names) == names_of(frame):
        return frame
    import narwhals.stable.v2 as nw

    wanted, own = dict.fromkeys(names), nw.from_native(frame, eager_only=True)
    places = {name: j for j, name in enumerate(own.columns)}
    return own[:, [places[name] for name in wanted]].to_native()


def dropped(frame: Any, name: Hashable) -> Any:
    """Return a frame, or a Dask frame, without one column."""
    others = [other for other in names_of(frame) if other != name]
    return column_of(frame, others) if is_lazy_frame(frame) else select(frame, others)


def without(data: Any, labels: Sequence[Hashable], kept: Mask, blank: CellList) -> Any:
    """Return the kept rows of a frame or series, with nulls for the cells under these labels."""
    import narwhals.stable.v2 as nw

    if library_of(data) == "pyarrow" and not hasattr(data, "itercolumns"):
        import pyarrow as pa

        data = pa.table(data) if is_frame(data) else pa.chunked_array(data)
    given = nw.from_native(data, eager_only=True, allow_series=True)
    frame = given.to_frame() if isinstance(given, nw.Series) else given
    sources = sources_of(labels, frame.columns) if frame is given else frame.columns * len(labels)
    for j in np.unique(blank.columns).tolist():
        column = frame.get_column(sources[j])
        stays = np.bincount(blank.rows[blank.columns == j], minlength=len(kept)) == 0
        mask = nw.new_series("", stays, backend=frame.implementation)
        frame = frame.with_columns(nw.when(mask).then(column).alias(column.name))
    frame = frame[np.flatnonzero(kept)]
    return (frame if is_frame(data) else frame[:, 0]).to_native()


def as_frame(columns: Mapping[str, Any], backend: Any) -> Any:
    """Build a frame of the library with this name."""
    import narwhals.stable.v2 as nw

    check_choice("backend", backend, ["pandas", "polars", "pyarrow"])
    return nw.from_dict(columns, backend=backend).to_native()


def from_pandas(data: Any) -> tuple[Rows, Layout]:
    import pandas as pd

    scalar = isinstance(data, pd.Series)
    if not scalar and not isinstance(data, pd.DataFrame):
        raise unsupported(data, "Pass a DataFrame or a Series.")
    table = data.to_frame() if scalar else data
    if _holds_vectors(table):
        rows, layout = from_arrow(table)
        return rows, replace(layout, kind="pandas")
    return ArrayRows(_pandas_values(table)), _pandas_layout(table, scalar)


def from_dask(data: Any) -> tuple[Rows, Layout]:
    table = in_fixed_order(data.to_frame() if data.ndim == 1 else data)
    _pandas_values(table._meta_nonempty)
    values = table.map_partitions(_pandas_values, np.float64, meta=np.empty((0, table.shape[1])))
    return arrays.from_dask(values)[0], _pandas_layout(table, data.ndim == 1)


def from_arrow(data: Any) -> tuple[Rows, Layout]:
    import pyarrow as pa

    from stablemean._backends import arrow

    library = library_of(data)
    if library == "polars" and not hasattr(data, "to_arrow"):
        raise unsupported(data, "Pass a DataFrame, a LazyFrame or a Series.")
    name = getattr(data, "name", "") if library == "polars" else ""
    table = _narrowed_polars(data).to_arrow() if library == "polars" else data
    if library == "pandas":
        table = pa.Table.from_pandas(data, preserve_index=False)
    single = isinstance(table, pa.Array | pa.ChunkedArray)
    table = pa.table({name or "values": table}) if single else table
    if not isinstance(table, pa.Table | pa.RecordBatch):
        raise unsupported(data, "Read it into a table first.")
    table = arrow.plain(pa.table(table))
    if stored := set(arrow.saved_index(table.schema)):
        table = table.select([j for j, name in enumerate(table.column_names) if name not in stored])
    check_schema(table.schema)
    widths = [arrow.width_of(column) for column in table.columns]
    labels = arrow.labels_of(table.schema.names, widths)
    values = arrow.to_matrix(table, widths)
    layout = Layout(library, len(labels), labels, single and not any(widths), scale="columns")
    layout = replace(layout, durations=arrow.durations_of(table.schema.types, widths))
    return ArrayRows(values), replace(layout, scale="shared") if all(widths) else layout


def _narrowed_polars(data: Any) -> Any:
    """Turn Polars' 128-bit integers, which Arrow lacks, into floats."""
    import polars as pl

    if isinstance(data, pl.Series):
        return data.cast(pl.Float64) if "Int128" in str(data.dtype) else data
    return data.cast({own: pl.Float64 for own in set(data.dtypes) if str(own).endswith("Int128")})


def check_schema(schema: Any) -> None:
    """Refuse an Arrow schema with anything but numbers and vectors."""
    from stablemean._backends import arrow

    others = [f for f in schema if not arrow.can_be_averaged(f.type)]
    names = [f"{f.name!r} ({'text' if 'string' in str(f.type) else f.type})" for f in others]
    _refuse(names, "the numeric columns")


def _holds_vectors(table: Any) -> bool:
    if not len(table) or all(kind.kind in "biuf" for kind in set(table.dtypes.to_numpy())):
        return False
    firsts = (own.dropna().iloc[:1] for _, own in table.items() if own.dtype.kind == "O")
    return any(isinstance(cell, list | tuple | np.ndarray) for own in firsts for cell in own)


def _pandas_layout(table: Any, scalar: bool) -> Layout:
    durations = [j for j, kind in enumerate(table.dtypes.to_numpy()) if kind.kind == "m"]
    layout = Layout("pandas", table.shape[1], table.columns, scalar, scale="columns")
    return replace(layout, durations=durations)


def _pandas_values(table: Any, dtype: Any = None) -> Matrix:
    """Return a frame's cells: a view, where pandas holds the columns together."""
    from pandas.api import types

    kinds = set(table.dtypes.to_numpy())
    if any(kind.kind == "m" for kind in kinds):
        table = table.apply(
            lambda own: own / np.timedelta64(1, "s") if own.dtype.kind == "m" else own
        )
        kinds = set(table.dtypes.to_numpy())
    odd = {k for k in kinds if k.kind != "b" and (k.kind == "c" or not types.is_numeric_dtype(k))}
    if odd:
        seen = [(name, types.infer_dtype(c)) for name, c in table.items() if c.dtype in odd]
        names = [f"{name!r} ({kind})" for name, kind in seen if kind not in NUMERIC_OBJECTS]
        _refuse(
            [name.replace("(string)", "(text)") for name in names],
            "select_dtypes(['number', 'bool'])",
        )
    elif len(kinds) == 1 and isinstance(kinds.pop(), np.dtype):
        return table.to_numpy(dtype)
    return table.to_numpy(dtype=np.float64, na_value=np.nan) if not odd else _from_objects(table)


def _from_objects(table: Any) -> Matrix:
    return np.where(table.isna(), np.nan, table.to_numpy(dtype=object)).astype(np.float64)


def _refuse(names: list[str], way_out: str) -> None:
    if names:
        raise TypeError(
            f"These columns are not real numbers: {listing(names)}. Pass only {way_out}, "
            "or turn categories into dummies."
        )
