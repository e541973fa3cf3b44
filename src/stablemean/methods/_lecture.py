"""The lecture's FILTER (Algorithm 1), and the three ways in which it is made faster."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stablemean._arrays import Vector
from stablemean._errors import InputError
from stablemean._linalg import Geometry, KrylovGeometry
from stablemean._linalg.loop import Step, run_filter
from stablemean._status import Status
from stablemean.methods._cuts import downweight
from stablemean.methods._problem import Method, Outcome, Problem, sample_deviation
from stablemean.methods._scores import Scores, top_direction
from stablemean.methods._stops import bound_or_budget
from stablemean.methods._universal import tail_cut

TRUNCATION = 20  # By Markov, under eps / 20 of the good rows have a squared radius of 20 d / eps.


def safe_filter(problem: Problem, examine: Callable[[Vector], Scores]) -> Outcome:
    """Apply 1DFilter until the variance is under the threshold, above which each step is safe.

    Safe steps remove a share 2 eps at most (Lemma 3.3), so that is the budget. With light tails the
    stop lies lower, where the good rows hold most of the score, so Theorem A.3's steps go on.
    """
    budget, in_the_tail, is_safe = 2 * problem.contamination, tail_cut(problem), True

    def cut(weights: Vector, scores: Scores) -> Vector:
        nonlocal is_safe
        if scores.variance > problem.safe_threshold(weights):
            return downweight(weights, scores.values, problem.spare(weights, budget))
        is_safe = False
        return in_the_tail(weights, scores)

    run = run_filter(problem.start, examine, bound_or_budget(problem, budget), cut)
    is_past_safe = (
        run.status is Status.BOUND_NOT_MET
        and run.evidence.variance <= problem.safe_threshold(run.weights)
    )
    return Outcome(run, safe=is_safe and not is_past_safe)


@dataclass(frozen=True, kw_only=True)
class Filter(Method):
    """The lecture's filter, `method="filter"`. It needs `sigma`.

    Attributes
    ----------
    truncate : bool
        First drop the rows beyond the radius of the lecture's naive truncation.
    subsample : int, optional
        First filter this many random rows, and apply their steps to all the rows.
    power_method : bool
        Always find the top eigenvector from products with the rows (Theorem 3.4). Otherwise
        that is done only where it is faster than forming a square matrix.

    Truncation and subsampling may remove good rows, so a run with either refutes nothing, and
    earns the weaker certificate.
    """

    truncate: bool = False
    subsample: int | None = None
    power_method: bool = False

    needs_sigma = True

    def __post_init__(self) -> None:
        if self.subsample is not None and not self.subsample >= 2:
            raise InputError(f"subsample must be at least 2 rows, got {self.subsample}.")

    def weigh(self, problem: Problem) -> Outcome:
        geometry, start = self._linalg(problem), problem.start
        if self.truncate:
            start = start * (geometry.radii <= _truncation_radius(problem))
        if self.subsample is not None and self.subsample < len(start):
            start = self._filter_by_sample(replace(problem, start=start), self.subsample)
        if start.sum() <= (1 - 2 * problem.contamination) * len(start):
            start = problem.start  # A shortcut that spends the whole budget is not taken.
        examine = partial(problem.examine, geometry=geometry)
        run, is_safe = safe_filter(replace(problem, start=start), examine)
        if shortcut := float((problem.start - start).sum()):
            run.steps.insert(0, Step(shortcut, None))
        return Outcome(run, safe=is_safe and not shortcut)

    def _linalg(self, problem: Problem) -> Geometry:
        return KrylovGeometry(problem.rows) if self.power_method else problem.geometry

    def _filter_by_sample(self, problem: Problem, size: int) -> Vector:
        chosen = np.sort(problem.rng.choice(len(problem.start), size, replace=False))
        sample = replace(problem, rows=problem.rows.take(chosen), start=problem.start[chosen])
        if not sample.start.any():
            return problem.start
        geometry, weights = self._linalg(sample), problem.start
        for _, along in safe_filter(sample, partial(top_direction, geometry)).run.steps:
            projections = problem.rows.project(geometry.directions(along.axis[None]))
            weights = weights * np.maximum(
                1 - (projections[0] - along.centre) ** 2 / along.worst, 0
            )
        return weights


def _truncation_radius(problem: Problem) -> float:
    """Return the lecture's radius, widened by the distance from the medians to the good mean."""
    assert problem.sigma is not None
    eps, (n, d) = problem.contamination, problem.rows.shape
    spread = sample_deviation(problem.sigma, n, d) * d**0.5
    return spread * ((TRUNCATION / eps) ** 0.5 + median_error(eps)) if eps else np.inf


def median_error(contamination: float) -> float:
    """Bound the distance from a column's median to its good rows' mean, in their deviations."""
    return ((1 + 2 * contamination) / (1 - 2 * contamination)) ** 0.5
