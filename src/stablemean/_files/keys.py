"""Group a file's rows by the text of one column."""

import re
from collections import defaultdict
from collections.abc import Hashable

import numpy as np
import pyarrow as pa

from stablemean._arrays import Index
from stablemean._data import listing
from stablemean._data.companions import as_groups
from stablemean._files.numbers import read_number, tidy
from stablemean._files.table import Column


def group_rows(keys: Column) -> tuple[dict[Hashable, Index], list[str]]:
    """Return each group's rows, and notes. Case and spacing make no other group."""
    try:
        encoded = (
            pa.chunked_array(keys.cast(pa.large_string()))
            .combine_chunks()
            .fill_null("")
            .dictionary_encode()
        )
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise ValueError(
            f"--by needs a column of text, numbers or dates, not {keys.type}."
        ) from None
    spellings, codes = encoded.dictionary.to_pylist(), np.asarray(encoded.indices)
    alike = defaultdict(list)
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        alike[folded(spellings[code])].append(code)
    names = {form: tidy(spellings[same[0]]) or None for form, same in alike.items()}
    order = sorted(alike, key=_natural)
    ranks = np.empty(len(spellings), dtype=np.intp)
    for rank, form in enumerate(order):
        ranks[alike[form]] = rank
    members = as_groups(ranks[codes], len(codes)).values()
    merged = [repr(names[f]) for f in order if len({tidy(spellings[c]) for c in alike[f]}) > 1]
    notes = (
        [f"Groups spelt in several ways, each taken as one: {listing(merged)}."] if merged else []
    )
    return dict(zip((names[form] for form in order), members, strict=True)), notes


def folded(key: str) -> str:
    """Return what all spellings of a key share. A lone letter keeps its case, as a code."""
    key = " ".join(tidy(key).split())
    key = re.sub(r"^(-?\d+)\.0$", r"\1", key)  # pandas writes whole numbers so, beside a blank.
    return key.casefold() if len(key) > 1 else key


def _natural(form: str) -> tuple[int, float, str]:
    """Sort numbers by value, then words, then the blank key."""
    reading = read_number(form)
    return (0, min(reading.values.values()), form) if reading else (1 if form else 2, 0, form)
