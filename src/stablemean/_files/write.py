"""Write rows back as they were."""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from stablemean._arrays import Index
from stablemean._backends.blocks import NO_CELLS, CellList
from stablemean._data.files import PARQUET_SUFFIXES
from stablemean._data.frames import without
from stablemean._errors import InputError
from stablemean._files.table import Column, Dialect, Table

FORMULA = r"^\s*[=+@-]|^[\t\r]"
HARMLESS = r"^\s*(?:[+-]?\p{Sc}?[\d.,' \x{a0}\x{202f}]*(?:[eE][+-]?\d+)?[%\p{Sc}]?|-inf)\s*$"
UNWRITABLE = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".npy", ".npz", ".gz")


def check_targets(targets: Mapping[str, Path], source: Path) -> None:
    """Refuse, before any work, a path that cannot be written or that must not be."""
    origin = os.fstat(0) if str(source) == "-" else source.stat() if source.exists() else None
    seen: dict[Path, str] = {}
    for option, path in targets.items():
        real = path.resolve()
        if source.is_dir() and source.resolve() in real.parents:
            raise InputError(f"{option} {path} would become part of the input. Write it elsewhere.")
        if real.exists() and origin and os.path.samestat(real.stat(), origin):
            raise InputError(f"{option} {path} would replace the input. Choose another name.")
        if real.exists() and not stat.S_ISREG(real.stat().st_mode):
            raise InputError(f"{option} {path} cannot be written: it is a folder or a device.")
        if not real.parent.is_dir():
            raise InputError(
                f"{option} {path} cannot be written: there is no folder {path.parent}."
            )
        if not os.access(real.parent, os.W_OK) or (real.exists() and not os.access(real, os.W_OK)):
            raise InputError(f"{option} {path} cannot be written: permission denied.")
        if path.suffix.lower() in UNWRITABLE:
            raise InputError(
                f"{option} {path}: rows are written as .csv, .tsv or .parquet, reports as .html."
            )
        if (other := seen.setdefault(real, option)) != option:
            raise InputError(f"{other} and {option} name the same file, {path}.")


def write_records(
    file: BinaryIO,
    path: Path,
    table: Table,
    records: Index,
    extra: Mapping[str, Any],
    blank: CellList = NO_CELLS,
) -> None:
    """Write the records at these ascending positions, with `extra` columns and `blank` cells."""
    is_typed = path.suffix.lower() in PARQUET_SUFFIXES
    if is_typed and table.typed_batches:
        table = replace(table, batches=table.typed_batches)
    batches = _selected(table, records, extra, blank)
    if is_typed:
        first = next(batches)
        with pq.ParquetWriter(file, first.schema) as writer:
            writer.write_table(first)
            for batch in filter(len, batches):
                writer.write_table(batch)
        return
    delimiter = (
        "\t" if path.suffix.lower() == ".tsv" else ";" if table.dialect.delimiter == ";" else ","
    )
    write_text(file, batches, Dialect(delimiter, table.dialect.windows))


def write_text(file: BinaryIO, batches: Iterator[Any], dialect: Dialect) -> None:
    """Write tables as delimited text, in which nothing runs as a formula."""
    file.write("\ufeff".encode() * dialect.windows)
    for number, batch in enumerate(batches):
        if not number:
            names = pa.array(batch.column_names)
            _write_rows(file, [names[j : j + 1] for j in range(len(names))], dialect.delimiter)
        _write_rows(file, batch.columns, dialect.delimiter)


def _write_rows(file: BinaryIO, columns: Sequence[Column], delimiter: str) -> None:
    texts = [column if _is_plain(column) else _as_text(column, delimiter) for column in columns]
    special = f'["\r\n{re.escape(delimiter)}]'
    quoted = any(
        pc.any(pc.match_substring_regex(text, special)).as_py()
        for text, column in zip(texts, columns, strict=True)
        if text is not column
    )
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style="needed" if quoted else "none"
    )
    pyarrow.csv.write_csv(pa.table(texts, names=[""] * len(texts)), file, options)


def _is_plain(column: Column) -> bool:
    """Say whether a column of text holds only numbers, which need neither quotes nor a guard."""
    try:
        return pa.types.is_string(column.type) and bool(
            pc.all(pc.is_finite(column.cast(pa.float64()))).as_py()
        )
    except pa.ArrowInvalid:
        return False


def _as_text(column: Column, delimiter: str) -> Column:
    if (
        pa.types.is_nested(column.type)
        or "binary" in str(column.type)
        or "extension" in str(column.type)
    ):
        column = pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], pa.string()
        )
    if pa.types.is_floating(column.type):
        text = (column.cast(pa.float32()) if column.type == pa.float16() else column).cast(
            pa.string()
        )
        if delimiter == "\t":  # Or 987 beside 1.234 would leave that point in doubt.
            text = pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.0")
        return pc.replace_substring(text, ".", ",") if delimiter == ";" else text
    text = column.cast(pa.large_string())
    risky = pc.match_substring_regex(text, FORMULA)
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, HARMLESS))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def _selected(
    table: Table, records: Index, extra: Mapping[str, Any], blank: CellList
) -> Iterator[Any]:
    layout, start = table.data.layout, 0
    labels = layout.columns
    for batch in table.batches():
        part = slice(*np.searchsorted(records, [start, start + len(batch)]))
        own = blank.where((start <= blank.rows) & (blank.rows < start + len(batch)))
        if len(own.rows):
            batch = without(
                batch, labels, np.ones(len(batch), bool), own._replace(rows=own.rows - start)
            )
        chosen = batch.take(records[part] - start).replace_schema_metadata()
        for name, values in extra.items():
            while name in chosen.column_names:  # The file's own column keeps its name.
                name = f"stablemean_{name}"
            chosen = chosen.append_column(name, values[part])
        start += len(batch)
        yield chosen
