"""Read numbers as people type them: with thousands marks, decimal commas, units and stray words."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stablemean._arrays import Index, Vector
from stablemean._files.table import Column, Mark

SAMPLED_CELLS = 300  # A column's kind and decimal mark show within this many.
BLANKS = frozenset(["", "na", "nan", "null", "none"])  # What programs write for "no value".
TRUE = frozenset(["true", "yes", "y", "t", "ja", "oui", "wahr", "vrai"])
FALSE = frozenset(["false", "no", "n", "f", "nein", "non", "falsch", "faux"])
GOLDEN_RATIO = (1 + 5**0.5) / 2

_CURRENCY = (
    r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|kr\.?|Rs\.?)"
)
_UNIT = r"%|[°/]?[^\W\d_]{1,12}[23]?(?:/[^\W\d_]{1,6}[23]?)?\.?|°"
_TYPED = re.compile(
    rf"(?P<open>\()?(?P<sign>[+-])? ?(?P<currency>{_CURRENCY})? ?(?P<late_sign>[+-])?"
    r"(?P<digits>(?:\d{1,3}(?:[ '’]\d{3})+|\d|[.,]\d)[\d.,]*?(?:[eE][+-]?\d+)?)"
    r"(?P<minus>-|(?<=[.,]\d\d)\+)?"
    rf" ?(?P<unit>{_CURRENCY}|{_UNIT})?(?(open)\))"
)
_UNDER_POINT = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?(?:[eE][+-]?\d+)?")
_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_SWAP = str.maketrans(".,", ",.")
_FOOTNOTE = re.compile(r"\d[⁰¹²³⁴⁵⁶⁷⁸⁹½¼¾]")  # Tidying would turn these into more digits.
# Offices mark a value as provisional, estimated, revised or unreliable.
_FLAG = re.compile(r"(?<=\d)(?: ?[*#†‡]+| b?[epru]{1,2}| ?[(\[][a-z][)\]])$")
PERIOD = re.compile(r"(?:19|20)\d\d[ -]?[QHMW]\d\d?")  # Such as a quarter.
_ACCOUNTING = re.compile(rf"^({_CURRENCY}) *\((.*)\)$")  # As in $(30.00), and $ - for nothing.
_NOTHING = re.compile(rf"^({_CURRENCY}) *-+$")
_NO_CENTS = re.compile(r"(?<=\d)[.,][-–]+")  # As in 120,-
_INFINITY = re.compile(r"([+-]?)(?:inf|infinity|∞)", re.IGNORECASE)


class Reading(NamedTuple):
    """A cell's value under each decimal mark that it can have, and its unit."""

    values: dict[str, float]
    unit: str = ""

    @property
    def ambiguous(self) -> bool:
        return len(set(self.values.values())) > 1


class Parsed(NamedTuple):
    """A column's numbers, with NaN for its blank cells and stray words."""

    values: Vector
    strays: Index
    units: dict[str, int]  # Each unit, "" for none, and the first row that has it.
    ambiguous: int | None = None  # The first row whose value depends on the decimal mark.
    with_unit: int = 0  # How many cells have a unit.


def tidy(text: str) -> str:
    """Undo what varies between keyboards and exports: wide digits, odd spaces and padding."""
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("\0", "").strip()


@lru_cache(maxsize=2**16)
def read_number(text: str) -> Reading | None:
    """Read one cell, or return None if it is no number."""
    if _FOOTNOTE.search(text) or PERIOD.fullmatch(text) or text.startswith("1/"):  # A unit.
        return None
    # A leading apostrophe keeps a spreadsheet from running the cell.
    text = _FLAG.sub("", _NO_CENTS.sub("", tidy(text).removeprefix("'")))
    text = _ACCOUNTING.sub(r"(\1\2)", _NOTHING.sub(r"\g<1>0", text))
    if infinite := _INFINITY.fullmatch(text):
        return Reading(dict.fromkeys(".,", float(infinite[1] + "inf")))
    if not (match := _TYPED.fullmatch(text)):
        return None
    digits = re.sub("[ '’]", "", match["digits"])
    negative = match["open"] or "-" in (match["sign"], match["late_sign"], match["minus"])
    values = {
        mark: float(spelt.replace(",", "")) * (-1 if negative else 1)
        for mark, spelt in [(".", digits), (",", digits.translate(_SWAP))]
        if _UNDER_POINT.fullmatch(spelt)
    }
    unit = " ".join(filter(None, [match["currency"], match["unit"]]))
    return Reading(values, unit) if values else None


