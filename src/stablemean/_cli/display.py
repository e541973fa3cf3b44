"""Show a summary on standard output: as tables to read, or as data alone."""

import json
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stablemean import RegressionResult
from stablemean._estimators.base import tidy_columns
from stablemean._files.table import Dialect
from stablemean._files.write import write_text
from stablemean._report import tables
from stablemean._report.answer import answers
from stablemean._report.coefficients import coefficients
from stablemean._report.summary import Summary, Suspect
from stablemean._report.tables import Origin, TextTable

ALL_MEANS, SOME_MEANS = 60, 20  # Up to the first many are all shown; of more, the second many.
PIPED_WIDTH = 160


def show(summary: Summary, origin: Origin, suspects: Sequence[Suspect], form: str) -> None:
    if form == "table":
        _show_tables(summary, origin, suspects)
        return
    said = _answers(summary) if summary.comparison else []
    for line in [*said, *summary.alarms(), summary.verdict, *tables.notes(summary, origin)]:
        print(line, file=sys.stderr)
    data = _as_data(summary)
    if form == "csv":
        write_text(sys.stdout.buffer, iter([data]), Dialect())
    else:
        records = (
            json.dumps({k: _for_json(v) for k, v in row.items()}) for row in data.to_pylist()
        )
        print("[\n" + ",\n".join(records) + "\n]")
    sys.stdout.flush()


def _as_data(summary: Summary) -> Any:
    """Return one record for each group and column."""
    if isinstance(summary.outcome, RegressionResult):
        return pa.table(summary.outcome._columns(summary.level))
    keys = summary.keys if summary.grouped else None
    columns = tidy_columns(summary.figures, summary.columns, keys, summary.whole._key_names)
    data = {
        name: pa.array(own, pa.string() if isinstance(own, list) else None, from_pandas=True)
        for name, own in columns.items()
    }
    if summary.comparison:
        removed = list(map(len, summary.comparison.groups._flagged))
        data["removed"] = np.repeat(removed, len(summary.columns))
    return pa.table(data)


def _for_json(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _show_tables(summary: Summary, origin: Origin, suspects: Sequence[Suspect]) -> None:
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    console = Console(width=None if sys.stdout.isatty() else PIPED_WIDTH, highlight=False)
    shown = [
        *((own, "--format csv gives them all.") for own in _results(summary)),
        (tables.groups(summary, SOME_MEANS, origin), "--review FILE covers them all."),
        (tables.suspects(summary, suspects, origin), "--flagged FILE writes them all."),
    ]
    if lead := [*(_answers(summary) if summary.comparison else []), *summary.alarms()]:
        console.print(Text("\n".join(lead) + "\n", style="bold"), soft_wrap=True)
    for table, way_out in shown:
        if table:
            _print_table(console, table)
            for line in filter(
                None, [table.legend, table.omitted and f"{table.omitted} {way_out}"]
            ):
                console.print(Text(line, style="dim"), soft_wrap=True)
            console.print()
    for note in tables.notes(summary, origin):
        console.print(Text(note), soft_wrap=True)
    console.print(Text(summary.verdict, style="bold"), soft_wrap=True)


def _results(summary: Summary) -> list[TextTable]:
    if isinstance(summary.outcome, RegressionResult):
        return [TextTable("Coefficients", *coefficients(summary.outcome, summary.level), 1)]
    most = ALL_MEANS if summary.shifts.size <= ALL_MEANS else SOME_MEANS
    pivots = tables.pivots(summary, ALL_MEANS)
    return [*tables.differences(summary, most), *pivots, tables.means(summary, most)]


def _answers(summary: Summary) -> list[str]:
    return [
        line
        for own in answers(summary)
        for line in [f"{own.heading}:", *(f"  {sentence}" for sentence in own.sentences)]
    ]


def _print_table(console: Console, text: TextTable) -> None:
    console.print(Text(text.title, style="bold"))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for j, name in enumerate(text.head):
        table.add_column(name, justify="left" if j < text.labels else "right", overflow="fold")
    for row in text.rows:
        table.add_row(*map(Text, row))
    console.print(table)
