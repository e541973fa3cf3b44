"""Decide which columns to average: not text, dates or row identifiers."""

import re
from collections.abc import Container, Sequence

import numpy as np

from stablemean._arrays import Vector
from stablemean._data import listing
from stablemean._data.layout import find_column
from stablemean._errors import InputError
from stablemean._files.periods import PERIODS
from stablemean._files.table import Request

IDENTIFIER, DATE, BEARING = "row identifier", "date", "compass bearing"
_NAMED = (
    "subject|respondent|participant|patient|employee|customer|account|acct|invoice|ticket|user|"
    "visitor"
)
_NUMBERED = (
    "order|receipt|transaction|store|shop|item|product|article|part|batch|lot|serial|model|case|"
    "record|member|student|client|policy|card|che(?:ck|que)|room|document|reference|tracking|"
    "station|site|vendor|supplier|contract|kunden|rechnungs|artikel|bestell|beleg|konto"
)
ID_NAME = re.compile(
    r"id( .*)?|(.* )?id|index level"
    r"|(?!.* of )(.* )?(uid|uuid|guid|key|code|zip(code)?|postcode|fips|geoid|phone|sku|isbn|ean)"
    rf"|{_NAMED}|(.* )?({_NAMED}|{_NUMBERED}) ?(id|no|nr|num|nummer|number|#)"
)
# These name measurements too ("number", "refractive index", "paid"), so their values must agree.
SERIAL_NAME = re.compile(r"(.* )?(no|nr|num|number|#|index|idx|row|rownames|line|ref|unnamed)")
BEARING_NAME = re.compile(
    r"(.* )?(w(ind|nd)? ?dir(ection|n)?|wd (m|deg\w*)|drct|dir|direction|bearing|heading|azimuth"
    r"|\w*richtung|deg(rees?)? ?(t|true|n|north|from north))( .*)?"
)
GLUED_NAME = re.compile(r"\w{2,}(id|num|nr)")
DAY_NAME = re.compile(r"(?!.* (per|to|of) )((date|day|datum) .*|(.* )?(date|day|datum))")
TIME_NAME = re.compile(r"(.* )?(date|time|timestamp|datetime|created|updated|at|ts|epoch)( m?s)?")
# Days since 1900, and seconds and milliseconds since 1970, for the decades around today.
DATE_RANGES = [(DAY_NAME, 25_000, 60_000), (TIME_NAME, 5e8, 3e9), (TIME_NAME, 5e11, 3e12)]
NEARLY_ALL = 0.9  # Leaves room for deleted, repeated and mistyped rows.
RIGHT_ANGLE, BEARING_CODES = 90, 2  # A "direction" that stays below this is a category.
SERIAL_ROWS = 8  # Fewer whole numbers may count up by chance.


def role_of(
    name: str, values: Vector, padded: bool = False, unit: str = "", for_a_fit: bool = False
) -> str | None:
    """Say what a numeric column is if it is no measurement. `padded` numbers have leading zeros."""
    if not (finite := np.isfinite(values)).all():
        values = values[finite]
    if not len(values):
        return None
    if _is_a_bearing(_words(f"{name} {unit}"), values):
        return BEARING
    name = _words(name)
    for pattern, low, high in DATE_RANGES:
        if pattern.fullmatch(name) and np.mean((low <= values) & (values <= high)) > NEARLY_ALL:
            return DATE
    if (values[:100] % 1).any() or (values != np.floor(values)).any():
        return None
    if _are_dates(values):
        return DATE
    ordered = np.sort(values)  # np.unique would hash them, which is several times slower.
    distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    if padded or ID_NAME.fullmatch(name):
        return None if distinct[0] >= 0 and distinct[-1] <= 1 and name != "id" else IDENTIFIER
    enough = len(distinct) >= SERIAL_ROWS
    if enough and GLUED_NAME.fullmatch(name) and np.mean(np.diff(values) >= 0) >= NEARLY_ALL:
        return IDENTIFIER  # Such as "hhid", by which the rows are sorted.
    if len(distinct) < max(NEARLY_ALL * len(values), 2):
        return None
    counts_up = enough and np.mean(np.diff(distinct) == 1) >= NEARLY_ALL
    if for_a_fit and distinct[0] > 1:  # A fit is wrong without a real feature, such as the year.
        counts_up = False
    return IDENTIFIER if counts_up or SERIAL_NAME.fullmatch(name) else None


