"""Recognise groups that are periods of time, and lay out the groups of two keys."""

import datetime as dt
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Index, Vector

PERIOD = re.compile(
    r"(?P<year>(?:1[89]|2[01])\d\d)"
    r"(?:-?Q(?P<quarter>[1-4])|-W(?P<week>\d\d)|-(?P<month>\d\d)(?:-(?P<day>\d\d))?)?"
    r"(?:[ T]00:00[:0.]*)?"
)


class Pivot(NamedTuple):
    """The groups of one or two keys in a grid. Any key of time runs down it."""

    down: list[Hashable]
    across: list[Hashable]  # With one key, this is one None.
    groups: Index  # The group in each place, or -1.
    days: Vector | None  # When each period down the grid begins, if they are periods.
    name: str  # Of the key that runs down, if it has one.


def pivot_of(keys: Sequence[Any], names: Sequence[str]) -> Pivot | None:
    """Arrange the groups, unless there are over two keys."""
    if len(names) > 2:
        return None
    parts = [list(own) for own in zip(*keys, strict=True)] if names else [keys, [None] * len(keys)]
    levels = [list(dict.fromkeys(own)) for own in parts]
    days = [_days(own) for own in levels]
    k = max((0, 1), key=lambda k: (days[k] is not None, len(levels[k])))
    if (when := days[k]) is not None:
        order = np.argsort(when)
        levels[k], when = [levels[k][i] for i in order], when[order]
    down, across = ({key: i for i, key in enumerate(levels[own])} for own in (k, 1 - k))
    groups = np.full((len(down), len(across)), -1)
    groups[[down[key] for key in parts[k]], [across[key] for key in parts[1 - k]]] = range(
        len(keys)
    )
    return Pivot(list(down), list(across), groups, when, names[k] if names else "")


def _days(keys: Sequence[Hashable]) -> Vector | None:
    """Return the first day of each period, and NaN for the blank key; or None for other keys."""
    try:
        found = np.array([np.nan if key is None else _first_day(str(key)) for key in keys])
    except ValueError:
        return None
    return found if np.isfinite(found).sum() > 1 else None


def _first_day(text: str) -> int:
    if not (match := PERIOD.fullmatch(text)):
        raise ValueError(text)
    year, quarter, week, month, day = (int(own or 1) for own in match.groups())
    if match["week"]:
        return dt.date.fromisocalendar(year, week, 1).toordinal()
    return dt.date(year, max(month, 3 * quarter - 2), day).toordinal()
