"""Step 2 of the default: each column's centre and size, and in a table its far cells."""

from collections import ChainMap
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Mask, Matrix, Vector, middle, ratio
from stablemean._backends import Frame, Rows, Screen
from stablemean._default import thin
from stablemean._default.order import SortedColumns
from stablemean._default.sketches import Profile
from stablemean._default.tail import COLUMN, Standard, Tails

DUST, ORDINARY = 1e-11, 1e-3  # Dust beside ordinary magnitudes is the rounding residue of zeros.
FEW_VALUES = 13  # A column's deviation is unsure by a factor of 2 when taken from this few values,
LEAN = 0.6  # and from up to this share more when they lean the way of the farthest one.
USUAL_SIZE = 0.9  # Among wide and sparse columns, sizes above this quantile are not believed.
MANY_COLUMNS = 2**15  # Sorting more columns than this costs as much as their Gram matrix,
SAMPLED_ROWS = 31  # and a median of this few rows is still among the good ones.
PLAIN_UNITS = (1e-6, 1e6)  # A shared unit in this range need not be divided out.


class _Block(NamedTuple):
    centre: Vector
    size: Vector
    untied: Vector
    peaks: Vector  # Per row.


@dataclass(frozen=True)
class Columns:
    """What the columns look like among the rows that are still kept."""

    frame: Frame
    variances: Vector  # Of the non-zero standardised deviations: 1 for a flag, however rare.
    tied_variances: Vector  # The same, times the share of cells that equal the centre.
    peak: float  # A cut must start past this: a typical row's largest cell, or else 0.


class Far(NamedTuple):
    """What the tail test found in the columns of a table."""

    reach: Vector  # The |z| past which a cell is far, or infinity.
    group_reach: Vector  # The same for a separate group that is too large to cut.
    group_mass: Vector  # The rows in that group, or 0.
    profiles: dict[int, Profile]  # Of the columns that have far cells.


