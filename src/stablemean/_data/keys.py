"""Number the groups of rows by their keys. Letter case and spacing make no other group."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Index
from stablemean._data.layout import library_of
from stablemean._data.lazy import check_order
from stablemean._errors import InputError


class Keys(NamedTuple):
    """The groups in the order of their keys, with the rows that have none last, as None."""

    keys: list[Hashable]
    of_row: Index  # Each row's place among the keys.
    respelt: list[str]  # The keys that were spelt in several ways.


def as_keys(groups: Any, n: int) -> Keys:
    """Check one key for each of n rows. A group takes its commonest spelling for its key."""
    if library_of(groups) == "dask":
        check_order(groups)
        groups = groups.compute()
    flat = len(getattr(groups, "shape", (0,))) == 1
    if not (flat and hasattr(groups, "__len__")) or isinstance(groups, dict | set):
        raise TypeError("groups must be one key for each row, or the name of a table's column.")
    if len(groups) != n:
        raise InputError(f"groups needs one key for each of the {n:,} rows, got {len(groups):,}.")
    codes, spellings = _encode(groups)
    if set(map(type, spellings)) == {int}:  # These have one spelling each, and may be many.
        order = np.argsort(numbers := np.array(spellings))
        return Keys(numbers[order].tolist(), np.argsort(order)[codes], [])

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
    if library == "pandas":
        codes, keys = groups.factorize(use_na_sentinel=False)
        return codes, keys.tolist()
    if library in ("polars", "pyarrow"):
        import pyarrow as pa

        from stablemean._backends.arrow import plain_type

        column = pa.chunked_array(groups)
        column = column.cast(plain_type(column.type)).combine_chunks()
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        encoded = column.dictionary_encode(null_encoding="encode")
        return np.asarray(encoded.indices), encoded.dictionary.to_pylist()
    if type(groups) is np.ndarray and groups.dtype.kind in "iu" and _are_positions(groups):
        occurs = np.bincount(groups.astype(np.intp, copy=False)) > 0
        return (occurs.cumsum() - 1)[groups], np.flatnonzero(occurs).tolist()
    if type(groups) is np.ndarray and groups.dtype != object:
        keys, codes = np.unique(groups, return_inverse=True)
        # tolist() would turn nanoseconds into integers.
        return codes, list(keys) if groups.dtype.kind in "Mm" else keys.tolist()
    seen: dict[Hashable, int] = {}
    listed = groups.tolist() if hasattr(groups, "tolist") else groups
    return np.array([seen.setdefault(key, len(seen)) for key in listed]), list(seen)


def _are_positions(keys: Index) -> bool:
    """Say whether whole numbers are small enough to be counted in a table, which spares a sort."""
    return bool(keys.min() >= 0 and keys.max() <= len(keys))


def folded(key: Any) -> Hashable:
    """Return what all spellings of a key share, or None if it is missing."""
    if not isinstance(key, str):
        # pandas' NA refuses to be compared, and NaN and NaT differ from themselves.
        return None if key is None or type(key).__name__ == "NAType" or key != key else key
    key = " ".join(_tidy(key).split())
    if key.endswith(".0"):  # pandas writes whole numbers so, beside a blank.
        key = re.sub(r"^(-?\d+)\.0$", r"\1", key)
    return (key.casefold() if len(key) > 1 else key) or None  # A lone letter is a code.


def _tidy(key: Any) -> Any:
    return unicodedata.normalize("NFKC", key).strip() if isinstance(key, str) else key


def _natural_order(form: Any) -> tuple[int, Any]:
    """Sort numbers by value, also where they are text, then words, then the missing key."""
    if isinstance(form, str):
        is_number = re.fullmatch(r"-?\d+([.,]\d+)?", form)
        return (0, float(form.replace(",", "."))) if is_number else (1, form)
    return (2, 0) if form is None else (0, form)
