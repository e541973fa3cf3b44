"""Step 1 of the default: each column's codes, centre and spread, and the unit that they suggest."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import HUGE, Index, Mask, Matrix, Vector, at_ranks, middle, spaced
from stablemean._backends import ColumnBlock, Rows
from stablemean._default import codes
from stablemean._default.settings import OVERRUN, Scale, Settings
from stablemean._default.tail_test import COLUMN_MARGIN, GAUSSIAN_TAIL, VOID
from stablemean._linalg import InvalidValues

TAIL_PER_SPREAD = GAUSSIAN_TAIL / 0.6745  # Not tuning: a normal's tail scale over its spread.
ALIKE = 8  # Columns share a unit if most of their spreads are within this factor of the usual one.
ODD_COLUMNS = 0.1  # This share of them may be smaller, or larger by that factor once more.
SAMPLED_SHARE = 1 / 8  # In large data, sorting whole columns would be much of the cost.
SAMPLED_CELLS = 2**17  # Sorting this many is not,
SAMPLED_ROWS = 31  # and a median of this few rows is still among the good ones.
SURELY_NEAR = COLUMN_MARGIN**2 * TAIL_PER_SPREAD  # In spreads. A lone cell goes no nearer.
PLAIN_UNITS = (1e-6, 1e6)  # A shared unit in this range need not be divided out.
RARE_SHARE = 0.05  # A rarer flag is ranked as if this common, or it would outrank real outliers.
PROPORTION_SCALE = 0.5  # Not tuning: the largest deviation that values from 0 to 1 can have.


class Columns(NamedTuple):
    """What each column looks like, without its missing and invalid cells."""

    centre: Vector  # The upper median, which is one of the values, so that ties stay ties.
    spread: Vector  # The median of the deviations that are not zero: 1 for a flag, however rare.
    largest: Vector  # The largest deviation.
    untied: Index  # How many values differ from the centre,
    absent: Index  # and how many cells have no value.
    resolution: Vector  # Deviations up to this are rounding residue, and count as ties.
    is_proportion: Mask

    def untied_shares(self, n: int) -> Vector:
        """Return the share of each column's values that do not tie with its centre, in n rows."""
        present = np.maximum(n - self.absent, 1) if self.absent.any() else n
        return np.minimum(np.divide(self.untied + 1, present, dtype=np.float32), 1)

    def are_dense(self, n: int) -> Mask:
        """Mark the columns in which at least half of n rows differ from the centre."""
        return self.untied >= (n + 1) // 2

    def least_scales(self) -> Vector:
        """Return the scale that proportions are credited with, and 0 for other columns."""
        return self.spread.dtype.type(PROPORTION_SCALE) * self.is_proportion

    def centred_like(self, sample: "Columns") -> "Columns":
        """Take each centre from a uniform sample, where the column varies in that."""
        names, varies = ("centre", "spread", "resolution", "is_proportion"), sample.untied > 0
        own = {name: np.where(varies, getattr(sample, name), getattr(self, name)) for name in names}
        return self._replace(**own)


