"""Confidence intervals that allow for skew, and for removed values that may be a real tail."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Mask, Vector, ratio
from stablemean._checks import check_probability
from stablemean._stats.moments import Moments

SKEWED = 1  # Removed values may continue a tail only in a column whose kept values are this skewed.
# A sample lacks the rarest values, so it understates its population's skew: about this many times
# for a few hundred medical bills.
UNSEEN_SKEW = 3.5

MANY_VALUES = 1e5  # From here one term gives t to nine digits, and spares importing SciPy.
RATE_TOLERANCE = 1e-5  # Allows for sums in float32.


class Margins(NamedTuple):
    """How far an interval reaches below and above an estimate."""

    below: Vector
    above: Vector


class Shape(NamedTuple):
    """How some estimates would vary from sample to sample, in the data's units."""

    mean: Vector
    error: Vector  # The standard error.
    skew: Vector  # Of one value.
    size: Vector  # The number of independent, equally weighted values that would be as informative.
    freedom: Vector  # The degrees of freedom of the error.
    trials: Vector  # For a proportion, the size of a binomial sample with this error. Else NaN.

    @classmethod
    def side_by_side(cls, parts: Sequence["Shape"]) -> "Shape":
        return cls._make(map(np.hstack, zip(*parts, strict=True)))

    def are_rates(self) -> Mask:
        """Mark the columns that are proportions, where there is a row for each group."""
        return np.asarray((self.trials > 0).any(axis=0))

    def take(self, index: Any) -> "Shape":
        return Shape._make(field[index] for field in self)

    def where(self, chosen: Mask, other: "Shape") -> "Shape":
        """Return these figures where they are chosen, and the other's elsewhere."""
        return Shape._make(np.where(chosen, *pair) for pair in zip(self, other, strict=True))


class Shapes(NamedTuple):
    """The shape of what was kept, and with the removed values that may be a real tail."""

    kept: Shape
    with_tail: Shape  # The same as `kept` where there are none.
    is_likely: Mask  # Whether they are so few and near that clean skewed data often loses as many.

    @classmethod
    def of(cls, kept: Shape, with_doubtful: Shape | None, is_likely: Mask | bool) -> "Shapes":
        """Believe in a tail only on the long side of a skewed column."""
        is_likely = np.broadcast_to(is_likely, kept.mean.shape)
        if with_doubtful is None:
            return cls(kept, kept, is_likely)
        lean = kept.skew * np.sign(with_doubtful.mean - kept.mean)
        return cls(kept, with_doubtful.where(lean > SKEWED, kept), is_likely)

    def take(self, index: Any) -> "Shapes":
        return Shapes(self.kept.take(index), self.with_tail.take(index), self.is_likely[index])

    @np.errstate(invalid="ignore")
    def tail_matters(self) -> Mask:
        """Mark the means that the possible tail would move by over a standard error."""
        return np.abs(self.with_tail.mean - self.kept.mean) > self.kept.error


class Sums(NamedTuple):
    """The sums over independent rows that the shapes of means are made from."""

    unit: Vector
    moments: Moments  # By the weights, and last by their squares unless they are counts.
    doubtful: Moments | None = None  # Of the removed rows and cells that may be a real tail.
    is_likely: Mask | bool = False
    widening: float = 1.0  # Trimming hides spread, by about the share of weight that it takes.

    def shapes(self, mean: Vector) -> Shapes:
        kept = _shape(self.moments, mean, self.unit, self.widening)
        if not self.doubtful:
            return Shapes.of(kept, None, False)
        more = self.moments + self.doubtful
        moved = mean + (more.mean() - self.moments.mean()) * self.unit
        return Shapes.of(kept, _shape(more, moved, self.unit, self.widening), self.is_likely)


