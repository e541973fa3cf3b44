"""The stopping rule that the named filters share."""

from collections.abc import Callable

from stablemean._arrays import Vector
from stablemean._status import Status
from stablemean.methods._problem import Problem
from stablemean.methods._scores import Scores


def bound_or_budget(problem: Problem, budget: float) -> Callable[[Vector, Scores], Status | None]:
    """Stop when the variance is within what sigma allows, or a share `budget` is gone."""

    def stop(weights: Vector, scores: Scores) -> Status | None:
        if scores.variance <= problem.threshold(weights):
            return Status.NO_SPREAD if problem.sigma is None else Status.BOUND_MET
        if not problem.spare(weights, budget):
            return Status.BUDGET_SPENT if problem.sigma is None else Status.BOUND_NOT_MET
        return None

    return stop