def describe_space(
    rows: Rows, screen: Screen, kept: Mask, rng: np.random.Generator | None = None
) -> Columns:
    """Describe columns that share a unit. A size is the upper quartile of non-zero deviations.

    Given `rng`, very many columns are described from a sample of the rows, unless that shows ties.
    """
    n, d = int(kept.sum()), rows.shape[1]
    sample = None
    if rng is not None and d > max(n, MANY_COLUMNS) and n > SAMPLED_ROWS:
        sample = rng.choice(n, max(SAMPLED_ROWS, n // 8), replace=False)

    @np.errstate(over="ignore")
    def describe(cells: Matrix, columns: slice) -> _Block:
        sound = _sound(cells, columns, screen, kept)
        seen = sound if sample is None else sound[sample]
        centre, size, untied = quartiles(seen)
        if sample is not None:
            unsure = untied < len(sample) - 1
            untied[:] = n - 1
            if unsure.any():
                centre[unsure], size[unsure], untied[unsure] = quartiles(sound[:, unsure])
        distances = seen - centre
        peaks = np.fmax.reduce(np.abs(distances, out=distances), axis=1, initial=0)
        return _Block(centre, size, untied, peaks)

    if (entries := thin.entries_of(rows)) is None:
        centre, size, untied, peaks = _join(rows.survey(describe))
    else:
        entries = entries[kept]
        centre, (size, untied, thick) = np.zeros(d), thin.thin_quartiles(entries)
        if thick.any():
            centre[thick], size[thick], untied[thick] = quartiles(entries[:, thick].toarray())
        peaks = thin.row_peaks(entries, centre)
    dense = untied >= n / 2
    if dense.any():  # Or values planted in a sparse column would set their own size.
        np.minimum(size, size.max(where=dense, initial=0), out=size)
    elif d > n and size.any():
        size = np.minimum(size, np.quantile(size[size > 0], USUAL_SIZE, method="higher"))

    peak = float(middle(peaks))
    unit = max(float(size.max()), peak) or 1.0
    if PLAIN_UNITS[0] < unit < PLAIN_UNITS[1]:
        unit = 1.0
    frame = Frame(centre, None if unit == 1 else np.broadcast_to(unit, d), screen)
    variances = np.square(size / np.float64(unit) if unit != 1 else size)
    return Columns(frame, variances, _tied(variances, untied, n), peak / unit)


def describe_table(
    rows: Rows,
    screen: Screen,
    kept: Mask,
    counts: Vector | None,
    allowance: float,
    centre: Vector | None = None,
) -> tuple[Columns, Far]:
    """Give each column the size that it has once its own tail test has cleaned it.

    With no `allowance`, far cells are taken for the table's nature, and stay.
    """
    counts = None if counts is None else counts[kept]
    n = float(kept.sum() if counts is None else counts.sum())

    @np.errstate(over="ignore")
    def describe(cells: Matrix, columns: slice) -> tuple[_Block, Far]:
        sound = _sound(cells, columns, screen, kept)
        median = SortedColumns(sound).median if centre is None else centre[columns]
        offsets = _offsets(sound.T, median.astype(sound.dtype))
        distances = np.abs(offsets)
        tails = Tails(distances, counts)
        width, suspects = len(median), tails.suspects
        far = Far(np.full(width, np.inf), np.full(width, np.inf), np.zeros(width), {})
        count = np.zeros(width, dtype=np.intp)
        if len(suspects) and allowance:
            # Most of a sparse column's values must stay, but one may go from five rows or more.
            budget = allowance * np.minimum(n, 2 * tails.untied[suspects])
            budget = np.maximum(budget, allowance * n >= 1)
            few = FEW_VALUES * (1 + LEAN * _lean(offsets[suspects]))
            found = tails.strongest(COLUMN, Standard(budget, doubt=1, few=few))
            cut = found.affordable
            count[suspects[cut]], far.reach[suspects[cut]] = found.k[cut], found.threshold[cut]
            for j in suspects[cut]:
                far.profiles[columns.start + j] = tails.profile(j, far.reach[j])
            group = found.separate & ~cut & (2 * tails.untied[suspects] >= n)
            far.group_reach[suspects[group]] = found.threshold[group]
            far.group_mass[suspects[group]] = found.mass[group]
        size = tails.deviation(count)
        peaks = np.zeros(1) if allowance else ratio(distances, size[:, None]).max(axis=0)
        return _Block(median, size, tails.untied, peaks), far

    blocks, fars = zip(*rows.survey(describe), strict=True)
    median, size, untied, peaks = _join(list(blocks))
    unit = np.where(size > 0, size, np.maximum(np.abs(median), 1))
    variances = (size > 0).astype(np.float64)
    columns = Columns(
        Frame(median, unit, screen),
        variances,
        _tied(variances, untied, n),
        float(middle(peaks)),
    )
    *limits, profiles = zip(*fars, strict=True)
    reach, group_reach, group_mass = map(np.concatenate, limits)
    return columns, Far(reach / unit, group_reach / unit, group_mass, dict(ChainMap(*profiles)))


def quartiles(cells: Matrix) -> tuple[Vector, Vector, Any]:
    """Return each column's median, the size of its deviations, and how many are not zero."""
    ordered = SortedColumns(cells)
    last, half, eighth = ordered.present - 1, ordered.present // 2, ordered.present // 8
    centre, size = ordered.median, ordered.at(last - eighth) / 2 - ordered.at(eighth) / 2
    untied = np.full(len(centre), np.maximum(last, 0), dtype=np.int32)
    tied = (ordered.at(half - 1) == centre) | (ordered.at(half + 1) == centre)
    if (tied := tied | ~(np.abs(centre) > DUST)).any():
        distances = np.abs(_offsets(ordered.values[tied], centre[tied]))
        distances.sort(axis=1)
        untied[tied] = np.count_nonzero(distances, axis=1)
        size[tied] = distances[np.arange(len(distances)), -1 - untied[tied] // 4]
    return centre, size, untied


def _sound(cells: Matrix, columns: slice, screen: Screen, kept: Mask) -> Matrix:
    """Return the kept rows, with NaN for their impossible cells."""
    cells = cells if kept.all() else cells[kept]
    if screen.condemns:
        return cells
    return np.where(screen.impossible(cells, columns), np.nan, cells)


def _offsets(series: Matrix, centre: Vector) -> Matrix:
    """Centre columns, given as rows. Missing cells and dust become exact ties."""
    offsets = np.subtract(series, centre[:, None], order="C")
    if not np.isfinite(offsets).all():
        np.nan_to_num(offsets, copy=False)
    near_zero = np.flatnonzero(np.abs(centre) < DUST)
    if len(near_zero):
        sizes = np.abs(series[near_zero])
        dusty = (sizes == 0).any(axis=1) & (sizes > ORDINARY).any(axis=1)
        offsets[near_zero] *= ~(dusty[:, None] & (sizes < DUST))
    return offsets


def _lean(offsets: Matrix) -> Vector:
    """Return from -1 to 1, how much of the others' variance lies on the farthest value's side."""
    each, farthest = np.arange(len(offsets)), np.abs(offsets).argmax(axis=1)
    relative = offsets / offsets[each, farthest, None].astype(np.float64)
    relative[each, farthest] = 0
    return ratio((relative * np.abs(relative)).sum(axis=1), np.square(relative).sum(axis=1))


def _tied(variances: Vector, untied: Vector, n: float) -> Vector:
    ties = np.maximum(n - 1 - untied, 0)  # The median ties with itself.
    return variances * (ties / n if ties.any() else 0)


def _join(blocks: list[_Block]) -> _Block:
    *per_column, peaks = zip(*blocks, strict=True)
    centre, size, untied = map(np.concatenate, per_column)
    return _Block(centre, size, untied, np.max(peaks, axis=0))
