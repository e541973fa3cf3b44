"""Turn a grid of text into a table of numbers, and say what was left out of it."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stablemean._arrays import Index, Mask, Vector
from stablemean._inputs import Layout, listing
from stablemean._rows import ArrayRows
from stablemean._tables import numbers
from stablemean._tables.numbers import Parsed, pick, read_number, tidy
from stablemean._tables.roles import DATE, Choice, role_of
from stablemean._tables.summaries import labelled_rows, summary_rows
from stablemean._tables.table import Column, Grid, Mark, Request, Table

TEXT = "text"
FEW_WORDS = 3  # Up to this many different words may fill half of a numeric column,
STRAY_SHARE = 0.2  # and any words this share of it.
SPELT_DATE = re.compile(
    r"\d{1,4}[-/. ](?:\d{1,2}|[^\W\d]{3,9})[-/., ]+\d{2,4}.*|\d{4}-\d\d|\d\d?:\d\d.*"
)


def interpret(grid: Grid, request: Request) -> Table:
    """Read the numbers in the columns to average."""
    grid = _data_rows(grid)
    cells = dict(zip(grid.names, grid.cells, strict=True))
    choice = Choice(grid.names, request)
    samples = {name: numbers.sample(column) for name, column in cells.items()}
    kinds = {name: _kind(samples[name], name, request) for name in grid.names}
    candidates = [
        name for name in choice.candidates if name in choice.named or kinds[name] != "unused"
    ]
    wanted = [n for n in candidates if n in choice.named or kinds[n] in ("number", "boolean")]
    wanted += [choice.weight] if choice.weight else []
    marks = _decimal_marks(grid, samples, kinds, request.decimal)

    values = np.empty((len(grid.lines), len(wanted)), order="F")

    def read(name: str, out: Vector) -> Parsed:
        if kinds[name] == "boolean":
            found = numbers.parse_booleans(cells[name])
        else:
            found = _read_numbers(grid, grid.names.index(name), marks[name], request)
        out[:] = found.values
        return found._replace(values=out)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        parsed = dict(zip(wanted, pool.map(read, wanted, values.T), strict=True))

    words = [labelled_rows(cells[name]) for name in grid.names if kinds[name] in (TEXT, DATE)]
    words += [p.strays[labelled_rows(pick(cells[name], p.strays))] for name, p in parsed.items()]
    labelled = np.unique(np.concatenate([np.empty(0, dtype=np.intp), *words]))
    summaries = summary_rows(values, labelled, labelled[_lacks_cells(grid, labelled)])
    records: Mask | slice = (
        ~np.isin(np.arange(len(values)), summaries) if summaries else slice(None)
    )

    def role(name: str) -> str | None:
        if name in choice.named:
            if np.isnan(parsed[name].values).all() and samples[name]:
                raise ValueError(
                    f"--columns: {name!r} holds no numbers, but {samples[name][0]!r:.40}."
                )
            return None
        if name not in parsed:
            return kinds[name]
        padded = any(re.fullmatch(r"0\d{3,}", cell) for cell in samples[name])
        return role_of(name, parsed[name].values[records], padded)

    used, skipped = choice.settle({name: role(name) for name in candidates}, grid.source)
    notes = list(grid.notes)
    for name in [*used, *filter(None, [choice.weight])]:
        notes += _check(grid, name, parsed[name], summaries)
    weights = None
    if choice.weight:
        weights = parsed[choice.weight].values[records]
        check_weights(weights, grid.lines[records], choice.weight, "line")
    keys = cells[choice.by] if choice.by else None
    return Table(
        source=grid.source,
        rows=ArrayRows((values if used == wanted else values[:, np.isin(wanted, used)])[records]),
        layout=Layout("numpy", len(used), used),
        place="line",
        batches=lambda: iter([pa.table(grid.cells, names=grid.names)]),
        lines=grid.lines,
        summaries=dict.fromkeys(summaries, "totals row"),
        skipped=skipped,
        notes=notes,
        keys=keys if keys is None or not summaries else keys.filter(records),
        weights=weights,
        dialect=grid.dialect,
    )


def check_weights(weights: Vector, lines: Index, name: str, place: str) -> None:
    """Refuse a weight that is missing or negative, by its place in the file."""
    if len(wrong := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise ValueError(f"--weight: {name!r} is missing or negative on {place} {lines[wrong[0]]}.")


def _data_rows(grid: Grid) -> Grid:
    """Drop the empty rows, the repeats of the header, and the notes below the table."""
    n = len(grid.lines)
    empty = repeats = np.arange(n)
    for name, column in zip(grid.names, grid.cells, strict=True):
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


def _kind(sample: list[str], name: str, request: Request) -> str:
    """Say from a sample of its cells what a column holds."""
    absent = {word.lower() for word in request.missing}
    cells = [word for cell in sample if (word := tidy(cell)).lower() not in absent]
    if not cells:
        return "unused" if name.startswith("unnamed ") else "number"
    readings = [read_number(cell) for cell in cells]
    words = Counter(
        cell.lower() for cell, reading in zip(cells, readings, strict=True) if not reading
    )
    truths = {word: count for word, count in words.items() if word in numbers.TRUE | numbers.FALSE}
    # A lone letter is as likely a category, such as F beside M, unless its opposite is there too.
    paired = max(map(len, truths), default=0) > 1 or set(truths) in ({"y", "n"}, {"t", "f"})
    if paired and sum(truths.values()) >= (1 - STRAY_SHARE) * len(cells):
        return "boolean"
    units = {reading.unit.lower() for reading in readings if reading and reading.unit}
    coded = len(units) > FEW_WORDS or (
        len(units) > 1 and all(len(u) == 1 and u.isalpha() for u in units)
    )
    share = words.total() / len(cells)
    if not coded and share <= (1 / 2 if len(words) <= FEW_WORDS else STRAY_SHARE):
        return "number"
    return (
        DATE if sum(bool(SPELT_DATE.fullmatch(cell)) for cell in cells) > len(cells) / 2 else TEXT
    )


def _decimal_marks(
    grid: Grid, samples: dict[str, list[str]], kinds: dict[str, str], chosen: Mark | None
) -> dict[str, Mark | None]:
    """Take each column's mark from its own cells, the other columns', or the delimiter."""
    if chosen:
        return dict.fromkeys(grid.names, chosen)
    if grid.typed:  # How a true number is spelt says nothing about how text was typed.
        pairs = zip(grid.names, grid.cells, grid.typed, strict=True)
        samples = {
            name: numbers.sample(cells.filter(np.isnan(typed))) for name, cells, typed in pairs
        }
    own = {name: numbers.decimal_marks(sample) for name, sample in samples.items()}
    everywhere = sum((own[name] for name in own if kinds[name] == "number"), Counter[str]())

    def mark(name: str) -> Mark | None:
        if own[name] or len(everywhere) == 1:
            return cast(Mark, (own[name] or everywhere).most_common(1)[0][0])
        delimiter, text = "" if grid.typed else grid.dialect.delimiter, "".join(samples[name])
        if delimiter == ";":
            return None if "." in text else ","
        return "." if delimiter == "," or "," not in text else None

    return {name: mark(name) for name in grid.names}


def _read_numbers(grid: Grid, j: int, mark: Mark | None, request: Request) -> Parsed:
    cells = grid.cells[j]
    if grid.typed:
        cells = pc.if_else(np.isnan(grid.typed[j]), cells, "")
    parsed = numbers.parse(cells, mark, request.missing)
    values = (
        np.where(np.isnan(parsed.values), grid.typed[j], parsed.values)
        if grid.typed
        else parsed.values
    )
    if codes := sentinels(request, mark):
        values[np.isin(values, codes)] = np.nan
    return parsed._replace(values=values)


def sentinels(request: Request, mark: Mark | None = ".") -> list[float]:
    """Return the numbers among the `--missing` values."""
    readings = filter(None, map(read_number, request.missing))
    return [r.values.get(mark or ".", next(iter(r.values.values()))) for r in readings]


def _lacks_cells(grid: Grid, rows: Index) -> Mask:
    """Mark the rows that leave blank a column which all other rows fill."""
    lacking = np.zeros(len(rows), dtype=bool)
    for column in grid.cells if len(rows) else ():
        blank = np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
        if blank.sum() == blank[rows].sum():
            lacking |= blank[rows]
    return lacking


def _check(grid: Grid, name: str, parsed: Parsed, summaries: list[int]) -> list[str]:
    """Refuse a column that is ambiguous, and return notes on what was taken for granted in it."""
    cells = grid.cells[grid.names.index(name)]

    def cell(row: int) -> str:
        return f"{cells[row].as_py().strip()!r:.40} on line {grid.lines[row]}"

    if parsed.ambiguous is not None:
        raise ValueError(
            f"In {name!r}, {cell(parsed.ambiguous)} could have a decimal mark or a thousands mark. "
            "Pass --decimal . or --decimal , to say which."
        )
    if rows := numbers.conflicting_units(parsed.units):
        raise ValueError(
            f"{name!r} mixes units: {cell(rows[0])} and {cell(rows[1])}. "
            "Convert them to one unit, or leave the column out with --exclude."
        )
    notes = [f"{name!r} is in {unit}, as typed in its cells." for unit in parsed.units if unit][:1]
    if len(strays := np.setdiff1d(parsed.strays, summaries)):
        counted = Counter(word.strip() for word in pick(cells, strays).to_pylist()).most_common()
        shown = listing([f"{word!r:.30} ({count:,})" for word, count in counted])
        notes.append(
            f"Words in {name!r}, counted as missing: {shown}, from line {grid.lines[strays[0]]}."
        )
    return notes