def describe_columns(
    rows: Rows, settings: Settings, rng: np.random.Generator
) -> tuple[Columns, InvalidValues]:
    """Describe the columns, and add the codes found in them to the known invalid values."""
    (n, d), invalid, sample = rows.shape, settings.invalid, None
    size = max(SAMPLED_ROWS, int(SAMPLED_SHARE * n), SAMPLED_CELLS // d)
    if settings.is_large and 2 * size < n:
        sample = np.sort(rng.choice(n, size, replace=False))
    # Among the many short columns of long vectors, some would look coded by chance.
    searched = np.full(d, settings.finds_codes and not (settings.vectors and d >= n))
    if settings.trusted is not None:
        searched &= ~settings.trusted
    work = partial(_describe, invalid, searched, OVERRUN * settings.contamination, sample)
    places, parts, found = zip(*rows.map_columns(work, np.ones(d, dtype=bool)), strict=True)
    columns = _assembled(places, parts)
    if not (pairs := [pair for own in found for pair in own]):
        return columns, invalid

    if not settings.are_slices:
        pairs += _codes_elsewhere(rows, invalid, pairs, searched)
    invalid = invalid.with_codes(pairs, d)
    assert invalid.codes is not None
    work = partial(_describe, invalid, np.zeros(d, dtype=bool), 0, sample)
    for place, part, _ in rows.map_columns(work, ~np.isnan(np.fmax.reduce(invalid.codes))):
        for field, own in zip(columns, part, strict=True):
            field[place] = own
    return columns, invalid


def _codes_elsewhere(
    rows: Rows, invalid: InvalidValues, found: list[tuple[int, float]], searched: Mask
) -> list[tuple[int, float]]:
    """Return the (column, code) pairs in which a code that was found shows in any column."""
    values = np.unique([code for _, code in found])

    def share(block: ColumnBlock) -> list[tuple[int, float]]:
        marks = codes.share_codes(invalid.blank(block.values, block.columns), values)
        return [(block.columns[j], values[i]) for i, j in np.argwhere(marks)]

    return [pair for own in rows.map_columns(share, searched) for pair in own]


def _assembled(places: tuple[Index, ...], parts: tuple[Columns, ...]) -> Columns:
    """Join the descriptions of the columns at these places."""
    order = np.concatenate(places)
    back = slice(None) if (order[1:] > order[:-1]).all() else np.argsort(order)
    return Columns(*(np.concatenate(own)[back] for own in zip(*parts, strict=True)))


def _describe(
    invalid: InvalidValues,
    searched: Mask,
    allowance: float,
    sample: Index | None,
    block: ColumnBlock,
) -> tuple[Index, Columns, list[tuple[int, float]]]:
    columns, values, height = block.columns, block.values, block.values.shape[1]
    if sample is None or block.rows is not None or invalid:
        return columns, *_describe_fully(invalid, searched, allowance, block)
    part = describe(np.array(values.T[sample].T, order="C"))
    with np.errstate(all="ignore"):
        low, high = values.min(axis=1), values.max(axis=1)
        largest = np.maximum(high - part.centre, part.centre - low)
        # Rare values hide among ties, and codes among far values.
        unsure = (part.untied < len(sample) - 1) | ~(largest < SURELY_NEAR * part.spread)
    if searched[columns].any():
        unsure |= codes.might_be_codes(low) | codes.might_be_codes(high)
    part = part._replace(largest=largest, untied=np.full_like(part.untied, height - 1))
    found: list[tuple[int, float]] = []
    if 2 * np.count_nonzero(unsure) > len(unsure):  # Picking those out would cost more.
        return columns, *_describe_fully(invalid, searched, allowance, block)
    if unsure.any():
        again = ColumnBlock(values[unsure], columns[unsure])
        whole, found = _describe_fully(invalid, searched, allowance, again)
        for field, own in zip(part, whole, strict=True):
            field[unsure] = own
    return columns, part, found


def _describe_fully(
    invalid: InvalidValues, searched: Mask, allowance: float, block: ColumnBlock
) -> tuple[Columns, list[tuple[int, float]]]:
    ordered, searched = invalid.blank(block.values, block.columns), searched[block.columns]
    part, found = describe(ordered), list[tuple[int, float]]()
    if searched.any():
        present = ordered.shape[1] - part.absent
        for j in np.flatnonzero(searched & codes.might_hold_codes(ordered, present)):
            own = codes.find_codes(ordered[j, : present[j]], allowance)
            found += [(block.columns[j], code) for code in own]
    return part, found


@np.errstate(over="ignore")
def describe(values: Matrix) -> Columns:
    """Describe series, one to a row with NaN for no value, and sort them in place."""
    values.sort(axis=1)
    (count, height), is_complete = values.shape, not np.isnan(values[:, -1]).any()
    # Ranks stay plain numbers for as long as they are the same in every series.
    present: Any = height if is_complete else height - np.isnan(values).sum(axis=1)
    below, last = present // 2, np.maximum(present - 1, 0)
    above, centre = last - below, at_ranks(values, below)
    centre = centre.copy() if is_complete else np.where(present > 0, centre, 0)

    neighbours = (
        at_ranks(values, np.maximum(below - 1, 0)),
        at_ranks(values, last - np.maximum(above - 1, 0)),
    )
    tied = (neighbours[0] == centre) | (neighbours[1] == centre) | (np.abs(centre) < codes.DUST)
    resolution = np.zeros_like(centre)
    if tied.any():
        below, above = np.full(count, below), np.full(count, above)
        some, middles = values if tied.all() else values[tied], centre[tied]
        resolution[tied] = residue = codes.resolution(some, middles)
        below[tied] = (some < (middles - residue)[:, None]).sum(axis=1, dtype=np.int32)
        above[tied] = (some > (middles + residue)[:, None]).sum(axis=1, dtype=np.int32)

    # The lesser side's median holds up to half the values being bad, and needs no second sort.
    untied = below + above
    lower = np.where(4 * below > untied, centre - at_ranks(values, below // 2), np.inf)
    upper = np.where(4 * above > untied, at_ranks(values, last - above // 2) - centre, np.inf)
    spread = np.minimum(np.minimum(lower, upper), np.finfo(values.dtype).max) * (untied > 0)
    largest = np.fmax(np.maximum(centre - values[:, 0], at_ranks(values, last) - centre), 0)
    untied, absent = (np.full(count, own, np.int32) for own in (untied, height - present))
    is_proportion = codes.are_proportions(values, centre, spread)
    return Columns(centre, spread, largest, untied, absent, resolution, is_proportion)


def usual_spread(spreads: Vector) -> float:
    """Return the median of the spreads that are not zero, or of enough of them."""
    varying = spreads if spreads.all() else spreads[spreads > 0]
    return float(middle(spaced(varying)))


def choose_scale(columns: Columns, n: int, judged: Mask) -> Scale:
    """Take columns for measurements in different units, unless their spreads are alike."""
    spread = columns.spread * judged
    if (varying := np.count_nonzero(spread)) < 2:
        return "columns"
    usual, odd = usual_spread(spread), int(ODD_COLUMNS * varying)
    # A rare value counts by its share, so that junk in a column of zeros decides nothing.
    sizes = spread * columns.untied_shares(n)
    # Nor does slight noise there. A flag is no noise: it tells of a table.
    is_telling = (columns.are_dense(n) & (spread > 0)) | (spread == 1)
    small = np.count_nonzero(is_telling & (spread < usual / ALIKE))
    alike = max(small, np.count_nonzero(sizes / ALIKE > usual)) <= odd
    return "shared" if alike and sizes.max() / ALIKE**2 <= usual else "columns"


class Scales(NamedTuple):
    """The unit in which the filter measures the columns, and their sizes in it."""

    shared: bool
    unit: Vector | None
    variances: Vector  # Of each column's deviations that are not zero, or 0 if it is not judged.
    floors: Vector  # The part of that which its ties are credited with, as a flag's zeros are.
    ranked: Vector  # The variance by which each column counts when rows are ranked.
    magnitude: float  # The size of the centre.
    is_flag: Mask  # The columns that hold only 0 and 1.
    judged: Mask

    @classmethod
    @np.errstate(over="ignore")
    def of(
        cls, columns: Columns, n: int, judged: Mask, deviations: Vector | None, shared: bool
    ) -> "Scales":
        """Measure in a shared unit, or in each column's `deviations`, without its far cells."""
        centre, is_proportion = np.abs(columns.centre), columns.is_proportion
        own = _held_to_usual(columns, n, judged) if shared or deviations is None else deviations
        sizes = np.maximum(own, columns.least_scales())
        unit: Any = np.where(sizes > 0, sizes, np.maximum(centre, 1)) if not shared else None
        if shared:
            unit = float(sizes.max()) or float(centre.max()) or 1.0
            unit = 1.0 if PLAIN_UNITS[0] < unit < PLAIN_UNITS[1] else unit
        variances = np.square(sizes / unit * judged)
        untied, ranked = columns.untied_shares(n), variances
        floors = variances * (1 - untied * ~is_proportion)
        if not shared:
            ranked = np.where(own > 0, np.square(own / unit), 1) * np.maximum(untied, RARE_SHARE)
        is_flag = ((centre == 0) | (centre == 1)) & (columns.spread == 1) & (columns.largest == 1)
        magnitude = min(float((centre * judged / unit).max()), HUGE)
        if shared:
            unit = None if unit == 1 else np.broadcast_to(unit, len(sizes))
        return cls(shared, unit, variances, floors, ranked, magnitude, is_flag, judged)


def _held_to_usual(columns: Columns, n: int, judged: Mask) -> Vector:
    """Return the spreads, but believe none beyond the usual: planted values would set their own."""
    spread, dense = columns.spread * judged, columns.are_dense(n)
    if (dense & judged).any():
        return np.minimum(spread, (spread * dense).max())
    if len(spread) > n and spread.any():
        return np.minimum(spread, np.quantile(spread[spread > 0], 1 - ODD_COLUMNS, method="higher"))
    return np.minimum(spread, VOID * np.abs(columns.centre).max() or np.inf)
