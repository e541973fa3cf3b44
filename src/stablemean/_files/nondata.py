"""Find the rows of a grid that are no records: empty ones, comments, footers and other tables."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, islice

import numpy as np
import pyarrow.compute as pc

from stablemean._arrays import Index, Mask
from stablemean._data import listing
from stablemean._errors import InputError
from stablemean._files.header import MOST_DETAILS
from stablemean._files.numbers import pick
from stablemean._files.preview import NO_VALUE, YEAR, is_value
from stablemean._files.table import Column, Grid, Request

# Unlike the name of a last record, a note has a colon, starts with a mark, or is a sentence.
PROSE = re.compile(r".*:(?:\s.*)?|[^\w(\"'].*|___.*|(?:\S+\s+){5}\S.*", re.DOTALL)
MOST_FOOTER_ROWS = 200  # Statistics offices append many footnotes.
MOST_HEADERS = 100  # So many rows after breaks are looked at for the header of another table.
NAMES_COMPARED = 3  # Another header shows by sharing one of this many first names.


def data_rows(grid: Grid, request: Request) -> Grid:
    """Keep the records of the first table, and say what else there was."""
    notes, is_empty = list(grid.notes), _rows_of(grid, [""] * len(grid.names))
    is_comment = _comments(grid)
    is_break, is_repeat = is_empty | is_comment, _repeats(grid)
    keep = ~(is_break | is_repeat)
    others = _other_headers(grid, is_break, keep)
    if request.header:  # One table is wanted, though the next may have the same names.
        is_after_break = is_break[:-2] | is_break[1:-1]
        others = np.union1d(others, np.flatnonzero(is_repeat[2:] & is_after_break) + 2)
    if len(others):
        if request.header is None:
            raise InputError(
                f"Line {grid.lines[others[0]]} starts a second table. Pick one by the line of its "
                f"header, with --header. The later ones are on {_lines(grid, others)}."
            )
        notes.append(f"Line {grid.lines[others[0]]} starts another table, which is left out.")
        keep[others[0] :] = is_comment[others[0] :] = is_repeat[others[0] :] = False
    if is_repeat.any():
        notes.append(f"The header is repeated on {_lines(grid, np.flatnonzero(is_repeat))}.")
    is_comment[_footer(grid, keep, is_break)] = True
    if is_comment.any():
        notes.append(f"Notes, not data: {_lines(grid, np.flatnonzero(is_comment))}.")
    if not (keep := keep & ~is_comment).any():
        raise InputError(f"{grid.source} has a header but no rows.")
    long = grid.lines[keep & np.isin(grid.lines, list(grid.overlong))]
    if len(long):
        raise InputError(
            f"Line {long[0]} of {grid.source} has {grid.overlong[long[0]]} cells, not "
            f"{len(grid.names)}. Put quotes around any cell that holds a "
            f"{grid.dialect.delimiter!r}, or name the right one with --delimiter."
        )
    return replace(grid.where(keep), notes=notes)


def _lines(grid: Grid, rows: Index) -> str:
    shown = listing([str(line) for line in grid.lines[rows].tolist()])
    return f"lines {shown}" if len(rows) > 1 else f"line {shown}"


def _rows_of(grid: Grid, cells: Sequence[str | None]) -> Mask:
    """Mark the rows that hold just these cells, where None stands for any."""
    rows = np.arange(len(grid.lines))
    for cell, column in zip(cells, grid.cells, strict=True):
        if cell is not None and len(rows):  # Only the rows still in question are looked at.
            rows = rows[np.asarray(pc.equal(_trimmed(column, rows), cell))]
    found = np.zeros(len(grid.lines), dtype=bool)
    found[rows] = True
    return found


def _trimmed(column: Column, rows: Index) -> Column:
    return pc.utf8_trim_whitespace(column if len(rows) == len(column) else pick(column, rows))


def _repeats(grid: Grid) -> Mask:
    found = _rows_of(grid, [None if name.startswith("unnamed ") else name for name in grid.names])
    return found & (2 * found.sum() < len(found))


def _comments(grid: Grid) -> Mask:
    """Mark the lines that start with #, unless records do too, as in "#12" or "#N/A"."""
    found = np.array(pc.starts_with(grid.cells[0], "#"))
    among_numbers = is_value(grid.cells[0][int(found.argmin())].as_py())
    for row in np.flatnonzero(found)[:MOST_FOOTER_ROWS].tolist():
        first, *others = grid.row(row)
        is_remark = re.match(r"#(?:\W|$|\w.*\W)", first) and not any(map(is_value, others))
        if not (is_remark or (among_numbers and is_value(first.lstrip("# ")))):
            return np.zeros_like(found)
    return found


def _other_headers(grid: Grid, is_break: Mask, keep: Mask) -> Index:
    """Return the rows of names that head more numbers: after a break, or with a name of ours."""
    rows = np.flatnonzero(keep)
    after_break = np.flatnonzero(is_break[rows[1:] - 1])[:MOST_HEADERS] + 1
    # A title may stand between the break and the names.
    places = {*after_break.tolist(), *(after_break + 1).tolist(), *(after_break + 2).tolist()}
    for name, column in islice(zip(grid.names, grid.cells, strict=True), NAMES_COMPARED):
        places.update(
            np.flatnonzero(np.asarray(pc.equal(column, name))[rows])[:MOST_HEADERS].tolist()
        )
    is_double_spaced = 3 * is_break.sum() > len(is_break) and not (np.diff(rows) == 1).any()
    found = [
        rows[i]
        for i in sorted(places)
        if 0 < i < len(rows) - 1 and not is_double_spaced and _is_a_header(grid, rows, i)
    ]
    return np.array(found, dtype=np.intp)


def _is_a_header(grid: Grid, rows: Index, i: int) -> bool:
    """Say whether a row has a name above each of the next one's numbers."""
    names, below = grid.row(rows[i]), grid.row(rows[i + 1])
    before = grid.row(rows[i - 1])
    above_numbers = [
        "a year"
        if YEAR.fullmatch(name) and not YEAR.fullmatch(cell) and not YEAR.fullmatch(last)
        else name
        for name, cell, last in zip(names, below, before, strict=True)
        if is_value(cell)
    ]
    if grid.lines[rows[i + 1]] in grid.overlong:
        above_numbers = names[-1].split()  # The cells past the last column are joined in it.
    are_names = not any(is_value(name) or name.lower() in NO_VALUE for name in above_numbers)
    return bool(above_numbers) and are_names and (len(names) == 1 or sum(map(bool, names)) > 1)


def _footer(grid: Grid, keep: Mask, is_break: Mask) -> Index:
    """Return the notes below the table: from a break or a line of prose, after the last record."""
    rows, start = np.flatnonzero(keep), len(keep)
    if not len(rows):
        return rows
    usual = max(sum(map(bool, grid.row(row))) for row in rows[:MOST_DETAILS:3].tolist())
    details = 0
    for row in rows[:0:-1][:MOST_FOOTER_ROWS].tolist():
        cells = grid.row(row)
        filled = [cell for cell in cells if cell]
        is_aside = all(name.startswith("unnamed ") for name in compress(grid.names, cells))
        if any(map(is_value, cells)):
            # Beneath a wide table, "Closing balance, 120" is a detail if a break comes before it.
            details += 1
            if details > MOST_DETAILS or not (is_aside or 2 * len(filled) < usual):
                break
        is_short = len(filled) < usual or len(cells) == 1 or grid.lines[row] in grid.overlong
        if (is_short or is_aside) and (
            is_break[row - 1] or (not details and PROSE.fullmatch(filled[0]))
        ):
            start = row
    return rows[rows >= start]
