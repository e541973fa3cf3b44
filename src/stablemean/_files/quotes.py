"""Quotes that open a cell by accident, and would swallow the rows after it."""

import csv
import io

import numpy as np

from stablemean._arrays import Index
from stablemean._errors import InputError


def without_stray_quotes(data: bytes, delimiter: str, name: str, first_line: int) -> bytes:
    """Take a quote that leaves its line open for text, if the next lines are whole rows.

    Tab-separated files often quote nothing. In others the file is damaged, and is refused.
    """
    text, line_end = np.frombuffer(data, np.uint8), b"\n" if b"\n" in data else b"\r"
    ends = np.append(np.flatnonzero(text == ord(line_end)), len(text))

    def per_line(mark: bytes) -> Index:
        return np.diff(np.flatnonzero(text == mark[0]).searchsorted(ends), prepend=0)

    if not len(odd := np.flatnonzero(per_line(b'"') % 2)):
        return data
    counts, lines = per_line(delimiter.encode()), data.split(line_end)
    usual = np.bincount(counts[counts > 0], minlength=1).argmax()
    stray = [
        i
        for i in odd.tolist()
        if usual
        and _opens_a_cell(lines[i], delimiter)
        and _are_rows(counts[i : _next_in(odd, i) + 1], usual)
    ]
    if stray and delimiter != "\t":
        raise InputError(
            f"In {name}, a quote on line {first_line + stray[0]} is not closed, and would swallow "
            "the rows after it. Remove it, or close it."
        )
    for i in stray:
        cells = (cell.replace(b'"', b'""') for cell in lines[i].rstrip(b"\r").split(b"\t"))
        lines[i] = b"\t".join(b'"' + cell + b'"' if b'"' in cell else cell for cell in cells)
    return line_end.join(lines) if stray else data


def _opens_a_cell(line: bytes, delimiter: str) -> bool:
    return len(list(csv.reader([line.decode(), ""], delimiter=delimiter))) == 1


def _next_in(lines: Index, line: int) -> int:
    """Return the next of these lines, or just the following one after the last."""
    place = int(lines.searchsorted(line, side="right"))
    return int(lines[place]) if place < len(lines) else line + 1


def _are_rows(delimiters: Index, usual: np.intp) -> bool:
    """Say whether the lines that a cell would span each have as many delimiters as a row does.

    One cell of two lines can do so by chance, in a table of two columns. Three lines hardly do.
    """
    whole = np.count_nonzero(delimiters == usual)
    return bool(delimiters[0] == usual and 2 * whole > len(delimiters) and whole * usual > 2)


def check_quotes(body: bytes, delimiter: str, name: str, first_line: int) -> None:
    """Refuse a quote that never closes."""
    if not body.count(b'"') % 2:
        return
    reader = csv.reader(io.StringIO(body.decode(), newline=""), delimiter=delimiter, strict=True)
    line = 0
    try:
        for _ in reader:
            line = reader.line_num
    except csv.Error:
        raise InputError(
            f"{name} is truncated or damaged: a quote on line {first_line + line} is not closed."
        ) from None
