"""Confidence intervals that allow for skew, and for flagged rows that may be a real tail."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Vector, ratio
from stablemean._checks import check_probability
from stablemean._rows import IMPOSSIBLE, KEPT, Totals, Verdict

DOUBTFUL_SCORE = 5  # A row this many times past its threshold is no part of any tail.
DOUBTFUL_ROWS = 1 / 2  # Nor are more than this times the root of n rows that fail one test.
SKEWED = 1  # Flagged rows may continue a tail only in a column whose kept values are this skewed.
UNSEEN_SKEW = 1.3  # A sample lacks the rarest values, so it understates its population's skew.


class Margins(NamedTuple):
    """How far an interval reaches below and above the mean."""

    below: Vector
    above: Vector


class _Moments(NamedTuple):
    mean: Vector
    error: Vector  # The mean's standard error.
    skew: Vector
    count: Vector  # The number of equally weighted values that would be as informative.


@dataclass(frozen=True)
class Uncertainty:
    """The sums that a mean's interval is made from."""

    mean: Vector
    unit: Vector | None
    totals: Totals
    squared: Totals | None = None  # The same by squared weights, if those differ.
    doubtful: tuple[Totals, Totals] | None = None  # Both, for flagged rows that may be real.
    widening: float = 1.0  # Trimming hides spread, by about the share of weight that it takes.

    def interval(self, level: float) -> tuple[Vector, Vector]:
        below, above = self.margins(level)
        return self.mean - below, self.mean + above

    @np.errstate(all="ignore")  # A column with under two values has no interval.
    def margins(self, level: float, skew: bool = True) -> Margins:
        """Cover Student's interval and Hall's, and on the side of the skew those with the doubtful."""
        check_probability("level", level)
        squared = self.squared or self.totals
        kept = _moments(self.totals, squared)
        below, above = _margins(kept if skew else kept._replace(skew=np.zeros(1)), level)
        if self.doubtful and skew:
            wider = _moments(self.totals.plus(self.doubtful[0]), squared.plus(self.doubtful[1]))
            low, high = _margins(wider, level)
            shift = wider.mean - kept.mean
            below = np.where(kept.skew < -SKEWED, np.fmax(below, low - shift), below)
            above = np.where(kept.skew > SKEWED, np.fmax(above, high + shift), above)
        unit = self.widening * (1 if self.unit is None else self.unit)
        return Margins(below * unit, above * unit)


def doubtful_rows(verdict: Verdict) -> Index:
    """Return the flagged rows that are few enough and near enough to be a real tail."""
    flagged = np.flatnonzero(verdict.reasons != KEPT)
    reasons = verdict.reasons[flagged] - IMPOSSIBLE
    few = np.bincount(reasons)[reasons] <= DOUBTFUL_ROWS * len(verdict.reasons) ** 0.5
    return flagged[few & (verdict.scores[flagged] < DOUBTFUL_SCORE)]


def _moments(totals: Totals, squared: Totals) -> _Moments:
    mean = np.divide(totals.sum, totals.weight, dtype=np.float64)
    first, second, third = (np.divide(s, squared.weight, dtype=np.float64) for s in squared[1:4])
    variance = np.maximum(second - 2 * mean * first + mean**2, 0)
    cubes = third - 3 * mean * second + 3 * mean**2 * first - mean**3
    count = np.square(totals.weight, dtype=np.float64) / squared.weight
    error = np.where(count > 1 + 1e-6, np.sqrt(variance / (count - 1)), np.nan)
    return _Moments(mean, error, np.nan_to_num(ratio(cubes, variance**1.5)), count)


def _margins(moments: _Moments, level: float) -> Margins:
    """Widen Student's interval on the side of the skew, by Hall's (1992) cubic transformation."""
    from scipy.special import stdtrit  # Slow to import, and needed only here.

    t = stdtrit(moments.count - 1, (1 + level) / 2)
    a = UNSEEN_SKEW * np.abs(moments.skew) / np.sqrt(moments.count)
    longer = np.maximum(3 * ratio(1 - np.cbrt(1 - a * (t + a / 6)), a), t)
    return Margins(
        moments.error * np.where(moments.skew < 0, longer, t),
        moments.error * np.where(moments.skew > 0, longer, t),
    )
