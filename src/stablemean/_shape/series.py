"""The series, each with a value for every row, in which rows that break the shape would show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector, ratio
from stablemean._default.search import TABLE_FOCUS
from stablemean._default.tail_test import FEWEST_VALUES
from stablemean._shape.cloud import RESOLUTION, Spread

CORE_SHARE, CONCENTRATIONS = 0.75, 3  # The nearest rows, which a fifth of bad ones cannot distort.
ROWS_PER_COLUMN = 10  # With fewer, a core or a direction fits the rows that it was found on.
STARTS, SHARPENINGS = 6, 5  # Of the search for the most skewed directions.
SECOND_TEST = 3  # A column has had its own test, so a cut along it must be this strong.
CORE_RIDGE = 0.01  # A core may lack a direction in which the other rows differ for good reason.


class Series(NamedTuple):
    """A row's projection (z - centre) @ axes.T, or its length, or the product of two of them."""

    axes: Matrix
    centre: Vector
    focus: float = 1  # Less along a blend, where long tails are not natural.
    is_a_length: bool = False
    fewest: int = 1  # Rows in a cut. Any long row stands out along a direction that was sought.
    least_strength: float = 1
    needs_both_sides: bool = False  # So that the long side of skewed noise stays.
    is_a_loss: bool = False  # A regression's residual or gradient.


def values_of(series: Sequence[Series], z: Matrix) -> Matrix:
    """Return each series's value for each row, from one product."""
    along = np.vstack([own.axes for own in series]) @ z.T
    along -= np.concatenate([own.axes @ own.centre for own in series])[:, None]
    parts = np.split(along, np.cumsum([len(own.axes) for own in series[:-1]], dtype=np.intp))
    return np.array(
        [
            np.sqrt(np.einsum("ij,ij->j", part, part)) if own.is_a_length else part.prod(axis=0)
            for own, part in zip(series, parts, strict=True)
        ]
    )


def residual_of(spread: Spread, target: int) -> Vector:
    """Return the direction that gives a column's least-squares residual on all the others."""
    others = np.delete(np.arange(len(spread.mean)), target)
    root, direction = spread.root_of_inverse(others), np.ones(len(spread.mean))
    direction[others] = -root.T @ (root @ spread.covariance[others, target])
    return direction


def whitener(spread: Spread, is_tied: Mask) -> Matrix:
    """Return axes that whiten what the mostly tied columns, such as dummies, do not explain."""
    tied, free, covariance = np.flatnonzero(is_tied), np.flatnonzero(~is_tied), spread.covariance
    root, unexplained = spread.root_of_inverse(tied), np.eye(len(is_tied))[free]
    unexplained[:, tied] = -covariance[np.ix_(free, tied)] @ root.T @ root
    unexplained /= spread.deviations[free, None]
    values, vectors = np.linalg.eigh(unexplained @ covariance @ unexplained.T)
    return (vectors / np.sqrt(values.clip(0) + RESOLUTION)).T @ unexplained


def distance_series(spread: Spread, is_tied: Mask) -> list[Series]:
    """Return the Mahalanobis distance, if there are rows enough for it to mean anything."""
    if not 0 < 2 * np.count_nonzero(~is_tied) < spread.size - np.count_nonzero(is_tied):
        return []
    axes = whitener(spread, is_tied)
    return [Series(axes, spread.mean, is_a_length=len(axes) > 1)]


def shape_series(spread: Spread, is_tied: Mask, sample: Matrix) -> list[Series]:
    """Return the Mahalanobis distance first, and then what some of the kept rows suggest."""
    found = distance_series(spread, is_tied)
    if not (found and 2 <= len(axes := found[0].axes) <= len(sample) / ROWS_PER_COLUMN):
        return found
    white = ((sample - spread.mean) @ axes.T).astype(np.float32)  # Enough to find directions by.
    core, near = _core(white)
    found.append(Series(core @ axes, sample[near].mean(axis=0), is_a_length=True))
    in_columns = axes @ spread.covariance / spread.deviations
    alone = ratio(axes, np.linalg.norm(axes, axis=0))
    for direction in _skewed_directions(white):
        # It rests on a column if it goes with that, or with what the others leave of it.
        on_column, on_rest = (
            float(np.abs(direction @ own).max()) ** 4 for own in (in_columns, alone)
        )
        least = SECOND_TEST if on_column > TABLE_FOCUS**2 else 1
        focus = min(max(on_column, on_rest), 1)
        series = Series(direction[None] @ axes, spread.mean, focus)
        found.append(series._replace(fewest=FEWEST_VALUES, least_strength=least))
    return found


def regression_series(spread: Spread, is_tied: Mask, sample: Matrix, target: int) -> list[Series]:
    """Return the residual, and the gradient of the loss along its top directions (SEVER)."""
    others = np.delete(np.arange(len(spread.mean)), target)
    if spread.size < 2 * len(others) + 2:
        return []
    residual = residual_of(spread, target)
    found = [Series(residual[None], spread.mean, is_a_loss=True)]
    if not is_tied[target]:  # Targets of other rows, as after a bad join, miss on both sides.
        near = Series(residual[None], spread.mean, focus=0, fewest=FEWEST_VALUES)
        found.append(near._replace(needs_both_sides=True))
    # Along a dummy, the gradients of a rare class would stand out for that alone.
    root = spread.root_of_inverse(free := others[~is_tied[others]])
    if not len(root) or len(sample) < ROWS_PER_COLUMN * len(root):
        return found
    axes, offsets = root @ np.eye(len(is_tied))[free], sample - spread.mean
    gradients = offsets @ axes.T
    gradients *= (offsets @ residual)[:, None]
    for direction in np.linalg.eigh(gradients.T @ gradients)[1].T[-2:]:
        series = Series(np.array([residual, direction @ axes]), spread.mean)
        found.append(series._replace(fewest=FEWEST_VALUES, is_a_loss=True))
    return found


def _core(white: Matrix) -> tuple[Matrix, Index]:
    """Return the nearest rows' whitener, and those rows: concentration steps, as in the MCD."""
    distances, count = np.einsum("ij,ij->i", white, white), int(CORE_SHARE * len(white))
    for _ in range(CONCENTRATIONS):
        near = np.argpartition(distances, count)[:count]
        some = white[near]
        centre = np.full(count, 1 / count, some.dtype) @ some
        values, vectors = np.linalg.eigh(some.T @ some / count - np.outer(centre, centre))
        root = (vectors / np.sqrt(values.clip(0) + CORE_RIDGE)).T
        along = white @ root.T
        along -= root @ centre
        distances = np.einsum("ij,ij->i", along, along)
    return root, near


def _skewed_directions(white: Matrix) -> Matrix:
    """Climb on the third moment from the directions of most skew, most kurtosis and least."""
    squares = np.einsum("ij,ij->i", white, white)
    rooted = white * np.sqrt(squares)[:, None]
    kurtosis = np.linalg.eigh(rooted.T @ rooted)[1].T
    longest = white[
        np.argsort(squares)[-int(len(white) * (1 - CORE_SHARE)) :: len(white) // (4 * STARTS) + 1]
    ]
    directions = np.vstack([squares @ white, kurtosis[-2:], kurtosis[:1], longest])
    for _ in range(SHARPENINGS):
        directions = ratio(directions, np.linalg.norm(directions, axis=1, keepdims=True))
        directions = np.square(directions @ white.T) @ white
    directions = ratio(directions, np.linalg.norm(directions, axis=1, keepdims=True))
    return np.vstack([directions, kurtosis[-1:]])