def pick(cells: Column, rows: Index) -> Column:
    """Return the cells at these ascending positions. Arrow's `take` would first copy the column."""
    if not len(rows):
        return pa.array([], cells.type)
    wanted = np.zeros(len(cells), dtype=bool)
    wanted[rows] = True
    return pa.chunked_array(cells.filter(wanted)).combine_chunks()


def sample(cells: Column) -> list[str]:
    """Return some cells that are not blank."""
    if are_plain(picked := _spaced(cells)):
        return picked
    if (
        len(found := [cell for cell in picked if tidy(cell).lower() not in BLANKS])
        < len(picked) / 2
    ):
        found = _spaced(cells.filter(pc.invert(_is_blank(cells))))
    return found


def are_plain(cells: Sequence[str]) -> bool:
    """Say whether all the cells are numbers as programs write them, so that none need be read."""
    return all(map(_PLAIN.fullmatch, cells))


def decimal_marks(cells: Sequence[str]) -> set[str]:
    """Return each mark under which alone some cell makes sense."""
    readings = filter(None, (read_number(cell) for cell in cells if not cell.isdecimal()))
    marks = (mark for reading in readings if len(reading.values) == 1 for mark in reading.values)
    return set(islice(marks, 1 if are_plain(cells) else None))


def parse(cells: Column, mark: Mark | None, missing: Sequence[str]) -> Parsed:
    """Read a column. Arrow converts the plain numbers, and each other spelling is read once."""
    with suppress(pa.ArrowInvalid):
        if mark == ".":
            return Parsed(_floats(cells), np.empty(0, dtype=np.intp), {})
        if mark == "," and not pc.any(pc.match_substring(cells, ".")).as_py():
            return Parsed(_floats(_with_points(cells)), np.empty(0, dtype=np.intp), {})
    fraction = "" if mark is None else rf"(?:[{mark}]\d*)?"
    plain = pc.match_substring_regex(cells, rf"^-?\d+{fraction}$")
    values = _floats(_with_points(pc.if_else(plain, cells, "nan")))
    others = np.flatnonzero(~np.asarray(plain))
    spellings = pick(cells, others).dictionary_encode()
    codes = np.asarray(spellings.indices)
    firsts = others[np.unique(codes, return_index=True)[1]].tolist()

    found, (stray, has_unit) = np.full(len(firsts), np.nan), np.zeros((2, len(firsts)), dtype=bool)
    units = {"": int(np.asarray(plain).argmax())} if len(others) < len(cells) else {}
    ambiguous, absent = None, BLANKS | {word.lower() for word in missing}
    for code, (text, row) in enumerate(zip(spellings.dictionary.to_pylist(), firsts, strict=True)):
        if tidy(text).lower() in absent:
            continue
        if (reading := read_number(text)) is None:
            stray[code] = True
            continue
        if reading.ambiguous and ambiguous is None:
            ambiguous = row
        found[code] = reading.values.get(mark or ".", next(iter(reading.values.values())))
        units.setdefault(reading.unit, row)
        has_unit[code] = bool(reading.unit)
    values[others] = found[codes]
    return Parsed(values, others[stray[codes]], units, ambiguous, int(has_unit[codes].sum()))


def parse_booleans(cells: Column) -> Parsed:
    """Read a column of words for true and false."""
    words = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    true, false = (
        np.asarray(pc.is_in(words, pa.array(list(kind)))) for kind in (TRUE | {"1"}, FALSE | {"0"})
    )
    strays = np.flatnonzero(~(true | false | np.asarray(_is_blank(cells))))
    return Parsed(np.where(true, 1.0, np.where(false, 0.0, np.nan)), strays, {})


def _spaced(cells: Column) -> list[str]:
    """Return cells from all over a column, at no regular step, which a weekly word might share."""
    if len(cells) < SAMPLED_CELLS:
        return cells.to_pylist()
    shares = np.sort(np.arange(SAMPLED_CELLS) * GOLDEN_RATIO % 1)
    return [cells[i].as_py() for i in (shares * len(cells)).astype(np.intp).tolist()]


def _is_blank(cells: Column) -> Column:
    return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(list(BLANKS)))


def _with_points(cells: Column) -> Column:
    return pc.replace_substring(cells, ",", ".")


def _floats(cells: Column) -> Vector:
    filled = pc.binary_length(cells)
    cells = cells if pc.min(filled).as_py() else pc.if_else(pc.greater(filled, 0), cells, None)
    return np.require(cells.cast(pa.float64()), requirements="W")
