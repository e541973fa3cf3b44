"""Run a named method: what goes before it, and what its run has earned."""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Vector, middle, ratio
from stablemean._default.rule import KEPT, Labels
from stablemean._default.sketches import Map, thinned_map
from stablemean._linalg.loop import Step
from stablemean._linalg.protocol import UpperBound
from stablemean._status import Status
from stablemean.methods._convex import Convex
from stablemean.methods._descent import GradientDescent
from stablemean.methods._lecture import Filter, median_error
from stablemean.methods._problem import Method, Outcome, Problem, sample_deviation
from stablemean.methods._que import Que
from stablemean.methods._universal import UniversalFilter

METHODS: dict[str, Method] = {
    "filter": Filter(),
    "universal_filter": UniversalFilter(),
    "que": Que(),
    "gradient_descent": GradientDescent(),
    "convex": Convex(),
}
DIRECTION_CELLS = 2**22  # Steps report their directions until these hold this many numbers.


class Weighing(NamedTuple):
    """A named method's weights, each from 0 to 1, and what can be said of them."""

    weights: Vector
    scores: Vector
    status: Status
    steps: list[Step]  # Each trace is a direction in the standardised columns, or None.
    map: Map
    top: UpperBound  # Of the variance that is left, standardised.
    safe: bool  # Whether all that was removed holds more bad weight than good.


def prune_cutoffs(sigma: float, contamination: float, n: int, d: int) -> Vector:
    """Return the distance from a column's median that no good row can exceed."""
    deviations = (n - 1) ** 0.5 + median_error(contamination)
    return np.full(d, sample_deviation(sigma, n, d) * deviations)


def weigh(method: Method, problem: Problem, before: Labels, lossless: bool) -> Weighing:
    """Run the method after first labels, which if `lossless` removed no good row."""
    run, safe = outcome = method.weigh(problem)
    safe &= lossless
    status = run.status
    overspent = problem.start.mean() < 1 - problem.contamination - 1 / (2 * len(run.weights))
    if (safe and status is Status.BOUND_NOT_MET) or (lossless and overspent and problem.sigma):
        status = Status.REFUTED
    scores = _scores(outcome, before)
    axes = problem.geometry.spectrum(problem.start / problem.start.sum(), 2).axes
    view = thinned_map(problem.geometry.project(axes), run.weights >= 1 / 2)
    steps, top = _lift(problem, run.steps), run.evidence.proven or problem.upper_bound(run.weights)
    return Weighing(run.weights, scores, status, steps, view, top._replace(axis=None), safe)


def _scores(outcome: Outcome, before: Labels) -> Vector:
    """Rank rows by the weight that they lost, then by their last score. Outliers are above 1."""
    weights, last = outcome.run.weights, outcome.run.evidence.values
    rank = (before.scores + ratio(last, last + middle(last))) / 2
    scores = (2 * (1 - weights) + rank) / 2 + (weights < 1 / 2) / 2
    return np.where(before.reasons == KEPT, scores, 1 + before.scores)


def _lift(problem: Problem, steps: list[Step]) -> list[Step]:
    """Express the steps' axes in the columns, with one pass."""
    along = [i for i, step in enumerate(steps) if step.trace]
    along = along[: DIRECTION_CELLS // problem.rows.shape[1]]
    axes = np.array([steps[i].trace.axis for i in along])
    plain = not along or axes.shape[1] == problem.rows.shape[1]
    directions = dict(zip(along, axes if plain else problem.geometry.directions(axes), strict=True))
    return [Step(step.removed, directions.get(i)) for i, step in enumerate(steps)]
