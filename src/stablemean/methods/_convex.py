"""Convex programming (Cheng, Diakonikolas and Ge, 2019): the paper's equation (4)."""

import warnings
from dataclasses import dataclass

import numpy as np

from stablemean._arrays import Matrix, Vector, middle
from stablemean._errors import InputError
from stablemean._extras import require
from stablemean.methods._descent import minimize, project
from stablemean.methods._problem import Method, Outcome, Problem

MOST_DIMENSIONS = 40  # The solver's work grows as their sixth power,
MOST_COEFFICIENTS = 10**6  # and with rows x dimensions^2. At either limit it takes a few seconds.
MOST_ROUNDS = 6  # Each round shrinks the centre's error by a constant factor.
SETTLED = 0.02  # A centre that moves by less than this many deviations has settled.
FARTHEST = 1e3  # Rows further out than this many typical radii would swamp the solver.
DUST = 1e-4  # A weight below this is the solver's tolerance, which a far row would magnify.


@dataclass(frozen=True)
class Convex(Method):
    """`method="convex"`, for small problems. It needs the extra `convex`.

    About a fixed centre, the weights with the least top eigenvalue solve a semidefinite program.
    The centre then moves to their mean, and the program is solved again.
    """

    def check_size(self, n: int, d: int) -> None:
        size = min(n, d)
        if size > MOST_DIMENSIONS or n * size**2 > MOST_COEFFICIENTS:
            raise InputError(
                f"{n:,} x {d:,} is too large for method='convex': "
                "with k the smaller side, it needs "
                f"k <= {MOST_DIMENSIONS} and n k^2 <= {MOST_COEFFICIENTS:,}. "
                "method='gradient_descent' minimises the same eigenvalue at any size."
            )

    def weigh(self, problem: Problem) -> Outcome:
        require("cvxpy", "convex")
        return minimize(problem, lambda mass: _solve(problem, mass))


def _solve(problem: Problem, mass: float) -> Vector:
    geometry, live = problem.geometry, problem.start > 0
    radii = geometry.radii[live]
    typical = middle(radii[radii > 0])
    # Pulled in to the farthest radius, a gross row still gets no weight.
    shrink = np.minimum(1, FARTHEST * typical / np.maximum(geometry.radii, typical))
    axes = geometry.spectrum(live * shrink**2 / (live @ shrink**2), min(problem.rows.shape)).axes
    points = (geometry.project(axes) * shrink / typical).T[live].astype(np.float64)

    centre, weights = np.zeros(points.shape[1]), np.zeros(len(live))
    for _ in range(MOST_ROUNDS):
        found, variance = _least_eigenvalue(points - centre, mass)
        before, centre = centre, found @ points / found.sum()
        if np.sum((centre - before) ** 2) <= SETTLED**2 * variance:
            break
    weights[live] = found
    caps = weights > DUST
    return project(weights, caps.astype(np.float64), min(mass, caps.sum()))


def _least_eigenvalue(points: Matrix, mass: float) -> tuple[Vector, float]:
    """Minimise the top eigenvalue of the points' second moments, over weights of this sum."""
    import cvxpy as cp

    n, d = points.shape
    weights, bound = cp.Variable(n, bounds=[0, 1]), cp.Variable()
    outer = np.einsum("ni,nj->ijn", points, points).reshape(d * d, n) / mass
    moments = cp.reshape(outer @ weights, (d, d), order="C")
    constraints = [cp.sum(weights) == mass, bound * np.eye(d) - moments >> 0]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # Its weights are feasible.
        variance = cp.Problem(cp.Minimize(bound), constraints).solve(cp.CLARABEL)
    return np.clip(weights.value, 0, 1), max(float(variance), 0)
