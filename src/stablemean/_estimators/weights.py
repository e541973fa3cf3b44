"""Check the weights of the rows: survey weights, or counts of repeated rows."""

from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Vector
from stablemean._data import as_rows
from stablemean._default.codes import NINES
from stablemean._default.groups import Groups
from stablemean._errors import InputError
from stablemean._estimators.notes import Note, Topic

CODED_WEIGHT = 10  # A survey weight of nines is a code if it is this many times any other.
EXPANDED_CELLS = 2**20  # Counted rows are judged as if written out, in full up to this size.


class Weights(NamedTuple):
    """One weight for each row, scaled to at most 1 so that no sum overflows."""

    values: Vector | None = None
    largest_count: float | None = None  # If they are counts, the one that 1 stands for.
    notes: tuple[Note, ...] = ()

    def repeats(self, width: int) -> Index | None:
        """Return how many times each row stands in the table that the rule is fitted to.

        Past a size, counts shrink together, and rare rows are kept by rounding up.
        """
        if self.values is None or self.largest_count is None:
            return None
        counts = self.values * self.largest_count
        step = max(counts.sum() / max(EXPANDED_CELLS // width, len(counts)), 1)
        return np.ceil(counts / step * (1 - 1e-9)).astype(np.intp)


def as_weights(sample_weight: Any, frequency_weight: Any, n: int) -> Weights:
    """Check either kind of weight for n rows. A row whose weight is missing counts for nothing."""
    if sample_weight is not None and frequency_weight is not None:
        raise InputError(
            "Pass survey weights as sample_weight or counts as frequency_weight, not both."
        )
    if sample_weight is None and frequency_weight is None:
        return Weights()
    are_counts = frequency_weight is not None
    keyword = "frequency_weight" if are_counts else "sample_weight"
    values, notes = _read(frequency_weight if are_counts else sample_weight, n, keyword), []
    if len(blank := np.flatnonzero(np.isnan(values))):
        notes.append(Note(Topic.BLANK_WEIGHTS, {"count": len(blank), "row": blank[0]}))
        values[blank] = 0
    if len(wrong := np.flatnonzero((values < 0) | np.isinf(values))):
        raise InputError(
            f"{keyword} must be finite and at least 0, but row {wrong[0]} has {values[wrong[0]]}."
        )
    if not values.any():
        raise InputError(f"{keyword} is missing or 0 in every row: there is nothing to average.")
    if are_counts and len(wrong := np.flatnonzero(values % 1)):
        raise InputError(
            f"frequency_weight counts repeated rows, but row {wrong[0]} has {values[wrong[0]]}. "
            "Weights that are not whole numbers belong in sample_weight."
        )
    if not are_counts and len(coded := np.flatnonzero(_are_codes(values))):
        found = {"code": values[coded[0]], "count": len(coded), "row": coded[0]}
        notes.append(Note(Topic.CODED_WEIGHTS, found))
        values[coded] = 0
    if not (are_counts or (values % 1).any()):
        notes.append(Note(Topic.SURVEY_WEIGHTS))
    largest = float(values.max())
    return Weights(values / largest, largest if are_counts else None, tuple(notes))


def _read(given: Any, n: int, keyword: str) -> Vector:
    try:
        rows, layout = as_rows(given)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{keyword}: {error}") from None
    if rows.shape != (n, 1):
        got = rows.shape[: 1 if layout.scalar else 2]
        raise InputError(f"{keyword} needs one number for each of the {n:,} rows, got {got}.")
    return rows.to_numpy()[:, 0].astype(np.float64)


def _are_codes(weights: Vector) -> Mask:
    """Mark the weights that are spelt in nines, and lie far beyond all the others."""
    is_spelt = np.isin(
        weights.clip(max=2 * max(NINES)).astype(np.float32), np.array(NINES, np.float32)
    )
    others = weights.max(where=~is_spelt, initial=0)
    return is_spelt & (weights > CODED_WEIGHT * others) & (others > 0)


def dominant_rows(weights: Vector | None, groups: Groups | None) -> list[Note]:
    """Name the first row that holds most of its group's weight, where it has two rivals or more."""
    if weights is None:
        return []
    of_row, _ = groups = groups or Groups(np.zeros(len(weights), np.intp), 1)
    totals, rivals = groups.sizes(weights), groups.sizes(weights > 0) - 1
    rows = np.flatnonzero((2 * weights > totals[of_row]) & (rivals >= 2)[of_row])
    if not len(rows):
        return []
    whose = "the" if groups.size == 1 else "its group's"
    share = weights[rows[0]] / totals[of_row[rows[0]]]
    more = f" So do {len(rows) - 1:,} more rows." if len(rows) > 1 else ""
    values = {"row": rows[0], "share": share, "whose": whose, "more": more}
    return [Note(Topic.DOMINANT_ROW, values)]
