"""The paper's universal filter (Theorem A.3), which needs no sigma."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stablemean._arrays import Vector
from stablemean._linalg.loop import run_filter
from stablemean.methods._cuts import downweight, tail_threshold
from stablemean.methods._problem import Method, Outcome, Problem
from stablemean.methods._scores import Scores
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
        stop = bound_or_budget(problem, 2 * problem.contamination)
        return Outcome(run_filter(problem.start, problem.examine, stop, tail_cut(problem)))


def tail_cut(problem: Problem) -> Callable[[Vector, Scores], Vector]:
    """Return Theorem A.3's step, for one run."""
    eps, n, steps = problem.contamination, len(problem.start), itertools.count()

    def cut(weights: Vector, scores: Scores) -> Vector:
        tail = scores.values >= tail_threshold(weights, scores.values, eps * n)
        # As printed, the last step overshoots, and tied rows all drop at once.
        most = min(eps * n, problem.spare(weights, 2 * eps))
        dust = tail & (weights < DUST)
        if next(steps) > PATIENCE and 0 < weights @ dust <= most:
            return weights * ~dust
        return downweight(weights, np.where(tail, scores.values, 0), most)

    return cut
