"""Read one sheet of a workbook."""

import datetime
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from stablemean._data import listing
from stablemean._files.delimited import locate_header
from stablemean._files.header import PREVIEW_ROWS
from stablemean._files.numbers import read_number
from stablemean._files.table import Grid, Request


def read(path: Path, request: Request) -> Grid:
    """Read the chosen sheet, or else the visible one with the most numbers."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            visible = [
                s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
            ]
            names = visible if request.sheet is None else [_chosen(request.sheet, book.sheet_names)]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in names
            }
    except CalamineError as error:
        raise ValueError(f"{path.name} is not a whole workbook, or is locked ({error}).") from None
    name = max(sheets, key=lambda name: _numbers_in(sheets[name]))
    rows = sheets[name]
    preview = [[_as_text(cell) for cell in row] for row in rows[:PREVIEW_ROWS]]
    header, notes = locate_header(preview, np.arange(len(preview)) + 1, request)
    if others := [repr(other) for other in sheets if other != name and sheets[other]]:
        notes.insert(0, f"This is sheet {name!r}. --sheet chooses another: {listing(others)}.")
    if not (columns := list(zip(*rows[header.start :], strict=True))):
        raise ValueError(f"{path.name} has a header but no rows.")

    typed = [np.full(len(column), np.nan) for column in columns]
    for values, column in zip(typed, columns, strict=True):
        numbers = [type(cell) in (int, float) for cell in column]
        values[numbers] = list(compress(column, numbers))
    cells = [pa.array(map(_as_text, column), pa.large_string()) for column in columns]
    lines = np.arange(header.start, len(rows)) + 1
    return Grid(path.name, header.names, cells, lines, notes, typed=typed)


def _chosen(sheet: str, names: list[str]) -> str:
    for name in sorted(names, key=lambda name: name != sheet):
        if name.strip().casefold() == sheet.strip().casefold():
            return name
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise ValueError(
        f"There is no sheet {sheet!r}. The sheets are {listing(list(map(repr, names)))}."
    )


def _numbers_in(rows: list[list[Any]]) -> float:
    """Estimate how many numbers a sheet holds, from its first rows."""
    first = rows[:PREVIEW_ROWS]
    found = sum(read_number(_as_text(cell)) is not None for row in first for cell in row)
    return found * len(rows) / max(len(first), 1)


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bool):
        return str(cell).upper()
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)
