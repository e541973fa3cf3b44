"""Turn a column of dates, however they are spelt, into the periods that they lie in."""

import datetime as dt
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stablemean._backends import arrow
from stablemean._errors import InputError
from stablemean._files import numbers
from stablemean._files.table import Column

#: The name of a day's period. These names sort in the order of time.
PERIODS: dict[str, Callable[[dt.date], str]] = {
    "day": dt.date.isoformat,
    "week": lambda day: "{}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: f"{day.year}-{day.month:02}",
    "quarter": lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    "year": lambda day: str(day.year),
}
ISO_DAY, TIME = r"\d{4}-\d\d-\d\d", r"[T ,]+\d{1,2}:\d\d.*"
YEAR_LAST = re.compile(r"(\d{1,2})([-/. ])(\d{1,2})[-/. ]+(?:\d\d|\d{4})")
SPREADSHEET_EPOCH, SPREADSHEET_DAYS = dt.date(1899, 12, 30), range(10_000, 80_000)
UNIX_SECONDS = 1e8, 1e10  # From 1973 on. Numbers a thousand times these are milliseconds.


def as_periods(column: Column, period: str, name: str, day_first: bool | None) -> Column:
    """Name each row's period. A time counts by the date that is written, in its own zone."""
    encoded = arrow.encoded(_without_times(column))
    days: list[Any] = encoded.dictionary.to_pylist()
    if not pa.types.is_date(encoded.dictionary.type):
        texts = [numbers.tidy(text) for text in days]
        if day_first is None:
            day_first = _is_day_first(texts, period, name)
        days = [
            _read(text, day_first, name) if text.lower() not in numbers.BLANKS else None
            for text in texts
        ]
    names = pa.array([day and PERIODS[period](day) for day in days], pa.large_string())
    return names.take(encoded.indices)


def _without_times(column: Column) -> Column:
    """Leave dates or text that has few different values, so that each is parsed once."""
    if pa.types.is_timestamp(column.type):
        return pc.local_timestamp(column).cast(pa.date32())
    if pa.types.is_date(column.type):
        return column
    texts = column.cast(pa.large_string())
    sample = numbers.sample(texts.drop_null())
    if all(re.match(ISO_DAY, text) for text in sample):
        starts = pc.utf8_slice_codeunits(texts, 0, len("2000-01-01"))
        if all(re.fullmatch(ISO_DAY, own) for own in pc.unique(starts).to_pylist() if own):
            return starts
    if sample and all(re.fullmatch(r"[\d.e+]+", text) and _is_unix_time(text) for text in sample):
        times = numbers.parse(texts.fill_null(""), ".", ()).values
        seconds = times / (1000 if float(sample[0]) > UNIX_SECONDS[1] else 1)
        return (
            pa.array(seconds // 86_400, from_pandas=True)
            .cast(pa.int32(), safe=False)
            .cast(pa.date32())
        )
    return pc.replace_substring_regex(texts, TIME, "")


def _is_unix_time(text: str) -> bool:
    return text.count(".") <= 1 and UNIX_SECONDS[0] < float(text) < 1000 * UNIX_SECONDS[1]


def _is_day_first(texts: list[str], period: str, name: str) -> bool:
    """Say whether 03/04/2026 is in April, by the dates that can be read in only one way."""
    matches = list(filter(None, map(YEAR_LAST.fullmatch, texts)))
    by_day, by_month = ([own[0] for own in matches if int(own[i]) > 12] for i in (1, 3))
    if by_day and by_month:
        raise InputError(f"--by: {name!r} spells dates both as {by_day[0]} and as {by_month[0]}.")
    ambiguous = [own[0] for own in matches if int(own[1]) != int(own[3]) and own[2] != "."]
    if ambiguous and not (by_day or by_month) and period != "year":
        raise InputError(
            f"--by: in {name!r}, {ambiguous[0]} could have the day or the month first. "
            "Pass --day-first or --month-first to say which."
        )
    return not by_month


def _read(text: str, day_first: bool, name: str) -> dt.date:
    from dateutil import parser

    if re.fullmatch(r"\d{5}([.,]\d+)?", text) and int(text[:5]) in SPREADSHEET_DAYS:
        return SPREADSHEET_EPOCH + dt.timedelta(int(text[:5]))
    spelt = re.sub(r"^((?:19|20)\d\d)(0[1-9]|1[0-2])$", r"\1-\2", text.removesuffix(".0"))
    try:
        is_year_last = bool(YEAR_LAST.fullmatch(spelt))
        day = parser.parse(spelt, default=dt.datetime.min, dayfirst=day_first and is_year_last)
    except (ValueError, OverflowError):
        day = dt.datetime.min
    if day.year == dt.MINYEAR:
        raise InputError(f"--by: {name!r} holds {text!r:.40}, which is not a date.")
    return day.date()
