"""How rows that no cut takes are scored: the kept ones, and new ones that lie far out."""

import numpy as np

from stablemean._arrays import Vector, middle, ratio
from stablemean._backends import Ranking
from stablemean._backends.rule import IMPOSSIBLE_SCORE
from stablemean._default.breach import NOISE_ROWS
from stablemean._default.tail import SLACK
from stablemean._default.view import View

RANKED_COLUMNS = 4096  # Wider rows are ranked by their plain length, to save a pass.
RARE_SHARE = 0.05  # A rarer flag is ranked as if this common, or it would outrank real outliers.
ROWS_PER_DIRECTION = 15  # With fewer rows for each, a leading direction may be one bad row's own.
LEAST_COUNTED = 0.15  # Wrong labels show along leading directions too, so each keeps this share.
MEDIAN_SQUARE = 0.455  # Of a standard normal.


def ranking_for(view: View, shared: bool) -> Ranking:
    """Choose the length by which to rank the kept rows.

    In a table, each column counts by its deviation. In a shared space, the leading directions count
    no more than the next one: rows differ along those anyway.
    """
    radii, (variances, axes), columns = view.geometry.radii[view.kept], view.spectrum, view.columns
    typical = float(middle(radii[radii > 0])) if radii.any() else 1.0
    if not shared:
        return Ranking(
            typical, 1 / np.maximum(columns.variances - columns.tied_variances, RARE_SHARE)
        )
    count = min(len(axes) - 1, len(radii) // ROWS_PER_DIRECTION)
    if len(columns.variances) > RANKED_COLUMNS or not count:
        return Ranking(typical)
    # Measured by medians, a few like rows cannot make their own direction a usual one.
    along = view.projections[:count].compress(view.kept, axis=1)
    usual = middle(np.square(along - middle(along)[:, None])) / MEDIAN_SQUARE
    discounts = np.minimum(ratio(np.maximum(usual - variances[count], 0), usual), 1 - LEAST_COUNTED)
    return Ranking(
        typical, None, np.sqrt(discounts)[:, None] * view.geometry.directions(axes[:count])
    )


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
