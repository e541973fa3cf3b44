"""Cuts: how scores take weight from rows."""

import numpy as np

from stablemean._arrays import Vector


def downweight(weights: Vector, scores: Vector, most: float) -> Vector:
    """Shrink each weight in proportion to its score, so that the worst live row drops to zero.

    This is the lecture's 1DFilter. When the bad rows hold most of the weighted score, they lose
    more weight than the good ones. A step that would remove over `most` is scaled down to that.
    """
    live = weights > 0  # A removed row's score must not set the step.
    shares = np.where(live, scores, 0) / scores[live].max()
    return weights * (1 - shares * min(1, most / (weights @ shares)))


def tail_threshold(weights: Vector, scores: Vector, mass: float) -> float:
    """Return the largest t such that the rows scoring t or more weigh at least `mass`."""
    order = np.argsort(-scores)
    reached = np.searchsorted(np.cumsum(weights[order]), mass * (1 - np.finfo(np.float32).eps))
    return float(scores[order[min(int(reached), len(order) - 1)]])


def drop_worst(weights: Vector, scores: Vector, mass: float) -> Vector:
    """Remove `mass` from the rows with the highest scores. Rows that tie share the loss."""
    threshold = tail_threshold(weights, scores, mass)
    above, tied = scores > threshold, scores == threshold
    share = min((mass - weights @ above) / (weights @ tied), 1)
    return weights * np.where(above, 0, np.where(tied, 1 - share, 1))
