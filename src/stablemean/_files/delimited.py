"""Read delimited text: CSV, TSV and the like."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stablemean._arrays import Index
from stablemean._files.header import PREVIEW_ROWS, Header, find_header
from stablemean._files.numbers import read_number
from stablemean._files.table import Column, Dialect, Grid, Request
from stablemean._memory import check_memory

DELIMITERS = "\t;|,"  # On a tie the first wins: commas also occur inside numbers.
# The strictest that fits wins: nearly any bytes are valid cp1252.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
PREVIEW_BYTES = 2**21
BLOCK_BYTES, LARGEST_BLOCK = 2**21, 2**26  # Arrow cannot read a row that outgrows a block.
BLOCK_ROWS = 1000
BYTES_PER_BYTE = 4  # The file, its decoded copies, and its cells' text.
BYTES_PER_CELL = 12  # Where its text starts, and its number.
NOT_TEXT = "is binary, or text in another encoding than UTF-8, UTF-16 or cp1252."
CONTROLS = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")
MOST_CONTROLS = 0.02  # Text has fewer control characters than this share.
THOUSANDS = re.compile(r"-?\d{1,3}(?:\s\d{3})+(?:[.,]\d+)?")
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
    head = io.StringIO(data[:PREVIEW_BYTES].decode(errors="ignore"), newline="").readlines()
    head = head[: len(head) - (len(data) > PREVIEW_BYTES and len(head) > 1)]
    csv.field_size_limit(2**31 - 1)
    delimiter = _delimiter(head[:PREVIEW_ROWS])
    if delimiter == " ":
        return read(re.sub(rb"(?<=\S)[ \t]+(?=\S)", b"\t", data), name, request)

    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in islice(reader, PREVIEW_ROWS)), strict=True)
    header, notes = locate_header(rows, np.array([0, *ends[:-1]]) + 1, request)
    header = _fitted(header, rows)
    lines_per_byte = len(head) / min(len(data), PREVIEW_BYTES)
    check_size(len(data), name, len(header.names) * lines_per_byte * len(data))
    skipped = ends[header.start - 1] if header.start else 0
    start = sum(len(line.encode()) for line in head[:skipped])
    if not re.compile(rb"\S").search(data, start):
        raise ValueError(f"{name} has a header but no rows.")
    body: Any = memoryview(data)[start:]
    if quoted := data.find(b'"', start) >= 0:
        _check_quotes(body := data[start:], delimiter, skipped, name)
    split = partial(_split, delimiter=delimiter, width=len(header.names), quoted=quoted)
    # Arrow would take a quote after a space for text.
    block = max(BLOCK_BYTES, BLOCK_ROWS * len(head[-1]))
    cells = None if f'{delimiter} "' in "".join(head) else split(body, min(block, LARGEST_BLOCK))
    if cells is None:
        body = _evened(bytes(body), delimiter, header, skipped, name, notes)
        cells = split(body, min(len(body) + 1, LARGEST_BLOCK))
    if cells is None:
        raise ValueError(f"{name} cannot be split into rows of {len(header.names)} cells.")
    lines = skipped + (_line_numbers(cells, body) if quoted else np.arange(len(cells[0])) + 1)
    return Grid(name, header.names, cells, lines, notes, Dialect(delimiter, windows))


def locate_header(rows: Any, lines: Index, request: Request) -> tuple[Header, list[str]]:
    """Find the header among rows that start on these lines, and say what lies around it."""
    if not any(cell.strip() for row in rows for cell in row):
        raise ValueError("The file is empty: it has only blank cells.")
    chosen = (
        None if request.header is None else int(np.searchsorted(lines, request.header, "right")) - 1
    )
    if request.header and request.header > lines[-1]:
        raise ValueError(
            f"--header {request.header} is past line {lines[-1]}, the last that can be one."
        )
    header, notes = find_header(rows, chosen), []
    if header.row < 0 and chosen is None:
        notes.append(
            f"No header was found, so line {lines[header.start]} is data. --header sets it."
        )
    elif header.row > 0 and chosen is None:
        notes.append(
            f"The header is on line {lines[header.row]}, and what lies above it is not data."
        )
    if header.row >= 0 and header.start > header.row + 1:
        notes.append(f"Line {lines[header.row + 1]} holds units or labels, not data.")
    return header, notes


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
        raise ValueError(f"{name} is empty.")
    encoding, marked = "ascii", False
    if not data.isascii():
        matches = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=np.inf)
        match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
        if match is None:
            raise ValueError(f"{name} {NOT_TEXT}")
        encoding, marked = match.encoding, match.bom
        data = data if encoding == "utf_8" else str(match).encode()
    start = data[:4096]
    if len(CONTROLS.findall(start)) > MOST_CONTROLS * len(start):
        raise ValueError(f"{name} {NOT_TEXT}")
    return data.removeprefix(codecs.BOM_UTF8), marked or encoding == "cp1252"


def _delimiter(lines: list[str]) -> str:
    """Choose the delimiter that splits the most lines into the same number of cells."""
    lines = [line for line in lines if line.strip()]
    agreeing = {}
    for delimiter in DELIMITERS:
        widths = Counter(map(len, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
        agreeing[delimiter] = max(
            (count for width, count in widths.items() if width > 1), default=0
        )
    best = max(agreeing, key=lambda delimiter: agreeing[delimiter])
    numbers = [bool(ONE_NUMBER.fullmatch(line.strip())) for line in lines]
    # Under a name without a comma, the commas of a single column lie inside its numbers.
    named = any(numbers) and (first := numbers.index(True)) and "," not in lines[first - 1]
    if best == "," and named and np.mean(numbers[first:]) > 1 / 2:
        return "\t"
    if agreeing[best] > 0 and (agreeing[best] >= len(lines) / 4 or len(lines) < 20):
        return best
    spaced = [line.split() for line in lines]
    aligned = len(set(map(len, spaced))) == 1 and len(spaced[0]) > 1
    aligned &= not all(THOUSANDS.fullmatch(line.strip()) for line in lines[1:] or ["-"])
    return " " if aligned and all(map(read_number, spaced[-1])) else "\t"


def _check_quotes(body: bytes, delimiter: str, skipped: int, name: str) -> None:
    """Refuse a quote that never closes, which would swallow the rows after it."""
    if not body.count(b'"') % 2:
        return
    reader = csv.reader(io.StringIO(body.decode(), newline=""), delimiter=delimiter, strict=True)
    line = 0
    try:
        for _ in reader:
            line = reader.line_num
    except csv.Error:
        raise ValueError(
            f"{name} is truncated or damaged: a quote on line {skipped + line + 1} is not closed."
        ) from None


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
    body: bytes, delimiter: str, header: Header, skipped: int, name: str, notes: list[str]
) -> bytes:
    """Write the rows again with the header's width, on the same lines, or refuse to guess."""
    width, out, short = len(header.names), io.StringIO(), []
    reader = csv.reader(
        io.StringIO(body.decode(), newline=""), delimiter=delimiter, skipinitialspace=True
    )
    writer, cut_short = csv.writer(out, delimiter=delimiter), False
    for row in reader:
        if any(cell.strip() for cell in row[width:]):
            raise ValueError(
                f"Line {skipped + reader.line_num} of {name} has {len(row)} cells, not {width}. "
                f" Put quotes around any cell that holds a {delimiter!r}."
            )
        cut_short = len(row) < width and any(map(read_number, row))
        if cut_short:
            short.append(skipped + reader.line_num)
        writer.writerow((row + [""] * width)[:width])
    if cut_short and len(short) == 1 and not body.endswith((b"\n", b"\r")):
        raise ValueError(f"{name} seems truncated: it ends in the middle of line {short[-1]}.")
    if short:
        notes.append(
            f"Short rows, taken to end in blank cells: {len(short):,}, from line {short[0]}."
        )
    return out.getvalue().encode()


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
