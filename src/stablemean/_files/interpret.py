"""Turn a grid of text into a table of numbers, and say what was left out of it."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stablemean._arrays import Index, Mask, Vector
from stablemean._backends import ArrayRows
from stablemean._data import Dataset, Layout, listing
from stablemean._errors import InputError
from stablemean._files import numbers
from stablemean._files.kinds import TEXT, decimal_marks, kind_of
from stablemean._files.nondata import data_rows
from stablemean._files.numbers import Parsed, pick, read_number
from stablemean._files.roles import DATE, Choice, role_of
from stablemean._files.summaries import summary_rows
from stablemean._files.table import Grid, Mark, Request, Table
from stablemean._files.units import conflicting_units
from stablemean._names import distinct

PADDED = re.compile(r"0\d{3,}")


def interpret(grid: Grid, request: Request) -> Table:
    """Read the numbers in the columns to average."""
    grid = data_rows(grid, request)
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
    summaries, doubts = summary_rows(grid, values, words)
    records: Mask | slice = (
        ~np.isin(np.arange(len(values)), summaries) if summaries else slice(None)
    )

    units = dict(zip(grid.names, grid.units, strict=False))

    def role(name: str) -> str | None:
        if name in choice.named:
            if np.isnan(parsed[name].values).all() and samples[name]:
                raise InputError(
                    f"--columns: {name!r} holds no numbers, but {samples[name][0]!r:.40}."
                )
            return None
        if name not in parsed:
            return kinds[name]
        padded = any(map(PADDED.fullmatch, samples[name]))
        return role_of(
            name, parsed[name].values[records], padded, units.get(name, ""), choice.for_a_fit
        )

    used, skipped = choice.settle({name: role(name) for name in candidates}, grid.source)
    notes = grid.notes + doubts
    numeric = [*used, *filter(None, [choice.weight])]
    for name in numeric:
        notes += _check(grid, name, parsed[name], summaries, marks[name])
    weights = None
    if choice.weight:
        weights = parsed[choice.weight].values[records]
        check_weights(weights, grid.lines[records], choice.weight, "line", request)
    # Between commas, a decimal comma would be read back as a thousands mark.
    has_commas = not grid.typed and any(marks[name] == "," for name in used)
    texts = {name: kind == TEXT for name, kind in kinds.items() if name not in used}
    chosen = (values if used == wanted else values[:, np.isin(wanted, used)])[records]
    return Table(
        source=grid.source,
        data=Dataset(ArrayRows(chosen), Layout("numpy", len(used), used, scale="columns")),
        place="line",
        batches=lambda: iter([_as_records(grid, parsed, marks)]),
        typed_batches=lambda: iter([_with_numbers(grid, {name: parsed[name] for name in numeric})]),
        lines=grid.lines,
        summaries=dict.fromkeys(summaries, "totals row"),
        skipped=skipped,
        notes=notes,
        by=choice.by,
        unit=choice.unit,
        identifiers=choice.identifiers(texts, skipped),
        column=lambda name: cells[name].filter(records) if summaries else cells[name],
        weights=weights,
        dialect=replace(grid.dialect, delimiter=";") if has_commas else grid.dialect,
    )


def _as_records(grid: Grid, parsed: dict[str, Parsed], marks: dict[str, Mark | None]) -> Any:
    """Return the cells to write back. A sheet's numbers all get points, as its true ones have."""
    columns = dict(zip(grid.names, grid.cells, strict=True))
    for name, own in parsed.items():
        if grid.typed and marks[name] == ",":
            spelt = pa.array(own.values).cast(pa.large_string())
            columns[name] = pc.if_else(np.isnan(own.values), columns[name], spelt)
    return pa.table(columns)


def _with_numbers(grid: Grid, parsed: dict[str, Parsed]) -> Any:
    """Return the cells with these columns as numbers. One with stray words keeps its text too."""
    names, columns = list(grid.names), list(grid.cells)
    for name, own in parsed.items():
        if len(own.strays):
            names.append(f"{name} (as typed)")
            columns.append(columns[grid.places[name]])
        columns[grid.places[name]] = pa.array(own.values, from_pandas=True)
    return pa.table(columns, names=distinct(names))


def check_weights(weights: Vector, lines: Index, name: str, place: str, request: Request) -> None:
    """Refuse weights that cannot be right, by their place in the file."""
    option = request.weight_option
    if np.isnan(weights).all():
        raise InputError(f"{option}: {name!r} holds no numbers.")
    if len(wrong := np.flatnonzero(np.isinf(weights) | (weights < 0))):
        raise InputError(
            f"{option}: {name!r} is negative or infinite on {place} {lines[wrong[0]]}."
        )
    if request.are_counts and len(wrong := np.flatnonzero(weights % 1 > 0)):
        raise InputError(
            f"--count: {name!r} is no whole number on {place} {lines[wrong[0]]}. For survey "
            "weights, use --weight."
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
        raise InputError(
            f"In {name!r}, {cell(parsed.ambiguous)} could have a decimal mark or a thousands mark. "
            "Pass --decimal . or --decimal , to say which."
        )
    if rows := conflicting_units(parsed):
        raise InputError(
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
