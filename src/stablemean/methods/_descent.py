"""Gradient descent on the top eigenvalue (Cheng, Diakonikolas, Ge and Soltanolkotabi, 2020)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from stablemean._arrays import Vector
from stablemean._linalg.loop import Run, Step
from stablemean._status import Status
from stablemean.methods._problem import Method, Outcome, Problem
from stablemean.methods._scores import Scores, top_direction
from stablemean.methods._stops import bound_or_budget

MOST_STEPS = 50  # Later steps only trade weight among good rows.
SMALLEST_STEP = 1e-3  # Of a whole row's weight, for a row with an average score.
HALVINGS = 60  # Enough for a bisection to reach the precision of float64.


@dataclass(frozen=True)
class GradientDescent(Method):
    """`method="gradient_descent"`: minimise the top eigenvalue over weights that drop a share eps.

    The problem is not convex, but its stationary points are good ones for eps below 1/3.
    """

    def weigh(self, problem: Problem) -> Outcome:
        examine = partial(top_direction, problem.geometry)
        return minimize(
            problem, lambda mass: descend(examine, problem.start, mass, problem.threshold)
        )


def minimize(problem: Problem, solve: Callable[[float], Vector]) -> Outcome:
    """Run a solver for the best weights of a given mass, unless there is nothing to remove."""
    eps, weights, steps = problem.contamination, problem.start, []
    stop = bound_or_budget(problem, eps)
    scores = problem.examine(weights)
    if not (status := stop(weights, scores)):
        weights = solve((1 - eps) * len(weights))
        steps = [Step(float((problem.start - weights).sum()), None)]
        scores = problem.examine(weights)
        status = stop(weights, scores) or Status.BUDGET_SPENT
    return Outcome(Run(weights, status, scores, steps))


def descend(
    examine: Callable[[Vector], Scores],
    caps: Vector,
    mass: float,
    enough: Callable[[Vector], float] = lambda _: 0.0,
) -> Vector:
    """Lower the variance, whose gradient is the scores, over 0 <= weights <= caps of this mass.

    The step doubles after a success. A failure means that another direction took the top place, so
    the step shrinks and that direction's gradient is blended in.
    """
    weights = caps * (mass / caps.sum())
    scores, step = examine(weights), 1.0
    gradient = scores.values
    for _ in range(MOST_STEPS):
        if step < SMALLEST_STEP or scores.variance <= enough(weights):
            break
        trial = project(weights - step * gradient / scores.variance, caps, mass)
        if (found := examine(trial)).variance < scores.variance:
            weights, scores, step, gradient = trial, found, 2 * step, (gradient + found.values) / 2
        else:
            step, gradient = step / 2, (3 * gradient + found.values) / 4
    return weights


def project(point: Vector, caps: Vector, mass: float) -> Vector:
    """Return the nearest weights between 0 and `caps` (each 0 or 1) with this sum, by bisection."""
    # The weights are clip(point - shift), and about `mass` of them are positive: so the shift lies
    # within 1 of the entry of that rank.
    live = point[caps > 0]
    rank = len(live) - min(int(np.ceil(mass)), len(live))
    point = np.clip(point - np.partition(live, rank)[rank], -2, 2)
    low, high = -1.0, 1.0
    for _ in range(HALVINGS):
        shift = (low + high) / 2
        low, high = (shift, high) if np.clip(point - shift, 0, caps).sum() > mass else (low, shift)
    return np.clip(point - low, 0, caps)
