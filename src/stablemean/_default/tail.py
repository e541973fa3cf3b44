"""The tail test: cut rows only when they break Markov's inequality for the rows that remain.

Sort the distances t_1 >= t_2 >= ... A cut of the first k has share p, and leaves a rest with
moments m2 and m4. It *breaches* when p t_k^2 exceeds a multiple of m2, or p t_k^4 one of m4.
Zero distances are ties with the centre, and count as neither.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stablemean._arrays import Index, Mask, Matrix, Vector, ratio
from stablemean._default.sketches import Profile

SLACK = 1.5  # Markov's bound is taken on this multiple of the variance; less cuts clean tails.
CLEARANCE = 3  # No cut starts nearer than this many deviations.
NORMAL_KURTOSIS = 3
HEAVY_ROWS = 4  # A heavy-tailed rest may continue by up to this many rows, which prove nothing.
LEVEL_ROWS = 5  # From this many rows, a cut that is a third one repeated value is a level ...
LEVEL_DOUBT = 3  # ... of a coded scale, which is this much likelier to be natural than a tail is.
VALLEY_ROWS = 20  # Fewer rows cannot show that they are denser than the ground before them.
VALLEY_DEPTH = 6  # A group is this many times denser than its valley. A tail only thins out.
VALLEY_DISTANCE = 5  # The middle of such a group lies this many deviations out.
BELL = (2.4, 4)  # The kurtosis of a rest with one hump. Lumpy data has natural valleys.
TIGHT = 0.25  # A group with its quartiles this many deviations apart is near-copies, not a class.
RUNAWAY, RUNAWAY_ROWS = 30, 10  # This many rows this many deviations out are not mere skew.
CLEAR_GAP = 1.5  # A group that starts this many times further out than the rest ends is separate.
GRID_STEP, PROFILE_STEP = 1.2, 1.04  # Ratios between the ranks that are screened, and drawn.
NEGLIGIBLE = 1e-150  # Squares this far below the largest would underflow when squared again.


class Manner(NamedTuple):
    """How readily rows are cut, by the kind of distance."""

    clearance: float  # A cut starts this many deviations out, or a skewed shoulder would be cut.
    light_doubt: float  # The share of the doubt that remains if the rest has light tails.
    valley_gap: float  # A valley before a group lifts the doubt, if it is this wide as a ratio.


SPACE = Manner(CLEARANCE, light_doubt=0.5, valley_gap=1)
# In tables, natural groups, trends and skew are common.
COLUMN = Manner(CLEARANCE, light_doubt=1, valley_gap=CLEAR_GAP)
TABLE = Manner(CLEARANCE + 1, light_doubt=1, valley_gap=np.inf)


class Standard(NamedTuple):
    """How much evidence a cut needs. Arrays have one entry for each suspect series."""

    budget: ArrayLike  # How many rows may go.
    doubt: ArrayLike  # A smooth tail is tested as if 1 + doubt times nearer: skew is natural.
    few: ArrayLike  # A deviation taken from this few values is unsure: the clearance doubles.
    floor: ArrayLike = 0.0  # The least deviation that the rest is credited with.
    clearance: ArrayLike = 0.0  # Where it is more than the manner's.
    subclass_reach: ArrayLike = 0.0  # A group that is not tight must start further out than this.


class Breaches(NamedTuple):
    """The strongest cut of each suspect series."""

    k: Index  # How many of the largest distances it takes.
    sure: Mask  # No row at all lies in a clear gap before it.
    mass: Vector  # How many rows of the data it stands for.
    strength: Vector  # By what factor it breaks the inequality; 0 where no cut does.
    threshold: Vector
    affordable: Mask  # It fits the budget, and is not the fringe of a group that does not.
    separate: Mask  # A clear gap, but for stragglers, divides it from the rest.


class _Cuts(NamedTuple):
    """Cuts of the k largest distances of some series, in units of each series's largest."""

    k: Index
    mass: Matrix  # How many rows of the data they stand for.
    edge: Matrix  # The nearest distance that they take.
    share: Matrix
    second: Matrix  # The moments of the rest.
    fourth: Matrix
    taken: Matrix  # The sum of the squares that they take.


class _Shape(NamedTuple):
    """What the rows that each cut takes look like."""

    level: Mask  # Largely one repeated value.
    valley: Mask  # A hump with thin ground before it, which no tail has.
    loose: Mask  # As spread out as a natural class, unlike near-copies.
    separate: Mask  # Across a clear gap.


