"""Choose the certificate that a run has earned, and say what it rests on."""

import math
from dataclasses import dataclass

from stablemean._checks import check_positive
from stablemean._linalg.eigen import EXACT_SIZE
from stablemean.methods._problem import sample_deviation
from stablemean.theory._certificates import Certificate, any_weights_bound, safe_steps_bound


@dataclass(frozen=True, kw_only=True)
class Earned:
    """The facts of a run that its certificate depends on."""

    shape: tuple[int, int]
    contamination: float
    sigma: float | None
    removed: float
    variance: float  # In the frame's units.
    unit: float | None  # The frame's shared unit, or None if each column has its own.
    safe: bool
    refuted: bool
    sampled: bool
    complete: bool  # The mean is the rows' weighted mean, under the weights that were examined.

    def certificate(self, sigma: float | None) -> Certificate:
        if not self.complete:
            raise ValueError(
                "No certificate covers missing cells, dropped cells or sample weights."
            )
        unit, (n, d) = float(self.unit or 1), self.shape
        own = self.sigma and sample_deviation(self.sigma, n, d)
        conditions = [f"at most a share {self.contamination:.4g} of the rows was replaced"]
        spread = "the clean sample's deviation is at most {:.4g} in every direction"
        if sigma is not None:
            check_positive("sigma", sigma)
            conditions.append(spread.format(sigma))
        elif own:
            sigma = own
            conditions.append(
                spread.format(own) + ": sigma (1 + sqrt(d / n)), to allow for sampling"
            )
        else:
            sigma = math.sqrt(self.variance) * unit
            conditions.append(
                spread.format(sigma) + ", as the kept rows' is. The data cannot show this: "
                "without sigma, the replaced rows could have been anywhere"
            )
        if self.unit is None:
            conditions.append("distances are measured in each column's own typical deviation")
        if self.sampled or min(n, d) > EXACT_SIZE:
            source = "a sample" if self.sampled else "Krylov steps, which bound it from below"
            conditions.append(f"the kept rows' top variance is as estimated from {source}")
        if self.refuted and own and sigma <= own:
            return Certificate(math.inf, "refuted", tuple(conditions))

        # The steps were safe for the run's own sigma, and so for any smaller one.
        safe = self.safe and own is not None and sigma <= own
        bound = (safe_steps_bound if safe else any_weights_bound)(
            contamination=self.contamination,
            removed=self.removed,
            variance=self.variance,
            sigma=sigma / unit,
        )
        return Certificate(bound * unit, "safe steps" if safe else "any weights", tuple(conditions))
