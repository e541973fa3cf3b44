"""What the default is told."""

from dataclasses import dataclass, field
from math import ceil
from typing import Literal

from stablemean._arrays import Mask
from stablemean._linalg import InvalidValues

Scale = Literal["columns", "shared"]

OVERRUN = 1.15  # A cut takes some clean rows with the bad ones, so the budget allows for them.


def budget_of(contamination: float, rows: float) -> int:
    """Return how many of these rows the cuts may take."""
    return ceil(OVERRUN * contamination * rows)


@dataclass(frozen=True)
class Settings:
    """The options of a fit, with columns by position."""

    contamination: float
    scale: Scale | None = None  # None leaves it to the columns' spreads.
    vectors: bool = False  # Under a shared scale, each row is one vector: no cell is tested alone.
    whole_rows: bool = False  # In a table too, a bad cell takes its row if the budget allows.
    invalid: InvalidValues = field(default_factory=InvalidValues)  # As far as the user knows them.
    trusted: Mask | None = None  # The columns whose cells are never judged.
    finds_codes: bool = True
    is_large: bool = False  # The data is large enough for medians of some rows to stand in.
