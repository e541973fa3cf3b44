"""Step 3 of the default: the spectral filter, which searches all the columns for a cut of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector, middle, ratio
from stablemean._backends.blocks import like
from stablemean._default.rule import Cut
from stablemean._default.scaling import Scales
from stablemean._default.settings import budget_of
from stablemean._default.sketches import Profile, profile_of
from stablemean._default.suspects import suspects
from stablemean._default.tail_test import (
    BLEND_MARGIN,
    FEWEST_VALUES,
    GAUSSIAN_TAIL,
    Criteria,
    Cuts,
    tail_test,
)
from stablemean._default.tails import Tails
from stablemean._linalg import Geometry, StandardRows
from stablemean._linalg.loop import run_filter
from stablemean._status import Status

DIRECTIONS = 12  # Bad rows can hide below the clean rows' own leading directions.
TABLE_FOCUS = 0.75  # In a table, trends and skew are natural along any blend of columns.
SUBCLASS_RADII = 1.7  # Sub-classes lie within this many times a row's length in their directions.
PEERS = 10  # Groups whose cuts are within this factor in strength are of a kind.

NEIGHBOURS = 2**8  # Not tuning: neighbours are sought among this many rows, which is quick.
LIFTED_CELLS = 2**22  # Not tuning: directions are expressed in columns this many numbers at a time.


class Candidate(NamedTuple):
    """A cut that the tail test supports, and the kept rows that it takes."""

    cut: Cut
    taken: Mask
    strength: float
    cost: float  # How many rows of the data it counts as against the budget.
    profile: Profile


class View:
    """The kept rows' radii, and their offsets along the axes where bad rows would show.

    Those are the leading eigenvectors, and the way from the medians to the mean.
    """

    def __init__(self, geometry: Geometry, weights: Vector, are_counts: bool) -> None:
        self.kept, shares = weights > 0, weights / weights.sum()
        self.geometry, self._lifted = geometry, dict[int, Vector]()
        self.spectrum = geometry.spectrum(shares, DIRECTIONS)
        pull = self.spectrum.mean
        self.axes = np.vstack([self.spectrum.axes, ratio(pull, geometry.lengths(pull))])
        self.projections = geometry.project(self.axes)
        along = self.projections.compress(self.kept, axis=1)
        self.medians = middle(along)
        #: One series for each axis, and last the radius.
        self.offsets = np.empty((len(along) + 1, along.shape[1]), along.dtype)
        np.subtract(along, self.medians[:, None], out=self.offsets[:-1])
        self.offsets[-1] = geometry.radii[self.kept]
        self.tails = Tails.of(self.offsets, weights[self.kept] if are_counts else None)
        #: The median squared offset in each series.
        self.typical_squares = np.square(self.tails.distances[:, (along.shape[1] - 1) // 2])

    def directions(self, axes: Index) -> Iterator[Vector]:
        """Express some axes in the columns. That may cost a pass, so the first few are kept."""
        step = max(1, LIFTED_CELLS // self.geometry.rows.shape[1])
        for start in range(0, len(axes), step):
            batch = axes[start : start + step]
            lifted = self.geometry.directions(self.axes[batch])
            self._lifted = self._lifted or dict(zip(batch, lifted, strict=True))
            yield from lifted

    def direction(self, axis: int) -> Vector:
        """Express one axis in the columns."""
        lifted = self._lifted.get(axis)
        return next(self.directions(np.array([axis]))) if lifted is None else lifted.copy()


class Round(NamedTuple):
    """The strongest cut among the kept rows, and else any group that exceeds the budget."""

    view: View
    trace: Candidate | None
    group: Candidate | None = None


class Filtered(NamedTuple):
    """Where the filter ended."""

    cuts: list[Candidate]
    view: View  # Of the rows that the cuts leave.
    first_points: Matrix  # The rows on the two top directions, before any was cut.
    group: Candidate | None  # The next cut, which the budget does not allow.
    is_unfinished: bool  # Whether more cuts were found than any budget would allow.


@dataclass(frozen=True)
class Search:
    """The filter on rows that each stand for `counts` rows of the data."""

    geometry: Geometry
    counts: Vector | None
    contamination: float
    scales: Scales

    def run(self, start: Vector, total: float, budget: float) -> Filtered:
        """Make the strongest cut, round after round, in rows of these weights out of `total`."""
        first = self._examine(start, budget)

        def examine(weights: Vector) -> Round:
            return first if weights is start else self._examine(weights, budget)

        def stop(weights: Vector, found: Round) -> Status | None:
            is_last = found.trace is None or 2 * weights @ ~found.trace.taken <= total
            return Status.FILTERED if is_last else None

        def cut(weights: Vector, found: Round) -> Vector:
            assert found.trace
            return weights * ~found.trace.taken

        run = run_filter(start, examine, stop, cut)
        view, next_cut, group = run.evidence
        found, cuts, weights = [step.trace for step in run.steps], [], start
        # If cuts go on until half the rows are gone, the data is made of such groups, and only a
        # cut that is far stronger than the others is of bad rows.
        least = PEERS * min(own.strength for own in [*found, next_cut]) if next_cut else 0
        for candidate in found:
            if candidate.cost > budget or candidate.strength < least:
                view, group = self._view(weights), None if next_cut else candidate
                break
            cuts.append(candidate)
            budget, weights = budget - candidate.cost, weights * ~candidate.taken
        return Filtered(cuts, view, first.view.projections[:2], group, next_cut is not None)

    def _view(self, weights: Vector) -> View:
        return View(self.geometry, weights, self.counts is not None)

    def _wipes_out_a_flag(self, taken: Mask, kept: Mask) -> bool:
        if self.scales.shared or not self.scales.is_flag.any():
            return False
        masses = np.ones(len(kept)) if self.counts is None else self.counts
        return wipes_out_an_outcome(self.geometry.rows, masses * taken, masses * kept, self.scales)

    def _examine(self, weights: Vector, budget: float) -> Round:
        view, n = self._view(weights), weights.sum()
        least_focus = _on_common_factor(view).clip(0 if self.scales.shared else TABLE_FOCUS)
        series = suspects(tails := view.tails, Criteria(n, budget, 0, least_focus[:, None]))
        if not len(series):
            return Round(view, None)
        criteria = Criteria(
            rows=n,
            budget=budget,
            backstop_rows=budget_of(self.contamination, n) * self.scales.shared,
            magnitude=self.scales.magnitude,
            subclass=self._subclass(view),
            radii=tails.distances[-1],
        )

        def test(series: Index, focus: Vector, floor: Vector) -> tuple[Cuts, Cuts]:
            focus = np.maximum(focus, least_focus[series])
            own = criteria._replace(focus=focus[:, None], floor=floor[:, None])
            return tail_test(tails.select(series), own)

        if self.geometry.lifts_by_a_pass and self.geometry.rows.is_rough:
            # Focus and floor only make the test stricter, so lift just what passes without them.
            cuts, groups = test(series, *np.zeros((2, len(series))))
            if not len(series := series[cuts.strength + groups.strength > 0]):
                return Round(view, None)
        on_one_column, floor = self._focus_and_floor(view, series)
        cuts, groups = test(series, on_one_column, floor)
        if not self.scales.shared:  # A column has had its own test, and gets no second one.
            cuts.strength[on_one_column > TABLE_FOCUS**2] = 0
        best = self._strongest(view, tails, series, cuts, n)
        return Round(view, best, None if best else self._strongest(view, tails, series, groups, n))

    def _strongest(
        self, view: View, tails: Tails, series: Index, cuts: Cuts, n: float
    ) -> Candidate | None:
        for i in np.argsort(-cuts.strength)[: np.count_nonzero(cuts.strength)]:
            own, taken = series[i], view.kept.copy()
            shift, threshold = sparing_the_other_side(view.offsets[own], cuts.threshold[i])
            taken[view.kept] = np.abs(view.offsets[own] - shift) > threshold
            if taken.any() and not self._wipes_out_a_flag(taken, view.kept):
                cut = Cut(float(cuts.threshold[i]))
                if own < len(view.axes):
                    cut = Cut(threshold, view.direction(own), float(view.medians[own]) + shift)
                profile = profile_of(tails, series[[i]], np.array([n]), cuts.threshold[[i]])[0]
                return Candidate(cut, taken, cuts.strength[i], cuts.cost[i], profile)
        return None

    def _focus_and_floor(self, view: View, series: Index) -> tuple[Vector, Vector]:
        """Say how far each series rests on one column, and the scale that ties credit it with."""
        focus, floor = [], []
        for direction in view.directions(series[series < len(view.axes)]):
            shares = np.square(direction)
            focus.append(shares @ shares)
            floor.append(shares @ like(self.scales.floors, shares))
        if series[-1] == len(view.axes):  # The radius rests on each column by its variance.
            shares = ratio(self.scales.variances, self.scales.variances.sum())
            focus.append(shares @ shares)
            floor.append(shares @ self.scales.floors)
        return np.array(focus), np.sqrt(floor)

    def _subclass(self, view: View) -> tuple[float, float]:
        """Return how far out natural sub-classes lie, and how loose they are at least.

        There are some if a typical row is longer in the leading directions than chance explains.
        """
        leading = view.offsets[: len(view.spectrum.axes)]
        by_chance = len(leading) / min(leading.shape[1], len(self.scales.floors))
        excess = middle(np.square(leading).sum(axis=0)) - by_chance * view.typical_squares[-1]
        radius = SUBCLASS_RADII * max(float(excess), 0) ** 0.5
        reaches_a_cut = radius > BLEND_MARGIN * GAUSSIAN_TAIL * view.typical_squares.min() ** 0.5
        return radius, _neighbour_spread(leading) if reaches_a_cut else 0.0


def _neighbour_spread(offsets: Matrix) -> float:
    """Return the deviation, in one series, between a typical row and its nearest neighbour."""
    points = offsets[:, :: -(-offsets.shape[1] // NEIGHBOURS)].astype(np.float64)
    lengths = np.square(points).sum(axis=0)
    squared = lengths[:, None] + lengths - 2 * points.T @ points
    np.fill_diagonal(squared, np.inf)
    return max(float(middle(squared.min(axis=1))) / (2 * len(points)), 0) ** 0.5


def _on_common_factor(view: View) -> Vector:
    """Return the share of a typical row's squared length in each series, and the most for radii."""
    shares = np.minimum(ratio(view.typical_squares, view.typical_squares[-1]), 1)
    return np.append(shares[:-1], shares[:-1].max())


def sparing_the_other_side(offsets: Vector, threshold: float) -> tuple[float, float]:
    """Return a middle and a threshold that spare a few rows opposite a group, as they are clean."""
    above, below = np.count_nonzero(offsets > threshold), np.count_nonzero(offsets < -threshold)
    if not 0 < FEWEST_VALUES * min(above, below) < max(above, below):
        return 0.0, float(threshold)
    shift = float(threshold) / 2  # The other side's threshold doubles.
    return -shift if above > below else shift, float(threshold) + shift


def wipes_out_an_outcome(
    rows: StandardRows, taken: Vector, kept: Vector, scales: Scales, share: float = np.inf
) -> bool:
    """Say whether the rows taken hold most of a rare flag's ones, or this share of rare amounts.

    Such rows are the buyers among visitors, and no errors, however far their other cells lie.
    """
    lost, untied = rows.count_untied(np.array([taken, kept]))
    is_rare = (2 * untied < kept.sum()) & (lost >= FEWEST_VALUES)
    return bool((is_rare & (ratio(lost, untied) > np.where(scales.is_flag, 1 / 2, share))).any())
