"""Cut the rows that break the shape, round after round, by the default's tail test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector, middle
from stablemean._default.rule import INVALID_SCORE, JUST_OVER_ONE
from stablemean._default.search import PEERS, sparing_the_other_side
from stablemean._default.settings import budget_of
from stablemean._default.suspects import suspects
from stablemean._default.tail_test import FEWEST_VALUES, Criteria, tail_test
from stablemean._default.tails import Tails
from stablemean._linalg.loop import run_filter
from stablemean._shape.classes import Classes
from stablemean._shape.cloud import RESOLUTION, Cloud, Spread
from stablemean._shape.series import (
    Series,
    distance_series,
    regression_series,
    shape_series,
    values_of,
)
from stablemean._status import Status

SAMPLE_ROWS, ROWS_PER_COLUMN = 2**13, 40  # Directions are sought in the larger of these samples.
# A far row counts in a covariance by its square, so groups go from nearer than for a mean.
HUMP_GAIN, HUMP_SLACK = 1.3, 0.3


class Cut(NamedTuple):
    """The rows that a series shows to be bad."""

    series: Series
    strength: float
    rows: Index
    scores: Vector  # Of those rows, each above 1.


class Round(NamedTuple):
    """The kept rows' spread, and the strongest cut among them."""

    spread: Spread
    trace: Cut | None = None


@dataclass(frozen=True)
class ShapeSearch:
    """The search for a covariance or, with a target, for a regression."""

    cloud: Cloud
    classes: Classes
    contamination: float
    rng: np.random.Generator
    target: int | None = None

    def run(self, start: Mask, spent: int) -> tuple[Spread, Vector]:
        """Return the spread of the rows that stay, and a score above 1 for those that went."""
        total = int(start.sum()) + spent
        budget = budget_of(self.contamination, total) - spent

        def cut(weights: Vector, found: Round) -> Vector:
            assert found.trace
            return weights * ~np.isin(np.arange(len(weights)), found.trace.rows, kind="table")

        def stop(weights: Vector, found: Round) -> Status | None:
            gone = start.sum() - weights.sum()
            is_last = not found.trace or gone + len(found.trace.rows) > budget
            return Status.FILTERED if is_last else None

        run = run_filter(1.0 * start, lambda own: self._examine(own > 0, budget), stop, cut)
        (spread, next_cut), cuts = run.evidence, [step.trace for step in run.steps]
        # If cuts go on past the budget, the data is made of such groups, and only a cut that is far
        # stronger than the others is of bad rows.
        least = PEERS * min(own.strength for own in [*cuts, next_cut]) if next_cut else 0
        scores = np.zeros(len(start))
        for own in takewhile(lambda own: own.strength >= least, cuts):
            scores[own.rows] = own.scores
        return self.cloud.spread(start & (scores == 0)) if next_cut else spread, scores

    @cached_property
    def _sample(self) -> Index:
        n, d = self.cloud.rows.shape
        size = min(max(SAMPLE_ROWS, ROWS_PER_COLUMN * d), n)
        return np.sort(self.rng.choice(n, size, replace=False))

    def _examine(self, kept: Mask, budget: int) -> Round:
        spread = self.cloud.spread(kept)
        if budget <= 0 or 2 * np.count_nonzero(~self.classes.is_tied) >= spread.size:
            return Round(spread)
        sample = self.cloud.take(self._sample[kept[self._sample]])
        shapes = shape_series(spread, self.classes.is_tied, sample)
        if shapes and (kept & self.classes.is_odd).any():
            # Other values than 0 and 1 in a dummy would explain their own rows away.
            usual = self.cloud.spread(kept & ~self.classes.is_odd)
            shapes += (
                distance_series(usual, self.classes.is_tied) if 2 * usual.size > spread.size else []
            )
        losses = (
            []
            if self.target is None
            else regression_series(spread, self.classes.is_tied, sample, self.target)
        )
        if not (series := shapes + losses):
            return Round(spread)
        if len(sample) < spread.size:
            # A large group shows in the sample. Only lone rows need all the others to be seen.
            best = self._cuts(
                series, values_of(series, sample), budget * len(sample) / spread.size, spread
            )
            series = [*shapes[:1], *losses[:1], *(own.series for own in islice(best, 1))]
        places = np.flatnonzero(kept)
        for found in self._cuts(
            series, self.cloud.apply(partial(values_of, series))[:, places], budget, spread
        ):
            taken = np.zeros_like(kept)
            taken[rows := places[found.rows]] = True
            if (goes := ~self.classes.spared(taken, kept)[rows]).sum() >= found.series.fewest:
                return Round(spread, found._replace(rows=rows[goes], scores=found.scores[goes]))
        return Round(spread)

    def _cuts(
        self, series: Sequence[Series], values: Matrix, budget: float, spread: Spread
    ) -> Iterator[Cut]:
        """Yield the cut of each series that has one, strongest first."""
        offsets, focus = values - middle(values)[:, None], np.array([[own.focus] for own in series])
        criteria = Criteria(
            values.shape[1], budget, 0, focus, hump_gain=HUMP_GAIN, hump_slack=HUMP_SLACK
        )
        if not len(some := suspects(tails := Tails.of(offsets), criteria)):
            return
        floors = np.array([[self._floor(series[i], spread)] for i in some])
        cuts, _ = tail_test(tails.select(some), criteria._replace(focus=focus[some], floor=floors))
        for i in np.argsort(-cuts.strength)[: np.count_nonzero(cuts.strength)]:
            own, along = series[some[i]], offsets[some[i]]
            shift, threshold = sparing_the_other_side(along, cuts.threshold[i])
            if own.is_a_length:  # A short row is no outlier.
                excess = along / cuts.threshold[i]
            else:
                excess = np.abs(along - shift) / threshold
            rows = np.flatnonzero(excess > 1)
            if len(rows) >= own.fewest and cuts.strength[i] >= own.least_strength:
                yield Cut(
                    own, cuts.strength[i], rows, excess[rows].clip(JUST_OVER_ONE, INVALID_SCORE)
                )

    def _floor(self, series: Series, spread: Spread) -> float:
        """Return the least scale of a series: that of rounding, or of a rare outcome's values."""
        if series.is_a_length:
            return 1 / FEWEST_VALUES
        sizes = np.linalg.norm(series.axes * spread.deviations, axis=1) * RESOLUTION**0.5
        if self.target is not None and self.classes.is_tied[self.target]:
            sizes[0] = max(sizes[0], abs(series.axes[0, self.target]) * (series.focus == 1))
        return float(sizes[0])
