"""The `stablemean` command. Its work is imported only once the options have been read."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

INTERRUPTED = 130


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"stablemean {version('stablemean')}")
        raise typer.Exit


@app.command(context_settings={"help_option_names": ["-h", "--help"]}, no_args_is_help=True)
def command(
    file: Annotated[
        Path,
        Argument(
            help="CSV or TSV (gzip too, or - for standard input), .xlsx, Parquet, .npy or .npz.",
            show_default=False,
            readable=False,
        ),
    ],
    columns: Annotated[
        list[str] | None, _option("A,B", "Average only these columns, whatever they seem to hold.")
    ] = None,
    exclude: Annotated[list[str] | None, _option("A,B", "Leave these columns out.")] = None,
    missing: Annotated[
        list[str] | None,
        _option(
            "VALUE",
            "A number or word that stands for a missing cell, such as -999. May be repeated.",
        ),
    ] = None,
    by: Annotated[
        str | None, _option("COLUMN", "Average each group of rows that share this column's value.")
    ] = None,
    baseline: Annotated[
        str | None, _option("VALUE", "With --by, compare each group with this one.")
    ] = None,
    weight: Annotated[str | None, _option("COLUMN", "Survey weights or counts.")] = None,
    level: Annotated[
        float, Option(metavar="SHARE", help="The intervals' confidence level.")
    ] = 0.95,
    format: Annotated[
        Format, Option(help="With csv or json, standard output holds only data.")
    ] = Format.table,
    top: Annotated[
        int, Option(metavar="N", min=1, help="How many of the worst rows to list.")
    ] = 20,
    flagged: Annotated[
        Path | None, _option("FILE", "Write the rows that were set aside, with the reasons.")
    ] = None,
    kept: Annotated[Path | None, _option("FILE", "Write all the other rows.")] = None,
    review: Annotated[
        Path | None, _option("FILE", "Write each group's --top worst rows, flagged or not.")
    ] = None,
    report: Annotated[
        Path | None, _option("FILE.html", "Write a page with the results and charts.")
    ] = None,
    sheet: Annotated[str | None, _option("NAME", "A workbook's sheet, by name or number.")] = None,
    header: Annotated[
        int | None,
        Option(metavar="LINE", min=0, help="The header's line, or 0 for none, if it is not found."),
    ] = None,
    decimal: Annotated[
        str | None, _option("MARK", "The decimal mark, . or , if the file does not show it.")
    ] = None,
    contamination: Annotated[
        float | None,
        _option("SHARE", "The largest share of rows that may be bad. Without it, 0.2."),
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME", help="auto, filter, universal_filter, que, gradient_descent or convex."
        ),
    ] = "auto",
    sigma: Annotated[
        float | None,
        _option("NUMBER", "A known bound on the clean rows' deviation in any direction."),
    ] = None,
    scale: Annotated[
        str | None,
        _option("NAME", "columns if each has its own unit, shared if the rows are vectors."),
    ] = None,
    version: Annotated[
        bool,
        Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Average the numeric columns of a table that may hold bad rows, and name those rows."""
    try:
        from stablemean._cli.run import Job, run
        from stablemean._estimators.options import Options
        from stablemean._files import Request

        if decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be . or , but is {decimal!r}.")
        mark: Any = decimal
        request = Request(
            columns or (), exclude or (), missing or (), by, weight, sheet, header, mark
        )
        options = Options(contamination=contamination, method=method, sigma=sigma, scale=scale)  # type: ignore[arg-type]
        targets = {"--flagged": flagged, "--kept": kept, "--review": review, "--report": report}
        outputs = {option: path for option, path in targets.items() if path}
        run(Job(file, request, options, baseline, level, format.value, top, outputs))
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        from stablemean._report.summary import printable

        typer.echo(f"stablemean: {printable(error) or 'Out of memory.'}", err=True)
        raise typer.Exit(1) from None


class _WithoutPandas:
    """Arrow imports pandas if it can, which takes longer than reading most files."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The stablemean command does not use pandas.", name=name)


def main() -> None:
    """Run the command as a process of its own."""
    sys.meta_path.insert(0, _WithoutPandas())
    app(prog_name="stablemean")
