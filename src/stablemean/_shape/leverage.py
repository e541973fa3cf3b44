"""Far targets that their features explain, such as the sales on the days of a promotion."""

import numpy as np

from stablemean._arrays import Mask, Matrix
from stablemean._default.tail_test import FEWEST_VALUES
from stablemean._shape.cloud import Cloud, Spread, cross_products
from stablemean._shape.rest import PREDICTED, STANDARD_ERRORS
from stablemean._shape.search import ROWS_PER_COLUMN, SAMPLE_ROWS
from stablemean._shape.series import residual_of


def explained_targets(cloud: Cloud, kept: Mask, taken: Mask, target: int) -> Mask:
    """Mark the rows taken for far targets, if one fit suits them and the kept rows too.

    The kept rows may say nothing of a coefficient, so both are fitted together (Chow's test).
    """
    d, nothing = cloud.rows.shape[1], np.zeros_like(taken)
    if kept.sum() <= 2 * d or taken.sum() < FEWEST_VALUES:
        return nothing
    usual, others = _sample(cloud, kept), _sample(cloud, taken)
    low, high = usual[:, target].min(), usual[:, target].max()

    def is_far(z: Matrix) -> Mask:
        return (z[:, target] < low) | (z[:, target] > high)

    if len(far := others[is_far(others)]) < FEWEST_VALUES:
        return nothing
    noise = _squared_residuals(usual, target).sum() / (len(usual) - d)
    of_usual, of_far = np.split(_squared_residuals(np.vstack([usual, far]), target), [len(usual)])
    suits_the_kept = of_usual.sum() <= noise * (len(usual) + STANDARD_ERRORS * (2 * d) ** 0.5)
    if not (suits_the_kept and of_far.mean() <= PREDICTED**2 * noise):
        return nothing
    return taken & (cloud.apply(lambda z: 1.0 * is_far(z)[None])[0] > 0)


def _sample(cloud: Cloud, rows: Mask) -> Matrix:
    index, most = np.flatnonzero(rows), max(SAMPLE_ROWS, ROWS_PER_COLUMN * cloud.rows.shape[1])
    return cloud.take(index[:: len(index) // most + 1])


def _squared_residuals(z: Matrix, target: int) -> Matrix:
    spread = Spread.of(cross_products(z, np.ones(len(z))))
    return np.square((z - spread.mean) @ residual_of(spread, target))
