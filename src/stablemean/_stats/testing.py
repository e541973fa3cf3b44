"""Tests that concern an experiment as a whole: many comparisons, whole vectors, and its split."""

import numpy as np

from stablemean._arrays import Index, Matrix, Vector


def holm(p_values: Vector) -> Vector:
    """Adjust p-values so that any false finding at all is as rare as the level says (Holm, 1979).

    NaN stands for a test that could not be made, and does not count.
    """
    flat = p_values.ravel()
    order = np.argsort(flat)[: np.count_nonzero(~np.isnan(flat))]
    adjusted = np.full(flat.shape, np.nan)
    adjusted[order] = np.maximum.accumulate(flat[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).reshape(p_values.shape)


def split_p_value(counts: Vector | Index, shares: Vector) -> float:
    """Return the chance of a split as far from the intended shares, by Pearson's test."""
    from scipy.special import chdtrc

    expected = counts.sum() * shares / shares.sum()
    return float(chdtrc(len(counts) - 1, (np.square(counts - expected) / expected).sum()))


def vector_p_value(difference: Vector, errors: list[Vector], residuals: list[Matrix]) -> float:
    """Test whether a difference of mean vectors is longer than chance explains.

    Each arm gives its columns' standard errors, and the residuals of some of its units. The
    statistic is the squared length less its expectation (Chen and Qin, 2010). That is a sum over
    pairs of units, so their inner products give its variance and skew, to which a chi-squared law
    is fitted. This needs no inverse, and holds with more columns than rows.
    """
    from scipy.special import chdtrc, ndtr

    is_known = np.isfinite(difference + sum(errors))
    if not is_known.any() or min(map(len, residuals)) < 3:
        return np.nan
    variances = [float(np.square(own[is_known]).sum()) for own in errors]
    excess = float(np.square(difference[is_known]).sum()) - sum(variances)
    scaled = [
        own[:, is_known] * np.sqrt(variance) / (np.linalg.norm(own[:, is_known]) or 1)
        for own, variance in zip(residuals, variances, strict=True)
    ]
    across = scaled[0] @ scaled[1].T
    products = np.block(
        [[_between_units(scaled[0]), across], [across.T, _between_units(scaled[1])]]
    )
    second, third = np.square(products).sum(), (products @ products * products).sum()
    if not second:
        return float(excess <= 0)
    score = excess / np.sqrt(2 * second)
    if third <= 0:
        return float(ndtr(-score))
    freedom = max(1 / np.square(third / second**1.5), 1)
    return float(chdtrc(freedom, max(freedom + score * np.sqrt(2 * freedom), 0)))


def _between_units(residuals: Matrix) -> Matrix:
    """Return the inner products of different units, less what centring them put there."""
    count, products = len(residuals), residuals @ residuals.T
    np.fill_diagonal(products, 0)
    each = products.sum(axis=1) / (count - 2)
    products += each.sum() / (count - 1) - each - each[:, None]
    np.fill_diagonal(products, 0)
    return products
