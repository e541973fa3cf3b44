"""Heavy-tailed samples and the usual corruptions, with the truth that an experiment needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stablemean._arrays import Mask, Matrix, Vector
from stablemean._checks import (
    Seed,
    check_choice,
    check_count,
    check_number,
    check_positive,
    check_probability,
    check_share,
    generator,
)
from stablemean._errors import InputError

__all__ = ["Sample", "corrupt", "heavy_tailed", "spiked"]

CLUSTER_SPREAD = 0.1  # A cluster is this much tighter than the clean rows.
SCATTER_SPREAD = 10


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows drawn from a population whose covariance is the identity.

    Attributes
    ----------
    X : numpy.ndarray
        The rows.
    mean : numpy.ndarray
        The population's mean.
    bad : numpy.ndarray
        One bool per row, true where it was replaced.
    """

    X: Matrix
    mean: Vector
    bad: Mask


def heavy_tailed(
    n: int, d: int, distribution: str = "student", *, tail: float = 3.0, rng: Seed = None
) -> Sample:
    """Draw n clean rows with mean 0 and identity covariance.

    Parameters
    ----------
    n : int
        The number of rows.
    d : int
        The number of columns.
    distribution : str
        "student" (multivariate t: whole rows are large together), "pareto" or "lognormal"
        (skewed, independent columns), or "gaussian".
    tail : float
        For "student" and "pareto", the order from which moments are infinite. Above 2.
    rng : int or numpy.random.Generator, optional
        A seed or generator. Without one, every call gives the same rows.

    Returns
    -------
    Sample

    Examples
    --------
    >>> from stablemean.datasets import heavy_tailed
    >>> heavy_tailed(1000, 5, "pareto").X.shape
    (1000, 5)
    """
    check_count("n", n)
    check_count("d", d)
    check_number("tail", tail, least=np.nextafter(2, 3))
    draw = generator(rng)
    laws: dict[str, Callable[[], Matrix]] = {
        "student": lambda: (
            draw.standard_normal((n, d)) * np.sqrt((tail - 2) / draw.chisquare(tail, (n, 1)))
        ),
        "pareto": lambda: (draw.pareto(tail, (n, d)) * (tail - 1) - 1) * np.sqrt(1 - 2 / tail),
        "lognormal": lambda: (draw.lognormal(size=(n, d)) / np.sqrt(np.e) - 1) / np.sqrt(np.e - 1),
        "gaussian": lambda: draw.standard_normal((n, d)),
    }
    check_choice("distribution", distribution, laws)
    return Sample(laws[distribution](), np.zeros(d), np.zeros(n, dtype=bool))


def spiked(n: int, d: int, *, failure_probability: float, rng: Seed = None) -> Sample:
    """Draw clean rows on which the plain mean does worst, at this failure probability.

    Half of the variance is Gaussian. The other half lies in spikes that hit about three samples in
    1 / `failure_probability`, each in one cell.

    Parameters
    ----------
    n : int
        The number of rows.
    d : int
        The number of columns.
    failure_probability : float
        The chance at which the error is to be largest.
    rng : int or numpy.random.Generator, optional
        A seed or generator.

    Returns
    -------
    Sample

    Examples
    --------
    >>> from stablemean.datasets import spiked
    >>> spiked(1000, 5, failure_probability=0.01).X.shape
    (1000, 5)
    """
    check_probability("failure_probability", failure_probability)
    draw = generator(rng)
    sample = heavy_tailed(n, d, "gaussian", rng=draw)
    chance = min(3 * failure_probability / n, 1)
    hit = np.flatnonzero(draw.random(n) < chance)
    X = sample.X / np.sqrt(2)
    X[hit, draw.integers(d, size=len(hit))] += (
        draw.choice([-1, 1], len(hit)) * (d / 2 / chance) ** 0.5
    )
    return Sample(X, sample.mean, sample.bad)


def corrupt(
    sample: Sample,
    share: float,
    pattern: str = "cluster",
    *,
    distance: float | None = None,
    directions: int = 1,
    rng: Seed = None,
) -> Sample:
    """Replace a share of the rows, and return a new sample.

    Parameters
    ----------
    sample : Sample
        The rows to corrupt. They are not changed.
    share : float
        The share to replace, below 0.5.
    pattern : str
        What the bad rows are. "cluster": a tight group at `distance`. "point": copies of one
        row there. "shift": the old rows, moved by it. "scatter": the same, ten times as spread
        out. "ladder": moved by distance * 2^i, for i up to 19 in turn. "fold": the rows lowest
        along the direction, moved to `distance` along it (the strong contamination of Def.
        1.1). "nudge": one deviation above the mean in every column.
    distance : float, optional
        By default sqrt(d), the length of a clean row, and at least 8.
    directions : int
        The bad rows are dealt among this many random orthogonal directions.
    rng : int or numpy.random.Generator, optional
        A seed or generator.

    Returns
    -------
    Sample

    Examples
    --------
    >>> from stablemean.datasets import corrupt, heavy_tailed
    >>> print(corrupt(heavy_tailed(1000, 5), 0.1).bad.sum())
    100
    """
    n, d = sample.X.shape
    check_share("share", share)
    check_count("directions", directions)
    if directions > d:
        raise InputError(f"directions must be at most the {d} columns, got {directions}.")
    distance = max(d**0.5, 8) if distance is None else distance
    check_positive("distance", distance)
    # A stream of its own, or the same seed would tie the directions to the sample's first rows.
    draw = generator(rng).spawn(1)[0]
    axes = np.linalg.qr(draw.standard_normal((d, directions)))[0].T
    order = np.argsort(sample.X @ axes[0]) if pattern == "fold" else draw.permutation(n)
    chosen = order[: int(share * n + 1e-9)]
    turn = np.arange(len(chosen))
    old, unit = sample.X[chosen] - sample.mean, axes[turn % directions]
    patterns: dict[str, Callable[[], Matrix]] = {
        "cluster": lambda: CLUSTER_SPREAD * old + distance * unit,
        "point": lambda: distance * unit,
        "shift": lambda: old + distance * unit,
        "scatter": lambda: SCATTER_SPREAD * old + distance * unit,
        "ladder": lambda: old + distance * 2.0 ** (turn[:, None] % 20) * unit,
        "fold": lambda: old + np.outer(distance - old @ axes[0], axes[0]),
        "nudge": lambda: sample.X.mean(axis=0) + sample.X.std(axis=0) - sample.mean,
    }
    check_choice("pattern", pattern, patterns)
    X, bad = sample.X.copy(), sample.bad.copy()
    X[chosen], bad[chosen] = sample.mean + patterns[pattern](), True
    return Sample(X, sample.mean, bad)
