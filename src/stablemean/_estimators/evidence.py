"""The evidence for a review of classes of vectors: odd rows, odd groups and wrong labels.

A flag needs a gap, which natural clusters of paraphrases have and lone errors lack. So the lists
go by distances to the classes' centres, and the review benchmark chose their constants.
"""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector, ratio
from stablemean._backends import Block, Rows
from stablemean._backends.rows import BLOCK_CELLS
from stablemean._default.groups import map_groups
from stablemean._default.rule import INVALID_SCORE
from stablemean._default.scan import empty_rows
from stablemean._default.tail_test import FEWEST_VALUES
from stablemean._estimators.estimate import Task
from stablemean._estimators.novelty import FALSE_ALARMS, have_one_length
from stablemean._estimators.parts import Part, per_row

Kind = Literal["any", "row", "label", "group"]

CORE_SHARE = 0.95  # A centre is that of the nearest rows, so that a bad group pulls it less.
FAR_SHARE, MOST_FAR = 0.25, 512  # Groups are sought among a class's furthest rows.
LINK = 0.75  # Rows are linked if their squared distance is this share of that to their centre.
GROUP_WEIGHT = 1.5  # A group that is far from every class counts as this much further out.
LABEL_POWER = 0.15  # And a row by this power of how much nearer another class is.
SOFTENING = 0.06  # Of the usual distance, added to both, or the tightest classes attract any row.
WRONG_LABEL = 2  # This ratio flags a new row, however many wrong labels the fitted rows have.
FEW_ALONE = 0.01  # A class of one is suspect, unless more than this share of the rows are such.
ROUNDING = 1e-3  # The fitted rows must pass their own limit, when measured again in float32.
LENGTHS_SEEN = 16  # Vectors of unlike lengths show it at once.
MOST_CLASSES = 2**12  # Comparing each row with more centres would dwarf the estimate.
MOST_CELLS = 2**27  # As would making larger sparse classes dense.


class Evidence(NamedTuple):
    """For each row, its squared distances to the centres, and any group that it lies in."""

    own: Vector
    other: Vector  # To the nearest other class's centre, or infinite.
    nearest: Index  # That class.
    group: Index  # The position of the first row of its group, or -1.
    is_empty: Mask
    are_on_a_sphere: bool
    centres: Matrix
    is_alone: Mask  # Whether each class has one row or none, and so no centre worth suggesting.

    def oddness(self, kind: Kind) -> Vector:
        """Return what a list of this kind is sorted by."""
        if kind == "label":
            return self._label_ratio(self.own, self.other)
        if kind == "row":
            return self.own
        nearest = np.minimum(self.own, self.other)
        as_group = GROUP_WEIGHT * nearest * (self.group >= 0)
        if kind == "group":
            sums, sizes = (np.bincount(self.group + 1, own) for own in (as_group, None))
            return ratio(sums, sizes)[self.group + 1]
        doubt = np.maximum(ratio(self.own, nearest), 1) ** LABEL_POWER
        return np.maximum(self.own * doubt, as_group)

    def novelty(self, rows: Rows, of_row: Index, kept: Mask) -> Vector:
        """Score new rows: above 1 if far from all classes, or much nearer to another class.

        The limits are set by the kept rows, as a `Novelty`'s is.
        """
        other = _nearest_other(rows, of_row, self.centres, self.is_alone)[0]
        work = partial(_own_distances, of_row, self.centres)
        own = np.concatenate(rows.densely().map_blocks("Scoring", work, 0))
        level = 1 - FALSE_ALARMS / 2 if self.are_on_a_sphere else 1
        far = np.quantile(np.minimum(self.own, self.other)[kept], level)
        nearer = max(float(np.quantile(self.oddness("label")[kept], level)), 1.0)
        if self.are_on_a_sphere:
            nearer = min(nearer, WRONG_LABEL)
        found = np.maximum(
            ratio(np.minimum(own, other), far), self._label_ratio(own, other) / nearer
        )
        return np.sqrt(found) * (1 - ROUNDING)

    def _label_ratio(self, own: Vector, other: Vector) -> Vector:
        least = max(SOFTENING * float(np.median(self.own)), float(np.finfo(np.float32).tiny))
        return (own + least) / (other + least)

    def reasons(self, rows: Index, kind: Kind) -> list[str]:
        words = {
            "label": "nearer to another class",
            "group": "in a group that stands apart",
            "row": "far from its class",
        }
        own, other = self.own[rows], self.other[rows]
        is_group = (self.group[rows] >= 0) & (
            GROUP_WEIGHT * np.minimum(own, other) >= self.oddness("any")[rows]
        )
        kinds = np.where(is_group, "group", np.where(GROUP_WEIGHT * other < own, "label", "row"))
        if kind == "label":
            kinds = np.where(other < own, "label", "row")
        found = [words[name if kind in ("any", "label") else kind] for name in kinds.tolist()]
        return np.where(self.is_empty[rows], "empty", np.array(found, str)).tolist()


