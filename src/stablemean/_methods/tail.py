"""The tail test: cut rows only when they break Markov's inequality for the rows that remain.

Sort the distances t_1 >= t_2 >= ... A cut of the first k has share p, and leaves a rest with
moments m2 and m4. It *breaches* when p t_k^2 exceeds a multiple of m2, or p t_k^4 one of m4.
Zero distances are ties with the centre, and count as neither.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stablemean._arrays import Index, Mask, Matrix, Vector, ratio
from stablemean._methods.sketches import Profile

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
PROFILE_STEPS = np.linspace(0, 1, 200)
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
    loose_clearance: ArrayLike = 0.0  # The same, for a group that is not tight.


class Breaches(NamedTuple):
    """The strongest cut of each suspect series."""

    count: Index  # How many of the largest distances it takes.
    mass: Vector  # How many rows of the data those stand for.
    strength: Vector  # By what factor it breaks the inequality; 0 where no cut does.
    threshold: Vector
    affordable: Mask  # It fits the budget, and is not the fringe of a group that does not.
    separate: Mask  # A clear gap divides it from the rest.


class Tails:
    """Series of distances, one to a row of a matrix, with the moments that each cut would leave.

    `counts` says how many rows of the data each distance stands for. `noise` gives, for a cut of
    1, 2, ... distances, the sum of squares that it must exceed.
    """

    def __init__(
        self, distances: Matrix, counts: Vector | None = None, noise: Vector | None = None
    ) -> None:
        n = distances.shape[1]
        if counts is None:
            ordered, weights = np.sort(distances, axis=1), np.ones((1, n))
        else:
            order = np.argsort(distances, axis=1)
            ordered, weights = np.take_along_axis(distances, order, axis=1), counts[order]
        self._unit = ordered[:, -1:].astype(np.float64)
        ascending = ratio(ordered, self._unit)
        squares = np.square(ascending)
        weighted = squares if counts is None else squares * weights

        self._t = ascending[:, ::-1]
        self._mass = np.cumsum(weights[:, ::-1], axis=1)
        self._untied_rows = np.count_nonzero(ordered, axis=1)[:, None]
        last = np.maximum(self._untied_rows - 1, 0)
        untied = np.take_along_axis(np.broadcast_to(self._mass, ordered.shape), last, axis=1)
        self.untied: Vector = (untied * (self._untied_rows > 0))[:, 0]

        # Entry k of the moments describes the rest after a cut of k, for every minority.
        most = int(np.count_nonzero(2 * self._mass.min(axis=0) < self._mass[0, -1]))
        rest = np.maximum(untied - np.pad(self._mass[:, :most], ((0, 0), (1, 0))), 1)
        self._second = np.maximum(_sums_after(weighted, most) / rest, NEGLIGIBLE)
        self._fourth = np.maximum(_sums_after(weighted * squares, most) / rest, NEGLIGIBLE**2)
        self._share = self._mass[:, :most] / untied

        edge, second = squares[:, ::-1][:, :most], self._second[:, 1:]
        possible = (edge > CLEARANCE**2 * second) & (self._share < 1)
        bound = np.minimum(second * SLACK * edge, self._fourth[:, 1:] * SLACK**2)
        possible &= self._share * edge * edge > bound
        self._loud = np.broadcast_to(True, edge.shape)
        if noise is not None and possible.any():
            self._loud = np.cumsum(edge, axis=1) * self._unit**2 > noise[:most]
            possible &= self._loud
        #: The series that would have a cut under the mildest standard. Only these are tested.
        self.suspects: Index = np.flatnonzero(possible.any(axis=1))

    def deviation(self, count: Index) -> Vector:
        """Return each series's root mean square without its zeros and its `count` largest."""
        return np.sqrt(self._second[np.arange(len(count)), count]) * self._unit[:, 0]

    def profile(self, series: int, threshold: float) -> Profile:
        """Summarise one series, closely in its tail."""
        mass = self._mass[series if len(self._mass) > 1 else 0]
        ranks = (len(mass) ** PROFILE_STEPS).astype(np.intp) - 1
        return Profile(
            self._t[series, ranks] * self._unit[series], mass[ranks] / mass[-1], threshold
        )

    def strongest(self, manner: Manner, standard: Standard) -> Breaches:
        """Find the strongest cut that meets the standard in each suspect."""
        series = self.suspects
        budget, doubt, few, floor, clearance, loose_clearance = (
            np.reshape(term, (-1, 1)) for term in standard
        )
        most = self._share.shape[1]
        k, t, unit = np.arange(1, most + 1), self._t[series], self._unit[series]
        mass = self._mass if len(self._mass) == 1 else self._mass[series]
        edge, rest = t[:, :most], self._untied_rows[series] - k
        least = np.minimum(floor / unit, 1) ** 2
        second = np.maximum(self._second[series, 1:], least)
        fourth = np.maximum(self._fourth[series, 1:], least**2)
        kurtosis = fourth / second**2

        def at(share: float, further: int = 0) -> Matrix:
            """The distance at this multiple of each cut's rank."""
            ranks = np.array([np.searchsorted(m, share * m[:most]) for m in mass]) + further
            return np.take_along_axis(t, np.minimum(ranks, t.shape[1] - 1), axis=1)

        beyond = at(1.1, further=1)  # Looking a tenth further steps over stragglers.
        level = (k >= LEVEL_ROWS) & (at(2 / 3) == edge)
        margin = 1 + doubt * np.where(
            level, LEVEL_DOUBT, np.where(kurtosis < BELL[1], manner.light_doubt, 1)
        )
        spread = at(1 / 4) - at(3 / 4)
        loose = (spread**2 > TIGHT**2 * second) | (edge - beyond < spread)
        clearance = np.maximum(np.maximum(clearance, manner.clearance), loose * loose_clearance)
        if manner.valley_gap < np.inf:
            spacing = spread / (k / 2)
            valley = (edge - beyond) / (k / 10 + 1) > VALLEY_DEPTH * spacing
            valley &= (spacing > 0) & (k >= VALLEY_ROWS) & (edge > manner.valley_gap * beyond)
            valley &= at(1 / 2) ** 2 > VALLEY_DISTANCE**2 * second
            margin[valley & ~level & (kurtosis > BELL[0]) & (kurtosis < BELL[1])] = 1

        credited = (edge / margin) ** 2
        runaway = (edge**2 > RUNAWAY**2 * second) & (k >= RUNAWAY_ROWS) & ~level
        heavy = np.clip(kurtosis - NORMAL_KURTOSIS, 0, HEAVY_ROWS)
        share = self._share[series] / (1 + heavy / k)
        breach = share * np.maximum(
            np.where(runaway, edge**2, credited) / SLACK / second, (credited / SLACK) ** 2 / fourth
        )
        breach *= (breach > 1) & (rest > 0) & (2 * mass[:, :most] < mass[:, -1:])
        breach *= self._loud[series]

        # A group goes whole or not at all: if the strongest breach is past the budget, none is cut.
        fits = np.broadcast_to(mass[:, :most] <= budget, breach.shape)
        each = np.arange(len(series))
        whole = fits[each, breach.argmax(axis=1)]
        needed = np.sqrt(second) * clearance * (1 + few / np.maximum(rest, 1))
        breach *= credited > needed**2
        best = (each, breach.argmax(axis=1))

        # A new row is cut once it is clear of the rest, even if the rows that went lay further.
        inner, outer = t[each, best[1] + 1], edge[best]
        threshold = np.minimum((inner + outer) / 2, np.maximum(2 * inner, (needed * margin)[best]))
        strength = breach[best] * (outer > inner)
        return Breaches(
            count=best[1] + 1,
            mass=np.broadcast_to(mass, t.shape)[best],
            strength=strength,
            threshold=threshold * unit[:, 0],
            affordable=(strength > 0) & whole & fits[best],
            separate=(strength > 0) & (outer > CLEAR_GAP * beyond[best]),
        )


def _sums_after(ascending: Matrix, most: int) -> Matrix:
    """Sum each row without its 0, 1, ... `most` largest terms, adding from the small end."""
    start = ascending.shape[1] - most - 1
    sums = np.cumsum(ascending[:, start:], axis=1)
    sums += ascending[:, :start].sum(axis=1, keepdims=True)
    return sums[:, ::-1]
