"""Confidence intervals that allow for skew, and for flagged rows that may be a real tail."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Vector, ratio
from stablemean._checks import check_probability
from stablemean._stats.moments import Moments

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


class _Shape(NamedTuple):
    mean: Vector
    error: Vector  # The mean's standard error.
    skew: Vector
    size: Vector  # The number of equally weighted values that would be as informative.


@dataclass(frozen=True)
class Uncertainty:
    """The sums that a mean's interval is made from."""

    mean: Vector
    unit: Vector
    moments: Moments
    doubtful: Moments | None = None  # Of the removed rows and cells that may be a real tail.
    widening: float = 1.0  # Trimming hides spread, by about the share of weight that it takes.

    def of_group(self, group: int) -> "Uncertainty":
        """Return one group's, where the sums are by group."""
        unit = self.unit[group] if self.unit.ndim == 2 else self.unit
        doubtful = self.doubtful and self.doubtful[:, group]
        return Uncertainty(self.mean[group], unit, self.moments[:, group], doubtful)

    def interval(self, level: float) -> tuple[Vector, Vector]:
        below, above = self.margins(level)
        return self.mean - below, self.mean + above

    @np.errstate(all="ignore")  # A column with under two values has no interval.
    def margins(self, level: float, skew: float = UNSEEN_SKEW) -> Margins:
        """Return Student's margins; unless `skew` is 0, widened for that many times the skew."""
        check_probability("level", level)
        kept = _shape(self.moments)
        below, above = _margins(kept, level, skew)
        if self.doubtful and skew:
            wider = _shape(self.moments + self.doubtful)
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


def _shape(moments: Moments) -> _Shape:
    mean, squared = moments.mean(), moments[-1]  # The last weighting is by the squared weights.
    sums = squared.sum, squared.squares, squared.cubes
    first, second, third = (np.divide(own, squared.weight, dtype=np.float64) for own in sums)
    variance = np.maximum(second - 2 * mean * first + mean**2, 0)
    cubes = third - 3 * mean * second + 3 * mean**2 * first - mean**3
    count = np.square(moments.weight[0], dtype=np.float64) / squared.weight
    error = np.where(count > 1 + 1e-6, np.sqrt(variance / (count - 1)), np.nan)
    return _Shape(mean, error, np.nan_to_num(ratio(cubes, variance**1.5)), count)


def _margins(moments: _Shape, level: float, allowance: float) -> Margins:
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
