"""Judge new rows that lie far out where the fit saw nothing to cut."""

import numpy as np

from stablemean._arrays import Vector
from stablemean._methods.breach import NOISE_ROWS
from stablemean._methods.tail import SLACK
from stablemean._rows.rule import IMPOSSIBLE_SCORE


def with_lone_rows(scores: Vector, kept: Vector) -> Vector:
    """Raise above 1 the score of each row whose length alone would fail the tail test.

    `kept` holds the scores of the rows that the fit kept. None of those is raised.
    """
    lengths = _lengths(kept)
    limit = max(
        (SLACK**2 * np.sum(lengths**4)) ** (1 / 4), NOISE_ROWS**0.5 * lengths.max(initial=1)
    )
    excess = np.minimum(_lengths(scores) / limit, IMPOSSIBLE_SCORE)
    return np.where((scores <= 1) & (excess > 1), excess, scores)


def _lengths(scores: Vector) -> Vector:
    """Undo a kept row's score, r / (r + typical), to give r in typical lengths."""
    return scores / np.maximum(1 - scores, np.finfo(float).eps)
