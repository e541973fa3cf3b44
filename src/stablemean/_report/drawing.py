"""What all the charts share."""

from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from stablemean._report.words import printable

KEPT, FLAGGED, PLAIN = "#2166ac", "#d6604d", "#777777"
SIZE, WIDE = (5.0, 3.4), 8.5  # In inches.
LEGEND: Any = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 3, "borderaxespad": 0}
STYLE: Any = {
    "text.parse_math": False,  # A dollar sign in a column's name is a dollar sign.
    "legend.frameon": False,
    "legend.fontsize": "small",
    "svg.fonttype": "none",
    "svg.hashsalt": "stablemean",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
}


class Chart(NamedTuple):
    """A chart, which draws on the axes that it is given."""

    title: str
    draw: Callable[[Axes], None]
    size: tuple[float, float] = SIZE


def short(text: str, most: int = 26) -> str:
    """Return a label that fits."""
    text = printable(text)
    return text if len(text) <= most else text[: most - 1] + "…"


def ticks(is_rate: bool) -> Callable[[float, object], str]:
    """Return how to write an axis in the data's own units."""
    return lambda value, _: f"{100 * value:g}%" if is_rate else f"{value:,.10g}"
