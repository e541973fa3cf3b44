"""The `stablemean` command. Its work is imported only once the options have been read."""

import os
import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from stablemean import __version__
from stablemean._errors import InputError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

INTERRUPTED = 130


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _option(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"stablemean {__version__}")
        raise typer.Exit


FILE = (
    "CSV or TSV (gzip too, or - for standard input), .xlsx, Parquet (a folder too), .npy or .npz."
)
BY = "Average each group. Repeatable. DATE:month, or day, week, quarter or year, groups by time."
METHODS = "auto, filter, universal_filter, que, gradient_descent or convex."
Many = list[str] | None
Word = str | None
File = Path | None
Number = float | None


@app.command(context_settings={"help_option_names": ["-h", "--help"]}, no_args_is_help=True)
def command(
    file: Annotated[Path, Argument(help=FILE, show_default=False, readable=False)],
    columns: Annotated[Many, _option("A,B", "Average only these, whatever they hold.")] = None,
    exclude: Annotated[Many, _option("A,B", "Leave these columns out.")] = None,
    missing: Annotated[
        Many,
        _option("VALUE", "Stands for a missing cell. Repeatable.", "--missing", "--missing-values"),
    ] = None,
    bounds: Annotated[Many, _option("A=LOW:HIGH", "Possible values, as age=0:120.")] = None,
    trusted: Annotated[Many, _option("A,B", "Never judge the cells of these columns.")] = None,
    by: Annotated[Many, _option("COLUMN", BY)] = None,
    day_first: Annotated[
        bool | None,
        Option("--day-first/--month-first", help="How to read 03/04/2026.", show_default=False),
    ] = None,
    baseline: Annotated[Word, _option("VALUE", "With --by, compare with this group.")] = None,
    unit: Annotated[Word, _option("COLUMN", "What was randomised or sampled, as a user.")] = None,
    ratio: Annotated[Many, _option("NAME=A/B", "Compare a ratio of sums too. Repeatable.")] = None,
    covariate: Annotated[Many, _option("A=BEFORE", "Adjust A by an earlier column.")] = None,
    cap: Annotated[Number, _option("SHARE", "Compare means capped at this quantile.")] = None,
    allocation: Annotated[Many, _option("A=0.9,B=0.1", "The arms' intended shares.")] = None,
    regress: Annotated[Word, _option("COLUMN", "Fit it to the other numeric columns.")] = None,
    weight: Annotated[Word, _option("COLUMN", "Survey weights.")] = None,
    count: Annotated[Word, _option("COLUMN", "How many times each row occurred.")] = None,
    level: Annotated[float, Option(metavar="SHARE", help="The confidence level.")] = 0.95,
    format: Annotated[Format, Option(help="With csv or json, only data.")] = Format.table,
    top: Annotated[int, Option(metavar="N", min=1, help="How many of the worst to list.")] = 20,
    flagged: Annotated[File, _option("FILE", "Write the rows set aside, with reasons.")] = None,
    kept: Annotated[File, _option("FILE", "Write all the other rows.")] = None,
    cleaned: Annotated[File, _option("FILE", "Write it without bad cells and rows.")] = None,
    review: Annotated[File, _option("FILE", "Write each group's --top worst rows.")] = None,
    report: Annotated[File, _option("FILE.html", "Write a page with results and charts.")] = None,
    save_rule: Annotated[File, _option("FILE.json", "Write the rule that was fitted.")] = None,
    rule: Annotated[File, _option("FILE.json", "Apply a saved rule, and fit none.")] = None,
    sheet: Annotated[Word, _option("NAME", "A workbook's sheet, by name or number.")] = None,
    header: Annotated[
        int | None, Option(metavar="LINE", min=0, help="The header's line, or 0 for none.")
    ] = None,
    delimiter: Annotated[
        Word, _option("MARK", "What parts cells: a character, tab or space.")
    ] = None,
    decimal: Annotated[Word, _option("MARK", "The decimal mark: . or ,")] = None,
    contamination: Annotated[Number, _option("SHARE", "The most that may be bad (0.2).")] = None,
    method: Annotated[str, Option(metavar="NAME", help=METHODS)] = "auto",
    sigma: Annotated[Number, _option("NUMBER", "A bound on the clean rows' deviation.")] = None,
    moments: Annotated[str, Option(metavar="K", help="With --sigma: 2, 4, 6, or gaussian.")] = "2",
    moment_bound: Annotated[Number, _option("NUMBER", "That moment's root, in deviations.")] = None,
    scale: Annotated[Word, _option("NAME", "columns for a table, shared for vectors.")] = None,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Average the numeric columns of a table that may hold bad rows, and name those rows."""
    try:
        from stablemean._cli.experiment import Experiment
        from stablemean._cli.run import Job, run
        from stablemean._files import Request

        if decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be . or , but is {decimal!r}.")
        if weight and count:
            raise InputError("Pass survey weights as --weight or counts as --count, not both.")
        mark: Any = decimal
        request = Request(
            columns or (),
            exclude or (),
            missing or (),
            by or (),
            weight or count,
            count is not None,
            unit,
            sheet,
            header,
            mark,
            _as_delimiter(delimiter),
            regress is not None,
        )
        options: dict[str, Any] = {
            "contamination": contamination,
            "method": method,
            "sigma": sigma,
            "scale": scale,
            "moments": int(moments) if moments.isdecimal() else moments.lower(),
            "moment_bound": moment_bound,
        }
        targets = {"--flagged": flagged, "--kept": kept, "--cleaned": cleaned, "--review": review}
        targets |= {"--report": report, "--save-rule": save_rule}
        outputs = {option: path for option, path in targets.items() if path}
        known = bounds or (), trusted or (), rule
        experiment = Experiment(baseline, ratio or (), covariate or (), cap, allocation or ())
        run(
            Job(
                file,
                request,
                options,
                *known,
                experiment,
                regress,
                day_first,
                level,
                format.value,
                top,
                outputs,
            )
        )
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except (InputError, OSError, MemoryError, ImportError) as error:
        from stablemean._report.words import printable

        typer.echo(f"stablemean: {printable(error) or 'Out of memory.'}", err=True)
        raise typer.Exit(1) from None


def _as_delimiter(typed: str | None) -> str | None:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get((typed or "").lower(), typed)
    if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
        raise InputError(f"--delimiter must be one character, tab or space, but is {typed!r}.")
    return mark


def main() -> None:
    """Run the command as a process of its own."""
    # Leaving by an exception lets half-written files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    app(prog_name="stablemean")
