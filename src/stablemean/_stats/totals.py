"""Estimates that are ratios of totals over independent units, by the delta method.

A mean over rows that come in units is one too: the units' sums over their numbers of rows.
"""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Matrix, Vector, ratio
from stablemean._stats.interval import Shape


class Strata(NamedTuple):
    """Units that lie group by group along the last axis of an array."""

    sizes: Index  # The number of units in each group, which is at least 1.
    counts: Vector | None = None  # How many times each unit occurs, unless it is once.

    def sum(self, values: Matrix) -> Matrix:
        """Sum values over each group's units."""
        counted = values if self.counts is None else values * self.counts
        return np.add.reduceat(counted, self.sizes.cumsum() - self.sizes, axis=-1)

    def spread(self, per_group: Matrix) -> Matrix:
        """Give each unit its group's value, in a new array."""
        return np.repeat(per_group, self.sizes, axis=-1)


class Totals(NamedTuple):
    """Some metrics, one to a row, with a numerator and a denominator for each unit."""

    top: Matrix
    bottom: Matrix

    @np.errstate(all="ignore")
    def residuals(self, strata: Strata) -> Matrix:
        """Return how far each numerator lies from what its group's ratio predicts."""
        ratios = strata.sum(self.top) / strata.sum(self.bottom)
        residuals = strata.spread(np.where(np.isfinite(ratios), -ratios, 0))
        residuals *= self.bottom
        residuals += self.top
        return residuals

    @np.errstate(all="ignore")
    def shape(self, strata: Strata) -> Shape:
        """Return each group's ratios with their errors, a row for each group."""
        weight, residuals = strata.sum(self.bottom), self.residuals(strata)
        mean = np.where(weight != 0, strata.sum(self.top) / weight, np.nan)
        powers = np.abs(self.bottom)
        size = np.square(strata.sum(powers)) / strata.sum(np.square(powers, out=powers))
        second = strata.sum(np.square(residuals, out=powers))
        third = strata.sum(np.multiply(powers, residuals, out=powers))
        error = np.where(size > 1 + 1e-6, np.sqrt(second * size / (size - 1)), np.nan) / np.abs(
            weight
        )
        skew = np.nan_to_num(ratio(third, second**1.5) * np.sqrt(size) * np.sign(weight))
        fields = mean, error, skew, size, size - 1, np.full_like(mean, np.nan)
        return Shape._make(field.T for field in fields)

    @np.errstate(all="ignore")
    def adjusted_by(self, covariate: "Totals", strata: Strata) -> "Totals":
        """Take out what a covariate predicts: CUPED (Deng et al., 2013).

        The covariate is centred on all the groups together, and its coefficient is fitted within
        them. A unit that lacks it is left as it is.
        """
        centre = ratio(strata.sum(covariate.top).sum(), strata.sum(covariate.bottom).sum())
        offsets = covariate.top - centre * covariate.bottom
        within = Totals(offsets, self.bottom).residuals(strata)
        covariance = strata.sum(within * self.residuals(strata)).sum()
        offsets *= -np.nan_to_num(
            ratio(covariance, strata.sum(np.square(within, out=within)).sum())
        )
        offsets += self.top
        return Totals(offsets, self.bottom)


def capped(values: Vector, quantile: float, counts: Vector | None) -> Vector:
    """Lower the values that lie above a quantile of those that are not zero."""
    is_seen = (values != 0) if counts is None else (values != 0) & (counts > 0)
    if not len(seen := values[is_seen]):
        return values
    if counts is None:
        with np.errstate(invalid="ignore"):
            return np.fmin(values, np.quantile(seen, quantile, overwrite_input=True))
    # This is the quantile of the values repeated, which interpolates between two of them.
    order = np.argsort(seen)
    ends = counts[is_seen][order].cumsum()
    rank, part = divmod(quantile * max(ends[-1] - 1, 0), 1)
    low, high = seen[order.take(ends.searchsorted([rank, rank + 1], side="right"), mode="clip")]
    return np.fmin(values, low + part * (high - low))


@np.errstate(all="ignore")
def as_proportions(clustered: Shape, rows: Shape) -> Shape:
    """Give the proportions among clustered means the number of trials that they are worth.

    With no events there is no error to go by, and each unit counts as one trial.
    """
    worth = np.minimum(clustered.mean * (1 - clustered.mean) / clustered.error**2, rows.trials)
    trials = np.where(clustered.error > 0, worth, clustered.size)
    return clustered._replace(trials=np.where(np.isnan(rows.trials), np.nan, trials))
