"""Read delimited text: CSV, TSV and the like."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4 import UnicodeDammit

from stablemean._arrays import Index
from stablemean._errors import InputError
from stablemean._files import aligned
from stablemean._files.header import Header, locate_header
from stablemean._files.numbers import read_number
from stablemean._files.preview import PREVIEW_ROWS
from stablemean._files.quotes import check_quotes, without_stray_quotes
from stablemean._files.table import Column, Dialect, Grid, Request
from stablemean._memory import check_memory

DELIMITERS = "\t;|,"  # On a tie the first wins: commas also occur inside numbers.
ENCODINGS = ["utf-8", "cp1252", "latin-1"]  # In this order, unless there is a byte-order mark.
PREVIEW_BYTES = 2**21
BLOCK_BYTES, LARGEST_BLOCK = 2**21, 2**26  # Arrow cannot read a row that outgrows a block.
BLOCK_ROWS = 1000
BYTES_PER_BYTE = 4  # The file, its decoded copies, and its cells' text.
BYTES_PER_CELL = 12  # Where its text starts, and its number.
NOT_TEXT = "is binary, or text in another encoding than UTF-8, UTF-16 or cp1252."
CONTROLS = re.compile(r"[\0-\x08\x0e-\x1a\x1c-\x1f]")
MOST_CONTROLS = 0.02  # Text has fewer control characters than this share.
LINE_END = re.compile(rb"\r\n|\r|\n")
MARKUP = re.compile(r"\s*<(?:\?xml|!doctype|html|table|meta|head|div|style)\b", re.IGNORECASE)
ONE_NUMBER = re.compile(
    r"-?\d{1,3}(?:\.\d{3})*(?:,\d+)?|-?\d+,\d+|-?\d{1,3}(?:,\d{3})+(?:\.\d+)?|-?\d+"
)


def check_size(size: int, name: str, cells: float = 0) -> None:
    """Refuse text of this many bytes and cells if it is too large to hold."""
    needed = BYTES_PER_BYTE * size + BYTES_PER_CELL * cells
    check_memory(needed, name, "Save it as Parquet, which is read in blocks.")


def read(data: bytes, name: str, request: Request) -> Grid:
    """Split a file's bytes into cells."""
    check_size(len(data), name)
    data, windows = _as_utf8(data, name)
    above = max((request.header or 0) - 1, 0)  # What lies above a chosen header is not looked at.
    data = b"".join(LINE_END.split(data, above)[above:]) if above else data
    csv.field_size_limit(2**31 - 1)
    delimiter = request.delimiter or _delimiter(_head(data)[:PREVIEW_ROWS])
    if delimiter == " ":
        data, delimiter = aligned.with_tabs(data.decode(), name, above + 1).encode(), "\t"
    if b'"' in data:
        data = without_stray_quotes(data, delimiter, name, above + 1)

    head = _head(data)
    reader = csv.reader(head or [""], delimiter=delimiter, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in islice(reader, PREVIEW_ROWS)), strict=True)
    header, notes = locate_header(rows, above + np.array([0, *ends[:-1]]) + 1, request)
    header = _fitted(header, rows)
    lines_per_byte = len(head) / min(len(data), PREVIEW_BYTES)
    check_size(len(data), name, len(header.names) * lines_per_byte * len(data))
    skipped = ends[header.start - 1] if header.start else 0
    start, skipped = sum(len(line.encode()) for line in head[:skipped]), above + skipped
    if not re.compile(rb"\S").search(data, start):
        raise InputError(f"{name} has a header but no rows.")
    body: Any = memoryview(data)[start:]
    if quoted := data.find(b'"', start) >= 0:
        check_quotes(body := data[start:], delimiter, name, skipped + 1)
    split = partial(_split, delimiter=delimiter, width=len(header.names), quoted=quoted)
    # Arrow would take a quote after a space for text.
    block, overlong = max(BLOCK_BYTES, BLOCK_ROWS * len(head[-1])), dict[int, int]()
    cells = None if f'{delimiter} "' in "".join(head) else split(body, min(block, LARGEST_BLOCK))
    if cells is None:
        body, overlong = _evened(bytes(body), delimiter, len(header.names), skipped, name, notes)
        cells = split(body, min(len(body) + 1, LARGEST_BLOCK))
    if cells is None:
        raise InputError(f"{name} cannot be split into rows of {len(header.names)} cells.")
    lines = skipped + (_line_numbers(cells, body) if quoted else np.arange(len(cells[0])) + 1)
    dialect = Dialect(delimiter, windows)
    return Grid(name, header.names, cells, lines, notes, dialect, None, header.units, overlong)


def _head(data: bytes) -> list[str]:
    """Return the first lines, without one that is cut short."""
    head = io.StringIO(data[:PREVIEW_BYTES].decode(errors="ignore"), newline="").readlines()
    return head[: len(head) - (len(data) > PREVIEW_BYTES and len(head) > 1)]


