"""Choose the certificate that a run has earned, and say what it rests on."""

import math

import numpy as np

from stablemean._checks import check_positive
from stablemean._errors import InputError
from stablemean._estimators.estimate import Estimate
from stablemean._linalg.eigen import EXACT_SIZE
from stablemean._status import Status
from stablemean.methods._problem import sample_deviation
from stablemean.theory._certificates import Certificate, any_weights_bound, safe_steps_bound


def certify(found: Estimate, sigma: float | None) -> Certificate:
    """Bound the distance from an estimate to the clean sample's mean."""
    found = found.buckets or found
    rule, weighing, n, d = found.fit.rule, found.weighing, len(found.trust), found.fit.rule.width
    is_complete = (found.plain.present == n).all() and not len(found.labels.dropped.rows)
    if not is_complete or found.sample_weights is not None:
        raise InputError(
            "No certificate covers missing cells, dropped cells or sample weights. "
            "With scale='shared', a bad cell costs its row, which a certificate does cover."
        )
    unit = float(rule.standardizer.units[0]) if rule.scale == "shared" else 1.0
    own = found.options.sigma and sample_deviation(found.options.sigma, n, d)
    variance = weighing.variance if weighing else found.fit.variance
    sampled = found.is_sampled and not weighing
    refuted = bool(weighing and weighing.status is Status.REFUTED)
    conditions = [f"at most a share {rule.contamination:.4g} of the rows was replaced"]
    spread = "the clean sample's deviation is at most {:.4g} in every direction"
    if sigma is not None:
        check_positive("sigma", sigma)
        conditions.append(spread.format(sigma))
    elif own:
        sigma = own
        conditions.append(spread.format(own) + ": sigma (1 + sqrt(d / n)), to allow for sampling")
    else:
        sigma = math.sqrt(variance) * unit
        conditions.append(
            spread.format(sigma) + ", as the kept rows' is. The data cannot show this: "
            "without sigma, the replaced rows could have been anywhere"
        )
    if rule.scale == "columns":
        conditions.append("distances are measured in each column's own typical deviation")
    if sampled or min(n, d) > EXACT_SIZE:
        source = "a sample" if sampled else "Krylov steps, which bound it from below"
        conditions.append(f"the kept rows' top variance is as estimated from {source}")
    if refuted and own and sigma <= own:
        return Certificate(math.inf, "refuted", tuple(conditions))

    # The steps were safe for the run's own sigma, and so for any smaller one.
    safe = bool(weighing and weighing.safe and not refuted) and own is not None and sigma <= own
    bound = (safe_steps_bound if safe else any_weights_bound)(
        contamination=rule.contamination,
        removed=1 - float(np.mean(found.trust)),
        variance=variance,
        sigma=sigma / unit,
    )
    return Certificate(bound * unit, "safe steps" if safe else "any weights", tuple(conditions))
