"""The paper's error rates. Each holds up to a universal constant, which is taken as 1 here."""

from math import log, sqrt

from stablemean._checks import (
    check_count,
    check_number,
    check_positive,
    check_probability,
    check_share,
)


def stability_rate(
    *, n: int, stable_rank: float, contamination: float, failure_probability: float
) -> float:
    """Theorem 1.4: the delta of a large stable subset, up to a constant.

    Parameters
    ----------
    n : int
        The number of rows.
    stable_rank : float
        The covariance's trace over its top eigenvalue.
    contamination : float
        The share eps of bad rows.
    failure_probability : float
        The chance that the statement may fail.

    Returns
    -------
    float

    Examples
    --------
    >>> from stablemean.theory import stability_rate
    >>> known = dict(n=1000, contamination=0.01, failure_probability=0.01)
    >>> round(stability_rate(stable_rank=20, **known), 3)
    0.413
    """
    check_number("stable_rank", stable_rank, least=1)
    confidence = _confidence(n, contamination, failure_probability)
    return sqrt(stable_rank * max(1, log(stable_rank)) / n) + sqrt(contamination) + confidence


def bounded_covariance_rate(
    *, n: int, trace: float, norm: float, contamination: float, failure_probability: float
) -> float:
    """Prop. 1.5: the error of any stability-based method, up to a constant.

    Parameters
    ----------
    n : int
        The number of rows.
    trace, norm : float
        The covariance's trace and its top eigenvalue.
    contamination : float
        The share eps of bad rows.
    failure_probability : float
        The chance that the statement may fail.

    Returns
    -------
    float

    Examples
    --------
    >>> from stablemean.theory import bounded_covariance_rate
    >>> known = dict(n=1000, contamination=0.01, failure_probability=0.01)
    >>> round(bounded_covariance_rate(trace=20, norm=1, **known), 3)
    0.413
    """
    check_positive("norm", norm)
    check_number("trace", trace, least=norm)
    return sqrt(norm) * stability_rate(
        n=n,
        stable_rank=trace / norm,
        contamination=contamination,
        failure_probability=failure_probability,
    )


def median_of_means_rate(
    *, n: int, trace: float, norm: float, contamination: float, failure_probability: float
) -> float:
    """Prop. 1.6: the error after median-of-means, up to a constant. It has no logarithm.

    Parameters
    ----------
    n : int
        The number of rows.
    trace, norm : float
        The covariance's trace and its top eigenvalue.
    contamination : float
        The share eps of bad rows.
    failure_probability : float
        The chance that the statement may fail.

    Returns
    -------
    float

    Examples
    --------
    >>> from stablemean.theory import median_of_means_rate
    >>> known = dict(n=1000, contamination=0.01, failure_probability=0.01)
    >>> round(median_of_means_rate(trace=20, norm=1, **known), 3)
    0.309
    """
    check_positive("norm", norm)
    check_number("trace", trace, least=norm)
    confidence = _confidence(n, contamination, failure_probability)
    return sqrt(trace / n) + sqrt(norm) * (sqrt(contamination) + confidence)


def bounded_moment_rate(
    *,
    n: int,
    d: int,
    contamination: float,
    failure_probability: float,
    k: float = 4,
    sigma_k: float = 1,
    sigma_4: float = 1,
    sigma: float = 1,
) -> float:
    """Prop. 1.9: the error for covariance sigma^2 I and a bounded k-th moment, up to a constant.

    In every direction, the k-th root of the k-th central moment is at most `sigma_k` deviations.

    Parameters
    ----------
    n : int
        The number of rows.
    d : int
        The number of columns.
    contamination : float
        The share eps of bad rows.
    failure_probability : float
        The chance that the statement may fail.
    k : float
        The order of the bounded moment.
    sigma_k, sigma_4 : float
        The bounds for the orders k and 4, in deviations.
    sigma : float
        The deviation in every direction.

    Returns
    -------
    float

    Examples
    --------
    >>> from stablemean.theory import bounded_moment_rate
    >>> known = dict(n=1000, contamination=0.01, failure_probability=0.01)
    >>> round(bounded_moment_rate(d=20, **known), 3)
    0.344
    """
    check_count("d", d)
    check_number("k", k, least=4)
    for name, value in [("sigma_k", sigma_k), ("sigma_4", sigma_4), ("sigma", sigma)]:
        check_positive(name, value)
    confidence = _confidence(n, contamination, failure_probability)
    sampling = sqrt(d * max(1, log(d)) / n)
    return sigma * (sampling + sigma_k * contamination ** (1 - 1 / k) + sigma_4 * confidence)


def subgaussian_reference(
    *, n: int, trace: float, norm: float, failure_probability: float
) -> float:
    """The error that the plain mean of Gaussian rows exceeds with at most this probability.

    Unlike the rates, it has its constants.

    Parameters
    ----------
    n : int
        The number of rows.
    trace, norm : float
        The covariance's trace and its top eigenvalue.
    failure_probability : float
        The chance that the statement may fail.

    Returns
    -------
    float

    Examples
    --------
    >>> from stablemean.theory import subgaussian_reference
    >>> round(subgaussian_reference(n=1000, trace=20, norm=1, failure_probability=0.01), 3)
    0.237
    """
    return sqrt(trace / n) + sqrt(2 * norm) * _confidence(n, 0, failure_probability)


def _confidence(n: int, contamination: float, failure_probability: float) -> float:
    check_count("n", n)
    check_share("contamination", contamination)
    check_probability("failure_probability", failure_probability)
    return sqrt(-log(failure_probability) / n)
