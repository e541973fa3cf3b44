"""Number the groups of rows by their keys. Letter case and spacing make no other group."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Index
from stablemean._backends.blocks import host
from stablemean._data.layout import library_of
from stablemean._data.lazy import check_order
from stablemean._errors import InputError


class Keys(NamedTuple):
    """The groups in the order of their keys, with the rows that have none last, as None."""

    keys: list[Hashable]
    of_row: Index  # Each row's place among the keys.
    respelt: list[str]  # The keys that were spelt in several ways.
    names: Sequence[str] = ()  # Of each part, if there are several keys. A key is then a tuple.


def combined_keys(columns: Sequence[Any], names: Sequence[str], n: int) -> Keys:
    """Check one or several keys for each of n rows, and find the combinations that occur."""
    first, *others = (as_keys(column, n) for column in columns)
    if not others:
        return first
    tuples, of_row, respelt = [(key,) for key in first.keys], first.of_row, first.respelt
    for own in others:
        count = len(own.keys)
        of_row, pairs = _encode(of_row.astype(np.int64) * count + own.of_row)
        tuples = [(*tuples[pair // count], own.keys[pair % count]) for pair in pairs]
        respelt += own.respelt
    return Keys(list(tuples), of_row, respelt, names)


def as_units(columns: Sequence[Any], n: int) -> tuple[Index, Callable[[int], Hashable]]:
    """Number the units of n rows from 0, and return how to name one. They may be millions.

    A row without a unit is a unit of its own. Several columns name a unit together.
    """
    if len(columns) > 1:
        keys = combined_keys([_one_for_each_row(own, n, "unit") for own in columns], (), n)
        return keys.of_row, keys.keys.__getitem__
    codes: Index
    unit = _one_for_each_row(columns[0], n, "unit")
    if is_arrow := library_of(unit) in ("polars", "pyarrow"):
        from stablemean._backends import arrow

        encoded = arrow.encoded(unit, nulls="encode")
        codes, names = np.asarray(encoded.indices, dtype=np.intp), encoded.dictionary
        is_blank = arrow.are_blank(names)
    else:
        codes, names = _encode(unit)
        is_blank = np.zeros(len(names), dtype=bool)
        if set(map(type, names)) != {int}:
            is_blank[:] = [_is_missing(name) or name == "" for name in names]
    named = np.flatnonzero(~is_blank)
    if is_blank.any():
        alone = np.flatnonzero(is_blank[codes])
        codes = ((~is_blank).cumsum() - 1)[codes]
        codes[alone] = len(named) + np.arange(len(alone))

    def name_of(code: int) -> Hashable:
        if code >= len(named):
            return None
        return names[named[code]].as_py() if is_arrow else names[named[code]]

    return codes, name_of


def _one_for_each_row(keys: Any, n: int, keyword: str) -> Any:
    if library_of(keys) == "dask":
        check_order(keys)
        keys = keys.compute()
    flat = len(getattr(keys, "shape", (0,))) == 1
    if not (flat and hasattr(keys, "__len__")) or isinstance(keys, dict | set):
        raise TypeError(f"{keyword} must be one key for each row, or the name of a table's column.")
    if len(keys) != n:
        raise InputError(f"{keyword} needs one key for each of the {n:,} rows, got {len(keys):,}.")
    return keys


def as_keys(groups: Any, n: int) -> Keys:
    """Check one key for each of n rows. A group takes its commonest spelling for its key."""
    codes, spellings = _encode(_one_for_each_row(groups, n, "groups"))
    if set(map(type, spellings)) == {int}:  # These have one spelling each, and may be many.
        order = np.argsort(numbers := np.array(spellings))
        is_sorted = (np.diff(order) > 0).all()
        of_row = codes.astype(np.intp, copy=False) if is_sorted else np.argsort(order)[codes]
        return Keys(numbers[order].tolist(), of_row, [])

    kinds: dict[Hashable, list[int]] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable").tolist():
        kinds.setdefault(folded(spellings[code]), []).append(code)
    try:
        forms = sorted(kinds, key=_natural_order)
    except TypeError:
        forms = sorted(kinds, key=lambda form: (form is None, str(form)))
    places = np.empty(len(spellings), dtype=np.intp)
    places[[code for form in forms for code in kinds[form]]] = np.repeat(
        np.arange(len(forms)), [len(kinds[form]) for form in forms]
    )
    keys = [None if form is None else _tidy(spellings[kinds[form][0]]) for form in forms]
    respelt = [
        key
        for key, form in zip(keys, forms, strict=True)
        if len(kinds[form]) > 1
        and isinstance(key, str)
        and len({_tidy(spellings[code]) for code in kinds[form]}) > 1
    ]
    return Keys(keys, places[codes], respelt)


def _encode(groups: Any) -> tuple[Index, Sequence[Any]]:
    """Number the different keys, by their own library where it can."""
    library = library_of(groups)
    if (
        library in ("", "torch", "cupy")
        and hasattr(groups, "__dlpack__")
        and hasattr(groups, "device")
    ):
        groups, library = host(groups), "numpy"
    if library in ("numpy", "pandas") and _are_positions(groups):
        keys = np.array(groups, dtype=np.intp)
        occurs = np.bincount(keys) > 0
        return keys if occurs.all() else (occurs.cumsum() - 1)[keys], np.flatnonzero(
            occurs
        ).tolist()
    if library == "pandas":
        codes, keys = groups.factorize(use_na_sentinel=False)
        return codes, keys.tolist()
    if library in ("polars", "pyarrow"):
        from stablemean._backends import arrow

        encoded = arrow.encoded(groups, nulls="encode")
        return np.asarray(encoded.indices), encoded.dictionary.to_pylist()
    if type(groups) is np.ndarray and groups.dtype != object:
        keys, codes = np.unique(groups, return_inverse=True)
        # tolist() would turn nanoseconds into integers.
        return codes, list(keys) if groups.dtype.kind in "Mm" else keys.tolist()
    seen: dict[Hashable, int] = {}
    listed = groups.tolist() if hasattr(groups, "tolist") else groups
    return np.array([seen.setdefault(key, len(seen)) for key in listed]), list(seen)


def _are_positions(keys: Any) -> bool:
    """Say whether keys are whole numbers small enough to count in a table, which spares a sort."""
    is_plain = isinstance(keys.dtype, np.dtype) and not np.ma.isMaskedArray(keys)
    return bool(
        is_plain and keys.dtype.kind in "iu" and keys.min() >= 0 and keys.max() <= len(keys)
    )


def folded(key: Any) -> Hashable:
    """Return what all spellings of a key share, or None if it is missing."""
    if isinstance(key, tuple):
        return tuple(map(folded, key))
    if not isinstance(key, str):
        return None if _is_missing(key) else key
    key = " ".join(_tidy(key).split())
    if key.endswith(".0"):  # pandas writes whole numbers so, beside a blank.
        key = re.sub(r"^(-?\d+)\.0$", r"\1", key)
    return (key.casefold() if len(key) > 1 else key) or None  # A lone letter is a code.


def _is_missing(key: Any) -> bool:
    """pandas' NA refuses to be compared, and NaN and NaT differ from themselves."""
    return key is None or type(key).__name__ == "NAType" or key != key


def _tidy(key: Any) -> Any:
    return unicodedata.normalize("NFKC", key).strip() if isinstance(key, str) else key


def _natural_order(form: Any) -> tuple[int, Any]:
    """Sort numbers by value, also where they are text, then words, then the missing key."""
    if isinstance(form, str):
        is_number = re.fullmatch(r"-?\d+([.,]\d+)?", form)
        return (0, float(form.replace(",", "."))) if is_number else (1, form)
    return (2, 0) if form is None else (0, form)
