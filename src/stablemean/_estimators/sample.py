"""The rows as a sample of independent units, whose totals give clustered errors and ratios."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._backends import CellList
from stablemean._backends.blocks import NO_CELLS
from stablemean._backends.rows import MOST_COPIED_CELLS
from stablemean._backends.threads import mapped
from stablemean._default.groups import Groups
from stablemean._estimators.doubt import DOUBTFUL_SCORE
from stablemean._estimators.estimate import Task
from stablemean._estimators.parts import Part, dropped_cells, per_row
from stablemean._stats.interval import Shape
from stablemean._stats.totals import Strata, Totals, capped


class Units(NamedTuple):
    """The independent units. One that occurs in several groups is a separate unit in each."""

    groups: Groups  # Of each unit.
    of_row: Index | None = None  # None if each row is a unit.

    @classmethod
    def of(cls, codes: Index, groups: Groups) -> "Units":
        """Find the units of rows that have these groups, and codes with no gap from 0."""
        of_unit = np.zeros(codes.max() + 1, np.min_scalar_type(groups.size))
        of_unit[codes] = groups.of_row
        if groups.size == 1 or np.array_equal(of_unit[codes], groups.of_row):
            return cls(Groups(of_unit.astype(np.intp), groups.size), codes)
        pairs, of_row = np.unique(
            codes.astype(np.int64) * groups.size + groups.of_row, return_inverse=True
        )
        return cls(Groups(pairs % groups.size, groups.size), of_row)

    def add_up(self, values: NDArray[Any]) -> NDArray[Any]:
        """Sum series with a value for each row into series with one for each unit."""
        if self.of_row is None:
            return values
        count = len(self.groups.of_row)
        places = (
            self.of_row
            if len(values) == 1
            else self.of_row + count * np.arange(len(values))[:, None]
        )
        return np.bincount(places.ravel(), values.ravel(), count * len(values)).reshape(-1, count)


class Version(NamedTuple):
    """What counts of the data. By default that is all of it."""

    trust: Vector | Mask | None = None  # The share of its weight that each row keeps.
    blank: CellList = NO_CELLS

    @classmethod
    def cleaned(cls, parts: list[Part]) -> "Version":
        trust = per_row(parts, [part.estimate.trust for part in parts])
        return cls(None if (trust == 1).all() else trust, dropped_cells(parts))

    def with_doubtful(self, parts: list[Part]) -> "Version":
        """Put back what these parts removed that may be a real tail."""
        rows = np.concatenate([part.places(part.estimate.doubtful) for part in parts])
        excess = np.concatenate([part.estimate.labels.excess for part in parts])
        trust = None if self.trust is None else self.trust.copy()
        if trust is not None:
            trust[rows] = 1
        is_back = np.isin(self.blank.rows, rows) & (excess < DOUBTFUL_SCORE)
        return Version(trust, self.blank.where(~is_back))

    def take(self, index: Index) -> "Version":
        """Return the version of the rows at these ascending positions."""
        blank = self.blank.where(np.isin(self.blank.rows, index))
        trust = None if self.trust is None else self.trust[index]
        return Version(trust, blank._replace(rows=index.searchsorted(blank.rows)))


@dataclass(frozen=True)
class Sample:
    """A task's rows, in their units."""

    task: Task
    units: Units

    @cached_property
    def order(self) -> Index:
        """The units, group by group. All totals are in this order."""
        return self.units.groups.order()

    @cached_property
    def strata(self) -> Strata:
        counts = self.task.row_counts if self.units.of_row is None else None
        return Strata(self.units.groups.sizes(), None if counts is None else counts[self.order])

    def some_units(self, most: int, rng: np.random.Generator) -> tuple["Sample", Index]:
        """Return about this many random units of each group, and the positions of their rows."""
        # The keys may well have been drawn from the same seed, so these draws get another.
        groups, rng = self.units.groups, np.random.default_rng(rng.integers(2**63))
        chances = (most / self.strata.sizes).astype(np.float32)[groups.of_row]
        rows = units = np.flatnonzero(rng.random(len(chances), dtype=np.float32) < chances)
        of_row = self.units.of_row
        if of_row is not None:
            rows = np.flatnonzero(np.isin(of_row, units, kind="table"))
            of_row = units.searchsorted(of_row[rows])
        own = Units(groups.take(units), of_row)
        return replace(self, task=self.task.take(rows), units=own), rows

    def batches(self, columns: Index) -> list[Index]:
        """Split columns into runs that are small enough to copy."""
        step = max(MOST_COPIED_CELLS // self.task.rows.shape[0], 1)
        return np.split(columns, range(step, len(columns), step))

    def values(self, columns: Index, version: Version) -> Matrix:
        """Copy ascending columns, one to a row, with NaN for the cells that do not count."""
        cells = self.task.rows.columns(columns)
        values = np.array(cells, dtype=np.float64, order="C")
        if self.task.missing.missing:
            values[self.task.missing.are_missing(cells)] = np.nan
        blank = version.blank.where(np.isin(version.blank.columns, columns))
        values[columns.searchsorted(blank.columns), blank.rows] = np.nan
        if version.trust is not None:
            values[:, np.flatnonzero(version.trust == 0)] = np.nan
        return values

    def totals(
        self, top: Matrix, bottom: Matrix | None, version: Version, cap: float | None = None
    ) -> Totals:
        """Total values, which are used up. Without a denominator, each row counts as 1."""
        absent = np.isnan(top) if bottom is None else np.isnan(top) | np.isnan(bottom)
        is_row_a_unit, weights = self.units.of_row is None, self._weights(version)
        if weights is not None:
            absent |= weights == 0

        def total(values: NDArray[Any], cap: float | None) -> Matrix:
            if weights is not None and not is_row_a_unit:
                values = values * weights
            values = (
                self.units.add_up(values).take(self.order, axis=1).astype(np.float64, copy=False)
            )
            if cap is not None:
                values = np.array([capped(own, cap, self.strata.counts) for own in values])
            return values * weights[self.order] if weights is not None and is_row_a_unit else values

        np.copyto(top, 0, where=absent)
        if bottom is None:
            return Totals(total(top, cap), total(~absent, None if is_row_a_unit else cap))
        np.copyto(bottom, 0, where=absent)
        return Totals(total(top, cap), total(bottom, cap))

    def shape(self, columns: Index, version: Version, cap: float | None = None) -> Shape:
        """Return the means of ascending columns with their errors, a row for each group."""

        def work(batch: Index) -> Shape:
            return self.totals(self.values(batch, version), None, version, cap).shape(self.strata)

        return Shape.side_by_side(list(mapped(work, self.batches(columns))))

    def _weights(self, version: Version) -> Vector | None:
        """Return what each row's values are multiplied by. Counts of whole units are no part."""
        weights = self.task.weights if self.strata.counts is None else None
        if version.trust is None or version.trust.dtype == bool:
            return weights
        return version.trust * (1.0 if weights is None else weights)
