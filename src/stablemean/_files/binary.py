"""Read the formats whose columns have types: Parquet, .npy and .npz."""

import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any, cast

import numpy as np
import pyarrow as pa

from stablemean._backends import Rows, arrow
from stablemean._backends.parquet_files import ParquetFiles
from stablemean._backends.rows import split
from stablemean._data import Dataset, Layout, as_rows
from stablemean._data.files import from_npy, from_parquet
from stablemean._errors import InputError
from stablemean._files.interpret import check_weights
from stablemean._files.kinds import TEXT
from stablemean._files.roles import DATE, IDENTIFIER, Choice, role_of
from stablemean._files.table import Column, Request, Table

BATCH_ROWS = 2**13
SPARSE_PARTS = {"format", "shape", "data"}  # What SciPy saves of any sparse matrix.
ROLE_CELLS = 2**20  # A column's role is judged by the file's first rows, up to this many cells.


def read_parquet(path: Path, request: Request) -> Table:
    source = ParquetFiles(path)
    if not source.rows:
        raise InputError(f"{path.name} has columns but no rows.")
    scalars = [field.name for field in source.schema if arrow.is_number(field.type)]
    return _typed_table(
        path.name,
        source.schema,
        request,
        first=next(source.batches(scalars, ROLE_CELLS // max(len(scalars), 1) + 1), None),
        read=lambda name: source.batches([name], BATCH_ROWS),
        view=partial(from_parquet, source),
        batches=partial(source.batches, None, BATCH_ROWS),
    )


def read_npz(path: Path, request: Request) -> Table:
    """Read each array as a column: one with two dimensions holds vectors."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(cast(Any, file)) as archive:
            if set(archive.files) >= SPARSE_PARTS:
                return _read_sparse(path, request)
            arrays = {name: _plain_array(archive, name) for name in archive.files}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, TokenError) as error:
        raise InputError(f"{path.name} is not a whole .npz file ({error}).") from None
    usable = {name: values for name, values in arrays.items() if values is not None}
    if not usable:
        raise InputError(f"{path.name} holds no array of real numbers with one or two dimensions.")
    named = Choice(list(arrays), request).named
    main = max(usable, key=lambda name: (name in named, usable[name].size))
    columns = {name: _column(a) for name, a in usable.items() if len(a) == len(usable[main])}
    table = _in_memory(path.name, pa.table(columns), request)
    others = {
        name: f"not one entry for each row of {main!r}" if name in usable else "not a plain table"
        for name in arrays
        if name not in columns
    }
    return replace(table, skipped=table.skipped | others)


def _plain_array(archive: Any, name: str) -> Any:
    """Return an array of numbers, text or dates in rows, or else None."""
    try:
        values = archive[name]
    except ValueError:  # Python objects, which could run code if they were loaded.
        return None
    is_plain = (
        getattr(values, "ndim", 0) in (1, 2) and values.size and values.dtype.kind in "biufUSMm"
    )
    return values if is_plain and (values.dtype.kind in "US" or values.itemsize <= 8) else None


def _read_sparse(path: Path, request: Request) -> Table:
    from scipy import sparse

    if request.names_columns:
        raise InputError(f"{path.name} is one sparse matrix, whose columns cannot be picked.")
    try:
        matrix = sparse.csr_array(sparse.load_npz(path))
        matrix.check_format(full_check=True)
    except (ValueError, KeyError, NotImplementedError) as error:
        raise InputError(f"{path.name} is not a whole sparse matrix ({error}).") from None
    return _matrix_table(path.name, as_rows(matrix).rows, lambda rows: matrix[rows].toarray())


def read_npy(path: Path, request: Request) -> Table:
    """Read an array, whose columns are named by their positions."""
    rows, _ = from_npy(path)
    if not all(rows.shape):
        raise InputError(f"{path.name} is empty: its shape is {rows.shape}.")
    values = np.load(path, mmap_mode="r").reshape(rows.shape)
    if not request.names_columns:
        return _matrix_table(path.name, rows, values.__getitem__)
    whole = _as_table(values)
    request = replace(request, columns=Choice(whole.column_names, request).candidates)
    table = _in_memory(path.name, whole, request)
    return replace(table, data=table.data._replace(layout=replace(table.data.layout, scale=None)))


def _matrix_table(source: str, rows: Rows, dense: Callable[[slice], Any]) -> Table:
    return Table(
        source=source,
        data=Dataset(rows, Layout("numpy", rows.shape[1])),
        place="row",
        batches=lambda: (_as_table(dense(own)) for own, _ in split(rows.shape, 0, least=2**10)),
        lines=np.arange(rows.shape[0]),
    )


def _as_table(values: Any) -> Any:
    return pa.table(
        [_column(own) for own in values.T], names=list(map(str, range(values.shape[1])))
    )


def _column(values: Any) -> Column:
    values = np.ascontiguousarray(values, dtype=values.dtype.newbyteorder("="))
    if values.dtype.kind in "Mm" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        values = values.astype(f"{values.dtype.kind}8[s]")  # Arrow has no coarser unit.
    flat = pa.array(
        np.char.decode(values.ravel(), "utf-8", "replace")
        if values.dtype.kind == "S"
        else values.ravel()
    )
    vectors = values.ndim == 2 and values.shape[1] > 1
    return pa.FixedSizeListArray.from_arrays(flat, values.shape[1]) if vectors else flat


def _in_memory(source: str, table: Any, request: Request) -> Table:
    return _typed_table(
        source,
        table.schema,
        request,
        first=table,
        read=lambda name: [table.select([name])],
        view=lambda names: as_rows(table.select(names)),
        batches=lambda: (pa.table(batch) for batch in table.to_batches(BATCH_ROWS)),
    )


def _typed_table(
    source: str,
    schema: Any,
    request: Request,
    *,
    first: Any,
    read: Callable[[str], Iterable[Any]],
    view: Callable[[Sequence[str]], tuple[Rows, Layout]],
    batches: Callable[[], Iterator[Any]],
) -> Table:
    choice = Choice(schema.names, request)
    roles = {name: _role(name, schema, first, choice) for name in choice.candidates}
    lists = [name for name in choice.candidates if arrow.is_vector(schema.field(name).type)]
    if sum(role is None for role in roles.values()) > 1:  # Alone, a list is read or refused anyway.
        roles |= {name: _role_of_list(read(name)) for name in lists if name not in choice.named}
    if any(roles[name] is None for name in lists):
        scalars = [name for name, role in roles.items() if not role and name not in lists]
        roles |= {name: "beside the vectors" for name in scalars if name not in choice.named}
    used, skipped = choice.settle(roles, source)

    def column(name: str) -> Column:
        return pa.concat_tables(read(name))[0].combine_chunks()

    rows, layout = view(used)
    lines = np.arange(rows.shape[0])
    weights = None
    if choice.weight:
        if not arrow.is_number(schema.field(choice.weight).type):
            raise InputError(f"{request.weight_option}: {choice.weight!r} holds no numbers.")
        weights = np.asarray(column(choice.weight).cast(pa.float64(), safe=False))
        check_weights(weights, lines, choice.weight, "row", request)
    others = [own for own in schema if own.name not in used and not pa.types.is_nested(own.type)]
    texts = {own.name: _is_text(own.type) for own in others}
    return Table(
        source=source,
        data=Dataset(rows, replace(layout, kind="numpy", durations=())),
        place="row",
        batches=batches,
        lines=lines,
        skipped=skipped,
        by=choice.by,
        unit=choice.unit,
        identifiers=choice.identifiers(texts, skipped),
        column=column,
        weights=weights,
    )


def _is_text(kind: Any) -> bool:
    return not (arrow.is_number(kind) or pa.types.is_temporal(kind) or pa.types.is_nested(kind))


def _role(name: str, schema: Any, first: Any, choice: Choice) -> str | None:
    """Say why a column is not to be averaged, if it is not."""
    kind = schema.field(name).type
    if name in choice.named and not arrow.can_be_averaged(kind):
        raise InputError(f"--columns: {name!r} holds no numbers, but {kind}.")
    if name in choice.named or arrow.is_vector(kind):
        return None
    if pa.types.is_duration(kind):
        return "duration"
    if not arrow.is_number(kind):
        return (
            DATE if pa.types.is_temporal(kind) else "nested" if pa.types.is_nested(kind) else TEXT
        )
    if name in arrow.saved_index(schema):
        return IDENTIFIER
    values = np.asarray(first[name].cast(pa.float64(), safe=False))
    return role_of(name, values, for_a_fit=choice.for_a_fit)


def _role_of_list(batches: Iterable[Any]) -> str | None:
    """Say why a column of lists holds no vectors, if it does not."""
    lengths = set[int]()
    for batch in batches:
        if len(lengths := lengths | arrow.lengths_of(batch[0])) > 1:
            return "lists of different lengths"
        if lengths and pa.types.is_fixed_size_list(batch[0].type):
            break
    return None if any(lengths) else "empty"
