"""Cut the rows that break the shape, round after round, by the default's tail test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
from stablemean._shape.rest import Rest
from stablemean._shape.series import (
    Series,
    distance_series,
    regression_series,
    shape_series,
    values_of,
)
from stablemean._status import Status

SAMPLE_ROWS, ROWS_PER_COLUMN = 2**13, 40  # Directions are sought in the larger of these samples.
HUMP_SLACK = 0.3  # Rows that break the shape seldom form as tight a hump as a mean's test asks for.


class Margins(NamedTuple):
    """A far row counts in a covariance by its square, so groups go from nearer than for a mean."""

    hump_gain: float
    length_focus: float  # One skewed column gives a length a long tail.


NARROW, WIDE = Margins(1.5, 0.3), Margins(1.3, 0.5)  # For elliptical rows, and for any others.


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
    margins: Margins = NARROW

    def run(self, start: Mask, spent: int) -> tuple[Spread, Vector]:
        """Return the spread of the rows that stay, and a score above 1 for those that went."""
        budget = budget_of(self.contamination, int(start.sum()) + spent) - spent

        def cut(weights: Vector, found: Round) -> Vector:
            assert found.trace
            weights = weights.copy()
            weights[found.trace.rows] = 0
            return weights

        def stop(weights: Vector, found: Round) -> Status | None:
            gone = start.sum() - weights.sum()
            is_last = not found.trace or gone + len(found.trace.rows) > budget
            return Status.FILTERED if is_last else None

        run = run_filter(1.0 * start, lambda own: self._examine(own > 0, budget), stop, cut)
        (spread, next_cut), cuts = run.evidence, [step.trace for step in run.steps]
        if not (cuts or next_cut):
            return spread, np.zeros(len(start))
        if self.margins == NARROW and not self._rest(run.weights > 0, spread).is_elliptical:
            return replace(self, margins=WIDE).run(start, spent)
        if self.margins == WIDE and next_cut:
            cuts = _far_stronger(cuts, next_cut)
            spread = self.cloud.spread(start & (_scores(cuts, len(start)) == 0))
        return self._keeping_those_apart(cuts, start, spread)

    def _keeping_those_apart(
        self, cuts: list[Cut], start: Mask, spread: Spread
    ) -> tuple[Spread, Vector]:
        """Undo the cuts that lie too near the rest. That widens it, so the others are retried."""
        while cuts:
            rest = self._rest(start & (_scores(cuts, len(start)) == 0), spread)
            standing = [own for own in cuts if self._stands(own, rest)]
            if len(standing) == len(cuts):
                break
            cuts, spread = standing, self.cloud.spread(start & (_scores(standing, len(start)) == 0))
        return spread, _scores(cuts, len(start))

    def _rest(self, kept: Mask, spread: Spread) -> Rest:
        return Rest(self._sampled(kept), spread, self.classes.is_tied, self.rng, self.target)

    def _stands(self, cut: Cut, rest: Rest) -> bool:
        rows = self.cloud.take(cut.rows[:: len(cut.rows) // SAMPLE_ROWS + 1])
        if rest.expects_noise_at(rows):
            return False
        return cut.series.is_a_loss or rest.excludes(rows, near_too=self.margins == NARROW)

    def _sampled(self, kept: Mask) -> Matrix:
        return self.cloud.take(self._sample[kept[self._sample]])

    @cached_property
    def _sample(self) -> Index:
        n, d = self.cloud.rows.shape
        size = min(max(SAMPLE_ROWS, ROWS_PER_COLUMN * d), n)
        return np.sort(self.rng.choice(n, size, replace=False))

    def _examine(self, kept: Mask, budget: int) -> Round:
        spread = self.cloud.spread(kept)
        if budget <= 0 or 2 * np.count_nonzero(~self.classes.is_tied) >= spread.size:
            return Round(spread)
        sample = self._sampled(kept)
        shapes, losses = self._shapes(kept, spread, sample), []
        if self.target is not None:
            losses = regression_series(spread, self.classes.is_tied, sample, self.target)
            losses = [own for own in losses if self.margins == NARROW or own.is_a_loss]
        if not (series := shapes + losses):
            return Round(spread)
        if len(sample) < spread.size:
            # A large group shows in the sample. Only lone rows need all the others to be seen.
            share = len(sample) / spread.size
            best = self._cuts(series, values_of(series, sample), budget * share, spread)
            series = [*shapes[:1], *losses[:1], *(own.series for own in islice(best, 1))]
        places = np.flatnonzero(kept)
        values = self.cloud.apply(partial(values_of, series))[:, places]
        for found in self._cuts(series, values, budget, spread):
            taken = np.zeros_like(kept)
            taken[rows := places[found.rows]] = True
            goes = ~self.classes.spared(taken, kept)[rows]
            if goes.sum() >= found.series.fewest:
                return Round(spread, found._replace(rows=rows[goes], scores=found.scores[goes]))
        return Round(spread)

    def _shapes(self, kept: Mask, spread: Spread, sample: Matrix) -> list[Series]:
        found = shape_series(spread, self.classes.is_tied, sample)
        if found and (kept & self.classes.is_odd).any():
            # A third value in a dummy would explain its own rows away.
            usual = self.cloud.spread(kept & ~self.classes.is_odd)
            if 2 * usual.size > spread.size:
                found += distance_series(usual, self.classes.is_tied)
        return found

    def _cuts(
        self, series: Sequence[Series], values: Matrix, budget: float, spread: Spread
    ) -> Iterator[Cut]:
        """Yield the cut of each series that has one, strongest first."""
        offsets, (gain, of_length) = values - middle(values)[:, None], self.margins
        focus = np.array([[of_length if own.is_a_length else own.focus] for own in series])
        criteria = Criteria(len(values.T), budget, 0, focus, hump_gain=gain, hump_slack=HUMP_SLACK)
        if not len(some := suspects(tails := Tails.of(offsets), criteria)):
            return
        floors = np.array([[self._floor(series[i], spread)] for i in some])
        cuts, _ = tail_test(tails.select(some), criteria._replace(focus=focus[some], floor=floors))
        for i in np.argsort(-cuts.strength)[: np.count_nonzero(cuts.strength)]:
            own, along = series[some[i]], offsets[some[i]]
            if own.is_a_length:  # A short row is no outlier.
                excess = along / cuts.threshold[i]
            else:
                shift, threshold = sparing_the_other_side(along, cuts.threshold[i])
                excess = np.abs(along - shift) / threshold
            rows = np.flatnonzero(excess > 1)
            if own.needs_both_sides and _is_one_sided(along[rows]):
                continue
            if len(rows) >= own.fewest and cuts.strength[i] >= own.least_strength:
                scores = excess[rows].clip(JUST_OVER_ONE, INVALID_SCORE)
                yield Cut(own, cuts.strength[i], rows, scores)

    def _floor(self, series: Series, spread: Spread) -> float:
        """Return the least scale of a series: that of rounding, or of a rare outcome's values."""
        if series.is_a_length:
            return 1 / FEWEST_VALUES
        sizes = np.linalg.norm(series.axes * spread.deviations, axis=1) * RESOLUTION**0.5
        if self.target is not None and self.classes.is_tied[self.target]:
            sizes[0] = max(sizes[0], abs(series.axes[0, self.target]) * (series.focus == 1))
        return float(sizes[0])


def _far_stronger(cuts: list[Cut], next_cut: Cut) -> list[Cut]:
    """If cuts go on past the budget, the data is made of such groups. Return any that stand out."""
    least = PEERS * min(own.strength for own in [*cuts, next_cut])
    return list(takewhile(lambda own: own.strength >= least, cuts))


def _is_one_sided(offsets: Vector) -> bool:
    return bool(2 * abs(np.sign(offsets).sum()) > len(offsets))


def _scores(cuts: list[Cut], n: int) -> Vector:
    scores = np.zeros(n)
    for cut in cuts:
        scores[cut.rows] = cut.scores
    return scores
