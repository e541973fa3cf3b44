"""The rows that stay: how well an ellipsoid describes them, and whether a cut lies far from them.

Real tables are often curved, as with x beside its square, or made of clumps, as of species. Their
ends and their smaller clumps break the shape too, and are no errors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stablemean._arrays import Mask, Matrix, middle, ratio
from stablemean._default.tail_test import FEWEST_VALUES
from stablemean._shape.cloud import Spread
from stablemean._shape.series import residual_of, whitener

NEAR, FAR = 4, 10  # The deviations that a group must lie from an elliptical cloud, and any other.
MISFIT = 0.025  # In deviations, beyond chance. Most published tables misfit by several times that.
LEVELS = np.linspace(0.05, 0.95, 19)  # The quantiles that are compared.
ENOUGH_ROWS = 2**11  # With these, chance is below that misfit.
LOPSIDED = 1.5  # Times the most variance that chance would put along one direction.
EDGE, NEARLY_ALL = 0.98, 0.9  # Rows end a column if the second share lie beyond the first.
NO_HUMP = 1 / 3  # Evenly spread values reach 0.28, and a hump just beyond the edge more.
PREDICTED = 2  # Times the usual residual. Rows that miss a fit by less do it no harm.
NOISIER, USUAL = 1.5, 5  # Times the mean size of a residual: of all rows, and of rows like these.
STANDARD_ERRORS = 4  # The pull on a fit that unequal noise does not give by chance.
MANY_ROWS = 20  # Fewer may fail to show that pull.


@dataclass(frozen=True)
class Rest:
    """A sample of the kept rows, with the spread of them all."""

    sample: Matrix
    spread: Spread
    is_tied: Mask
    rng: np.random.Generator
    target: int | None  # A regression's column.

    @cached_property
    def is_elliptical(self) -> bool:
        """Whether the whitened rows spread as they would if each were turned at random.

        That is judged along each column, and along what the others leave of it.
        """
        # Bad rows may have hidden that an even dummy is half one value.
        is_tied = self.is_tied | (np.mean(self.sample == middle(self.sample.T), axis=0) >= 1 / 2)
        if not len(axes := whitener(self.spread, is_tied)):
            return False
        rows = (self.rng.permutation(self.sample)[:ENOUGH_ROWS] - self.spread.mean) @ axes.T
        turned = _lengths(rows) * _normalised(self.rng.standard_normal(rows.shape))
        directions = np.hstack([axes @ self.spread.covariance, axes]).T[np.tile(~is_tied, 2)]
        found = np.quantile(np.sort(_normalised(directions) @ rows.T), LEVELS, axis=1).T
        expected = np.quantile(np.sort([turned, -turned], axis=None), LEVELS)
        misfits = np.sqrt(np.mean(np.square(found - expected), axis=1))
        return bool(misfits.mean() < MISFIT + len(rows) ** -0.5)

    def excludes(self, rows: Matrix, near_too: bool) -> bool:
        """Say whether a cut of these rows stands. If `near_too`, it need not be far."""
        if self.target is not None and self._predicts(rows, self.target):
            return False
        axes = whitener(self.spread, np.zeros_like(self.is_tied)).T
        white, usual = ((z - self.spread.mean) @ axes for z in (rows, self.sample))
        has_no_gap = _continue(_lengths(white), _lengths(usual)).all()
        ends_a_curve = has_no_gap and _is_lopsided(white) and self._ends_a_column(rows)
        if ends_a_curve and not self.is_elliptical:
            return False
        if (distance := _separation(white)) >= FAR:
            return True
        if not (near_too and distance >= NEAR and self.is_elliptical):
            return False
        if self.target is None:
            return _is_lopsided(white)
        has_leverage = _separation(self._features(rows, self.target)) >= NEAR
        return (has_leverage and _is_lopsided(white)) or self._is_pulled_by(rows, self.target)

    def expects_noise_at(self, rows: Matrix) -> bool:
        """The rest's noise grows towards these rows, enough to account for their residuals.

        That is found by regressing the residuals' sizes on the features (Glejser's test).
        """
        if self.target is None:
            return False
        both = np.vstack([self.sample, rows])
        features, n = self._features(both, self.target), len(self.sample)
        design = np.column_stack([np.ones(len(both)), features, _lengths(features)])
        sizes = np.abs((both - self.spread.mean) @ residual_of(self.spread, self.target))
        # A large cut leaves only the quiet rows, so its own count too, unless they pull the fit.
        is_fair = len(rows) >= MANY_ROWS and not self._is_pulled_by(rows, self.target)
        used = slice(None if is_fair else n)
        expected = design @ np.linalg.lstsq(design[used], sizes[used])[0]
        freedom = len(design.T) - 1
        by_chance = (freedom + STANDARD_ERRORS * (2 * freedom) ** 0.5) / n
        is_unequal = expected[used].var() > by_chance * sizes[used].var()
        is_noisier = np.median(expected[n:]) > NOISIER * sizes[used].mean()
        return bool(is_unequal and is_noisier and np.median(sizes[n:] - USUAL * expected[n:]) < 0)

    def _features(self, rows: Matrix, target: int) -> Matrix:
        """Return the other columns, whitened by the rest."""
        others = np.delete(np.arange(len(rows.T)), target)
        return (rows - self.spread.mean)[:, others] @ self.spread.root_of_inverse(others).T

    def _ends_a_column(self, rows: Matrix) -> bool:
        """The rows are just the last ones of some column, as at the end of a curve or a trend."""
        own, usual = (z - np.median(self.sample, axis=0) for z in (rows, self.sample))
        own, usual = (np.hstack([z, -z, np.abs(z)]) for z in (own, usual))
        is_beyond = np.quantile(own, 1 - NEARLY_ALL, axis=0) >= np.quantile(usual, EDGE, axis=0)
        is_feature = np.tile((np.arange(len(rows.T)) != self.target) & ~self.is_tied, 3)
        return bool((is_beyond & is_feature & _continue(own, usual)).any())

    def _predicts(self, rows: Matrix, target: int) -> bool:
        """The rows follow the rest's regression, as good leverage points do."""
        residual, mean = residual_of(self.spread, target), self.spread.mean
        own, usual = (np.mean(np.square((z - mean) @ residual)) for z in (rows, self.sample))
        return bool(own <= PREDICTED**2 * usual)

    def _is_pulled_by(self, rows: Matrix, target: int) -> bool:
        """The rows' gradients do not cancel, as they would if the rows were only noisier."""
        features = self._features(rows, target)
        residuals = (rows - self.spread.mean) @ residual_of(self.spread, target)
        gradients = np.column_stack([features, np.ones(len(rows))]) * residuals[:, None]
        products = gradients.T @ gradients
        expected, error = np.trace(products), 2**0.5 * np.linalg.norm(products)
        return bool(np.square(gradients.sum(axis=0)).sum() > expected + STANDARD_ERRORS * error)


