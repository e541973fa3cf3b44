"""One pass over the data that applies a rule and sums what it keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from operator import add
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._backends import Block, CellList, Rows
from stablemean._backends.blocks import NO_CELLS, GroupedBlock, like
from stablemean._backends.rows import UNSPLIT_CELLS
from stablemean._default.groups import Groups
from stablemean._default.rule import (
    FIRST_CUT,
    INVALID,
    KEPT,
    Cut,
    Labels,
    Measures,
    Rule,
    judge,
    measure,
    with_cutoffs,
)
from stablemean._linalg.standardizer import InvalidValues, Standardized
from stablemean._stats.moments import Moments, join_columns

FEW_REASONS = 24  # Up to here, counting each in turn is faster than np.bincount.
SKEW_CELLS = 2**24  # Larger inputs without groups skip third moments: a sixth of a pass.


class Plain(NamedTuple):
    """Sums over all the cells that are not missing, good or bad, in each column and group."""

    weight: Matrix
    sum: Matrix  # In the data's own units.
    present: Matrix  # The number of cells, whatever their weight,
    codes: Matrix  # and of those that hold a code: one row for each row of the rule's codes.

    @np.errstate(invalid="ignore")
    def mean(self) -> Matrix:
        return self.sum / self.weight


class Census(NamedTuple):
    """What the labels come to, so that nothing need read them all again."""

    rows: Index  # How many go for each reason, up to the last that occurs.
    worst_kept: float  # The highest score of a row that stays.

    @classmethod
    def of(cls, labels: Labels) -> "Census":
        reasons, scores = labels.reasons, labels.scores
        last = int(reasons.max())
        if last > FEW_REASONS:
            rows = np.bincount(reasons)
        else:
            rows = np.array([np.count_nonzero(reasons == own) for own in range(last + 1)])
        return cls(rows, float((scores * (reasons == KEPT) if last else scores).max()))

    @property
    def gone(self) -> int:
        """The number of rows that go."""
        return int(self.rows[INVALID:].sum())

    def __add__(self, other: Any) -> "Census":
        short, long = sorted([self.rows, other.rows], key=len)
        rows = np.concatenate([long[: len(short)] + short, long[len(short) :]])
        return Census(rows, max(self.worst_kept, other.worst_kept))


class Scan(NamedTuple):
    """Every row's label, and the sums."""

    labels: Labels
    census: Census
    moments: Moments  # Of what is kept: by the weights, and last by their squares if they differ.
    plain: Plain


def label(rows: Rows, rule: Rule, groups: Groups | None = None) -> Labels:
    """Say which rows and cells go, and score each row."""
    return _Pass(rule, groups, sums=False).over(rows).labels


def scan(
    rows: Rows,
    rule: Rule,
    weights: Vector | None = None,
    groups: Groups | None = None,
    likely: Mask | None = None,
    is_sound: bool = False,
) -> Scan:
    """Label the rows and sum those that stay.

    Wide data is read in blocks of columns. That takes a second pass, unless `likely` marks the
    rows that stay. No cell is checked if `is_sound` says that all of them count.
    """
    skew = groups is not None or rows.shape[0] * rows.shape[1] <= SKEW_CELLS
    return _Pass(rule, groups, True, weights, skew, is_sound).over(rows, likely)


def missing_cells(rows: Rows, invalid: InvalidValues, with_nan: bool = False) -> CellList:
    """List the missing cells, if any value but NaN stands for one or else `with_nan` is set."""
    if not (invalid.missing or with_nan):
        return NO_CELLS
    found = rows.densely().map_blocks("Reading", lambda b: b.find(invalid.are_missing(b.cells)))
    return CellList.joined(found)


def empty_rows(rows: Rows) -> Mask:
    """Mark the rows that hold nothing but NaN."""
    found = rows.densely().map_blocks("Reading", lambda b: np.isnan(b.dense()).all(axis=1), 0)
    return np.concatenate(found)


