"""Bounds on the distance from a weighted mean to the mean of the clean sample.

Each assumes that at most a share `contamination` of the rows was replaced, and that the clean
*sample* has deviation at most `sigma` in every direction. Weights run from 0 to 1/n; `removed` is
the mass that they lack, and `variance` the top eigenvalue of their normalised covariance.

All follow from one fact: a share p of a distribution has its mean within sd * sqrt((1 - p) / p) of
the mean of the whole.
"""

from dataclasses import dataclass
from math import inf, sqrt

from stablemean._checks import check_number, check_share


@dataclass(frozen=True)
class Certificate:
    """A bound on the Euclidean distance from an estimate to the clean sample's mean.

    Attributes
    ----------
    bound : float
        The distance. It is infinite if the run proves nothing.
    kind : str
        Which bound applies, "safe steps", "any weights" or "stability"; or "refuted".
    conditions : tuple[str, ...]
        What must be true for the bound to hold.
    """

    bound: float
    kind: str
    conditions: tuple[str, ...]

    def __str__(self) -> str:
        head = f"The mean is within {self.bound:.4g} of the clean sample's ({self.kind}), if:"
        return "\n- ".join([head, *self.conditions])


def any_weights_bound(
    *, contamination: float, removed: float, variance: float, sigma: float
) -> float:
    """Bound the error of any weights at all.

    Parameters
    ----------
    contamination : float
        The share eps of bad rows.
    removed : float
        The share of the weight that was removed.
    variance : float
        The top eigenvalue of the weighted covariance.
    sigma : float
        The good rows' largest deviation.

    Returns
    -------
    float

    Examples
    --------
    >>> from stablemean.theory import any_weights_bound
    >>> round(any_weights_bound(contamination=0.1, removed=0.1, variance=2, sigma=1), 3)
    1.0
    """
    _check(contamination, removed, variance, sigma)
    return _bound(contamination + removed, contamination, variance, sigma)


def safe_steps_bound(
    *, contamination: float, removed: float, variance: float, sigma: float
) -> float:
    """Bound the error of weights that lost no more good mass than bad: the lecture's invariant (6).

    This does not hold for Theorem A.3's weights, nor after a cut of the default method.

    Parameters
    ----------
    contamination : float
        The share eps of bad rows.
    removed : float
        The share of the weight that was removed.
    variance : float
        The top eigenvalue of the weighted covariance.
    sigma : float
        The good rows' largest deviation.

    Returns
    -------
    float

    Examples
    --------
    >>> from stablemean.theory import safe_steps_bound
    >>> round(safe_steps_bound(contamination=0.1, removed=0.1, variance=2, sigma=1), 3)
    0.763
    """
    _check(contamination, removed, variance, sigma)
    bad = max(contamination - removed / 2, 0)
    return _bound(contamination + removed / 2, bad, variance, sigma)


def stable_bound(
    *,
    contamination: float,
    removed: float,
    variance: float,
    least_variance: float,
    tail_variance: float,
) -> float:
    """Bound the error of any weights, if the clean sample has light tails: Theorem 1.3's lemma.

    The good rows that are left then explain nearly all of `variance`, so the bad ones have little
    of it to move the mean with. The bound is infinite where the assumptions cannot all hold.

    Parameters
    ----------
    contamination : float
        The share eps of bad rows.
    removed : float
        The share of the weight that was removed.
    variance : float
        The top eigenvalue of the weighted covariance.
    least_variance : float
        The clean sample's least variance in any direction.
    tail_variance : float
        The most of it that a share `contamination + removed` of the rows holds in any direction.

    Returns
    -------
    float

    Examples
    --------
    >>> from stablemean.theory import stable_bound
    >>> known = dict(contamination=0.01, removed=0.01, least_variance=1, tail_variance=0.14)
    >>> round(stable_bound(variance=1.1, **known), 3)
    0.103
    """
    _check(contamination, removed, variance, least_variance)
    check_number("tail_variance", tail_variance)
    eps, mass = contamination, 1 - removed
    # Along the error e, the good rows sum to at most `pull`. By Cauchy and Schwarz the bad ones
    # then give (mass e - pull)^2 <= eps (excess + mass e^2).
    pull = sqrt((eps + removed) * tail_variance)
    excess = mass * variance - least_variance + tail_variance
    square = mass * (mass - eps)
    discriminant = eps * (mass * pull**2 + square * excess)
    if square <= 0 or discriminant < 0:
        return inf
    return (mass * pull + sqrt(discriminant)) / square


def spectral_signature_bound(*, contamination: float, variance: float) -> float:
    """The lecture's Lemma 1.1, corrected: sigma^2 = 2, and weights lacking `contamination`.

    Parameters
    ----------
    contamination : float
        The share eps of bad rows.
    variance : float
        The top eigenvalue of the weighted covariance.

    Returns
    -------
    float

    Examples
    --------
    >>> from stablemean.theory import spectral_signature_bound
    >>> round(spectral_signature_bound(contamination=0.1, variance=2), 3)
    1.207
    """
    return any_weights_bound(
        contamination=contamination, removed=contamination, variance=variance, sigma=sqrt(2)
    )


def _bound(good_lost: float, bad_left: float, variance: float, sigma: float) -> float:
    if good_lost >= 1:
        return inf
    return (sigma * sqrt(good_lost) + sqrt(variance * bad_left)) / sqrt(1 - good_lost)


def _check(contamination: float, removed: float, variance: float, sigma: float) -> None:
    check_share("contamination", contamination)
    for name, value in [("removed", removed), ("variance", variance), ("sigma", sigma)]:
        check_number(name, value)
