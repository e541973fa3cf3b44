"""The paper's universal filter (Theorem A.3), which needs no sigma."""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np

from stablemean._arrays import Vector
from stablemean._linalg.loop import run_filter
from stablemean.methods._cuts import downweight, tail_threshold
from stablemean.methods._problem import Method, Outcome, Problem
from stablemean.methods._scores import Scores, top_direction
from stablemean.methods._stops import bound_or_budget

# Rows with next to no weight can set the step, and so cost one step each. A run that has taken
# this many steps drops those of its tail together.
PATIENCE, DUST = 100, 1e-3


@dataclass(frozen=True)
class UniversalFilter(Method):
    """Theorem A.3, `method="universal_filter"`.

    Each step shrinks only the share eps of rows that lie furthest along the top eigenvector, until
    a share 2 eps is gone. Given `sigma`, it stops as soon as the variance allows (Appendix A.2).
    """

    def weigh(self, problem: Problem) -> Outcome:
        eps, n = problem.contamination, len(problem.start)
        steps = itertools.count()

        def cut(weights: Vector, scores: Scores) -> Vector:
            tail = scores.values >= tail_threshold(weights, scores.values, eps * n)
            # As printed, the last step overshoots, and tied rows all drop at once.
            most = min(eps * n, problem.spare(weights, 2 * eps))
            dust = tail & (weights < DUST)
            if next(steps) > PATIENCE and 0 < weights @ dust <= most:
                return weights * ~dust
            return downweight(weights, np.where(tail, scores.values, 0), most)

        examine = partial(top_direction, problem.geometry)
        return Outcome(run_filter(problem.start, examine, bound_or_budget(problem, 2 * eps), cut))
