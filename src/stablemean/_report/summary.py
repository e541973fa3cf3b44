"""One view of a result, a set of groups or a comparison, for every kind of display."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, ratio
from stablemean._data import Layout, listing
from stablemean._default.sketches import Map
from stablemean._estimators import notes
from stablemean._estimators.base import BaseResult, Figures
from stablemean._estimators.comparison import Comparison
from stablemean._estimators.groups import GroupedResult
from stablemean._estimators.parts import stacked
from stablemean._estimators.rounds import Round, rounds_of
from stablemean._estimators.shape import ShapeResult
from stablemean._report.timeline import Pivot, pivot_of
from stablemean._report.words import Rounding, group_name, printable
from stablemean._status import Status

Outcome = BaseResult | Comparison

ALIKE = 100  # Intervals within this factor in width are of like groups.
ALARMS = (notes.Topic.UNEVEN_SPLIT, notes.Topic.SEPARATE_GROUP)
CONCERNS = (Status.REFUTED, Status.BOUND_NOT_MET, Status.BUDGET_SPENT)


class Suspect(NamedTuple):
    """A row to look at."""

    place: int  # Its line in a file, or its position.
    score: float
    flagged: bool = True
    reason: str = ""
    column: str = ""
    value: float = np.nan
    group: Hashable = None


@dataclass(frozen=True)
class Summary:
    """Arrays here have one row for each group, and one column for each column of the data."""

    outcome: Outcome
    level: float = 0.95

    @property
    def comparison(self) -> Comparison | None:
        return self.outcome if isinstance(self.outcome, Comparison) else None

    @property
    def whole(self) -> BaseResult:
        """Whatever has a score and a flag for every row."""
        return self.outcome.groups if isinstance(self.outcome, Comparison) else self.outcome

    @property
    def grouped(self) -> bool:
        return isinstance(self.whole, GroupedResult)

    @cached_property
    def columns(self) -> list[str]:
        """The names of the means, which in a comparison are its metrics."""
        return _names(self.outcome._layout)

    @cached_property
    def data_columns(self) -> list[str]:
        return _names(self.whole._layout)

    @cached_property
    def is_rate(self) -> Mask:
        """Whether each mean is that of zeros and ones, of which both occur."""
        if self.comparison is not None:
            return self.comparison._findings.is_rate
        shape = stacked(self.whole._parts, lambda own: own.uncertainty.shapes.kept)
        is_rate = ((shape.trials > 0) | np.isnan(shape.mean)).all(axis=0)
        return np.asarray(is_rate & (shape.mean > 0).any(axis=0) & (shape.mean < 1).any(axis=0))

    def rounding(self, group: int, column: int, limits: str = "") -> Rounding:
        """Return how to format a mean, by its interval or by the one with this prefix."""
        low, high = (self.figures[limits + end][group, column] for end in ("low", "high"))
        return Rounding(low, high, "%" if self.is_rate[column] else "")

    def shown_alike(self, column: int) -> Callable[[int], str]:
        """Return how to format a group's mean: to as many places as most of the others, or more."""
        widths = self.figures["high"][:, column] - self.figures["low"][:, column]
        usual = int(np.argsort(widths)[np.isfinite(widths).sum() // 2])

        def show(group: int) -> str:
            finer = usual if widths[usual] <= widths[group] < ALIKE * widths[usual] else group
            return self.rounding(finer, column)(self.figures["mean"][group, column])

        return show

    @cached_property
    def pivot(self) -> Pivot | None:
        return pivot_of(self.keys, self.whole._key_names) if self.grouped else None

    def leading_columns(self, most: int) -> list[int]:
        """Return the columns that moved most, or else the first, in table order."""
        return sorted(np.argsort(-np.abs(self.shifts).max(axis=0), kind="stable")[:most].tolist())

    @cached_property
    def figures(self) -> Figures:
        """The columns of the outcome's `to_frame()`."""
        return self.comparison._figures() if self.comparison else self.whole._figures(self.level)

    @cached_property
    @np.errstate(all="ignore")
    def shifts(self) -> Matrix:
        """How far the cleaning moved each mean, in half-widths of its interval."""
        f = self.figures
        moved = f["mean"] - f["plain_mean"]
        shifts = np.where(
            f["high"] > f["low"], ratio(moved, (f["high"] - f["low"]) / 2), moved * np.inf
        )
        return np.where(np.isnan(shifts), 0, shifts)

    def shown(self, most: int) -> list[tuple[int, int]]:
        """Return the (group, column) of every mean, or of those that moved most, in table order."""
        chosen = np.sort(np.argsort(-np.abs(self.shifts), axis=None, kind="stable")[:most])
        return [divmod(int(flat), len(self.columns)) for flat in chosen]

    def label(self, group: int, column: int) -> str:
        name = printable(self.columns[column])
        return f"{name} in {group_name(self.keys[group])}" if self.grouped else name

    @cached_property
    def keys(self) -> list[Hashable]:
        return self.whole._group_keys() or [None]

    @property
    def verdict(self) -> str:
        """Say in one line what the cleaning did."""
        outliers, cells = self.whole.outliers, self.whole.dropped_cells
        n, flagged = len(outliers), int(outliers.sum())
        if isinstance(self.whole, ShapeResult):
            return f"{flagged:,} of {n:,} rows set aside."
        if not (flagged or len(cells) or self.shifts.any()):
            if any(part.estimate.separate for part in self.whole._parts):
                return (
                    f"None of the {n:,} rows was set aside, but a separate group needs a decision."
                )
            return (
                f"None of the {n:,} rows stands out. Errors that resemble good rows would not show."
            )
        head = f"{flagged:,} of {n:,} rows set aside"
        if unflagged := np.count_nonzero(~outliers[cells[:, 0]]):
            head += f", and {unflagged:,} single cells"
        elif len(cells):
            head += (
                f" ({len(np.unique(cells[:, 0])):,} for bad cells, whose other cells still count)"
            )
        sizes = np.abs(self.shifts)
        order = np.argsort(-sizes, axis=None, kind="stable")[: np.count_nonzero(sizes > 1)]
        if not len(order):
            return f"{head}. No mean moved by more than its margin of error."
        moved = listing([self.label(*divmod(int(flat), len(self.columns))) for flat in order])
        return f"{head}. Moved by more than the margin of error: {moved}."

    def alarms(self) -> list[str]:
        """Word the notes that could overturn the answer."""
        return [printable(own.text()) for own in self.outcome._notes if own.topic in ALARMS]

    def notes(self, name_row: Callable[[int], str]) -> list[str]:
        """Word the other notes, but for that on missing cells, which the table of means counts."""
        own = [
            note
            for note in self.outcome._notes
            if note.topic not in (*ALARMS, notes.Topic.MISSING_CELLS)
        ]
        ends = {
            part.estimate.weighing.status for part in self.whole._parts if part.estimate.weighing
        }
        return [note.text(name_row) for note in own] + [s.message for s in CONCERNS if s in ends]

    @cached_property
    def rounds(self) -> list[Round]:
        """The rounds of all the rows, or of all the groups that were judged one by one."""
        found = [rounds_of(part.estimate, self.whole._layout) for part in self.whole._parts]
        if len(found) == 1:
            return list(found[0])
        named = [
            replace(step, description=f"{group_name(key)}: {step.description}")
            for key, steps in zip(self.keys, found, strict=True)
            for step in steps
        ]
        return sorted(named, key=lambda step: -step.removed)

    @cached_property
    def map(self) -> tuple[Map, Hashable] | None:
        """The rows on the two top directions; or those of the worst group, with its key."""
        parts = self.whole._parts
        worst = max(range(len(parts)), key=lambda g: parts[g].estimate.scores().max())
        found, rows, _ = parts[worst]
        own = None if found.buckets else (found.weighing or found.fit).map
        if own is None or rows is None:
            return own and (own, ...)
        return own._replace(rows=rows[own.rows]), self.keys[worst]

    def worst(self, count: int) -> Index:
        """Return the worst flagged rows; for classes of vectors, flagged or not."""
        if isinstance(self.whole, GroupedResult) and self.reviewing:
            return self.whole.review(count)
        flagged = np.flatnonzero(self.whole.outliers)
        return flagged[np.argsort(-self.whole.scores[flagged], kind="stable")[:count]]

    @property
    def reviewing(self) -> bool:
        """Whether these are classes of vectors, whose worst rows always deserve a look."""
        return isinstance(self.whole, GroupedResult) and self.whole._are_classes


def _names(layout: Layout) -> list[str]:
    return list(map(str, layout.columns))
