"""Confidence intervals that allow for skew, and for flagged rows that may be a real tail."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Vector, ratio
from stablemean._backends import IMPOSSIBLE, KEPT, Totals, Verdict
from stablemean._checks import check_probability

DOUBTFUL_SCORE = 5  # A row this many times past its threshold is no part of any tail.
DOUBTFUL_ROWS = 1 / 2  # Nor are more than this times the root of n rows that fail one test.
SKEWED = 1  # Flagged rows may continue a tail only in a column whose kept values are this skewed.
# A sample lacks the rarest values, so it understates its population's skew: about this many times
# for a few hundred medical bills. In a difference, most of that cancels.
UNSEEN_SKEW = 3.5


MANY_VALUES = 1e5  # From here one term gives t to nine digits, and spares importing SciPy.
RATE_TOLERANCE = 1e-5  # Allows for sums in float32.


class Margins(NamedTuple):
    """How far an interval reaches below and above the mean."""

    below: Vector
    above: Vector


class _Moments(NamedTuple):
    mean: Vector
    error: Vector  # The mean's standard error.
    skew: Vector
    size: Vector  # The number of equally weighted values that would be as informative.


@dataclass(frozen=True)
class Uncertainty:
    """The sums that a mean's interval is made from."""

    mean: Vector
    unit: Vector
    totals: Totals
    squared: Totals | None = None  # The same by squared weights, if those differ.
    doubtful: tuple[Totals, Totals] | None = None  # Both, for flagged rows that may be real.
    widening: float = 1.0  # Trimming hides spread, by about the share of weight that it takes.

    def interval(self, level: float) -> tuple[Vector, Vector]:
        below, above = self.margins(level)
        return self.mean - below, self.mean + above

    @np.errstate(all="ignore")  # A column with under two values has no interval.
    def margins(self, level: float, skew: float = UNSEEN_SKEW) -> Margins:
        """Return Student's margins; unless `skew` is 0, widened for that many times the skew."""
        check_probability("level", level)
        squared = self.squared or self.totals
        kept = _moments(self.totals, squared)
        below, above = _margins(kept, level, skew)
        if self.doubtful and skew:
            wider = _moments(self.totals.plus(self.doubtful[0]), squared.plus(self.doubtful[1]))
            low, high = _margins(wider, level, skew)
            shift = wider.mean - kept.mean
            below = np.where(kept.skew < -SKEWED, np.fmax(below, low - shift), below)
            above = np.where(kept.skew > SKEWED, np.fmax(above, high + shift), above)
        unit = self.widening * self.unit
        # Only zeros and ones have a variance of p (1 - p), and they have no unseen tail.
        variance = (kept.error * unit) ** 2 * (kept.size - 1)
        rate = np.isclose(variance, self.mean * (1 - self.mean), rtol=RATE_TOLERANCE, atol=0)
        rate &= (skew > 0) & (variance > 0)
        low, high = _wilson(self.mean, kept.size, level)
        return Margins(np.where(rate, low, below * unit), np.where(rate, high, above * unit))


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


def _margins(moments: _Moments, level: float, allowance: float) -> Margins:
    """Widen Student's interval on the side of the skew, by the first Edgeworth term."""
    z = NormalDist().inv_cdf((1 + level) / 2)
    if np.all(moments.size > MANY_VALUES):
        t = z * (1 + (z**2 + 1) / (4 * moments.size))
    else:
        from scipy.special import stdtrit

        t = stdtrit(moments.size - 1, (1 + level) / 2)
    lean = allowance * moments.skew / np.sqrt(moments.size) * (2 * z**2 + 1) / 6
    return Margins(
        moments.error * (t - np.minimum(lean, 0)), moments.error * (t + np.maximum(lean, 0))
    )


def _wilson(share: Vector, count: Vector, level: float) -> Margins:
    """Return the margins of Wilson's interval for a proportion."""
    z = NormalDist().inv_cdf((1 + level) / 2)
    pull = z**2 / count
    shift = pull * (1 / 2 - share) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Margins(half - shift, half + shift)