def gather_evidence(task: Task, parts: list[Part]) -> Evidence | None:
    """Measure every usable row against all the classes, unless there are too many."""
    assert task.groups
    rows, groups, (n, d) = task.rows, task.groups, task.rows.shape
    if groups.size > MOST_CLASSES or groups.sizes().max() * d > MOST_CELLS:
        return None
    found = [part.estimate for part in parts]
    scores = per_row(parts, [each.labels.all_scores() for each in found])
    has_gaps = any(np.any(each.plain.present < len(each.labels.scores)) for each in found)
    is_empty = empty_rows(rows) if has_gaps else np.zeros(n, bool)
    is_usable = (scores < np.float32(INVALID_SCORE)) & ~is_empty
    means = np.vstack([each.uncertainty.mean for each in found])
    members, means = groups.members(), np.nan_to_num(means)
    centres, own, group = means.copy(), np.zeros(n), np.full(n, -1)

    def measure(g: int, some: Rows) -> None:
        if len(index := members[g][usable := is_usable[members[g]]]):
            cells = some.to_numpy() if usable.all() else some.to_numpy()[usable]
            shift, own[index], first = _within_class(cells, means[g])
            centres[g], group[index] = means[g] + shift, np.where(first < 0, -1, index[first])

    list(map_groups(measure, rows, members))

    # Each row has pulled its centre nearer, and a row alone in its class is that centre.
    counts = np.bincount(groups.of_row, is_usable, groups.size)
    own *= np.square(ratio(counts, counts - 1))[groups.of_row]
    alone = np.flatnonzero((is_alone := counts <= 1)[groups.of_row] & is_usable)
    if 0 < len(alone) <= FEW_ALONE * n:
        # It gets its mean squared distance to the centres, as under a label drawn at random.
        squares = np.square(centres - counts @ centres / counts.sum()).sum(axis=1)
        own[alone] = squares[groups.of_row[alone]] + counts @ squares / counts.sum()
    other, nearest = _nearest_other(rows, groups.of_row, centres, is_alone)
    sample = np.flatnonzero(is_usable)[:: n // LENGTHS_SEEN + 1]
    are_on_a_sphere = bool(len(sample)) and have_one_length(rows.take(sample).to_numpy())
    return Evidence(own, other, nearest, group, is_empty, are_on_a_sphere, centres, is_alone)


@np.errstate(all="ignore")
def _own_distances(of_row: Index, centres: Matrix, block: Block) -> Vector:
    offsets = _finite(block.dense() - centres[of_row[block.rows]])
    return np.vecdot(offsets, offsets)


@np.errstate(all="ignore")
def _within_class(cells: Matrix, mean: Vector) -> tuple[Vector, Vector, Index]:
    """Return the way from a class's mean to its centre, the rows' distances, and their groups."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    offsets = _finite(np.subtract(cells, mean.astype(cells.dtype), out=cells))
    squares = np.vecdot(offsets, offsets)
    is_near = squares <= np.quantile(squares, CORE_SHARE, method="higher")
    offsets -= (shift := (is_near / is_near.sum()).astype(cells.dtype) @ offsets)
    squares, first = np.vecdot(offsets, offsets), np.full(len(cells), -1)
    far = np.sort(np.argsort(-squares)[: min(int(FAR_SHARE * len(cells)), MOST_FAR)])
    if len(far) >= FEWEST_VALUES:
        own = squares[far]
        between = own[:, None] + own - 2 * offsets[far] @ offsets[far].T
        links = csr_array(between < LINK * np.minimum(own[:, None], own))
        labels = connected_components(links, directed=False)[1]
        _, starts, sizes = np.unique(labels, return_index=True, return_counts=True)
        first[far] = np.where(sizes >= FEWEST_VALUES, far[starts], -1)[labels]
    return shift, np.nan_to_num(squares), first


def _nearest_other(
    rows: Rows, of_row: Index, centres: Matrix, is_alone: Mask
) -> tuple[Vector, Index]:
    """Return each row's squared distance to the nearest centre but its own, and which that is."""
    origin = centres.mean(axis=0)
    offsets = centres - origin
    lengths = np.where(is_alone, np.inf, np.vecdot(offsets, offsets))
    step = BLOCK_CELLS // len(centres)

    @np.errstate(all="ignore")
    def work(block: Block) -> Matrix:
        cells, found = block.dense(), []
        cells = _finite(cells - origin.astype(cells.dtype))
        axes = -2 * offsets.astype(cells.dtype).T
        for start in range(0, len(cells), step):
            part, own = cells[start : start + step], of_row[block.rows][start : start + step]
            distances, each = part @ axes + lengths, np.arange(len(part))
            distances[each, own] = np.inf
            nearest = distances.argmin(axis=1)
            found.append([distances[each, nearest] + np.vecdot(part, part), nearest])
        return np.hstack(found)

    distances, nearest = np.hstack(rows.densely().map_blocks("Comparing classes", work, 0))
    return np.where(np.isnan(distances), np.inf, distances.clip(0)), nearest.astype(np.intp)


def _finite(offsets: Matrix) -> Matrix:
    """Put missing cells at the centre."""
    if np.isfinite(offsets.sum()):
        return offsets
    return np.nan_to_num(offsets, copy=False, posinf=0, neginf=0)
