"""Find the large stable subset that Theorems 1.4, 1.7 and 1.8 promise."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from stablemean._arrays import Mask, Matrix, Vector
from stablemean._backends import ArrayRows
from stablemean._checks import (
    Seed,
    check_choice,
    check_count,
    check_positive,
    check_share,
    generator,
)
from stablemean._errors import InputError
from stablemean._linalg import eigen
from stablemean.methods import _buckets as buckets
from stablemean.methods._descent import descend
from stablemean.methods._scores import Scores
from stablemean.theory._stability import Stability, as_sample, stability, standardize


@dataclass(frozen=True, eq=False)
class StableSubset:
    """A subset of at least a share 1 - 2 eps of the rows.

    Attributes
    ----------
    rows : numpy.ndarray
        One bool per row, true for the subset.
    weights : numpy.ndarray
        The distribution that was rounded. No weight exceeds 1 / ((1 - eps) n).
    stability : Stability
        The subset's own stability at eps. Its witness indexes the subset's rows.
    """

    rows: Mask
    weights: Vector
    stability: Stability


def stable_subset(
    X: ArrayLike,
    *,
    contamination: float,
    mean: ArrayLike | None = None,
    sigma: float = 1.0,
    rounding: Literal["largest", "random"] = "largest",
    rng: Seed = None,
) -> StableSubset:
    """Find weights with small second moments about `mean`, and round them to a subset.

    Parameters
    ----------
    X : array_like
        The sample. For Theorem 1.7, pass its `bucket_means`, and scale `sigma` by sqrt(k / n).
    contamination : float
        The share eps that the weights may drop, up to 1/3.
    mean : array_like, optional
        The population's mean. By default, the sample's.
    sigma : float
        The population's largest deviation.
    rounding : {"largest", "random"}
        "largest" keeps the rows of largest weight (Lemma D.2, for Theorems 1.4 and 1.7).
        "random" keeps each row with a chance in proportion to its weight (Lemma E.2, for
        Theorem 1.8).
    rng : int or numpy.random.Generator, optional
        A seed or generator for the random rounding.

    Returns
    -------
    StableSubset

    Examples
    --------
    >>> from stablemean import datasets, theory
    >>> X = datasets.heavy_tailed(1000, 5).X
    >>> print(theory.stable_subset(X, contamination=0.1).rows.sum())
    800
    """
    check_positive("contamination", contamination)
    check_share("contamination", contamination, below=np.nextafter(1 / 3, 1))
    check_choice("rounding", rounding, ("largest", "random"))
    Z = standardize(X, mean, sigma)
    n = len(Z)

    def examine(weights: Vector) -> Scores:
        moments = (Z.T * weights) @ Z / weights.sum()
        values, axes = eigen.Solver().leading(moments.__rmatmul__, len(moments), 1)
        return Scores(np.square(Z @ axes[0]), float(values[0]))

    weights = descend(examine, np.ones(n), (1 - contamination) * n)
    size = n - int(2 * contamination * n + 1e-9)
    rows = np.zeros(n, dtype=bool)
    if rounding == "largest":
        # Many weights tie at the cap. Breaking ties by position treats those rows alike.
        rows[np.argsort(-weights, kind="stable")[:size]] = True
    draws = generator(rng)
    while (
        rows.sum() < size
    ):  # Lemma E.2 succeeds with constant probability, so it may need redraws.
        rows = draws.random(n) < weights
    found = stability(Z[rows], contamination=contamination, mean=0.0)
    return StableSubset(rows, weights / weights.sum(), found)


def bucket_means(X: ArrayLike, count: int, *, rng: Seed = None) -> Matrix:
    """Deal the rows at random into `count` buckets, and return their means (Theorem 1.7).

    Parameters
    ----------
    X : array_like
        The sample, with finite cells.
    count : int
        The number of buckets.
    rng : int or numpy.random.Generator, optional
        A seed or generator.

    Returns
    -------
    numpy.ndarray
        One row for each bucket.

    Examples
    --------
    >>> from stablemean import datasets, theory
    >>> X = datasets.heavy_tailed(1000, 5).X
    >>> theory.bucket_means(X, count=10).shape
    (10, 5)
    """
    check_count("count", count)
    values = as_sample(X)
    if count > len(values):
        raise InputError(f"count must be at most the {len(values):,} rows, got {count:,}.")
    return buckets.bucket_means(ArrayRows(values), count, generator(rng))[0]