def _fitted(header: Header, rows: Sequence[list[str]]) -> Header:
    """Give the header the usual row's width, so that a longer row is an error, not a column."""
    widths = Counter(len(row) for row in rows[header.start :] if len(row) > 1)
    usual = max(widths, key=widths.__getitem__, default=1)
    own = len(rows[header.row]) if header.row >= 0 else usual
    if usual == own + 1 and any(row[own:] not in ([], [""]) for row in rows[header.start :]):
        return header._replace(names=["unnamed 0", *header.names[:own]])  # As R writes row names.
    return header._replace(
        names=header.names[: max(own, usual)] if widths.total() > 1 else header.names[:own]
    )


def _as_utf8(data: bytes, name: str) -> tuple[bytes, bool]:
    """Return the text as UTF-8, and whether it was saved in one of the ways of Windows."""
    if not data or data.isspace():
        raise InputError(f"{name} is empty.")
    decoded = UnicodeDammit(data, user_encodings=ENCODINGS)
    text = decoded.unicode_markup
    if not text or len(CONTROLS.findall(text[:4096])) > MOST_CONTROLS * len(text[:4096]):
        raise InputError(f"{name} {NOT_TEXT}")
    if MARKUP.match(text):
        raise InputError(f"{name} is a web page or XML. Open it, and save it as CSV or .xlsx.")
    is_plain = decoded.original_encoding == "utf-8" and not decoded.detector.sniffed_encoding
    return text.encode(), not is_plain


def _delimiter(lines: list[str]) -> str:
    """Choose the delimiter that splits the most records into the same number of cells."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("# ")] or lines
    records = {
        own: list(csv.reader(lines, delimiter=own, skipinitialspace=True)) for own in DELIMITERS
    }

    def agreement(delimiter: str) -> float:
        widths = Counter(len(own) for own in records[delimiter] if len(own) > 1)
        return max(widths.values(), default=0) / max(len(records[delimiter]), 1)

    best = max(DELIMITERS, key=agreement)
    if best == "," and _is_one_column([",".join(own).strip() for own in records[best]]):
        return "\t"
    is_common = agreement(best) >= 1 / 4 or (agreement(best) > 0 and len(lines) < 20)
    if aligned.is_spaced(lines, best if is_common else None):
        return " "
    return best if is_common else "\t"


def _is_one_column(lines: list[str]) -> bool:
    """Under a name without a comma, the commas of a single column lie inside its numbers."""
    numbers = [bool(ONE_NUMBER.fullmatch(line)) for line in lines]
    first = numbers.index(True) if any(numbers) else 0
    return bool(first and "," not in lines[first - 1] and np.mean(numbers[first:]) > 1 / 2)


def _split(
    body: bytes, block: int, delimiter: str, width: int, quoted: bool
) -> list[Column] | None:
    """Return the columns, or None if the rows are not all this wide."""
    names = [str(j) for j in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=block),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    return table.columns


def _evened(
    body: bytes, delimiter: str, width: int, skipped: int, name: str, notes: list[str]
) -> tuple[bytes, dict[int, int]]:
    """Write the rows again with this width, on the same lines. List the lines that exceed it."""
    out, short, overlong, line = io.StringIO(), [], {}, skipped + 1
    reader = csv.reader(
        io.StringIO(body.decode(), newline=""), delimiter=delimiter, skipinitialspace=True
    )
    writer, cut_short = csv.writer(out, delimiter=delimiter), False
    for row in reader:
        if any(cell.strip() for cell in row[width:]):
            overlong[line] = len(row)
            row[width - 1 :] = [" ".join(row[width - 1 :])]  # It keeps its line breaks.
        cut_short = len(row) < width and any(map(read_number, row))
        if cut_short:
            short.append(line)
        writer.writerow((row + [""] * width)[:width])
        line = skipped + reader.line_num + 1
    if cut_short and len(short) == 1 and not body.endswith((b"\n", b"\r")):
        raise InputError(f"{name} seems truncated: it ends in the middle of line {short[-1]}.")
    if short:
        notes.append(
            f"Short rows, taken to end in blank cells: {len(short):,}, from line {short[0]}."
        )
    return out.getvalue().encode(), overlong


def _line_numbers(cells: list[Column], body: bytes) -> Index:
    """Return each row's first line, counting from 1, given that quoted cells may span lines."""
    n = len(cells[0])
    spans = np.ones(n, dtype=np.intp)
    if body.count(b"\n") + body.count(b"\r") - body.count(b"\r\n") > n - (
        not body.endswith((b"\n", b"\r"))
    ):
        for column in cells:
            spans += np.asarray(pc.count_substring_regex(column, r"\r\n|\r|\n"))
    return np.cumsum(spans) - spans + 1
