"""Decide which columns to average: not text, dates or row identifiers."""

import re
from collections.abc import Sequence

import numpy as np

from stablemean._arrays import Vector
from stablemean._inputs import listing
from stablemean._tables.numbers import tidy
from stablemean._tables.table import Request

IDENTIFIER, DATE = "row identifier", "date"
ID_WORDS = {
    "id",
    "uuid",
    "guid",
    "key",
    "code",
    "zip",
    "zipcode",
    "postcode",
    "phone",
    "sku",
    "isbn",
}
# These name measurements too ("number", "refractive index"), so their values must all differ.
SERIAL_WORDS = {
    "no",
    "nr",
    "num",
    "number",
    "#",
    "index",
    "idx",
    "row",
    "rownames",
    "line",
    "ref",
    "unnamed",
}
DATE_WORDS = {
    "date",
    "day",
    "datum",
    "time",
    "timestamp",
    "datetime",
    "created",
    "updated",
    "at",
    "ts",
    "epoch",
}
# Days since 1900, and seconds and milliseconds since 1970, for the decades around today.
DATE_RANGES = [(25_000, 60_000), (5e8, 3e9), (5e11, 3e12)]
NEARLY_ALL = 0.9  # Leaves room for deleted, repeated and mistyped rows.
SERIAL_ROWS = 8  # Fewer whole numbers may count up by chance.


def role_of(name: str, values: Vector, padded: bool = False) -> str | None:
    """Say what a numeric column is if it is no measurement. `padded` numbers have leading zeros."""
    if not (finite := np.isfinite(values)).all():
        values = values[finite]
    words = re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]
    if not len(values):
        return None
    if (
        DATE_WORDS & {words[0], words[-1]}
        and "per" not in words
        and any(
            np.mean((low <= values) & (values <= high)) > NEARLY_ALL for low, high in DATE_RANGES
        )
    ):
        return DATE
    if (values[:100] % 1).any() or (values % 1).any():
        return None
    if _are_dates(values):
        return DATE
    if padded or words[-1] in ID_WORDS or words[0] == "id":
        return None if set(np.unique(values)) <= {0, 1} and words[-1] != "id" else IDENTIFIER
    distinct = np.unique(values)
    if len(distinct) < NEARLY_ALL * len(values) or len(distinct) < 2:
        return None
    counts_up = len(values) >= SERIAL_ROWS and np.mean(np.diff(distinct) == 1) >= NEARLY_ALL
    return IDENTIFIER if counts_up or words[-1] in SERIAL_WORDS else None


def _are_dates(values: Vector) -> bool:
    """Say whether whole numbers spell yyyymmdd, yyyymm or yyyymmddhhmmss."""
    for digits, has_day in [(1, True), (1e6, True), (0.01, False)]:
        if 1900e4 <= np.median(values[:1000]) / digits < 2100e4:
            date = np.floor(np.round(values / digits, 6))
            month, day = date // 100 % 100, date % 100
            valid = (month >= 1) & (month <= 12) & (np.abs(date - 2000e4) < 100e4)
            return bool(np.mean(valid & ((day >= 1) & (day <= 31) | (not has_day))) > NEARLY_ALL)
    return False


def find_column(wanted: str, names: Sequence[str], option: str) -> str:
    """Return the column that the user means, whatever its letter case and spacing."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_]+", " ", tidy(name).casefold())

    matches = [name for name in names if name == wanted] or [
        n for n in names if plain(n) == plain(wanted)
    ]
    if len(matches) != 1:
        known = ", ".join(map(repr, names)) if len(names) <= 30 else listing(list(map(repr, names)))
        raise ValueError(f"{option}: there is no column {wanted!r}. The columns are {known}.")
    return matches[0]


class Choice:
    """The columns that the options name."""

    def __init__(self, names: Sequence[str], request: Request) -> None:
        def find_all(lists: Sequence[str], option: str) -> list[str]:
            wanted = [
                part for text in lists for part in ([text] if text in names else text.split(","))
            ]
            return list(dict.fromkeys(find_column(name, names, option) for name in wanted))

        self.by = request.by and find_column(request.by, names, "--by")
        self.weight = request.weight and find_column(request.weight, names, "--weight")
        self.named = find_all(request.columns, "--columns")
        self.excluded = find_all(request.exclude, "--exclude")
        taken = {self.by, self.weight, *self.excluded}
        self.candidates = [name for name in self.named or names if name not in taken]

    def settle(self, roles: dict[str, str | None], source: str) -> tuple[list[str], dict[str, str]]:
        """Return the columns to average and those skipped, given each candidate's role."""
        used = [name for name, role in roles.items() if role is None]
        if (
            not used and list(roles.values()).count(IDENTIFIER) == 1
        ):  # It is all there is to average.
            used = [name for name, role in roles.items() if role == IDENTIFIER and len(roles) == 1]
        skipped = {name: role for name, role in roles.items() if role and name not in used}
        if not used:
            why = listing([f"{name!r} ({role})" for name, role in skipped.items()])
            hint = f": it skips {why}. --columns overrides that." if why else "."
            raise ValueError(f"{source} has no numeric column to average{hint}")
        return used, skipped | dict.fromkeys(self.excluded, "excluded")
