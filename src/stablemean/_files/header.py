"""Find a table's header among titles, export details and rows of units."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index
from stablemean._errors import InputError
from stablemean._files.numbers import BLANKS, FALSE, TRUE, read_number, tidy
from stablemean._files.table import Request
from stablemean._names import distinct

PREVIEW_ROWS = 200
MOST_DETAILS = 12  # Lines such as "Rows,120" above a header look like data, but there are few.
NO_VALUE = BLANKS | {"n/a", "#n/a", "-", "?", "pending", "unknown", "missing", "tbd", "error"}
COMMENT = re.compile(r"^#+ (?!of )")  # As `np.savetxt` marks its header.
YEAR = re.compile(r"(?:19|20)\d\d")
DIGITS = re.compile(r"(?:\d\D*){4}")  # As a date or a time has.
UNIT = re.compile(r"[(\[].*[)\]]|\D{1,3}[23]?|0/1")


class Header(NamedTuple):
    """The column names, and the positions of their row (-1 for none) and of the first data."""

    names: list[str]
    row: int
    start: int
    units: Sequence[str] = ()


def locate_header(
    rows: Sequence[Sequence[str]], lines: Index, request: Request
) -> tuple[Header, list[str]]:
    """Find the header among rows that start on these lines, and say what lies around it.

    A line that `--header` names is the first of them.
    """
    if request.header and not any(cell.strip() for row in rows[:1] for cell in row):
        raise InputError(f"--header names line {request.header}, which is empty or past the end.")
    if not any(cell.strip() for row in rows for cell in row):
        raise InputError("The file is empty: it has only blank cells.")
    chosen = None if request.header is None else 0 if request.header else -1
    header, notes = find_header(rows, chosen), []
    if header.row < 0 and chosen is None:
        notes.append(
            f"No header was found, so line {lines[header.start]} is data. --header sets it."
        )
    elif header.row > 0:
        notes.append(
            f"The header is on line {lines[header.row]}, and what lies above it is not data."
        )
    if header.row >= 0 and header.start > header.row + 1:
        first, last = lines[header.row + 1], lines[header.start - 1]
        where = f"Line {first} holds" if first == last else f"Lines {first} to {last} hold"
        notes.append(f"{where} units or labels, not data.")
    return header, notes


def find_header(preview: Sequence[Sequence[str]], chosen: int | None = None) -> Header:
    """Find the header in a table's first rows, unless its position was `chosen`."""
    # Of the comments on top, only the last may hold the names.
    comments = next((i for i, own in enumerate(preview) if not _is_comment(own)), 0)
    preview = [() if i < comments - 1 else own for i, own in enumerate(preview)]
    width = max(map(len, preview))
    rows = [[tidy(cell) for cell in row] + [""] * (width - len(row)) for row in preview]
    filled = np.array([[cell != "" for cell in row] for row in rows])
    numbers = np.array([[is_value(cell) for cell in row] for row in rows])
    words = np.array([[cell.lower() not in NO_VALUE for cell in row] for row in rows]) & ~numbers
    if numbers.any() and _are_names(rows, first := int(numbers.any(axis=1).argmax())):
        words[first], numbers[first] = filled[first], False
    # The later rows with numbers show what a record looks like.
    lower = np.flatnonzero(numbers.any(axis=1) if numbers.any() else filled.any(axis=1))
    lower = lower[len(lower) // 2 :]
    numeric = (numbers[lower].sum(axis=0) >= words[lower].sum(axis=0)) & numbers[lower].any(axis=0)
    usual = np.median(filled[lower].sum(axis=1))
    labels = words[:, numeric].any(axis=1) & ~numbers[:, numeric].any(axis=1)
    data = np.asarray(numbers[:, numeric].any(axis=1))
    is_mixed = data & words[:, numeric].any(axis=1)

    row = chosen
    if row is None and not numeric.any():
        row = int(filled.sum(axis=1).argmax())
    if row is None:
        full = filled.sum(axis=1) > usual / 2
        runs = [
            (words[i, numeric].any() or _counts_up(rows[i])) and full[i] for i in range(len(rows))
        ]
        # Where records begin with a number, "Gain,5" is a detail, and no record.
        details = words[:, 0] & numeric[0] & (np.cumsum(data & ~is_mixed) == 0)
        mixed = np.array(runs) & ~labels
        row = _best_header(rows, filled, labels & full, data, mixed, details)
    if row < 0:
        first = int((data & (filled.sum(axis=1) > usual / 2)).argmax()) if chosen is None else 0
        return Header([f"column {j + 1}" for j in range(width)], -1, first)
    start, records = row + 1, [rows[i] for i in lower]
    is_wordy = labels | (filled.any(axis=1) & ~numbers.any(axis=1) & numeric.any())
    # Units and labels follow the names at once, and leave no numeric column with a number.
    is_wordy |= is_mixed & ~filled[:, ~numeric].any(axis=1) & (~numeric).any()  # As ",1000,EUR".
    while (
        start < len(rows)
        and is_wordy[start]
        and not _is_a_record(rows[start], rows[row], records, numeric)
    ):
        start += 1
    units = [" ".join(own) for own in zip(*rows[row + 1 : start], strict=True)]
    names = [" ".join(name.split()) for name in (COMMENT.sub("", rows[row][0]), *rows[row][1:])]
    return Header(distinct(_spanned(names, units)), row, start, units)


def _best_header(
    rows: list[list[str]],
    filled: np.ndarray,
    labels: np.ndarray,
    data: np.ndarray,
    mixed: np.ndarray,
    details: np.ndarray,
) -> int:
    """Return the fullest row of labels above the data, or one with years for names, or -1."""
    best, most = -1, 0
    for i in np.flatnonzero(labels).tolist():
        above = (data & ~details)[:i]
        if above.sum() > MOST_DETAILS or not data[i:].any():
            break
        # Only a break or another width shows that what came before was a title or export details.
        after_break = i == 0 or not filled[i - 1].any()
        wider = filled[i].sum() > filled[:i].sum(axis=1).max(initial=0)
        narrower = i > 0 and data[i - 1] and (filled[i - 1] & ~filled[i:].any(axis=0)).any()
        if above.any() and (
            not (after_break or wider or narrower) or above.sum() >= data[i:].sum()
        ):
            continue
        if above.any() and best >= 0 and _is_next_table(rows[best], rows[i]):
            break
        names = len({cell for cell in rows[i] if cell})
        lone = len(rows[i]) == 1 and not above.any() and not UNIT.fullmatch(rows[i][0])
        rival = names == most and (after_break or lone) and rows[i] != rows[best]
        if names > most or narrower or (rival and not _is_next_table(rows[best], rows[i])):
            best, most = i, names
    wide = filled.sum(axis=1) > max(most, filled.sum(axis=1).max() / 2)
    first = int((data & wide).argmax())
    if mixed[first] and wide[first] and (best < 0 or _counts_up(rows[first])):
        return first
    return best


def _are_names(rows: list[list[str]], i: int) -> bool:
    """Say whether a row's numbers name the columns: as years, or as (1), (2) and so on."""
    places = [j for j, cell in enumerate(rows[i]) if is_value(cell)]
    cells, below = [rows[i][j] for j in places], [row[j] for row in rows[i + 1 :] for j in places]
    if len(cells) > 1 and cells == [f"({k})" for k in range(1, len(cells) + 1)]:
        return True
    has_a_label = len(places) < len(rows[i]) and any(map(is_value, below))
    return has_a_label and all(map(YEAR.fullmatch, cells)) and not any(map(YEAR.fullmatch, below))


def _spanned(names: list[str], beneath: Sequence[str]) -> list[str]:
    """Share a name among the blank ones after it, as in "Sales 2022" and "Sales 2023"."""
    result, first = list(names), 0
    for j, own in enumerate(beneath):
        first = j if names[j] else first
        if not names[j] and own.strip():
            result[j] = f"{names[first]} {own}".strip()
            result[first] = f"{names[first]} {beneath[first]}".strip()
    return result


def _is_comment(row: Sequence[str]) -> bool:
    return bool(row and COMMENT.match(row[0] + " "))


def is_value(cell: str) -> bool:
    """Say whether a cell holds a number, or a word for true or false."""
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


def _is_a_record(
    row: Sequence[str], names: Sequence[str], records: list[list[str]], numeric: np.ndarray
) -> bool:
    """Say whether a row with words for all its numbers is a record, and not a row of labels.

    It is if its text resembles the records'. Where they have none, its words must mean "no value".
    """
    texts = [j for j in np.flatnonzero(~numeric).tolist() if all(record[j] for record in records)]
    if not texts and any(map(is_value, row)):
        return True
    if not texts:
        return all(cell.lower() in NO_VALUE for cell in row)

    def resembles(j: int) -> bool:
        is_label = (
            row[j] in ("", "-") or row[j][0] in "([{" or _squeezed(row[j]) == _squeezed(names[j])
        )
        lacks_digits = not DIGITS.search(row[j]) and all(DIGITS.search(own[j]) for own in records)
        return not (is_label or lacks_digits)

    return all(map(resembles, texts))


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
