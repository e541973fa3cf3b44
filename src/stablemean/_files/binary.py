"""Read the formats whose columns have types: Parquet, .npy and .npz."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stablemean._backends import Rows, arrow, parquet
from stablemean._backends.rows import split
from stablemean._data import Dataset, Layout, as_rows
from stablemean._data.files import from_npy, from_parquet, parquet_schema, saved_index
from stablemean._files.interpret import check_weights
from stablemean._files.kinds import TEXT
from stablemean._files.roles import DATE, IDENTIFIER, Choice, role_of
from stablemean._files.table import Column, Request, Table

BATCH_ROWS = 2**13
ROLE_CELLS = 2**24  # A column's role is judged by the file's first rows, up to this many cells.


def read_parquet(path: Path, request: Request) -> Table:
    schema = parquet_schema(path)
    if not pq.read_metadata(path).num_rows:
        raise ValueError(f"{path.name} has columns but no rows.")
    scalars = [field.name for field in schema if arrow.is_number(field.type)]
    return _typed_table(
        path.name,
        schema,
        request,
        first=next(parquet.batches(path, scalars, ROLE_CELLS // 16 // max(len(scalars), 1) + 1)),
        column=lambda name: pq.read_table(path, columns=[name])[0].combine_chunks(),
        view=lambda names: from_parquet(path, names),
        batches=lambda: (pa.table(batch) for batch in parquet.batches(path, None, BATCH_ROWS)),
    )


def read_npz(path: Path, request: Request) -> Table:
    """Read each array as a column: one with two dimensions holds vectors."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name: archive[name] for name in archive.files}
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise ValueError(
            f"{path.name} is not a whole .npz file of plain arrays ({error})."
        ) from None
    usable = {
        name: a
        for name, a in arrays.items()
        if getattr(a, "ndim", 0) in (1, 2) and a.dtype.kind in "biufUSM" and a.size
    }
    if not usable:
        raise ValueError(f"{path.name} holds no array of real numbers with one or two dimensions.")
    named = Choice(list(arrays), request).named
    main = max(usable, key=lambda name: (name in named, usable[name].size))
    columns = {name: _column(a) for name, a in usable.items() if len(a) == len(usable[main])}
    table = _in_memory(path.name, pa.table(columns), request)
    others = dict.fromkeys(
        arrays.keys() - columns.keys(), f"not one entry for each row of {main!r}"
    )
    return replace(table, skipped=table.skipped | others)


def read_npy(path: Path, request: Request) -> Table:
    """Read an array, whose columns are named by their positions."""
    rows, layout = from_npy(path)
    if not all(rows.shape):
        raise ValueError(f"{path.name} is empty: its shape is {rows.shape}.")
    values, names = (
        np.load(path, mmap_mode="r").reshape(rows.shape),
        list(map(str, range(layout.width))),
    )

    def as_table(part: Any) -> Any:
        return pa.table([_column(column) for column in part.T], names=names)

    if request.columns or request.exclude or request.by or request.weight:
        choice = Choice(names, request)
        table = _in_memory(path.name, as_table(values), replace(request, columns=choice.candidates))
        return replace(
            table, data=table.data._replace(layout=replace(table.data.layout, scale=None))
        )
    return Table(
        source=path.name,
        data=Dataset(rows, Layout("numpy", layout.width)),
        place="row",
        batches=lambda: (as_table(values[at]) for at in split(rows.shape, 0, least=2**10)),
        lines=np.arange(len(values)),
    )


def _column(values: Any) -> Column:
    values = np.ascontiguousarray(values, dtype=values.dtype.newbyteorder("="))
    flat = pa.array(values.ravel().astype(str) if values.dtype.kind == "S" else values.ravel())
    vectors = values.ndim == 2 and values.shape[1] > 1
    return pa.FixedSizeListArray.from_arrays(flat, values.shape[1]) if vectors else flat


def _in_memory(source: str, table: Any, request: Request) -> Table:
    return _typed_table(
        source,
        table.schema,
        request,
        first=table,
        column=lambda name: table[name].combine_chunks(),
        view=lambda names: as_rows(table.select(names)),
        batches=lambda: (pa.table(batch) for batch in table.to_batches(BATCH_ROWS)),
    )


def _typed_table(
    source: str,
    schema: Any,
    request: Request,
    *,
    first: Any,
    column: Callable[[str], Column],
    view: Callable[[Sequence[str]], tuple[Rows, Layout]],
    batches: Callable[[], Iterator[Any]],
) -> Table:
    choice = Choice(schema.names, request)
    vectors = [name for name in choice.candidates if arrow.is_vector(schema.field(name).type)]

    def role(name: str) -> str | None:
        kind = schema.field(name).type
        if name in choice.named or name in vectors:
            return None
        if not arrow.is_number(kind):
            return DATE if pa.types.is_temporal(kind) else TEXT
        if name in saved_index(schema):
            return IDENTIFIER
        found = role_of(name, np.asarray(first[name].cast(pa.float64(), safe=False)))
        return found or ("beside the vectors" if vectors else None)

    used, skipped = choice.settle({name: role(name) for name in choice.candidates}, source)
    rows, layout = view(used)
    lines = np.arange(rows.shape[0])
    weights = None
    if choice.weight:
        if not arrow.is_number(schema.field(choice.weight).type):
            raise ValueError(f"--weight: {choice.weight!r} holds no numbers.")
        weights = np.asarray(column(choice.weight).cast(pa.float64(), safe=False))
        check_weights(weights, lines, choice.weight, "row")
    return Table(
        source=source,
        data=Dataset(rows, replace(layout, kind="numpy")),
        place="row",
        batches=batches,
        lines=lines,
        skipped=skipped,
        keys=column(choice.by) if choice.by else None,
        weights=weights,
    )
