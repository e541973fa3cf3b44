"""A rule as a JSON file. Reading one builds arrays of numbers, and runs nothing."""

import json
import os
from pathlib import Path
from typing import Any, get_args

import numpy as np

from stablemean._checks import check_choice, check_share
from stablemean._default.rule import Cut, DropRow, Ranking, Rule
from stablemean._default.settings import Scale
from stablemean._drafts import write_all
from stablemean._errors import InputError
from stablemean._linalg import InvalidValues, Standardizer

FORMAT, VERSION = "stablemean rule", 2


def save(rule: Rule, path: str | os.PathLike[str]) -> None:
    """Write the file."""
    text = as_json(rule)
    write_all({Path(path): lambda file: file.write(text.encode())})


def as_json(rule: Rule) -> str:
    """Spell out a rule, one field to a line. JSON has no infinity, so null stands for no limit."""
    own, invalid = rule.standardizer, rule.standardizer.invalid
    fields = {
        "format": FORMAT,
        "version": VERSION,
        "columns": None if rule.columns is None else [str(name) for name in rule.columns],
        "scale": rule.scale,
        "contamination": rule.contamination,
        "centre": own.centre,
        "unit": own.unit,
        "missing_values": list(invalid.missing),
        "codes": invalid.code_list(),
        "bounds": invalid.bounds,
        "trusted": None if rule.trusted is None else np.flatnonzero(rule.trusted),
        "cutoffs": own.cutoffs,
        "takes_row": None if rule.takes_row is None else np.flatnonzero(rule.takes_row),
        "drop_row": rule.drop_row,
        "flags_cells": rule.flags_cells,
        "flags_zeros": rule.flags_zeros,
        "cuts": [cut._asdict() for cut in rule.cuts],
        "ranking": rule.ranking._replace(limit=np.array(rule.ranking.limit))._asdict(),  # type: ignore[arg-type]
    }
    lines = (f'  "{name}": {json.dumps(v, default=_plain)}' for name, v in fields.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _plain(values: Any) -> Any:
    return np.ma.masked_invalid(values).tolist()


def load(path: str | os.PathLike[str]) -> Rule:
    """Read the file, or raise ValueError with what is wrong with it."""
    name = Path(path).name
    try:
        fields = json.loads(Path(path).read_bytes())
        if fields["format"] != FORMAT:
            raise InputError(f"its format is not {FORMAT!r}")
        if fields["version"] == 1:  # It flagged no rows of zeros.
            return _from_fields(fields | {"flags_zeros": False})
        if fields["version"] == VERSION:
            return _from_fields(fields)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{name} is not a whole saved rule: {why}.") from None
    raise InputError(
        f"{name} has format version {fields['version']!r:.20}, and this stablemean reads "
        f"versions up to {VERSION}. Upgrade stablemean."
    )


def _from_fields(fields: dict[str, Any]) -> Rule:
    width, ranking, columns = len(fields["centre"]), fields["ranking"], fields["columns"]

    def numbers(source: Any, name: str, shape: Any = width, null: Any = np.nan) -> Any:
        """Read an array of this shape, with `null` for a null in it. A null array stays None."""
        if source[name] is None and shape == width:
            return None
        values = np.array(source[name], dtype=np.float64).reshape(shape)
        if np.isnan(values := np.where(np.isnan(values), null, values)).any():
            raise InputError(f"its {name} lacks a number")
        return values

    def mask(name: str) -> Any:
        return None if fields[name] is None else np.isin(np.arange(width), fields[name])

    check_choice("scale", fields["scale"], get_args(Scale))
    check_choice("drop_row", fields["drop_row"], get_args(DropRow))
    check_share("contamination", fields["contamination"])
    if not width or (columns is not None and len(columns) != width):
        raise InputError("its columns and its centre differ in number")
    invalid = InvalidValues(
        tuple(numbers(fields, "missing_values", -1).tolist()),
        None,
        fields["bounds"] and numbers(fields, "bounds", (2, width), [[-np.inf], [np.inf]]),
    ).with_codes([(int(j), float(code)) for j, code in fields["codes"]], width)
    centre, unit, cutoffs = (numbers(fields, name) for name in ("centre", "unit", "cutoffs"))
    cuts = [
        Cut(float(cut["threshold"]), numbers(cut, "direction"), float(cut["offset"]))
        for cut in fields["cuts"]
    ]
    if not (ranking["typical"] > 0 and (unit is None or (unit > 0).all())):
        raise InputError("its units must be above 0")
    return Rule(
        Standardizer(centre, unit, invalid, cutoffs),
        fields["scale"],
        fields["contamination"],
        columns and [str(name) for name in columns],
        mask("trusted"),
        tuple(cuts),
        Ranking(
            float(ranking["typical"]),
            numbers(ranking, "metric"),
            numbers(ranking, "discounts", (-1, width)),
            float(numbers(ranking, "limit", (), np.inf)),
        ),
        mask("takes_row"),
        fields["drop_row"],
        bool(fields["flags_cells"]),
        bool(fields["flags_zeros"]),
    )