@dataclass(frozen=True)
class Uncertainty:
    """Means, and what their intervals are made from. With groups, each has a row."""

    mean: Vector
    source: Sums | Shapes

    @classmethod
    def of(cls, shapes: Shapes) -> "Uncertainty":
        return cls(shapes.kept.mean, shapes)

    @cached_property
    def shapes(self) -> Shapes:
        return self.source if isinstance(self.source, Shapes) else self.source.shapes(self.mean)

    def of_group(self, group: int) -> "Uncertainty":
        return Uncertainty(self.mean[group], self.shapes.take(group))

    def interval(self, level: float) -> tuple[Vector, Vector]:
        """Return the limits, which on its side also cover a likely tail."""
        kept, with_tail, is_likely = self.shapes
        low, high = limits(kept, level)
        if with_tail is kept or not is_likely.any():
            return low, high
        tail_low, tail_high = limits(with_tail, level, unseen=1)
        low = np.where(is_likely & (with_tail.mean < kept.mean), np.fmin(low, tail_low), low)
        high = np.where(is_likely & (with_tail.mean > kept.mean), np.fmax(high, tail_high), high)
        return low, high

    def has_tail(self, is_likely: bool) -> Mask:
        """Mark the means with a tail that matters: a likely one, or one for a second interval."""
        if isinstance(self.source, Sums) and not self.source.doubtful:
            return np.zeros(self.mean.shape, dtype=bool)
        return self.shapes.tail_matters() & (self.shapes.is_likely == is_likely)

    def tail_interval(self, level: float) -> tuple[Vector, Vector]:
        """Return the limits with such a tail counted, and NaN where there is none."""
        low, high = limits(self.shapes.with_tail, level, unseen=1)
        is_given = self.has_tail(is_likely=False)
        return np.where(is_given, low, np.nan), np.where(is_given, high, np.nan)


@np.errstate(all="ignore")  # A column with under two values has no interval.
def _shape(moments: Moments, mean: Vector, unit: Vector, widening: float) -> Shape:
    own, squared = moments.mean(), moments[-1]
    sums = squared.sum, squared.squares, squared.cubes
    first, second, third = (np.divide(each, squared.weight, dtype=np.float64) for each in sums)
    variance = np.maximum(second - 2 * own * first + own**2, 0)
    cubes = third - 3 * own * second + 3 * own**2 * first - own**3
    size = np.square(moments.weight[0], dtype=np.float64) / squared.weight
    size = np.broadcast_to(size, mean.shape)
    error = np.where(size > 1 + 1e-6, np.sqrt(variance / (size - 1)), np.nan) * widening * unit
    skew = np.nan_to_num(ratio(cubes, variance**1.5))
    is_rate = _are_rates(mean, (moments.squares[0] / moments.weight[0] - own**2) * unit**2)
    freedom, trials = np.where(is_rate, np.inf, size - 1), np.where(is_rate, size, np.nan)
    return Shape(mean, error, skew, size, freedom, trials)


def _are_rates(mean: Vector, variance: Vector) -> Mask:
    """Mark the columns that hold only 0 and 1, in every group: only they vary by p (1 - p)."""
    fits = np.isclose(variance, mean * (1 - mean), rtol=RATE_TOLERANCE, atol=1e-12)
    return np.asarray(np.atleast_2d(fits | np.isnan(mean)).all(axis=0))


@np.errstate(all="ignore")
def limits(shape: Shape, level: float, unseen: float = UNSEEN_SKEW) -> tuple[Vector, Vector]:
    """Return Wilson's interval for a proportion, and else Student's, stretched for the skew."""
    t, z = critical_value(shape.freedom, level), NormalDist().inv_cdf((1 + level) / 2)
    lean = unseen * shape.skew / np.sqrt(shape.size) * (2 * z**2 + 1) / 6  # By Edgeworth.
    stretched = shape.error * (t - np.minimum(lean, 0)), shape.error * (t + np.maximum(lean, 0))
    below, above = np.where(np.isnan(shape.trials), stretched, wilson(shape, t))
    return shape.mean - below, shape.mean + above


def critical_value(freedom: Vector, level: float) -> Vector:
    """Return Student's two-sided critical value."""
    check_probability("level", level)
    if np.all(freedom > MANY_VALUES):
        z = NormalDist().inv_cdf((1 + level) / 2)
        return z * (1 + (z**2 + 1) / (4 * freedom))
    from scipy.special import stdtrit

    return stdtrit(freedom, (1 + level) / 2)


def wilson(shape: Shape, critical: Vector) -> Margins:
    """Return the margins of Wilson's score interval for a proportion."""
    share, pull = shape.mean.clip(0, 1), critical**2 / shape.trials
    shift = pull * (1 / 2 - share) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Margins(np.minimum(half - shift, share), np.minimum(half + shift, 1 - share))
