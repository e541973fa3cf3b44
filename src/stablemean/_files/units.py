"""Tell when the units typed in a column's cells cannot be averaged together."""

import re

import numpy as np

from stablemean._files.numbers import Parsed

MULTIPLIERS = frozenset(["%", "k", "m", "mn", "mio", "million", "b", "bn", "billion", "thousand"])
CASE_MATTERS = re.compile(r"[mM](?:[WVAJNgmtlLs]|Pa|Hz|Wh|Ω)|[kKMGT][bB](?:/s|ps)?")


def conflicting_units(column: Parsed) -> list[int]:
    """Return two rows whose units conflict, if there are such."""
    kinds = {_usual_spelling(unit): row for unit, row in column.units.items()}
    if _is_meant_for_all(column):
        kinds.pop("", None)
    return sorted(kinds.values())[:2] if len(kinds) > 1 else []


def _is_meant_for_all(column: Parsed) -> bool:
    """A unit in most cells was forgotten in the others. In a few, it marks those as different."""
    multiplies = any(word in MULTIPLIERS for unit in column.units for word in unit.lower().split())
    sizes = int(np.count_nonzero(np.nan_to_num(column.values)))  # Zero needs no unit.
    return column.with_unit >= sizes or (2 * column.with_unit > sizes and not multiplies)


def _usual_spelling(unit: str) -> str:
    """Drop a plural and letter case, but not where it parts milli from mega, or bits from bytes."""
    if CASE_MATTERS.fullmatch(unit):
        return unit[0].lower() + unit[1:] if unit[1] in "bB" else unit[0] + unit[1:].lower()
    return re.sub(r"(?<=\w\w)s?\.?$", "", unit.lower())
