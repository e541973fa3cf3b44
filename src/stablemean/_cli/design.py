"""The command's groups and units: from its options, or from what the table shows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stablemean._arrays import Index
from stablemean._backends import arrow
from stablemean._checks import generator
from stablemean._data.keys import combined_keys
from stablemean._errors import InputError
from stablemean._estimators.arms import Arms
from stablemean._files import Table
from stablemean._files.periods import as_periods
from stablemean._files.roles import is_named_as_identifier
from stablemean._files.table import Column
from stablemean._names import distinct

FEWEST_UNITS = 20  # In each arm. Fewer are more likely its regions or variants than its subjects.
LEAKS = 0.01  # In real experiments, up to this share of the units end up in two arms.
SAMPLED_ROWS = 2**16  # These show whether a column's values repeat, and whether across arms.


def keys_of(table: Table, day_first: bool | None) -> Any:
    """Return the `--by` columns as a table of text."""
    columns = []
    for name, period in table.by:
        try:
            column = table.column(name)
            columns.append(
                as_periods(column, period, name, day_first)
                if period
                else column.cast(pa.large_string())
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(f"--by needs text, numbers or dates, not {column.type}.") from None
    return pa.table(columns, names=distinct([period or name for name, period in table.by]))


def _as_unit(column: Column) -> Column:
    """Return a column that names units, without padding, and with nulls where it is blank."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        raise InputError(f"--unit needs text or numbers, not {column.type}.")
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(
        pc.is_in(column, pa.array(["", "NA", "N/A", "NULL", "null", "NaN"], column.type)),
        None,
        column,
    )


def with_its_unit(table: Table, keys: Any, baseline: str | None) -> tuple[Table, Any]:
    """Return the unit that was named or, in a comparison, that the table shows, and say so.

    That is the coarsest identifier that repeats, with each value within one arm.
    """
    if table.unit:
        return table, pa.table({name: _as_unit(table.column(name)) for name in table.unit})
    if baseline is None or not table.identifiers:
        return table, None
    found, doubts = _repeating_identifiers(table, keys, baseline)
    if not found:
        notes = [
            f"{name!r} repeats, but {why}, so rows are taken as independent. If it is what was "
            "randomised, name it in --unit, with any column within which it is numbered."
            for name, why in doubts.items()
        ]
        return replace(table, notes=[*notes, *table.notes]), None
    name = min(found, key=lambda name: len(found[name].dictionary) + found[name].null_count)
    note = (
        f"{name!r} repeats within the arms, so it is taken as the unit that was randomised. "
        "--unit names another, and --exclude sets it aside."
    )
    skipped = {other: why for other, why in table.skipped.items() if other != name}
    return replace(table, notes=[note, *table.notes], skipped=skipped), found[name]


def _repeating_identifiers(
    table: Table, keys: Any, baseline: str
) -> tuple[dict[str, Column], dict[str, str]]:
    """Return those that could be the unit, and what speaks against the other likely ones."""
    groups = combined_keys(keys.columns, keys.column_names, len(keys))
    arms = Arms.of(groups, baseline)
    of_row, is_named = arms.of_group[groups.of_row], [own is not None for own in arms.names]
    sample = np.sort(generator(None).choice(len(keys), min(SAMPLED_ROWS, len(keys)), replace=False))
    found, doubts = {}, {}
    for name in table.identifiers:
        column = arrow.encoded(_as_unit(table.column(name).take(sample)))
        repeats, counts = _units_by_arm(column, of_row[sample], len(is_named))
        if repeats and counts is not None and len(sample) < len(keys):
            column = arrow.encoded(_as_unit(table.column(name)))
            repeats, counts = _units_by_arm(column, of_row, len(is_named))
        if not repeats:
            continue
        if counts is None:
            if is_named_as_identifier(name):
                doubts[name] = "across the arms"
        elif counts[is_named].min() >= FEWEST_UNITS:
            found[name] = column
        elif counts.max() > 1:  # With one value in each, it only names the arms again.
            doubts[name] = f"with under {FEWEST_UNITS} values in an arm"
    return found, doubts


def _units_by_arm(column: Column, arms: Index, arm_count: int) -> tuple[bool, Index | None]:
    """Say whether values repeat, and count each arm's if they keep to their arms."""
    codes, count = np.asarray(column.indices.drop_null()), len(column.dictionary)
    arms = arms[np.asarray(column.is_valid())] if column.null_count else arms
    own = np.zeros(count, dtype=np.intp)
    own[codes] = arms
    leaks = len(np.unique(codes[own[codes] != arms]))
    repeated = np.count_nonzero(np.bincount(codes) > 1)
    keep_to_their_arms = leaks <= LEAKS * repeated
    return bool(repeated), np.bincount(own, minlength=arm_count) if keep_to_their_arms else None
