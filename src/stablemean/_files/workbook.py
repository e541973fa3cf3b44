"""Read one sheet of a workbook."""

import datetime
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from stablemean._arrays import Index
from stablemean._data import listing
from stablemean._errors import InputError
from stablemean._files.header import locate_header
from stablemean._files.numbers import read_number
from stablemean._files.preview import PREVIEW_ROWS
from stablemean._files.roles import Choice
from stablemean._files.table import Grid, Request


class Sheet(NamedTuple):
    """A sheet's rows, with one empty row for each run of them, and their lines."""

    rows: list[list[Any]]
    lines: Index
    merged: list[tuple[tuple[int, int], tuple[int, int]]]  # First and last cells, from 0.


def read(path: Path, request: Request) -> Grid:
    """Read the chosen sheet, or else the visible one with the most numbers."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            tables = [own for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet]
            names = [own.name for own in tables if own.visible == SheetVisibleEnum.Visible]
            names = names if request.sheet is None else [_chosen(request.sheet, book.sheet_names)]
            names = [name for name in names if name in {own.name for own in tables}]
            sheets = {name: _sheet(book, name, request.header or 1) for name in names}
    except CalamineError as error:
        raise InputError(f"{path.name} is not a whole workbook, or is locked ({error}).") from None
    if not sheets:
        raise InputError(f"{path.name} has charts or hidden sheets there. --sheet picks another.")
    name = max(sheets, key=lambda name: _numbers_in(sheets[name].rows))
    rows, lines, merged = sheets[name]
    preview = [[_as_text(cell) for cell in row] for row in rows[:PREVIEW_ROWS]]
    header, notes = locate_header(preview, lines, request)
    if others := [repr(other) for other in sheets if other != name and sheets[other].rows]:
        notes.insert(0, f"This is sheet {name!r}. --sheet chooses another: {listing(others)}.")
    choice = Choice(header.names, request)
    keys = {header.names.index(name) for name in [*dict(choice.by), *choice.unit]}
    _fill_merged_labels(Sheet(rows[header.start :], lines[header.start :], merged), keys)
    if not (columns := list(zip(*rows[header.start :], strict=True))):
        raise InputError(f"{path.name} has a header but no rows.")

    typed = [np.full(len(column), np.nan) for column in columns]
    for values, column in zip(typed, columns, strict=True):
        numbers = [type(cell) in (int, float) for cell in column]
        values[numbers] = list(compress(column, numbers))
    cells = [pa.array(map(_as_text, column), pa.large_string()) for column in columns]
    below = lines[header.start :]
    return Grid(path.name, header.names, cells, below, notes, typed=typed, units=header.units)


def _sheet(book: Any, name: str, first_line: int) -> Sheet:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    # A stray cell far below the table makes the sheet that large, so empty rows are not kept.
    rows = sheet.to_python(skip_empty_area=False)
    is_filled = np.array([row.count("") < len(row) for row in rows], dtype=bool)
    wanted = np.flatnonzero(
        is_filled | np.roll(is_filled, 1) | (np.arange(len(rows)) == first_line - 1)
    )
    wanted = wanted[wanted >= first_line - 1]
    return Sheet([rows[i] for i in wanted.tolist()], wanted + 1, merged)


def _fill_merged_labels(sheet: Sheet, keys: set[int]) -> None:
    """Repeat a merged label in each of its rows. A merged amount is one value, and stays so."""
    for (top, j), (bottom, _) in sheet.merged:
        rows = sheet.rows[slice(*sheet.lines.searchsorted([top + 1, bottom + 2]))]
        if not rows or top + 1 < sheet.lines[0] or j >= len(rows[0]):
            continue
        if j in keys or read_number(_as_text(rows[0][j])) is None:
            for row in rows[1:]:
                row[j] = rows[0][j] if row.count("") < len(row) else ""


def _chosen(sheet: str, names: list[str]) -> str:
    for name in sorted(names, key=lambda name: name != sheet):
        if name.strip().casefold() == sheet.strip().casefold():
            return name
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise InputError(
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
