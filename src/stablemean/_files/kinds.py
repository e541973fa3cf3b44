"""Tell from a sample of its cells what a column of text holds, and how its numbers are spelt."""

import re
from collections import Counter
from typing import cast

import numpy as np

from stablemean._files import numbers
from stablemean._files.numbers import read_number, tidy
from stablemean._files.roles import DATE
from stablemean._files.table import Grid, Mark, Request

ORDINALS = {"st", "nd", "rd", "th"}
UNDER_THOUSAND = re.compile(r"\s*-?[1-9]\d{1,2}\s*")
TEXT = "text"
FEW_WORDS = 3  # Up to this many different words may fill half of a numeric column,
STRAY_SHARE = 0.2  # and any words this share of it.
SPELT_DATE = re.compile(
    r"\d{1,4}[-/. ](?:\d{1,2}|[^\W\d]{3,9})[-/., ]+\d{2,4}.*|\d{4}-\d\d|\d\d?:\d\d.*"
    rf"|{numbers.PERIOD.pattern}"
)


def kind_of(sample: list[str], name: str, request: Request) -> str:
    """Say from a sample of its cells what a column holds."""
    if sample and not request.missing and numbers.are_plain(sample):
        return "number"
    absent = {word.lower() for word in request.missing}
    cells = [word for cell in sample if (word := tidy(cell)).lower() not in absent]
    if not cells:
        return "unused" if name.startswith("unnamed ") else "number"
    readings = [read_number(cell) for cell in cells]
    words = Counter(
        cell.lower() for cell, reading in zip(cells, readings, strict=True) if not reading
    )
    truths = {word: count for word, count in words.items() if word in numbers.TRUE | numbers.FALSE}
    # A lone letter is as likely a category, such as F beside M, unless its opposite is there too.
    paired = any(len(word) > 1 for word in truths) or set(truths) in ({"y", "n"}, {"t", "f"})
    paired &= len(truths) > 1 or not any(readings)
    if paired and sum(truths.values()) + cells.count("0") + cells.count("1") >= (
        1 - STRAY_SHARE
    ) * len(cells):
        return "boolean"
    units = {reading.unit.lower() for reading in readings if reading and reading.unit}
    coded = len(units) > FEW_WORDS or (
        len(units) > 1 and all(len(u) == 1 and u.isalpha() for u in units)
    )
    coded |= bool(units) and units <= ORDINALS
    share = words.total() / len(cells)
    if not coded and share <= (1 / 2 if len(words) <= FEW_WORDS else STRAY_SHARE):
        return "number"
    return (
        DATE if sum(bool(SPELT_DATE.fullmatch(cell)) for cell in cells) > len(cells) / 2 else TEXT
    )


def decimal_marks(
    grid: Grid, samples: dict[str, list[str]], kinds: dict[str, str], chosen: Mark | None
) -> dict[str, Mark | None]:
    """Take each column's mark from its own cells, the other columns', or the delimiter."""
    if chosen:
        return dict.fromkeys(grid.names, chosen)
    if grid.typed:  # How a true number is spelt says nothing about how text was typed.
        pairs = zip(grid.names, grid.cells, grid.typed, strict=True)
        samples = {
            name: numbers.sample(cells.filter(np.isnan(typed))) for name, cells, typed in pairs
        }
    own = {name: numbers.decimal_marks(sample) for name, sample in samples.items()}
    everywhere = {mark for name in own if kinds[name] == "number" for mark in own[name]}

    def mark(name: str) -> Mark | None:
        if len(own[name]) > 1:
            return None
        if own[name] or len(everywhere) == 1:
            return cast(Mark, min(own[name] or everywhere))
        delimiter, text = "" if grid.typed else grid.dialect.delimiter, "".join(samples[name])
        if delimiter == ";":
            return None if "." in text else ","
        # Beside 987, 1.234 may well be a thousand and more.
        may_be_thousands = "." in text and any(map(UNDER_THOUSAND.fullmatch, samples[name]))
        return "." if delimiter == "," or not ("," in text or may_be_thousands) else None

    return {name: mark(name) for name in grid.names}
