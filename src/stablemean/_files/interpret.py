"""Turn a grid of text into a table of numbers, and say what was left out of it."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stablemean._arrays import Index, Mask, Vector
from stablemean._backends import ArrayRows
from stablemean._data import Dataset, Layout, listing
from stablemean._files import numbers
from stablemean._files.kinds import TEXT, decimal_marks, kind_of
from stablemean._files.nondata import data_rows
from stablemean._files.numbers import Parsed, pick, read_number
from stablemean._files.roles import DATE, Choice, role_of
from stablemean._files.summaries import summary_rows
from stablemean._files.table import Grid, Mark, Request, Table

PADDED = re.compile(r"0\d{3,}")
MOST_TABLES = 100  # Rows looked at for the header of another table.


def interpret(grid: Grid, request: Request) -> Table:
    """Read the numbers in the columns to average."""
    grid = data_rows(grid)
    cells = dict(zip(grid.names, grid.cells, strict=True))
    choice = Choice(grid.names, request)
    samples = {name: numbers.sample(column) for name, column in cells.items()}
    kinds = {name: kind_of(samples[name], name, request) for name in grid.names}
    candidates = [
        name for name in choice.candidates if name in choice.named or kinds[name] != "unused"
    ]
    wanted = [n for n in candidates if n in choice.named or kinds[n] in ("number", "boolean")]
    wanted += [choice.weight] if choice.weight else []
    marks = decimal_marks(grid, samples, kinds, request.decimal)

    pa.default_memory_pool().release_unused()  # Splitting left much, and NumPy cannot reuse it.
    values = np.empty((len(grid.lines), len(wanted)), order="F")

    def read(name: str, out: Vector) -> Parsed:
        if kinds[name] == "boolean":
            found = numbers.parse_booleans(cells[name])
        else:
            found = _read_numbers(grid, grid.places[name], marks[name], request)
        out[:] = found.values
        return found._replace(values=out)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        parsed = dict(zip(wanted, pool.map(read, wanted, values.T), strict=True))

    words = {
        name: parsed[name].strays if name in parsed else None
        for name in grid.names
        if name in parsed or kinds[name] in (TEXT, DATE)
    }
    summaries = summary_rows(grid, values, words)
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
        padded = any(map(PADDED.fullmatch, samples[name]))
        return role_of(name, parsed[name].values[records], padded)

    used, skipped = choice.settle({name: role(name) for name in candidates}, grid.source)
    notes = list(grid.notes)
    _check_one_table(grid, [parsed[name] for name in used], summaries)
    for name in [*used, *filter(None, [choice.weight])]:
        notes += _check(grid, name, parsed[name], summaries, marks[name])
    weights = None
    if choice.weight:
        weights = parsed[choice.weight].values[records]
        check_weights(weights, grid.lines[records], choice.weight, "line")
    keys = cells[choice.by] if choice.by else None
    chosen = (values if used == wanted else values[:, np.isin(wanted, used)])[records]
    return Table(
        source=grid.source,
        data=Dataset(ArrayRows(chosen), Layout("numpy", len(used), used, scale="columns")),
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
    """Refuse weights that cannot be right, by their place in the file."""
    if np.isnan(weights).all():
        raise ValueError(f"--weight: {name!r} holds no numbers.")
    if len(wrong := np.flatnonzero(np.isinf(weights) | (weights < 0))):
        raise ValueError(
            f"--weight: {name!r} is negative or infinite on {place} {lines[wrong[0]]}."
        )


def _check_one_table(grid: Grid, columns: list[Parsed], summaries: list[int]) -> None:
    """Refuse a row that has words for all its numbers and repeats a name of the header."""
    if not all(len(column.strays) for column in columns):
        return
    wordy = reduce(np.intersect1d, (column.strays for column in columns))
    for row in np.setdiff1d(wordy, summaries)[:MOST_TABLES].tolist():
        if any(
            cells[row].as_py().strip() == name
            for name, cells in zip(grid.names, grid.cells, strict=True)
        ):
            raise ValueError(
                f"Line {grid.lines[row]} starts a second table. Save each table by itself, "
                "or read the last one with --header."
            )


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


def _check(
    grid: Grid, name: str, parsed: Parsed, summaries: list[int], mark: Mark | None
) -> list[str]:
    """Refuse a column that is ambiguous, and return notes on what was taken for granted in it."""
    cells = grid.cells[grid.places[name]]

    def cell(row: int) -> str:
        return f"{cells[row].as_py().strip()!r:.40} on line {grid.lines[row]}"

    if parsed.ambiguous is not None and mark is None:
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
    if parsed.ambiguous is not None and parsed.values[parsed.ambiguous] % 1 == 0:
        notes.append(
            f"In {name!r}, {cell(parsed.ambiguous)} is read as "
            f"{parsed.values[parsed.ambiguous]:.0f}. --decimal changes that."
        )
    if len(parsed.strays) and len(strays := np.setdiff1d(parsed.strays, summaries)):
        counted = Counter(word.strip() for word in pick(cells, strays).to_pylist()).most_common()
        shown = listing([f"{word!r:.30} ({count:,})" for word, count in counted])
        notes.append(
            f"Words in {name!r}, counted as missing: {shown}, from line {grid.lines[strays[0]]}."
        )
    return notes
