"""Choose the certificate that a run has earned, and say what it rests on."""

import math
from typing import NamedTuple

import numpy as np

from stablemean._backends import Rows
from stablemean._checks import check_positive
from stablemean._errors import InputError
from stablemean._estimators.estimate import Estimate, proven_variance
from stablemean._linalg.protocol import UpperBound
from stablemean._stats.interval import Sums
from stablemean._status import Status
from stablemean.methods._problem import sample_deviation
from stablemean.theory._certificates import (
    Certificate,
    any_weights_bound,
    safe_steps_bound,
    stable_bound,
)


class _Clean(NamedTuple):
    """What is assumed of the clean sample."""

    sigma: float  # Its largest deviation.
    condition: str
    is_the_runs: bool  # Whether the run's own sigma is at least that.


def certify(whole: Estimate, sigma: float | None, rows: Rows | None) -> Certificate:
    """Bound the distance from an estimate to the clean sample's mean, in the data's units."""
    found, n = whole.buckets or whole, len(whole.trust)
    if whole.sample_weights is not None and not (whole.buckets and found.sample_weights is None):
        raise InputError("No certificate covers sample weights or counts.")
    if not (whole.is_complete and found.is_complete):
        raise InputError(
            "No certificate covers kept rows with missing cells or dropped cells. "
            "With scale='shared', a bad cell costs its row, which a certificate does cover."
        )
    if sigma is not None:
        check_positive("sigma", sigma)
    count, share = len(found.trust), found.fit.rule.contamination
    top, on_variance = _top_variance(found, rows if count == n else None)
    clean = _clean(found, sigma, top.variance, n)
    on_rows = f"at most a share {share:.4g} of the rows was replaced"
    if count < n:
        on_rows = (
            f"at most {int(share * count + 1e-9):,} of the {count:,} buckets hold a replaced row: "
            "so at most that many rows were replaced, unless several share a bucket"
        )
    conditions = (*on_variance, on_rows, clean.condition)

    weighing, removed = found.weighing, 1 - float(np.mean(found.trust))
    is_refuted = bool(weighing and weighing.status is Status.REFUTED)
    if is_refuted and clean.is_the_runs:
        return Certificate(math.inf, "refuted", conditions)
    # The steps were safe for the run's own sigma, and so for any smaller one.
    is_safe = bool(weighing and weighing.safe) and clean.is_the_runs
    known = {"contamination": share, "removed": removed, "variance": top.variance}
    bound = (safe_steps_bound if is_safe else any_weights_bound)(**known, sigma=clean.sigma)
    kind = "safe steps" if is_safe else "any weights"
    if sigma is None and (sharper := _sharper(found, known)) and sharper.bound < bound:
        bound, kind, conditions = sharper.bound, sharper.kind, conditions[:-1] + sharper.conditions
    if n % count:  # The mean of uneven buckets' means is not quite that of their rows.
        bound += clean.sigma * count / (2 * n)
    return Certificate(bound + _slack(found), kind, conditions)


def _top_variance(found: Estimate, rows: Rows | None) -> tuple[UpperBound, list[str]]:
    """Return the kept rows' top variance in the data's units, and any condition on it."""
    rule = found.fit.rule
    top = found.proven if rows is None else proven_variance(rows, found)
    if top is None:
        variance = found.weighing.top.variance if found.weighing else found.fit.variance
        variance *= float(rule.standardizer.units.max()) ** 2
        condition = (
            f"the kept rows' deviation is at most {variance**0.5:.4g} in every direction. That is "
            "only an estimate: certificate(X) computes it from all the rows"
        )
        return UpperBound(variance), [condition]
    if not top.failure_probability:
        return top, []
    condition = (
        "random Krylov steps came near the top eigenvalue. If rng was secret, the chance that they "
        f"did not is under {top.failure_probability:g}"
    )
    return top, [condition]


def _clean(found: Estimate, sigma: float | None, variance: float, n: int) -> _Clean:
    count, d = len(found.trust), found.fit.rule.width
    own = found.options.sigma and sample_deviation(found.options.sigma, count, d)
    spread = "the clean sample's deviation is at most {:.4g} in every direction"
    if sigma is not None:
        # By Jensen's inequality, even buckets' means spread no more than their rows do.
        of_buckets = sigma * (n / count / (n // count)) ** 0.5
        return _Clean(of_buckets, spread.format(sigma), own is not None and of_buckets <= own)
    if count < n:
        spread = spread.replace(
            "the clean sample's deviation", "the deviation of the clean buckets' means"
        )
    if own:
        return _Clean(own, spread.format(own) + ", which allows for sampling", True)
    condition = (
        spread.format(variance**0.5) + ", as that of the kept ones is. The data cannot show this: "
        "without sigma, the replaced rows could have been anywhere"
    )
    return _Clean(variance**0.5, condition, False)


def _sharper(found: Estimate, known: dict[str, float]) -> Certificate | None:
    """Return the bound that the run's `moments` give, with its conditions on the clean sample."""
    tails, sigma = found.options.tails, found.options.sigma
    if tails is None or sigma is None:
        return None
    n, d = len(found.trust), found.fit.rule.width
    lost, allowance = known["contamination"] + known["removed"], tails.allowance(n, d)
    least, most = sigma * max(1 - allowance, 0), sigma * (1 + allowance)
    in_tail = sigma**2 * tails.variance_in(lost, n, d)
    conditions = (
        f"the clean sample's deviation is from {least:.4g} to {most:.4g} in every direction",
        f"in no direction does a share {lost:.4g} of its rows hold over {in_tail:.4g} of its "
        f"variance, as is usual for {tails}",
    )
    bound = stable_bound(**known, least_variance=least**2, tail_variance=in_tail)
    return Certificate(bound, "stability", conditions)


def _slack(found: Estimate) -> float:
    """Allow for the rounding of the mean, and for missing cells in rows that keep a little weight.

    The bound is for the mean in which those hold their column's centre.
    """
    mean, source = found.uncertainty.mean, found.uncertainty.source
    rounding = float(np.finfo(found.fit.rule.standardizer.centre.dtype).eps * np.linalg.norm(mean))
    if not (found.weighing and isinstance(source, Sums)):
        return rounding
    lacking = 1 - source.moments.weight[0] / found.trust.sum()
    return rounding + float(np.linalg.norm(lacking * (mean - found.fit.rule.standardizer.centre)))
