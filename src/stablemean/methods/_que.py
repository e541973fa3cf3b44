"""Filtering by quantum entropy scores (Dong, Hopkins and Li, 2019)."""

from dataclasses import dataclass

from stablemean._arrays import Vector
from stablemean._errors import InputError
from stablemean._linalg.loop import run_filter
from stablemean.methods._cuts import drop_worst
from stablemean.methods._lecture import safe_filter
from stablemean.methods._problem import Method, Outcome, Problem
from stablemean.methods._scores import Scores, quantum_entropy
from stablemean.methods._stops import bound_or_budget

CUTS = 4  # Rescoring a few times lets later cuts see what the first rows hid.


@dataclass(frozen=True, kw_only=True)
class Que(Method):
    """QUE, `method="que"`: it looks in many directions at once.

    Without `sigma`, it removes the share `contamination` in a few cuts. With it, it takes safe
    1DFilter steps until the variance allows it to stop.

    Attributes
    ----------
    alpha : float
        At 0 the score is the squared distance from the mean. As it grows, the score tends to
        the squared projection on the top eigenvector.
    """

    alpha: float = 10.0

    def __post_init__(self) -> None:
        if not 0 <= self.alpha < float("inf"):
            raise InputError(f"alpha must be a finite number of at least 0, got {self.alpha}.")

    def weigh(self, problem: Problem) -> Outcome:
        eps = problem.contamination

        def examine(weights: Vector) -> Scores:
            # These scores average over directions, so only the top one can say when to stop.
            top = problem.examine(weights)
            if problem.sigma is None and not problem.spare(weights, eps):
                return top
            scores = quantum_entropy(problem.geometry, weights, self.alpha)
            return scores if scores.variance > problem.safe_threshold(weights) else top

        if problem.sigma is not None:
            return safe_filter(problem, examine)
        portion = problem.spare(problem.start, eps) / CUTS

        def cut(weights: Vector, scores: Scores) -> Vector:
            return drop_worst(weights, scores.values, portion)

        return Outcome(run_filter(problem.start, examine, bound_or_budget(problem, eps), cut))
