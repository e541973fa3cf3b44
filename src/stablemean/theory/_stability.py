"""Stability of a sample (Def. 1.2).

A set is (eps, delta)-stable about mu and sigma^2 if every subset of a share 1 - eps or more has its
mean within sigma * delta of mu, and second moments about mu within sigma^2 delta^2 / eps of
sigma^2 I. By definition, delta is at least eps. Finding the least delta means trying every subset,
so it is bracketed instead.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._checks import check_number, check_positive, check_share
from stablemean._errors import InputError

STARTS = 6  # Directions of each kind from which the search for a bad subset starts.
MOST_SWAPS = 20  # The search usually settles within five.
MOST_COLUMNS = 2000  # Each swap decomposes a d x d matrix.


@dataclass(frozen=True, eq=False)
class Stability:
    """Bounds on the least delta for which a sample is stable.

    Attributes
    ----------
    lower : float
        No smaller delta will do, as `witness` shows.
    upper : float
        This delta is certain to do.
    witness : numpy.ndarray
        One bool per row: a large subset that needs a delta of `lower`.
    """

    lower: float
    upper: float
    witness: Mask


def stability(
    X: ArrayLike, *, contamination: float, mean: ArrayLike | None = None, sigma: float = 1.0
) -> Stability:
    """Bracket the least delta for which `X` is stable about `mean` (by default, its own).

    Parameters
    ----------
    X : array_like
        The sample, with finite cells.
    contamination : float
        The share eps that a subset may lack.
    mean : array_like, optional
        The population's mean.
    sigma : float
        The population's largest deviation.

    Returns
    -------
    Stability

    Examples
    --------
    >>> from stablemean import datasets, theory
    >>> X = datasets.heavy_tailed(1000, 5).X
    >>> found = theory.stability(X, contamination=0.1)
    >>> print(f"{found.lower:.2f} to {found.upper:.2f}")
    0.27 to 0.42
    """
    check_positive("contamination", contamination)
    check_share("contamination", contamination)
    Z = standardize(X, mean, sigma)
    removable = int(contamination * len(Z) + 1e-9)
    lower, witness = _worst_subset(Z, removable, contamination)
    return Stability(lower, max(_certify(Z, removable, contamination), lower), witness)


def stability_from_covariance(*, delta: float, contamination: float, target: float) -> float:
    """Claim D.1, corrected: the delta at which a set is stable for the share `target`.

    The whole set has its mean within delta, and its second moments within delta^2 / contamination.

    Parameters
    ----------
    delta : float
        The bound that is assumed.
    contamination : float
        The share for which it is assumed.
    target : float
        The share for which stability is wanted.

    Returns
    -------
    float

    Examples
    --------
    >>> from stablemean.theory import stability_from_covariance
    >>> round(stability_from_covariance(delta=0.2, contamination=0.1, target=0.05), 3)
    0.471
    """
    check_positive("contamination", contamination)
    check_number("delta", delta)
    check_share("target", target)
    return delta + sqrt(target * (1 + delta**2 / contamination) / (1 - target))


def stability_from_moments(*, delta: float) -> float:
    """Claim E.1: a set is (eps, 7 delta)-stable, given three bounds with delta >= eps.

    Its mean is within delta, its second moments are at most 1 + delta^2 / eps, and those of every
    large subset are at least 1 - delta^2 / eps.

    Parameters
    ----------
    delta : float
        The bound that is assumed.

    Returns
    -------
    float

    Examples
    --------
    >>> from stablemean.theory import stability_from_moments
    >>> round(stability_from_moments(delta=0.2), 3)
    1.4
    """
    check_number("delta", delta)
    return 7 * delta


def as_sample(X: ArrayLike) -> Matrix:
    """Check that `X` is a complete table of real numbers."""
    values = np.asarray(X)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or not values.size:
        raise InputError(
            f"X must be rows of real numbers, got {values.dtype} of shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise InputError("X must be finite: the theory has no missing or infinite cells.")
    return values.astype(np.float64).reshape(len(values), -1)


def standardize(X: ArrayLike, mean: ArrayLike | None, sigma: float) -> Matrix:
    """Return (X - mean) / sigma."""
    check_positive("sigma", sigma)
    values = as_sample(X)
    if values.shape[1] > MOST_COLUMNS:
        raise InputError(f"X has {values.shape[1]:,} columns, and the limit is {MOST_COLUMNS:,}.")
    centre = values.mean(axis=0) if mean is None else np.asarray(mean, dtype=np.float64)
    if centre.shape not in ((), values.shape[1:]) or not np.isfinite(centre).all():
        raise InputError(
            f"mean must be {values.shape[1]} finite numbers, got shape {centre.shape}."
        )
    return (values - centre) / sigma


def _delta(shift: float, highest: float, lowest: float, contamination: float) -> float:
    """Return the least delta that allows this error of the mean and these extreme eigenvalues."""
    spread = max(highest - 1, 1 - lowest, 0)
    return float(max(contamination, shift, sqrt(contamination * spread)))


def _certify(Z: Matrix, k: int, contamination: float) -> float:
    """Bound delta over all ways to remove k rows, by the arguments of Claims D.1 and E.1."""
    n, mean = len(Z), Z.mean(axis=0)
    values = np.linalg.eigvalsh(Z.T @ Z)
    norms = np.square(Z).sum(axis=1)
    # In any direction, the removed rows' squares are bounded by the largest norms, by
    # Cauchy-Schwarz with the fourth moment, and by the whole.
    fourth = np.linalg.eigvalsh((Z.T * norms) @ Z)[-1]
    taken = min(np.sort(norms)[n - k :].sum(), sqrt(k * fourth), values[-1])
    lowest = max(values[0] - taken, 0) / n

    variance = np.linalg.eigvalsh((Z - mean).T @ (Z - mean))[-1] / n
    by_variance = np.linalg.norm(mean) + sqrt(max(variance, 0) * k / (n - k))
    by_removed = (n * np.linalg.norm(mean) + sqrt(k * taken)) / (n - k)
    return _delta(float(min(by_variance, by_removed)), values[-1] / (n - k), lowest, contamination)


def _worst_subset(Z: Matrix, k: int, contamination: float) -> tuple[float, Mask]:
    """Search for the subset that needs the largest delta.

    For a fixed direction the worst rows to remove are plain to see, and so is the worst direction
    for a fixed subset. The search alternates, once for each condition of the definition.
    """
    n, moments, total = len(Z), Z.T @ Z, Z.sum(axis=0)
    vectors = np.linalg.eigh(moments)[1].T
    longest = Z[np.argsort(-np.square(Z).sum(axis=1))[:STARTS]]
    leading = np.vstack([vectors[::-1][:STARTS], longest, total])
    searches = [
        *((0, v) for v in np.vstack([leading, -leading])),
        *((1, v) for v in leading),
        *((2, v) for v in np.vstack([vectors[:STARTS], longest])),
    ]
    best, gone = -1.0, np.empty(0, dtype=np.intp)
    for condition, direction in searches:
        removed: Index | None = None
        for _ in range(MOST_SWAPS):
            along: Vector = Z @ direction
            keys = (along, along**2, -(along**2))[condition]
            before, removed = removed, np.sort(np.argpartition(keys, k)[:k])
            if before is not None and np.array_equal(before, removed):
                break
            mean = (total - Z[removed].sum(axis=0)) / (n - k)
            values, axes = np.linalg.eigh((moments - Z[removed].T @ Z[removed]) / (n - k))
            direction = (mean, axes[:, -1], axes[:, 0])[condition]
            delta = _delta(float(np.linalg.norm(mean)), values[-1], values[0], contamination)
            if delta > best:
                best, gone = delta, removed.astype(np.intp)
    return best, ~np.isin(np.arange(n), gone)
