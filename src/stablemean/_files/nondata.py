"""Find the rows of a grid that are no records: empty ones, repeated headers and footnotes."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from stablemean._arrays import Index
from stablemean._data import listing
from stablemean._files.numbers import pick, read_number
from stablemean._files.table import Column, Grid

PROSE = re.compile(r".*:.*|\W.*|\S+\s+\S+\s+\S.*", re.DOTALL)  # Unlike the name of a last record.


def data_rows(grid: Grid) -> Grid:
    """Drop the empty rows, the repeats of the header, and the notes below the table."""
    n = len(grid.lines)
    empty = repeats = np.arange(n)
    for name, column in zip(grid.names, grid.cells, strict=True):
        if not (len(empty) or len(repeats)):
            break
        # Each column is looked at only in the rows that are still in question.
        empty = empty[np.asarray(pc.equal(_trimmed(column, empty), ""))]
        if not name.startswith("unnamed "):
            repeats = repeats[np.asarray(pc.equal(_trimmed(column, repeats), name))]
    keep, notes = np.ones(n, dtype=bool), list(grid.notes)
    keep[empty] = False
    if 0 < len(repeats) < n / 2:
        keep[repeats] = False
        notes.append(
            f"The header is repeated on line {listing([str(i) for i in grid.lines[repeats]])}."
        )
    for row in np.flatnonzero(keep)[:0:-1] if len(grid.cells) > 2 else ():
        filled = [cell for column in grid.cells if (cell := column[row].as_py().strip())]
        if len(filled) > 1 or read_number(filled[0]) or not grid.cells[0][row].as_py().strip():
            break
        if keep[row - 1] and not PROSE.fullmatch(filled[0]):
            break
        keep[row] = False
        notes.append(f"Line {grid.lines[row]} is a note, not data.")
    if not keep.any():
        raise ValueError(f"{grid.source} has a header but no rows.")
    if keep.all():
        return grid
    return replace(
        grid,
        cells=[column.filter(keep) for column in grid.cells],
        lines=grid.lines[keep],
        notes=notes,
        typed=grid.typed and [values[keep] for values in grid.typed],
    )


def _trimmed(column: Column, rows: Index) -> Column:
    return pc.utf8_trim_whitespace(column if len(rows) == len(column) else pick(column, rows))