class Tails:
    """Series of distances, one to a row of a matrix, sorted from the largest.

    `counts` says how many rows of the data each distance stands for. `noise` gives, for a cut of
    1, 2, ... distances, the sum of squares that it must exceed.
    """

    def __init__(
        self, distances: Matrix, counts: Vector | None = None, noise: Vector | None = None
    ) -> None:
        n, self._noise = distances.shape[1], noise
        if counts is None:
            ordered, self._weights = np.sort(distances, axis=1)[:, ::-1], None
            self._mass = np.arange(1.0, n + 1)[None]
        else:
            order = np.argsort(distances, axis=1)[:, ::-1]
            ordered, self._weights = np.take_along_axis(distances, order, axis=1), counts[order]
            self._mass = np.cumsum(self._weights, axis=1)
        self._unit = ordered[:, :1].astype(np.float64)
        self._t = ordered / np.where(self._unit, self._unit, 1)
        self._untied_rows = (distances > 0).sum(axis=1, keepdims=True)
        self.untied: Vector = (
            self._untied_rows[:, 0] if counts is None else (distances > 0) @ counts
        )

        # Every minority is a candidate. A coarse grid of them rules out most series at little cost:
        # no cut between two of its points has a further edge, a larger share or a smaller rest.
        most = int(np.count_nonzero(2 * self._mass.min(axis=0) < self._mass[0, -1]))
        self._grid = _grid(most, GRID_STEP)
        cuts = self._cuts(slice(None), self._grid)
        before = np.concatenate([[0], self._grid])[:-1]
        self._steps = self._grid - before
        edge = self._t[:, before] ** 2
        bound = SLACK * np.minimum(cuts.second * edge, cuts.fourth * SLACK)
        self._open = (edge > CLEARANCE**2 * cuts.second) & (cuts.share * edge * edge > bound)
        self._open &= before + 1 < self._untied_rows
        if noise is not None:
            self._open &= cuts.taken * self._unit**2 > noise[self._grid - 1]
        #: The series that might have a cut under the mildest standard. Only these are tested.
        self.suspects: Index = np.flatnonzero(self._open.any(axis=1))

    def deviation(self, count: Index) -> Vector:
        """Return each series's root mean square without its zeros and its `count` largest."""
        rest = (self._t > 0) & (np.arange(self._t.shape[1]) >= count[:, None])
        weights = rest if self._weights is None else rest * self._weights
        squares = np.vecdot(self._t * weights, self._t)
        return (
            np.sqrt(np.maximum(ratio(squares, weights.sum(axis=1)), NEGLIGIBLE)) * self._unit[:, 0]
        )

    def profile(self, series: int, threshold: float) -> Profile:
        """Summarise one series, closely in its tail."""
        mass = self._mass[series if len(self._mass) > 1 else 0]
        ranks = _grid(len(mass), PROFILE_STEP) - 1
        distances = self._t[series, ranks] * self._unit[series]
        return Profile(distances, mass[ranks] / mass[-1], threshold)

    def strongest(self, manner: Manner, standard: Standard) -> Breaches:
        """Find the strongest cut that meets the standard in each suspect."""
        series, each = self.suspects, np.arange(len(self.suspects))
        budget, doubt, few, floor, clearance, subclass_reach = (
            np.asarray(term).reshape(-1, 1) for term in standard
        )
        wanted = np.repeat(self._open[series].any(axis=0), self._steps)
        wanted[self._grid - 1] = True
        k, mass, edge, share, second, fourth, taken = self._cuts(series, np.flatnonzero(wanted) + 1)
        unit, rest = self._unit[series], self._untied_rows[series] - k
        least = np.minimum(floor / unit, 1) ** 2
        second, fourth = np.maximum(second, least), np.maximum(fourth, least**2)
        kurtosis, deviation = fourth / second**2, np.sqrt(second)
        shape = self._shape(mass, edge, k, deviation, manner)

        light = np.where(kurtosis < BELL[1], manner.light_doubt, 1)
        margin = 1 + doubt * np.where(shape.level, LEVEL_DOUBT, light)
        margin[shape.valley & (kurtosis > BELL[0]) & (kurtosis < BELL[1])] = 1
        credited = (edge / margin) ** 2 / SLACK
        runaway = (edge > RUNAWAY * deviation) & (k >= RUNAWAY_ROWS) & ~shape.level
        breach = np.maximum(
            np.where(runaway, edge**2 / SLACK, credited) / second, credited**2 / fourth
        )
        breach *= share / (1 + np.clip(kurtosis - NORMAL_KURTOSIS, 0, HEAVY_ROWS) / k)
        breach *= (breach > 1) & (rest > 0) & (2 * mass < self._mass[0, -1])
        if self._noise is not None:
            breach *= taken * unit**2 > self._noise[k - 1]

        # A group goes whole or not at all: if the strongest breach is past the budget, none is cut.
        fits = (mass <= budget) & (breach > 0)
        whole = fits[each, breach.argmax(axis=1)]
        clear = deviation * margin * np.maximum(clearance, manner.clearance)
        clear *= 1 + few / np.maximum(rest, 1)
        breach *= (edge > clear) & ~(shape.loose & (edge * unit < subclass_reach))
        # A deeper cut across a clear gap would be made in a later round anyway, so it is made now.
        inner = self._t[series[:, None], k]
        sure = (breach > 0) & fits & (edge > CLEAR_GAP * inner)
        deepest = sure.cumsum(axis=1).argmax(axis=1)
        best = (each, np.maximum(breach.argmax(axis=1), deepest))

        # A new row is cut once it is clear of the rest, even if the rows that went lay further.
        inner, outer = inner[best], edge[best]
        threshold = np.minimum((inner + outer) / 2, np.maximum(2 * inner, clear[best]))
        strength = breach[best] * (outer > inner)
        return Breaches(
            k=k[best[1]],
            sure=sure[best],
            mass=np.broadcast_to(mass, breach.shape)[best],
            strength=strength,
            threshold=threshold * unit[:, 0],
            affordable=(strength > 0) & whole & fits[best],
            separate=(strength > 0) & shape.separate[best],
        )

    def _cuts(self, series: Index | slice, k: Index) -> _Cuts:
        t, starts = self._t[series], np.concatenate([[0], k])
        squares = t * t
        weighted = squares if self._weights is None else squares * self._weights[series]
        mass = (self._mass if self._weights is None else self._mass[series])[:, k - 1]
        untied = np.maximum(self.untied[series, None], 1)
        rest = np.maximum(untied - mass, 1)

        def after(terms: Matrix) -> Matrix:
            """Sum what each cut leaves, adding from the small end."""
            return np.add.reduceat(terms, starts, axis=1)[:, :0:-1].cumsum(axis=1)[:, ::-1]

        second = np.maximum(after(weighted) / rest, NEGLIGIBLE)
        fourth = np.maximum(after(weighted * squares) / rest, NEGLIGIBLE**2)
        taken = np.add.reduceat(squares[:, : starts[-1] + 1], starts, axis=1)[:, :-1].cumsum(axis=1)
        return _Cuts(k, mass, t[:, k - 1], mass / untied, second, fourth, taken)

    def _shape(
        self, mass: Matrix, edge: Matrix, k: Index, deviation: Matrix, manner: Manner
    ) -> _Shape:
        series = self.suspects
        masses = self._mass if self._weights is None else self._mass[series]

        def at(share: float, further: int = 0) -> Matrix:
            """The distance at this multiple of each cut's rank."""
            ranks = np.array(
                [m.searchsorted(share * own) for m, own in zip(masses, mass, strict=True)]
            )
            return self._t[series[:, None], np.minimum(ranks + further, masses.shape[1] - 1)]

        beyond = at(1.1, further=1)  # Looking a tenth further steps over stragglers.
        gap, spread = edge - beyond, at(1 / 4) - at(3 / 4)
        level = (k >= LEVEL_ROWS) & (at(2 / 3) == edge)
        valley = (gap / (k / 10 + 1) > VALLEY_DEPTH * spread / (k / 2)) & (spread > 0) & ~level
        valley &= (k >= VALLEY_ROWS) & (at(1 / 2) > VALLEY_DISTANCE * deviation)
        return _Shape(
            level=level,
            valley=valley & (edge / manner.valley_gap > beyond),
            loose=(spread > TIGHT * deviation) | (gap < spread),
            separate=edge > CLEAR_GAP * beyond,
        )


@lru_cache(maxsize=64)
def _grid(most: int, step: float) -> Index:
    """Return the whole numbers from 1 to `most`: all the small ones, then by this ratio."""
    steps = int(np.log(max(most, 1)) / np.log(step)) + 2
    return np.unique(np.geomspace(1, max(most, 1), steps).round().astype(np.intp))[:most]