def _separation(white: Matrix) -> float:
    """Return how far the rows lie from the rest, in pooled deviations.

    A tight group is thus further apart than one as loose as the rest, as natural clumps are.
    """
    count, d = white.shape
    variance = min(white.var(axis=0, ddof=1).mean(), 1) if count >= FEWEST_VALUES else 1
    squared = np.median(np.vecdot(white, white)) - variance * d  # Their own spread does not count.
    return float(max(2 * squared / (1 + variance), 0) ** 0.5)


def _continue(values: Matrix, usual: Matrix) -> Mask:
    """Mark the columns whose values start at the edge of the usual ones, with no gap or hump."""
    edge = np.quantile(usual, EDGE, axis=0)
    near, far = np.quantile(values, [0.25, 0.9], axis=0) - edge
    return near < NO_HUMP * far


def _lengths(rows: Matrix) -> Matrix:
    return np.linalg.norm(rows, axis=1, keepdims=True)


def _is_lopsided(white: Matrix) -> bool:
    """The rows lie along few directions. A heavy tail, as of returns, lies along all alike."""
    (count, d), signs = white.shape, _normalised(white)
    variances = np.linalg.eigvalsh(signs.T @ signs)
    chance = (1 + (d / count) ** 0.5) ** 2
    return d == 1 or bool(variances[-1] > LOPSIDED * chance * variances[:-1].mean())


def _normalised(rows: Matrix) -> Matrix:
    return ratio(rows, _lengths(rows))
