"""Find a table's header among titles, export details and rows of units."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stablemean._files.numbers import BLANKS, FALSE, TRUE, read_number, tidy

PREVIEW_ROWS = 200
MOST_DETAILS = 12  # Lines such as "Rows,120" above a header look like data, but there are few.
NO_VALUE = BLANKS | {"n/a", "#n/a", "-", "?", "pending", "unknown", "missing", "tbd", "error"}
UNIT = re.compile(r"[(\[].*[)\]]|\D{1,3}[23]?|0/1")


class Header(NamedTuple):
    """The column names, and the positions of their row (-1 for none) and of the first data."""

    names: list[str]
    row: int
    start: int


def find_header(preview: Sequence[Sequence[str]], chosen: int | None = None) -> Header:
    """Find the header in a table's first rows, unless its position was `chosen`."""
    width = max(map(len, preview))
    rows = [[tidy(cell) for cell in row] + [""] * (width - len(row)) for row in preview]
    filled = np.array([[cell != "" for cell in row] for row in rows])
    numbers = np.array([[_is_value(cell) for cell in row] for row in rows])
    words = np.array([[cell.lower() not in NO_VALUE for cell in row] for row in rows]) & ~numbers
    lower = slice(int(np.flatnonzero(filled.any(axis=1))[-1]) // 2, None)
    numeric = (numbers[lower].sum(axis=0) >= words[lower].sum(axis=0)) & numbers[lower].any(axis=0)
    usual = np.median(filled[lower][filled[lower].any(axis=1)].sum(axis=1))
    labels = words[:, numeric].any(axis=1) & ~numbers[:, numeric].any(axis=1)
    data = np.asarray(numbers[:, numeric].any(axis=1))

    row = chosen
    if row is None and not numeric.any():
        row = int(filled.sum(axis=1).argmax())
    if row is None:
        full = filled.sum(axis=1) > usual / 2
        runs = [
            (words[i, numeric].any() or _counts_up(rows[i])) and full[i] for i in range(len(rows))
        ]
        row = _best_header(rows, filled, labels & full, data, np.array(runs) & ~labels, numeric)
    if row < 0:
        first = int((data & (filled.sum(axis=1) > usual / 2)).argmax()) if chosen is None else 0
        return Header([f"column {j + 1}" for j in range(width)], -1, first)
    start = row + 1
    # Units follow the names at once, and leave no numeric column with a number.
    while start < len(rows) and labels[start] and _are_units(rows[start], numeric):
        start += 1
    return Header(_distinct(rows[row]), row, start)


def _best_header(
    rows: list[list[str]],
    filled: np.ndarray,
    labels: np.ndarray,
    data: np.ndarray,
    mixed: np.ndarray,
    numeric: np.ndarray,
) -> int:
    """Return the fullest row of labels above the data, or one with years for names, or -1."""
    best, most = -1, 0
    for i in np.flatnonzero(labels).tolist():
        above = data[:i]
        if above.sum() > MOST_DETAILS or not data[i:].any():
            break
        # Only a break or a wider row shows that what came before was a title or export details.
        after_break = i == 0 or not filled[i - 1].any()
        wider = filled[i].sum() > filled[:i].sum(axis=1).max(initial=0)
        if above.any() and (not (after_break or wider) or above.sum() >= data[i:].sum()):
            continue
        names = len({cell for cell in rows[i] if cell})
        lone = len(rows[i]) == 1 and not above.any() and not UNIT.fullmatch(rows[i][0])
        rival = names == most and (after_break or lone) and rows[i] != rows[best]
        if names > most or (rival and not _is_next_table(rows[best], rows[i])):
            best, most = i, names
    wide = filled.sum(axis=1) > max(most, filled.sum(axis=1).max() / 2)
    first = int((data & wide).argmax())
    if mixed[first] and wide[first] and (best < 0 or _counts_up(rows[first])):
        return first
    return best


def _is_value(cell: str) -> bool:
    return read_number(cell) is not None or (len(cell) > 1 and cell.lower() in TRUE | FALSE)


def _counts_up(row: Sequence[str]) -> bool:
    """Say whether a row's numbers are names: years in order, or 0, 1, 2 as pandas writes."""
    cells = [cell for cell in row if read_number(cell)]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    values = [int(cell) for cell in cells]
    steps = np.diff(values)
    years = all(1800 <= value <= 2200 for value in values) and (min(steps) > 0 or max(steps) < 0)
    return bool(years) or values == list(range(len(values)))


def _is_next_table(header: Sequence[str], row: Sequence[str]) -> bool:
    """Say whether a row of labels shares a name with the header before it."""
    return any(name and name == cell for name, cell in zip(header, row, strict=True))


def _are_units(row: Sequence[str], numeric: np.ndarray) -> bool:
    """Say whether a row of labels holds units, and is not a record with words for its numbers."""
    pairs = list(zip(row, numeric, strict=True))
    units = [cell for cell, wanted in pairs if wanted and cell]
    unnamed = all(cell in ("", "-") or cell[0] in "([" for cell, wanted in pairs if not wanted)
    if unnamed and all(UNIT.fullmatch(cell) for cell in units):
        return True
    return len(set(units)) > 1 and not NO_VALUE & {cell.lower() for cell in units} - {"-"}


def _distinct(names: Sequence[str]) -> list[str]:
    """Name the blank columns by position, and number the repeats of a name."""
    result: dict[str, None] = {}
    for j, name in enumerate(names):
        name = new = " ".join(name.split()) or f"unnamed {j + 1}"
        repeat = 1
        while new in result:
            new = f"{name} ({(repeat := repeat + 1)})"
        result[new] = None
    return list(result)
