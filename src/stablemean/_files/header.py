"""Find a table's header among titles, export details and rows of units."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask
from stablemean._errors import InputError
from stablemean._files.numbers import read_number
from stablemean._files.preview import COMMENT, NO_VALUE, Preview, is_value
from stablemean._files.table import Request
from stablemean._names import distinct

MOST_DETAILS = 12  # Lines such as "Rows,120" above a header look like data, but there are few.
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


def find_header(rows: Sequence[Sequence[str]], chosen: int | None = None) -> Header:
    """Find the header in a table's first rows, unless its position was `chosen`."""
    preview = Preview(rows)
    row = _best_header(preview) if chosen is None else chosen
    if row < 0:
        first = int((preview.has_numbers & preview.is_full).argmax()) if chosen is None else 0
        return Header([f"column {j + 1}" for j in range(len(preview.rows[0]))], -1, first)
    start, names = row + 1, preview.rows[row]
    while start < len(rows) and _holds_labels(preview, start, names):
        start += 1
    units = [" ".join(own) for own in zip(*preview.rows[row + 1 : start], strict=True)]
    names = [" ".join(name.split()) for name in (COMMENT.sub("", names[0]), *names[1:])]
    return Header(distinct(_spanned(names, units)), row, start, units)


def _best_header(preview: Preview) -> int:
    """Return the fullest row of labels above the data, or one with numbers for names, or -1."""
    if not preview.numeric_columns.any():
        return int(preview.cell_counts.argmax())
    rows, data, best, most = preview.rows, _apart_from_details(preview), -1, 0
    for i in np.flatnonzero(preview.has_only_words & preview.is_full).tolist():
        above, below = data[:i].sum(), preview.has_numbers[i:].sum()
        if above > MOST_DETAILS or not below:
            break
        if above and (above >= below or not _starts_anew(preview, i)):
            continue
        is_next_table = best >= 0 and _shares_a_name(rows[best], rows[i])
        if above and is_next_table:
            break
        names = len({cell for cell in rows[i] if cell})
        is_lone_name = len(rows[i]) == 1 and not above and not UNIT.fullmatch(rows[i][0])
        wins_a_tie = (_follows_a_break(preview, i) or is_lone_name) and not is_next_table
        if names > most or (names == most and wins_a_tie) or _is_narrower(preview, i):
            best, most = i, names

    is_wide = preview.cell_counts > max(most, preview.cell_counts.max() / 2)
    first = int((preview.has_numbers & is_wide).argmax())
    is_candidate = is_wide[first] and preview.is_full[first] and preview.has_numbers[first]
    has_names = _counts_up(rows[first]) or (best < 0 and preview.has_words[first])
    return first if is_candidate and has_names else best


def _apart_from_details(preview: Preview) -> Mask:
    """Mark the rows with numbers. Where records begin with a number, "Gain,5" on top is none."""
    is_on_top = np.cumsum(preview.has_numbers & ~preview.has_words) == 0
    return preview.has_numbers & ~(is_on_top & preview.words[:, 0] & preview.numeric_columns[0])


def _starts_anew(preview: Preview, i: int) -> bool:
    """Only a break or another width shows that the numbers above a row were export details."""
    is_wider = preview.cell_counts[i] > preview.cell_counts[:i].max(initial=0)
    return _follows_a_break(preview, i) or bool(is_wider) or _is_narrower(preview, i)


def _follows_a_break(preview: Preview, i: int) -> bool:
    return i == 0 or not preview.cell_counts[i - 1]


def _is_narrower(preview: Preview, i: int) -> bool:
    """Say whether the numbers just above a row fill a column that no later row does."""
    if i == 0 or not preview.has_numbers[i - 1]:
        return False
    return bool((preview.filled[i - 1] & ~preview.filled[i:].any(axis=0)).any())


def _holds_labels(preview: Preview, i: int, names: Sequence[str]) -> bool:
    """Say whether a row just beneath the names holds units or more labels."""
    numeric = preview.numeric_columns
    has_no_number = preview.cell_counts[i] and numeric.any() and not preview.numbers[i].any()
    is_unnamed = not (numeric.all() or preview.filled[i, ~numeric].any())  # As ",1000,EUR" is.
    is_wordy = preview.has_only_words[i] or has_no_number or (preview.has_words[i] and is_unnamed)
    return bool(is_wordy) and not _is_a_record(preview.rows[i], names, preview.records, numeric)


def _spanned(names: list[str], beneath: Sequence[str]) -> list[str]:
    """Share a name among the blank ones after it, as in "Sales 2022" and "Sales 2023"."""
    result, first = list(names), 0
    for j, own in enumerate(beneath):
        first = j if names[j] else first
        if not names[j] and own.strip():
            result[j] = f"{names[first]} {own}".strip()
            result[first] = f"{names[first]} {beneath[first]}".strip()
    return result


def _counts_up(row: Sequence[str]) -> bool:
    """Say whether a row's numbers are names: years in order, or 0, 1, 2 as pandas writes."""
    cells = [cell for cell in row if read_number(cell)]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    values = [int(cell) for cell in cells]
    steps = np.diff(values)
    years = all(1800 <= value <= 2200 for value in values) and (min(steps) > 0 or max(steps) < 0)
    return bool(years) or values == list(range(len(values)))


def _shares_a_name(header: Sequence[str], row: Sequence[str]) -> bool:
    """Say whether a row of labels shares a name with the header before it."""
    return any(name and name == cell for name, cell in zip(header, row, strict=True))


def _is_a_record(
    row: Sequence[str], names: Sequence[str], records: list[list[str]], numeric: Mask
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
