"""Numbers and names as people read them."""

import math
import re
from collections.abc import Hashable
from typing import NamedTuple

from stablemean._estimators import notes

CONTROLS = re.compile(r"[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
MOST_PLACES, LARGEST_PLAIN = 9, 1e15  # Past these, a number is easier to read with an exponent.


def printable(text: object) -> str:
    """Spell out the characters that would move a cursor or reorder a line, instead of showing."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def group_name(key: Hashable) -> str:
    return printable(notes.group_name(key))


def number(value: float) -> str:
    """Format a number for reading: six significant digits, and no exponent for everyday sizes."""
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.6g}"


class Rounding(NamedTuple):
    """Formats numbers as far as an interval supports them: to two digits of its width."""

    low: float
    high: float
    suffix: str = ""  # With any, the numbers are shares, shown in hundredths.
    signed: bool = False

    def __call__(self, value: float) -> str:
        if math.isnan(value):
            return "-"
        scale = 100 if self.suffix else 1
        value, width = scale * float(value), scale * (float(self.high) - float(self.low))
        places = 1 - math.floor(math.log10(width)) if 0 < width < math.inf else None
        if places is None or places > MOST_PLACES or not abs(value) < LARGEST_PLAIN:
            text = number(value)
        else:
            places += places < 0 and abs(value) < 10 ** (1 - places)  # Or 140 would read as 100.
            value = round(value, places) + 0  # Adding 0 turns -0 into 0.
            text = f"{value:,.{max(places, 0)}f}"
        return f"+{text}{self.suffix}" if self.signed and value > 0 else f"{text}{self.suffix}"

    def span(self) -> str:
        """Format the interval itself."""
        is_known = math.isfinite(float(self.high) - float(self.low))
        return f"{self(self.low)} to {self(self.high)}" if is_known else "-"


def chance(p_value: float) -> str:
    """Format a p-value."""
    if math.isnan(p_value):
        return "-"
    return "<0.001" if p_value < 0.001 else f"{p_value:.{2 if p_value >= 0.1 else 3}f}"


def aligned(rows: list[list[str]], labels: int) -> list[str]:
    """Lay out a table as lines. The first `labels` columns hold names, and the others numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust] * labels + [str.rjust] * (len(widths) - labels)
    return [
        "  ".join(
            pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]
