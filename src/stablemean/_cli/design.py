"""The command's groups and units: from its options, or from what the table shows."""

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


def as_unit(column: Column) -> Column:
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


def find_unit(table: Table, keys: Any, baseline: str) -> tuple[str, Column] | None:
    """Return the coarsest identifier that repeats, with each value within one arm, if any does."""
    if not table.identifiers:
        return None
    groups = combined_keys(keys.columns, keys.column_names, len(keys))
    arms = Arms.of(groups, baseline)
    of_row, is_named = (
        arms.of_group[groups.of_row],
        np.array([own is not None for own in arms.names]),
    )
    sample = np.sort(generator(None).choice(len(keys), min(SAMPLED_ROWS, len(keys)), replace=False))
    found = {}
    for name in table.identifiers:
        some = arrow.encoded(as_unit(table.column(name).take(sample)))
        if _units_by_arm(some, of_row[sample], len(is_named)) is not None:
            column = arrow.encoded(as_unit(table.column(name)))
            counts = _units_by_arm(column, of_row, len(is_named))
            if counts is not None and counts[is_named].min() >= FEWEST_UNITS:
                found[name] = column
    return min(
        found.items(), key=lambda own: len(own[1].dictionary) + own[1].null_count, default=None
    )


def _units_by_arm(column: Column, arms: Index, arm_count: int) -> Index | None:
    """Count each arm's different values, if some repeat and they keep to their arms."""
    codes, count = np.asarray(column.indices.drop_null()), len(column.dictionary)
    arms = arms[np.asarray(column.is_valid())] if column.null_count else arms
    own = np.zeros(count, dtype=np.intp)
    own[codes] = arms
    leaks, repeated = (
        len(np.unique(codes[own[codes] != arms])),
        np.count_nonzero(np.bincount(codes) > 1),
    )
    return np.bincount(own, minlength=arm_count) if repeated and leaks <= LEAKS * repeated else None
