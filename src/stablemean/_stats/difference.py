"""The difference of two independent estimates: its intervals and its test, which always agree."""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Vector, ratio
from stablemean._stats.interval import Margins, Shape, critical_value, wilson

SCORE_SHARE = 3 / 4  # A score interval overshoots Edgeworth's (2 z^2 + 1) / 6 with its z^2 / 2.
LARGEST_SCORE = 40  # A normal tail beyond this is below the least float.
HALVINGS = 32  # These find a score below that to eight decimals.


class Contrast(NamedTuple):
    """An estimate less a baseline. The relative figures are shares of the baseline's size."""

    difference: Vector
    low: Vector
    high: Vector
    relative: Vector
    relative_low: Vector
    relative_high: Vector
    p_value: Vector


class _Test(NamedTuple):
    own: Margins
    base: Margins
    statistic: Vector  # The critical value at which the interval would just touch 0.


@np.errstate(all="ignore")  # An arm may have under two values, and a plain mean may be infinite.
def contrast(own: Shape, base: Shape, level: float) -> Contrast:
    """Compare estimates by Welch's test with an allowance for skew, or proportions by scores."""
    from scipy.special import stdtr

    freedom = _welch_freedom(own, base)
    critical, difference = critical_value(freedom, level), own.mean - base.mean
    test, is_rate = _of_means(own, base, critical), (own.trials > 0) & (base.trials > 0)
    if is_rate.any():
        scores = _of_proportions(own, base, critical)
        test = _Test(
            Margins(*np.where(is_rate, scores.own, test.own)),
            Margins(*np.where(is_rate, scores.base, test.base)),
            np.where(is_rate, scores.statistic, test.statistic),
        )
    below, above = _added(test.own, test.base)
    p_value = 2 * stdtr(freedom, -np.where(difference == 0, 0 * below, test.statistic))
    return Contrast(
        difference,
        difference - below,
        difference + above,
        np.where(base.mean != 0, difference / np.abs(base.mean), np.nan),
        *_relative_limits(own.mean, base.mean, test.own, test.base),
        p_value,
    )


def _added(own: Margins, base: Margins) -> Margins:
    """Return the margins of a difference. Those on each side add as errors do."""
    return Margins(np.hypot(own.below, base.above), np.hypot(own.above, base.below))


def _welch_freedom(own: Shape, base: Shape) -> Vector:
    share = np.square(own.error / np.hypot(own.error, base.error))
    share = np.where(np.isnan(share), 1 / 2, share)
    freedom = 1 / (share**2 / own.freedom + (1 - share) ** 2 / base.freedom)
    return np.where(np.isnan(freedom), np.inf, freedom)


def _of_means(own: Shape, base: Shape, critical: Vector) -> _Test:
    """Give Student's margins, and the smaller arm a longer one on the side of the skew.

    In skewed data the variance grows with the mean, so a small arm that lacks the rare large values
    looks both low and certain. Its variance is taken at the limit, as in a score interval, with a
    slope from both arms. For arms of one size that cancels, and this is Welch's test.
    """
    error, difference = np.hypot(own.error, base.error), own.mean - base.mean
    deviations = [arm.error * np.sqrt(arm.size) for arm in (own, base)]
    share = np.square(own.error * own.size / np.hypot(own.error * own.size, base.error * base.size))
    slope = share * own.skew * deviations[0] + (1 - share) * base.skew * deviations[1]
    # How much the variance of the difference grows for each unit that the difference does.
    growth = SCORE_SHARE * np.nan_to_num(slope) * (1 / own.size - 1 / base.size)
    half = critical * np.abs(growth) / 2
    margin = critical * (half + np.hypot(half, error))
    extra = critical * np.sqrt(np.abs(growth)) * np.sqrt(margin)

    def margins(arm: Shape, other: Shape) -> Margins:
        usual, more = critical * arm.error, extra * (arm.size < other.size)
        return Margins(np.hypot(usual, more * (slope < 0)), np.hypot(usual, more * (slope > 0)))

    at_zero = np.sqrt(np.maximum(-growth * np.sign(difference), 0)) * np.sqrt(np.abs(difference))
    statistic = np.abs(difference) / np.hypot(error, at_zero)
    return _Test(margins(own, base), margins(base, own), statistic)


def _of_proportions(own: Shape, base: Shape, critical: Vector) -> _Test:
    """Give Wilson's margins, which add up to Newcombe's interval.

    One or two events in a small arm would be significant too often, so on that side the critical
    value rises by the skew of the difference (Cornish and Fisher).
    """
    pooled = (own.mean * own.trials + base.mean * base.trials) / (own.trials + base.trials)
    pooled = pooled.clip(0, 1)  # A covariate can move a proportion past its ends.
    spread = np.sqrt(pooled * (1 - pooled) * (1 / own.trials + 1 / base.trials))
    skew = ratio((1 - 2 * pooled) * (1 / own.trials - 1 / base.trials), spread)

    def margins(score: Vector) -> tuple[Margins, Margins]:
        rise = np.maximum(score**2 - 1, 0) / 6
        lower, upper = score + np.maximum(skew, 0) * rise, score + np.maximum(-skew, 0) * rise
        return (
            Margins(wilson(own, lower).below, wilson(own, upper).above),
            Margins(wilson(base, upper).below, wilson(base, lower).above),
        )

    difference, statistic = own.mean - base.mean, np.zeros(own.mean.shape)
    for step in LARGEST_SCORE / 2 ** np.arange(1, HALVINGS + 1):
        below, above = _added(*margins(statistic + step))
        statistic += step * ((difference > below) | (-difference > above))
    return _Test(*margins(critical), statistic)


def _relative_limits(
    own: Vector, base: Vector, own_margins: Margins, base_margins: Margins
) -> tuple[Vector, Vector]:
    """Return Fieller's limits: the ratios r at which the interval of own - r base touches 0.

    They are NaN where the baseline's own interval reaches 0, since no ratio is then ruled out.
    """
    size, is_negative = np.abs(base), base < 0
    inward, outward = np.where(is_negative, base_margins[::-1], base_margins) / size
    quotient = own / size

    def upper_limit(quotient: Vector, margin: Vector) -> Vector:
        # A positive limit is reached as the baseline shrinks, and a negative one as it grows.
        square = np.square(np.where(quotient + margin > 0, inward, outward))
        root = np.sqrt(quotient**2 * square + margin**2 * (1 - square))
        limit = np.where(
            quotient < 0,
            (quotient**2 - margin**2) / (quotient - root),
            (quotient + root) / (1 - square),
        )
        return np.where(inward < 1, limit, np.nan)

    low = -upper_limit(-quotient, own_margins.below / size)
    high = upper_limit(quotient, own_margins.above / size)
    return low - np.sign(base), high - np.sign(base)
