"""The length by which the rows that no cut takes are scored."""

import numpy as np

from stablemean._arrays import HUGE, middle, ratio
from stablemean._default.rule import Ranking
from stablemean._default.scaling import Scales
from stablemean._default.search import View

RANKED_COLUMNS = 4096  # Wider rows are ranked by their plain length, to save a pass.
ROWS_PER_DIRECTION = 15  # With fewer rows for each, a leading direction may be one bad row's own.
LEAST_COUNTED = 0.15  # Wrong labels show along leading directions too, so each keeps this share.
SLIGHT = 0.01  # A discount of less of the squared length is not worth a product with every row.
MEDIAN_SQUARE = 0.455  # Not tuning: that of a standard normal.


def rank_by(view: View, scales: Scales) -> Ranking:
    """Choose the length by which to rank the kept rows.

    In a table, each column counts by its deviation. In a shared space, the leading directions count
    no more than the next one: rows differ along those anyway.
    """
    radii, (variances, axes, _) = view.offsets[-1], view.spectrum
    typical = float(middle(radii[radii > 0])) if radii.any() else 1.0
    if not scales.shared:
        return Ranking(typical, scales.judged / np.maximum(scales.ranked, 1 / HUGE))
    count = min(len(axes) - 1, len(radii) // ROWS_PER_DIRECTION)
    if len(scales.variances) > RANKED_COLUMNS or not count:
        return Ranking(typical)
    # Measured by medians, a few like rows cannot make their own direction a usual one.
    usual = view.typical_squares[:count] / MEDIAN_SQUARE
    discounts = np.minimum(ratio(np.maximum(usual - variances[count], 0), usual), 1 - LEAST_COUNTED)
    # Variance beyond what the medians explain may be a bad group's, which must not rank low.
    discounts *= np.minimum(ratio(usual, variances[:count]), 1)
    if not len(chosen := np.flatnonzero(discounts * usual > SLIGHT * typical**2)):
        return Ranking(typical)
    directions = view.geometry.directions(axes[chosen])
    return Ranking(typical, None, np.sqrt(discounts[chosen, None]) * directions)
