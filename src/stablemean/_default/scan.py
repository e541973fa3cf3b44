"""One pass over the data that applies a rule and sums what it keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._backends import Block, CellList, Rows
from stablemean._backends.blocks import NO_CELLS, GroupedBlock, like
from stablemean._backends.rows import BLOCK_CELLS
from stablemean._default.rule import KEPT, Labels, Measures, Rule, judge, measure
from stablemean._linalg.standardizer import InvalidValues, Standardized
from stablemean._stats.moments import Moments, join_columns

SKEW_CELLS = 2**24  # Larger inputs skip the third moments, which cost a sixth of a pass.


class Groups(NamedTuple):
    """The group of each row, numbered from 0."""

    of_row: Index
    size: int  # The number of groups.

    def take(self, index: Index) -> "Groups":
        return Groups(self.of_row[index], self.size)

    def sizes(self) -> Index:
        """Return the number of rows in each group."""
        return np.bincount(self.of_row, minlength=self.size)

    def members(self) -> list[Index]:
        """Return the ascending positions of each group's rows."""
        return np.split(np.argsort(self.of_row, kind="stable"), self.sizes().cumsum()[:-1])


class Plain(NamedTuple):
    """Sums over all the cells that are not missing, good or bad, in each column and group."""

    weight: Matrix
    sum: Matrix  # In the data's own units.
    present: Matrix  # The number of cells, whatever their weight,
    codes: Matrix  # and of those that hold a code: one row for each row of the rule's codes.

    @np.errstate(invalid="ignore")
    def mean(self) -> Matrix:
        return self.sum / self.weight


class Scan(NamedTuple):
    """Every row's label, and the sums."""

    labels: Labels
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
    cross: bool = False,
) -> Scan:
    """Label the rows and sum those that stay, with their cross-products if `cross` is set.

    Wide data is read in blocks of columns. That takes a second pass, unless `likely` marks the
    rows that stay.
    """
    skew = rows.shape[0] * rows.shape[1] <= SKEW_CELLS
    return _Pass(rule, groups, True, weights, skew, cross).over(rows, likely)


def missing_cells(rows: Rows, invalid: InvalidValues) -> CellList:
    """List the missing cells, if any value but NaN stands for one."""
    if not invalid.missing:
        return NO_CELLS
    found = rows.densely().map_blocks("Reading", lambda b: b.find(invalid.are_missing(b.cells)))
    return CellList.joined(found)


@dataclass
class _Pass:
    rule: Rule
    groups: Groups | None
    sums: bool
    weights: Vector | None = None
    skew: bool = False
    cross: bool = False
    presumed: Mask | None = None  # The rows that stay, while blocks hold only parts of them.

    def over(self, rows: Rows, likely: Mask | None = None) -> Scan:
        (n, d), rows = rows.shape, rows if self.groups is None else rows.densely()
        if rows.block_axis == 0 or n * d <= BLOCK_CELLS or self.cross:
            # A block's sums for all the groups must not cost more than its cells do.
            least = 1 if self.groups is None else self.groups.size
            return rows.map_blocks("Judging rows", self._of_block, 0, least, _one_below_another)
        self.presumed = np.ones(n, dtype=bool) if likely is None else likely
        measures, *sums = zip(*rows.map_blocks("Judging rows", self._of_block, 1), strict=True)
        labels = judge(self.rule, reduce(add, measures))
        if not self.sums:
            return Scan(labels, sums[0][0], sums[1][0])
        if not np.array_equal(labels.reasons == KEPT, self.presumed):
            return self.over(rows, labels.reasons == KEPT)
        return Scan(labels, *_side_by_side(*sums))

    def _of_block(self, block: Block) -> tuple[Labels | Measures, Any, Any]:
        if self.groups is not None:
            block = GroupedBlock(block, *self.groups)
        standard = self.rule.standardizer(block)
        squares = standard.z * standard.z
        found: Any = measure(self.rule, standard, squares)
        bad, kept = found.bad, self.presumed
        if kept is None:
            found = judge(self.rule, found, block.rows.start)
            kept = found.reasons == KEPT
        return (
            (found, *self._sum(standard, squares, bad, kept)) if self.sums else (found, None, None)
        )

    @np.errstate(all="ignore")  # The plain mean is allowed to be infinite.
    def _sum(
        self, standard: Standardized, squares: Any, bad: CellList, kept: Mask
    ) -> tuple[Moments, Plain]:
        block, z, missing, bad_mask = standard
        every = np.ones(len(kept)) if self.weights is None else self.weights[block.rows]
        own = kept * every
        weights = np.array([own] if self.weights is None else [own, own * own])
        absent = (
            missing if bad_mask is None else bad_mask if missing is None else missing | bad_mask
        )
        moments = Moments.of(block, (z, squares), absent, weights, self.skew, self.cross)

        standardizer = self.rule.standardizer
        weight, present = block.count(np.array([every, np.ones(len(kept))]), missing)
        sound = weight if bad_mask is None else block.count(every[None], absent)[0]
        total = block.down([every], z)[0].astype(np.float64)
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
def _one_below_another(parts: Iterator[tuple[Labels, Any, Any]]) -> Scan:
    """Join the results of consecutive blocks of rows."""
    first, moments, plain = next(parts)
    labels = [first]
    for own, more, more_plain in parts:
        labels.append(own)
        if moments is not None:
            pairs = zip(plain, more_plain, strict=True)
            moments, plain = moments + more, Plain(*(np.add(*pair, dtype=float) for pair in pairs))
    if len(labels) == 1:
        return Scan(first, moments, plain)
    scores, reasons, dropped, excess = zip(*labels, strict=True)
    cells = CellList.joined(dropped)
    joined = Labels(np.concatenate(scores), np.concatenate(reasons), cells, np.concatenate(excess))
    return Scan(joined, moments, plain)


def _side_by_side(moments: Sequence[Moments], plain: Sequence[Plain]) -> tuple[Moments, Plain]:
    sums = [part.sum for part in plain]
    joined = (join_columns(field, sums) for field in zip(*plain, strict=True))
    return Moments.side_by_side(moments), Plain(*joined)
