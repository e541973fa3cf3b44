"""What `robust_mean` returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from stablemean._arrays import Index, Mask, Vector
from stablemean._backends import Rows, Rule
from stablemean._data import Layout, as_rows
from stablemean._default.ranking import with_lone_rows
from stablemean._default.sketches import Map, Profile
from stablemean._estimators.blame import Blame, blame
from stablemean._estimators.certify import Earned
from stablemean._estimators.options import Scale
from stablemean._stats.interval import Uncertainty
from stablemean._status import Status
from stablemean.theory._certificates import Certificate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROUNDS_SHOWN = 8


class StableMeanWarning(UserWarning):
    """The estimate was made, but something in the data needs a decision."""


@dataclass(frozen=True, eq=False)
class Round:
    """One step of the cleaning.

    Attributes:
        removed: How many rows it removed. A method that shrinks weights removes fractions.
        description: What it looked at, in words.
        direction: The unit vector that it cut along, in standardised columns, if there was one.
    """

    removed: float
    description: str
    direction: Vector | None = field(default=None, repr=False)
    _profile: Profile | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class SeparateGroup:
    """A clearly separate group of rows that stayed in, because it exceeds the budget.

    Attributes:
        rows: One bool per row, true for the group.
        mean_without: The mean if the group were removed.
        contamination: A value of that keyword which would remove it.
    """

    rows: Mask
    mean_without: Any
    contamination: float


@dataclass(frozen=True, eq=False, repr=False)
class RobustMeanResult:
    """A robust mean, and how it was reached. It keeps sums and cuts, but not the input.

    Attributes:
        mean: The estimate, of the input's kind: a scalar for one-dimensional input, an array, a
            pandas series, or a one-row Polars or Arrow table.
        plain_mean: What `np.nanmean` would have said, of the same kind.
        weights: One per row, summing to 1. `mean` equals `weights @ X` if no cell was left out.
        outliers: One bool per row: the method left it under half its weight.
        scores: One per row, higher is worse. Above 1 exactly for the outliers.
        status: Why the method stopped.
        missing: The number of missing cells in each column, of the same kind as `mean`.
        dropped_cells: The (row, column) of each impossible cell that went without its row.
        rounds: What each step removed.
        group: A separate group that exceeds the budget, if there is one.
        notes: Whatever else needs saying about this estimate.
        scale: Whether each column had its own unit ("columns") or all had one ("shared").
    """

    mean: Any
    plain_mean: Any
    weights: Vector
    outliers: Mask
    scores: Vector
    status: Status
    missing: Any
    dropped_cells: Index
    rounds: tuple[Round, ...]
    group: SeparateGroup | None
    notes: tuple[str, ...]
    scale: Scale
    _rule: Rule
    _layout: Layout
    _uncertainty: Uncertainty
    _earned: Earned
    _map: Map | None
    _scores_new_rows: bool

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Return a confidence interval for each column's mean, as (low, high).

        It allows for skew, and for a few flagged rows that may be a real tail. It does not allow
        for bad rows that stayed in, nor for the bias of a method that spends its whole budget.
        """
        low, high = self._uncertainty.interval(level)
        return self._layout.wrap(low), self._layout.wrap(high)

    def certificate(self, *, sigma: float | None = None) -> Certificate:
        """Bound the distance to the clean sample's mean, by the best bound that the run earned.

        Args:
            sigma: A bound on the clean *sample's* deviation in any direction, in place of the one
                that follows from the run's `sigma`. With neither, no finite bound exists, and the
                one returned is conditional on the clean rows spreading no more than the kept ones.
        """
        return self._earned.certificate(sigma)

    def score(self, X: Any) -> Vector:
        """Score new rows by the fitted cuts: above 1 for a row that one takes, or a far one."""
        if not self._scores_new_rows:
            raise ValueError(
                "Only the default method, without sigma or buckets, can score new rows: "
                "the others weigh the rows that they were given."
            )
        scores = self._rows_like_input(X).scan(self._rule).verdict.scores
        return with_lone_rows(scores, self.scores[~self.outliers])

    def plot(self) -> "Figure":
        """Draw how far each mean moved, the rows on the two top directions, and each cut."""
        from stablemean._report.charts import overview

        return overview(self)

    def _repr_html_(self) -> str:
        from stablemean._report.page import notebook_view

        return notebook_view(self)

    def explain(self, X: Any) -> Blame:
        """Give the reason for each outlier and the cell most to blame. `X` is the input again."""
        rows = self._rows_like_input(X)
        if rows.shape[0] != len(self.outliers):
            raise ValueError(
                f"explain needs the {len(self.outliers):,} rows that were averaged, "
                f"got {rows.shape[0]:,}."
            )
        return blame(self._rule, rows, np.flatnonzero(self.outliers))

    def _rows_like_input(self, X: Any) -> Rows:
        rows, layout = as_rows(X)
        own = self._layout
        if layout.width != own.width:
            raise ValueError(
                f"The mean has {own.width:,} columns, but these rows {layout.width:,}."
            )
        labelled = layout.labels is not None and own.labels is not None and not own.scalar
        if labelled and not np.array_equal(layout.labels, own.labels):  # type: ignore[arg-type]
            raise ValueError("These rows must have the mean's column names, in the same order.")
        return rows

    def __repr__(self) -> str:
        n, d, flagged = len(self.outliers), self._layout.width, int(self.outliers.sum())
        lines = [
            f"Robust mean of {n:,} x {d:,}: {flagged:,} flagged ({flagged / n:.1%})",
            f"  mean        {self._layout.show(self.mean)}",
            f"  plain mean  {self._layout.show(self.plain_mean)}",
        ]
        for step in self.rounds[:ROUNDS_SHOWN]:
            lines.append(f"  removed {round(step.removed, 1):,g}: {step.description}")
        if len(self.rounds) > ROUNDS_SHOWN:
            lines.append(f"  and {len(self.rounds) - ROUNDS_SHOWN:,} more rounds")
        return "\n".join([*lines, *self.notes, self.status.message])
