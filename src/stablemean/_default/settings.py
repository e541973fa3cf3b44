"""What the default is told."""

from dataclasses import dataclass, field
from math import ceil
from typing import Literal

from stablemean._arrays import Mask
from stablemean._linalg import InvalidValues

Scale = Literal["columns", "shared"]

EXACT_CELLS = 2**20  # Up to here, working on all the cells is quick.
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
    are_slices: bool = False  # Each column is a data set of its own, and is likely to lose cells.
    input_cells: int = 0  # The size of the whole input, of which a fit may see only a part.

    @property
    def is_large(self) -> bool:
        """Whether the input is large enough for samples and float32 to be worth their noise."""
        return self.input_cells > EXACT_CELLS