@dataclass
class _Pass:
    rule: Rule
    groups: Groups | None
    sums: bool
    weights: Vector | None = None
    skew: bool = False
    is_sound: bool = False
    presumed: Mask | None = None  # The rows that stay, while blocks hold only parts of them.

    def __post_init__(self) -> None:
        rule, cutoffs = self.rule, self.rule.standardizer.cutoffs
        self._last_reason = FIRST_CUT + len(rule.cuts) + rule.width - 1
        if rule.width == 1 and rule.drop_row != "never" and cutoffs is not None:
            # In one column a far cell takes its row, as a cut does without listing any cells.
            self.rule = replace(with_cutoffs(rule, None), cuts=(*rule.cuts, Cut(float(cutoffs[0]))))

    def over(self, rows: Rows, likely: Mask | None = None) -> Scan:
        (n, d), rows = rows.shape, rows if self.groups is None else rows.densely()
        if rows.block_axis == 0 or n * d <= UNSPLIT_CELLS:
            # A block's sums for all the groups must not cost more than its cells do.
            least = 1 if self.groups is None else 4 * self.groups.size
            collect = partial(_one_below_another, n)
            return rows.map_blocks("Judging rows", self._of_whole_rows, 0, least, collect)
        self.presumed = np.ones(n, dtype=bool) if likely is None else likely
        measures, *sums = zip(*rows.map_blocks("Judging rows", self._of_columns, 1), strict=True)
        labels = judge(self.rule, reduce(add, measures))
        if not self.sums:
            return Scan(labels, Census.of(labels), sums[0][0], sums[1][0])
        if not np.array_equal(labels.reasons == KEPT, self.presumed):
            return self.over(rows, labels.reasons == KEPT)
        return Scan(labels, Census.of(labels), *_side_by_side(*sums))

    def _of_whole_rows(self, block: Block) -> Scan:
        standard, squares, measures = self._measure(block)
        labels = judge(self.rule, measures, block.rows.start)
        if self.rule.width == 1 and len(measures.excess):
            # A cell past HUGE is blamed on its column, like any far one.
            np.minimum(labels.reasons, self._last_reason, out=labels.reasons)
        sums = self._sum(standard, squares, measures, labels.reasons == KEPT)
        return Scan(labels, Census.of(labels), *sums)

    def _of_columns(self, block: Block) -> tuple[Measures, Moments, Plain]:
        standard, squares, measures = self._measure(block)
        assert self.presumed is not None
        return measures, *self._sum(standard, squares, measures, self.presumed)

    def _measure(self, block: Block) -> tuple[Standardized, Any, Measures]:
        if self.groups is not None:
            block = GroupedBlock(block, *self.groups)
        standard, squares = self.rule.standardizer.with_squares(block, self.is_sound)
        return standard, squares, measure(self.rule, standard, squares)

    @np.errstate(all="ignore")  # The plain mean is allowed to be infinite.
    def _sum(
        self, standard: Standardized, squares: Any, measures: Measures, kept: Mask
    ) -> tuple[Any, Any]:
        if not self.sums:
            return None, None
        (block, z, missing, bad_mask), bad = standard, measures.bad
        ones = np.ones(len(kept), measures.squares.dtype if self.groups is None else np.float64)
        every = ones if self.weights is None else self.weights[block.rows]
        own = kept.astype(ones.dtype) if self.weights is None else kept * every
        weights = [own] if self.weights is None else [own, own * own]
        # Last come the weights of all the rows, for the plain mean, if those are any others.
        every_too = weights if kept.all() else [*weights, every]
        absent = (
            missing if bad_mask is None else bad_mask if missing is None else missing | bad_mask
        )
        counted = block.count(every_too, absent)
        moments = Moments.of(block, (z, squares), counted[: len(weights)], weights, self.skew)
        sound, total = (
            (counted[0], moments.sum[0])
            if every_too is weights
            else (counted[-1], block.down([every], z)[0])
        )
        weight = present = sound
        if bad_mask is not None or self.weights is not None:
            weight, present = block.count([ones] if every is ones else [every, ones], missing)[
                [0, -1]
            ]
        standardizer = self.rule.standardizer
        total = total.astype(np.float64)
        if standardizer.unit is not None:
            total *= standardizer.unit[..., block.columns]
        total += sound * standardizer.centre[..., block.columns].astype(np.float64)
        known = standardizer.invalid.codes
        codes = np.zeros((0 if known is None else len(known), *total.shape))
        if bad_mask is not None:
            for own, counts in zip(() if known is None else known, codes, strict=True):
                counts += block.tally(bad, bad.values == like(own[bad.columns], bad.values))
            shares = every[bad.rows - block.rows.start]
            total += block.tally(bad, np.where(shares > 0, shares * bad.values, 0))
        return moments, Plain(weight, total, present, codes)


@np.errstate(all="ignore")
def _one_below_another(n: int, parts: Iterator[Scan]) -> Scan:
    """Join the results of consecutive blocks of n rows in all."""
    first = next(parts)
    if len(first.labels.scores) == n:
        return first
    scores, reasons = np.empty(n, np.float32), np.empty(n, first.labels.reasons.dtype)
    _, census, moments, plain = first
    start, dropped, excess = 0, [], []
    for part in chain([first], parts):
        own = slice(start, start := start + len(part.labels.scores))
        scores[own], reasons[own] = part.labels.scores, part.labels.reasons
        dropped.append(part.labels.dropped)
        excess.append(part.labels.excess)
        if part is not first:
            census += part.census
        if part is not first and moments is not None:
            pairs = zip(plain, part.plain, strict=True)
            moments += part.moments
            plain = Plain(*(np.add(*pair, dtype=float) for pair in pairs))
    labels = Labels(scores, reasons, CellList.joined(dropped), np.concatenate(excess))
    return Scan(labels, census, moments, plain)


def _side_by_side(moments: Sequence[Moments], plain: Sequence[Plain]) -> tuple[Moments, Plain]:
    sums = [part.sum for part in plain]
    joined = (join_columns(field, sums) for field in zip(*plain, strict=True))
    return Moments.side_by_side(moments), Plain(*joined)
