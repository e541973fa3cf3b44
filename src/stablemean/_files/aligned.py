"""Text whose cells are parted by runs of spaces, as instruments and weather services write it."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from itertools import compress, count

import numpy as np

from stablemean._errors import InputError
from stablemean._files.numbers import read_number
from stablemean._files.preview import NO_VALUE, PREVIEW_ROWS

WORD = re.compile(r"\S+")
THOUSANDS = re.compile(r"-?\d{1,3}(?:\s\d{3})+(?:[.,]\d+)?")
HEADER_LINES = 3  # Names and units lie within this many lines above the data.


def is_spaced(lines: Sequence[str], rival: str | None) -> bool:
    """Say whether spaces part the later of these lines better than a `rival` delimiter does."""
    later = lines[len(lines) // 2 :]
    records = [line for line in later if _has_cells(line) and not THOUSANDS.fullmatch(line.strip())]
    if rival:  # Only commas may lie within numbers.
        records = [
            own for own in records if rival not in own or (rival == "," and _are_numbers(own))
        ]
    return 2 * len(records) > len(later)


def _has_cells(line: str) -> bool:
    """Say whether a line has a number among several words, and is no comment, nor "5 kg"."""
    words = line.split()
    return (
        len(words) > 1 and words[0][0] != "#" and _count_numbers(line) > 0 and not read_number(line)
    )


def _are_numbers(line: str) -> bool:
    words = line.split()
    return all(read_number(word) and word.strip(",") == word for word in words)


def _count_numbers(line: str) -> int:
    return sum(read_number(word) is not None for word in line.split())


def with_tabs(text: str, name: str, first_line: int) -> str:
    """Return the same lines with tabs between their cells. A line of prose stays one cell."""
    lines = re.split(r"\r\n|\r|\n", text.expandtabs())
    preview = [line for line in lines[:PREVIEW_ROWS] if _has_cells(line)] or lines[:1]
    usual = Counter(map(_shape, preview[len(preview) // 2 :])).most_common(1)[0][0]
    starts = (2 * len(line.split()) >= usual[0] and _is_like(line, usual) for line in lines)
    first = next(compress(count(), starts), 0)
    records = [line for line in lines[first:PREVIEW_ROWS] if _is_like(line, usual)]
    body = [line.split() for line in lines[first:]]
    is_regular = all(len(words) in (0, usual[0]) or words[0][0] == "#" for words in body)
    # Only positions can show where a cell is blank, or has several words.
    ends = _column_ends(records, fewest=usual[1])
    width = usual[0] if is_regular or not ends else len(ends)
    top = _header_start(lines, first, width, ends)

    def cells_of(i: int, line: str) -> list[str]:
        words = body[i - first] if i >= first else line.lstrip("# ").split()
        if i < top or (i >= first and line.lstrip().startswith("#")):
            return [line.strip()]
        if len(words) == width and (is_regular or i < first or not ends):
            return words
        if i >= first and not _is_like(line, usual):
            return [line.strip()]
        if i >= first and len(words) < width and not ends:
            raise InputError(
                f"Line {first_line + i} of {name} has {len(words)} cells, not {width}, and the "
                "columns are not aligned, so it is unclear which are blank. Write NA for them."
            )
        return _by_position(line, ends) if len(ends) == width else words

    rows = (cells_of(i, line) for i, line in enumerate(lines))
    return "\n".join("\t".join(row + [""] * (width - len(row))) for row in rows)


def _shape(line: str) -> tuple[int, int]:
    """Return a line's number of words, and of numbers or marks for a gap among them."""
    words, numbers = line.split(), _count_numbers(line)
    gaps = sum(word.lower() in NO_VALUE or not word.strip("-") for word in words)
    return len(words), numbers and numbers + gaps


def _is_like(line: str, usual: tuple[int, int]) -> bool:
    """Say whether numbers are over half as common in a line as in a usual record."""
    words, numbers = _shape(line)
    is_comment = line.lstrip().startswith("#")
    return not (usual[1] and (is_comment or 2 * numbers * usual[0] <= usual[1] * words))


def _header_start(lines: Sequence[str], first: int, width: int, ends: Sequence[int]) -> int:
    """Return the first line above the data that has a word or a phrase for each column."""
    for i in range(max(first - HEADER_LINES, 0), first):
        text = lines[i].strip("# ")
        is_prose = text.endswith(".") or ": " in text
        # A column of row names or of remarks may have no name.
        widths = (width, width - 1) if width > 2 and ends else (width,)
        if not is_prose and {len(text.split()), len(re.split(r"\s{2,}", text))} & {*widths}:
            return i
    return first


def _column_ends(records: Sequence[str], fewest: int) -> list[int]:
    """Return where the columns end, if the records are aligned: where all of them are blank."""
    length = max(map(len, records), default=0) + 1
    marks = np.array([[mark != " " for mark in line.ljust(length)] for line in records], dtype=bool)
    used = marks.reshape(len(records), length).sum(axis=0) > 0
    ends = (np.flatnonzero(used[:-1] & ~used[1:]) + 1).tolist()
    cells = (cell for line in records for cell in _by_position(line, ends))
    return ends if len(ends) >= fewest and all(_count_numbers(own) < 2 for own in cells) else []


def _by_position(line: str, ends: Sequence[int]) -> list[str]:
    """Give each word to the column in which it starts. Words past the last are a remark."""
    cells: list[list[str]] = [[] for _ in range(len(ends) + 1)]
    for word in WORD.finditer(line):
        cells[bisect(ends, word.start())].append(word[0])
    *own, beyond = (" ".join(cell) for cell in cells)
    return [*own, beyond] if _count_numbers(beyond) else own
