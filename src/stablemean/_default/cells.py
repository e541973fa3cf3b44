"""Step 2 of the default: the tail test on each column alone, which finds its far cells."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector, ratio
from stablemean._backends import ColumnBlock, Rows
from stablemean._backends.blocks import like, zeroed
from stablemean._backends.rows import HALVED_CELLS
from stablemean._default.scaling import ALIKE, TAIL_PER_SPREAD, Columns, usual_spread
from stablemean._default.settings import OVERRUN, Settings
from stablemean._default.sketches import Profile, profile_of
from stablemean._default.suspects import suspects
from stablemean._default.tail_test import (
    COLUMN_MARGIN,
    FEW_VALUES,
    FEWEST_VALUES,
    Criteria,
    largest_of,
    tail_test,
)
from stablemean._default.tails import Tails
from stablemean._linalg import InvalidValues
from stablemean._linalg.standardizer import SAFE, narrowed

TESTED_PARTS = 80  # The test holds a dozen numbers for each cell, so large inputs go in parts.


class FarCells(NamedTuple):
    """What the test found in each column. Distances are from its centre, in its own units."""

    cutoff: Vector  # Cells further out go. With none to cut, it is where a new value would.
    found: Mask  # Whether any cell lies beyond that.
    scale: Vector  # The root mean square of the other deviations that are not zero.
    group_cutoff: Vector  # The same for a separate group that exceeds the budget,
    group_rows: Vector  # if this is not 0.
    profiles: dict[int, Profile]  # Of each column that has far cells.


@dataclass(frozen=True)
class CellTest:
    """The test of single cells, for columns that have been described."""

    columns: Columns
    invalid: InvalidValues
    settings: Settings
    floor: Vector  # The least scale that each column's tail is credited with.
    counts: Vector | None  # How many rows of the data each row stands for.

    @classmethod
    @np.errstate(over="ignore")
    def of(
        cls,
        columns: Columns,
        invalid: InvalidValues,
        settings: Settings,
        shared: bool,
        counts: Vector | None,
    ) -> "CellTest":
        """Credit proportions with their whole range, and like columns with a usual one's tail."""
        floor, spread = columns.least_scales(), columns.spread
        if shared and spread.any():
            usual = usual_spread(spread)
            tail = min(TAIL_PER_SPREAD * usual, float(np.finfo(floor.dtype).max))
            floor = np.maximum(floor, like(tail, floor) * (spread >= usual / ALIKE))
        return cls(columns, invalid, settings, floor, counts)

    @property
    def _rivals(self) -> int:
        """The number of columns that could each raise a false alarm in one data set."""
        return 1 if self.settings.are_slices else len(self.floor)

    def is_worth_testing(self, n: int) -> Mask:
        """Mark the columns that reach past their floor by the least margin that a cut needs."""
        d = self._rivals
        caution = 1 + FEW_VALUES * largest_of(d) / n
        caution = caution if n > d else max(caution, COLUMN_MARGIN)  # Or many would by chance.
        return self.columns.largest / (COLUMN_MARGIN * caution) > self.floor

    def run(self, rows: Rows, chosen: Mask, kept: Mask, before: FarCells | None = None) -> FarCells:
        """Test the chosen columns in the kept rows. The others stay as they were `before`."""
        d, columns = len(chosen), self.columns
        if before is None:
            cutoff, none = self.lone_cutoff(slice(None), columns.largest), np.zeros(d, dtype=bool)
            found = FarCells(cutoff, none, columns.spread.copy(), np.zeros(d), np.zeros(d), {})
        else:
            found = FarCells._make(field.copy() for field in before)
        if chosen.any():
            cells = self.settings.input_cells
            most = cells // TESTED_PARTS if cells > HALVED_CELLS else 0
            for place, part in rows.map_columns(partial(self._test, kept=kept), chosen, most):
                found.profiles.update(part.profiles)
                for field, own in zip(found[:-1], part[:-1], strict=True):
                    field[place] = own
        return found

    @np.errstate(over="ignore")
    def _test(self, block: ColumnBlock, kept: Mask) -> tuple[Index, FarCells]:
        own, width = block.columns, len(block.columns)
        offsets, counts, n = self._offsets(block, kept)
        budget, left = np.ceil(OVERRUN * self.settings.contamination * n), n.copy()
        magnitude = np.abs(self.columns.centre[own, None], dtype=np.float64)
        cutoff, group_cutoff = np.full(width, np.inf), np.full(width, np.inf)
        group_rows = np.zeros(width)

        first = tails = Tails.of(offsets, counts)
        todo, largest = np.arange(width), first.distances[:, 0].astype(np.float64)
        scale = _deviations(first)
        is_screened = self.settings.are_slices and offsets.shape[1] > 2
        some = todo if is_screened else suspects(tails, Criteria(left, budget, 0))
        while len(some):
            todo = todo[some]
            criteria = Criteria(
                rows=left[todo],
                budget=budget[todo],
                backstop_rows=budget[todo] * (tails is first),
                floor=self.floor[own[todo], None],
                magnitude=magnitude[todo],
                # Once much has gone, the centre is no longer the median, and hides any skew.
                least_lean=1.0 * (left < (1 - OVERRUN * self.settings.contamination) * n)[todo],
                columns=self._rivals,
            )
            cuts, group = tail_test(tails := tails.select(some), criteria)
            group_cutoff[todo], group_rows[todo] = group.threshold, group.rows
            made = (cuts.strength > 0) & (2 * (left[todo, 0] - cuts.rows) > n[todo, 0])
            todo = todo[made]
            cutoff[todo] = cuts.threshold[made]
            left[todo, 0] -= cuts.rows[made]
            budget[todo, 0] -= cuts.cost[made]
            if not len(todo):
                break
            tails = tails.select(np.flatnonzero(made)).within(cutoff[todo])
            largest[todo], scale[todo] = tails.distances[:, 0], _deviations(tails)
            some = suspects(tails, Criteria(left[todo], budget[todo], 0))

        found = np.isfinite(cutoff)
        cutoff = np.minimum(cutoff, self.lone_cutoff(own, largest))
        drawn = np.flatnonzero(found & (not self.settings.are_slices))
        sketches = profile_of(first, drawn, n[drawn, 0], cutoff[drawn])
        profiles = dict(zip(own[drawn].tolist(), sketches, strict=True))
        return own, FarCells(cutoff, found, scale, group_cutoff, group_rows, profiles)

    def _offsets(self, block: ColumnBlock, kept: Mask) -> tuple[Matrix, Matrix | None, Matrix]:
        """Centre a block, with zeros for all that does not count.

        Return also how many rows each value stands for, and each column's number of values.
        """
        masses, own = kept * (1.0 if self.counts is None else self.counts), block.columns
        has_gaps = self.columns.absent[own].any()
        values = block.values
        offsets = self.invalid.blank(values, own) if has_gaps else np.array(values, order="C")
        offsets -= self.columns.centre[own, None]
        counts, top = block.per_value(masses), np.finfo(offsets.dtype).max
        n = np.full((len(own), 1), masses.sum())
        if has_gaps:
            n -= np.vecdot(np.isnan(offsets), counts)[:, None]
        if has_gaps or self.columns.resolution[own].any():
            offsets = zeroed(offsets, ~(np.abs(offsets) > self.columns.resolution[own, None]))
        offsets.clip(-top, top, out=offsets)
        if self.settings.is_large and self.columns.spread[own].min() > 1 / SAFE:
            offsets = narrowed(offsets)
        if not kept.all():
            offsets *= counts > 0
        return offsets, None if self.counts is None else np.broadcast_to(counts, offsets.shape), n

    @np.errstate(over="ignore")
    def lone_cutoff(self, own: Index | slice, largest: Vector) -> Vector:
        """Return where a new value lies apart from the largest one that stays."""
        untied = self.columns.untied[own]
        scale = np.maximum(largest, self.floor[own], dtype=np.float64)
        if (is_unknown := (untied < FEWEST_VALUES) | (largest == 0)).any():
            scale = np.maximum(scale, np.abs(self.columns.centre[own]) * is_unknown)
            scale[scale == 0] = np.inf
        scale *= COLUMN_MARGIN + COLUMN_MARGIN * FEW_VALUES / np.maximum(untied, 1)
        return scale


def _deviations(tails: Tails) -> Vector:
    """Return the root mean square of each series's distances that are not zero."""
    largest = tails.distances[:, :1]
    relative = ratio(tails.distances, largest)
    squares = np.vecdot(relative if tails.counts is None else relative * tails.counts, relative)
    return largest[:, 0] * np.sqrt(ratio(squares, tails.rows_in(tails.untied())[:, 0]))
