"""What the readers are asked for, and what they return."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

from stablemean._arrays import Index, Mask, Vector
from stablemean._data import Dataset

Column: TypeAlias = Any  # An Arrow array.
Mark: TypeAlias = Literal[".", ","]


@dataclass(frozen=True)
class Request:
    """The command's options that concern reading."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    missing: Sequence[str] = ()
    by: Sequence[str] = ()  # Each may end in a period, as in "date:month".
    weight: str | None = None
    are_counts: bool = False  # Whether the weights are.
    unit: str | None = None
    sheet: str | None = None
    header: int | None = None  # Its line, or 0 for none.
    decimal: Mark | None = None
    delimiter: str | None = None  # A space stands for any run of them.
    for_a_fit: bool = False  # Years that count up may then be a feature.

    @property
    def names_columns(self) -> bool:
        return bool(self.columns or self.exclude or self.by or self.weight or self.unit)

    @property
    def weight_option(self) -> str:
        return "--count" if self.are_counts else "--weight"


@dataclass(frozen=True)
class Dialect:
    """How delimited text was written, so that its rows can be written back alike."""

    delimiter: str = ","
    windows: bool = False  # It came from a program that wants a byte-order mark on UTF-8.


@dataclass(frozen=True)
class Grid:
    """The cells of a text file or a sheet below its header, as text."""

    source: str
    names: list[str]
    cells: list[Column]
    lines: Index
    notes: list[str]
    dialect: Dialect = Dialect()
    typed: list[Vector] | None = None  # A sheet's true numbers, with NaN for its other cells.
    units: Sequence[str] = ()  # What stands beneath each name, if anything.
    overlong: dict[int, int] = field(default_factory=dict)  # The cells in each line with too many.

    def where(self, keep: Mask) -> "Grid":
        """Return the grid with only these rows."""
        if keep.all():
            return self
        cells, typed = [own.filter(keep) for own in self.cells], self.typed
        return replace(
            self, cells=cells, lines=self.lines[keep], typed=typed and [own[keep] for own in typed]
        )

    def row(self, row: int) -> list[str]:
        """Return one row's cells, without padding."""
        return [column[row].as_py().strip() for column in self.cells]

    @cached_property
    def places(self) -> dict[str, int]:
        """The position of each column, by its name."""
        return {name: j for j, name in enumerate(self.names)}


@dataclass(frozen=True, kw_only=True)
class Table:
    """The numbers to average, and all that is needed to say where they came from."""

    source: str
    data: Dataset
    place: Literal["line", "row"]  # Lines count from 1 as in an editor, rows from 0 as in NumPy.
    batches: Callable[[], Iterator[Any]]  # The records as they were, as Arrow tables.
    lines: Index  # Of every record.
    summaries: dict[int, str] = field(default_factory=dict)  # Records left out, and why.
    skipped: dict[str, str] = field(default_factory=dict)  # Columns left out, and why.
    notes: list[str] = field(default_factory=list)
    typed_batches: Callable[[], Iterator[Any]] | None = None  # With numbers in place of their text.
    by: Sequence[tuple[str, str | None]] = ()  # Each column of keys, and any period of its dates.
    unit: Sequence[str] = ()
    identifiers: Sequence[str] = ()  # The other columns that could name units.
    column: Callable[[str], Column] = dict[
        str, Column
    ]().__getitem__  # Reads one, for the rows that are averaged.
    weights: Vector | None = None
    dialect: Dialect = Dialect()