def is_named_as_identifier(name: str) -> bool:
    return bool(ID_NAME.fullmatch(_words(name)))


def _words(name: str) -> str:
    """Spell "InvoiceNo" or "invoice_no." as "invoice no"."""
    return " ".join(re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _is_a_bearing(name: str, values: Vector) -> bool:
    """The mean of 350 and 10 degrees is not 180. Any value outside the circle must be a code."""
    if not BEARING_NAME.fullmatch(name) or re.search(r"\b(std?|sd|dev|sigma|speed|flag)", name):
        return False
    on_circle = (values >= 0) & (values <= 360)
    is_wide = values.max(where=on_circle, initial=0) > RIGHT_ANGLE
    return bool(is_wide and len(np.unique(values[~on_circle])) <= BEARING_CODES)


def _are_dates(values: Vector) -> bool:
    """Say whether whole numbers spell yyyymmdd, yyyymm or yyyymmddhhmmss."""
    for digits, has_day in [(1, True), (1e6, True), (0.01, False)]:
        if 1900e4 <= np.median(values[:1000]) / digits < 2100e4:
            date = np.floor(np.round(values / digits, 6))
            month, day = date // 100 % 100, date % 100
            valid = (month >= 1) & (month <= 12) & (np.abs(date - 2000e4) < 100e4)
            return bool(np.mean(valid & ((day >= 1) & (day <= 31) | (not has_day))) > NEARLY_ALL)
    return False


def split_names(lists: Sequence[str], names: Container[object]) -> list[str]:
    """Split options such as "a,b" at their commas, unless a column is named just so."""
    return [part for text in lists for part in ([text] if text in names else text.split(","))]


def key_column(text: str, names: Sequence[str]) -> tuple[str, str | None]:
    """Return the column that `--by` names, and the period after its colon, if any."""
    name, colon, period = text.rpartition(":")
    if text in names or not colon:
        return names[find_column(text, names, "--by")], None
    if (period := period.strip().lower()) not in PERIODS:
        raise InputError(
            f"--by {text}: after a date column's name comes one of {', '.join(PERIODS)}."
        )
    return names[find_column(name, names, "--by")], period


class Choice:
    """The columns that the options name."""

    def __init__(self, names: Sequence[str], request: Request) -> None:
        def find(name: str, option: str) -> str:
            return names[find_column(name, names, option)]

        def find_all(lists: Sequence[str], option: str) -> list[str]:
            return list(dict.fromkeys(find(name, option) for name in split_names(lists, names)))

        self.by = list(
            dict.fromkeys(key_column(text, names) for text in split_names(request.by, names))
        )
        self.weight = request.weight and find(request.weight, request.weight_option)
        self.unit = find_all([request.unit] if request.unit else [], "--unit")
        self.for_a_fit = request.for_a_fit
        self.named = find_all(request.columns, "--columns")
        self.excluded = find_all(request.exclude, "--exclude")
        self.taken = taken = {
            *(name for name, _ in self.by),
            self.weight,
            *self.unit,
            *self.excluded,
        }
        self.candidates = [name for name in self.named or names if name not in taken]

    def identifiers(self, texts: dict[str, bool], skipped: dict[str, str]) -> list[str]:
        """Name the columns that could hold units, of some that are each text or else numbers."""
        return [
            name
            for name, is_text in texts.items()
            if name not in self.taken
            and (is_text or skipped.get(name) == IDENTIFIER or is_named_as_identifier(name))
        ]

    def settle(self, roles: dict[str, str | None], source: str) -> tuple[list[str], dict[str, str]]:
        """Return the columns to average and those skipped, given each candidate's role."""
        used = [name for name, role in roles.items() if role is None]
        if (
            not used and list(roles.values()).count(IDENTIFIER) == 1
        ):  # It is all there is to average.
            used = [name for name, role in roles.items() if role == IDENTIFIER and len(roles) == 1]
        skipped = {name: role for name, role in roles.items() if role and [name] != used}
        if not used:
            why = listing([f"{name!r} ({role})" for name, role in skipped.items()])
            hint = f": it skips {why}. --columns overrides that." if why else "."
            raise InputError(f"{source} has no numeric column to average{hint}")
        return used, skipped | dict.fromkeys(self.excluded, "excluded")
