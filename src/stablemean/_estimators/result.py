"""What `robust_mean` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from stablemean._arrays import Mask, Vector
from stablemean._data import Layout
from stablemean._default.rule import Rule
from stablemean._default.settings import Scale
from stablemean._errors import InputError
from stablemean._estimators.base import BaseResult
from stablemean._estimators.certify import certify
from stablemean._estimators.estimate import Estimate
from stablemean._estimators.notes import Note, notes_on_cells, notes_on_means, notes_on_tails
from stablemean._estimators.parts import Part
from stablemean._estimators.rounds import Round, rounds_of
from stablemean._estimators.running import running
from stablemean._status import Status
from stablemean.theory._certificates import Certificate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROUNDS_SHOWN = 8
FEWEST_ROWS = 3  # Of two rows, neither is the odd one out.


@dataclass(frozen=True, eq=False)
class SeparateGroup:
    """A clearly separate group of rows that stayed in, because it exceeds the budget.

    Attributes
    ----------
    rows : numpy.ndarray
        One bool per row, true for the group.
    mean_without : like the result's mean
        The mean if the group were removed.
    contamination : float
        A value of that keyword which would remove it.
    """

    rows: Mask
    mean_without: Any
    contamination: float


class RobustMeanResult(BaseResult):
    """A robust mean, and how it was reached. It keeps sums and cuts, but not the input.

    Values per column are of the input's kind: a scalar for one-dimensional input, an array, a
    tensor, a pandas series, or a one-row Polars or Arrow table.

    Attributes
    ----------
    mean : scalar, array or table
        The estimate.
    """

    def __init__(self, estimate: Estimate, layout: Layout, on_input: Sequence[Note] = ()) -> None:
        self._estimate, self._layout, self._on_input = estimate, layout, on_input
        self._parts = [Part(estimate)]
        self.mean: Any = layout.wrap(estimate.uncertainty.mean)

    @cached_property
    def plain_mean(self) -> Any:
        """What `np.nanmean` would have said."""
        return self._layout.wrap(self._estimate.plain_mean())

    @cached_property
    def weights(self) -> Vector:
        """One per row, summing to 1, and 0 for a row that went whole.

        `mean` equals `weights @ X` if no cell was missing or dropped.
        """
        own = self._estimate.sample_weights
        weights = self._estimate.trust * (1.0 if own is None else own)
        return weights / (weights.sum() or 1)

    @cached_property
    def missing(self) -> Any:
        """The number of missing cells in each column."""
        counts = len(self._estimate.labels.scores) - self._estimate.plain.present
        return self._layout.wrap(np.full(self._layout.width, counts, dtype=np.int64))

    @cached_property
    def status(self) -> Status:
        """Why the method stopped."""
        found = self._estimate
        if found.weighing or found.separate:
            return found.weighing.status if found.weighing else Status.GROUP_KEPT
        if found.labels.reasons.any() or len(found.labels.dropped.rows):
            return Status.FILTERED
        return Status.NOTHING_FOUND if len(found.trust) >= FEWEST_ROWS else Status.TOO_FEW_ROWS

    @cached_property
    def rounds(self) -> tuple[Round, ...]:
        """What each step removed."""
        return rounds_of(self._estimate, self._layout)

    @cached_property
    def group(self) -> SeparateGroup | None:
        """A separate group that exceeds the budget, if there is one."""
        own = self._estimate.separate
        return own and SeparateGroup(own.rows, self._layout.wrap(own.mean_without), own[2])

    @property
    def scale(self) -> Scale:
        """Whether each column had its own unit ("columns") or all had one ("shared")."""
        return self._estimate.fit.rule.scale

    @cached_property
    def rule(self) -> Rule:
        """All that judged the rows, as a value that can be saved and applied to new ones."""
        if self._estimate.weighing or self._estimate.buckets:
            raise InputError(
                "Only the default method, without sigma or buckets, has a rule that can score new "
                "rows: the others weigh the rows that they were given."
            )
        labels = self._layout.labels
        return replace(self._estimate.fit.rule, columns=None if labels is None else list(labels))

    @cached_property
    def _notes(self) -> list[Note]:  # type: ignore[override]
        on_cells = notes_on_cells([self._estimate], self._layout)
        on_tails = notes_on_tails([self._estimate], self._layout)
        return [
            *notes_on_means(self._estimate, self._layout),
            *on_tails,
            *on_cells,
            *self._on_input,
        ]

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Return a confidence interval for each column's mean.

        It allows for skew, and for a few removed values that are likely a real tail. It does not
        allow for bad rows that stayed in, nor for the bias of a method that spends its budget.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        low, high : like `mean`
        """
        low, high = self._estimate.uncertainty.interval(level)
        return self._layout.wrap(low), self._layout.wrap(high)

    def tail_interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Return a second interval, which counts the removed values that may be a real tail.

        It is NaN for a column that has none, or so few that `interval` covers them.
        """
        low, high = self._estimate.uncertainty.tail_interval(level)
        return self._layout.wrap(low), self._layout.wrap(high)

    def __float__(self) -> float:
        if self._layout.width != 1:
            raise TypeError(
                f"float() needs the mean of one column, and this has {self._layout.width:,}."
            )
        return float(self._estimate.uncertainty.mean[0])

    def certificate(self, X: Any = None, *, sigma: float | None = None) -> Certificate:
        """Bound the distance to the clean sample's mean, by the best bound that the run earned.

        Parameters
        ----------
        X : array, table or path, optional
            The input again, from which to prove the kept rows' top variance. A run with `sigma` or
            a named method has done that. The default has only an estimate, which without `X`
            becomes the certificate's first condition.
        sigma : float, optional
            A bound on the clean *sample's* deviation in any direction, in place of the one that
            follows from the run's `sigma`. With neither, no finite bound exists, and the one
            returned is conditional on the clean rows spreading no more than the kept ones.

        Returns
        -------
        stablemean.theory.Certificate
        """
        rows = None if X is None else self._input_again(X, "certificate").rows
        with running(progress=False):
            return certify(self._estimate, sigma, rows)

    def score(self, X: Any) -> Vector:
        """Score new rows, as `rule.score(X)` does: above 1 for an outlier."""
        return self.rule.score(X)

    def plot(self) -> "Figure":
        """Draw how far each mean moved, the rows on the two top directions, and each cut."""
        from stablemean._report.charts import overview

        return overview(self)

    def __repr__(self) -> str:
        n, d, flagged = len(self.outliers), self._layout.width, int(self.outliers.sum())
        lines = [
            f"Robust mean of {n:,} x {d:,}: {flagged:,} flagged ({flagged / n:.1%})",
            f"  mean            {self._layout.show(self._estimate.uncertainty.mean)}",
            f"  plain mean      {self._layout.show(self._estimate.plain_mean())}",
        ]
        found = self._estimate.uncertainty
        lines.append(f"  95% interval    {self._layout.show_limits(*found.interval(0.95))}")
        if found.has_tail(is_likely=False).any():
            lines.append(
                f"  if a real tail  {self._layout.show_limits(*found.tail_interval(0.95))}"
            )
        for step in self.rounds[:ROUNDS_SHOWN]:
            lines.append(f"  removed {round(step.removed, 1):,g}: {step.description}")
        if len(self.rounds) > ROUNDS_SHOWN:
            lines.append(f"  and {len(self.rounds) - ROUNDS_SHOWN:,} more rounds")
        return "\n".join([*lines, *self.notes, self.status.message])
