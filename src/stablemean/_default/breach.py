"""Step 3 of the default: one round's search for the strongest cut across all the columns."""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Mask, Vector, middle, ratio
from stablemean._backends import Cut
from stablemean._default.sketches import Profile
from stablemean._default.standard import standard_for
from stablemean._default.tail import Manner, Tails
from stablemean._default.view import View

NOISE_ROWS = 4  # A cut outweighs this many of the farthest rows left: any row is a direction.
ALIGNMENT = 0.5  # The least cosine between a cut's direction and the way it moves the mean.
UNFINISHED = 1.1  # Cuts of one group differ by less than this factor in the rows that they take.


class Breach(NamedTuple):
    """A cut that the tail test supports: across the columns, or a reach for each of them."""

    cut: Cut | Vector
    rows: Mask
    strength: float
    affordable: bool
    separate: bool
    profiles: dict[int, Profile]  # By column for a reach; the cut's own is at -1.
    unfinished: bool = False  # Whether other rows breach along the same axes.


def strongest(view: View, manner: Manner, budget: float, sure: bool = False) -> Breach | None:
    """Run the tail test along each axis, and last on the radius.

    Return a cut within the budget, or else one that exceeds it: the largest across a clear gap,
    or else the strongest. With `sure`, only one across a clear gap will do.
    """
    kept, radius = view.kept, len(view.axes)
    offsets = middle(view.projections.compress(kept, axis=1))
    distances = np.vstack([np.abs(view.projections - offsets[:, None]), view.geometry.radii])
    live = distances.compress(kept, axis=1)
    tails = Tails(live, view.counts, noise=NOISE_ROWS * np.sort(live[radius])[-2::-1] ** 2)
    if not len(tails.suspects):
        return None

    standard, directions = standard_for(view, tails.suspects, live, budget)
    found = tails.strongest(manner, standard)
    rank = np.where(found.affordable, 2 + found.mass * found.sure, found.separate)
    for i in np.lexsort((-found.strength, -rank)):
        if not found.strength[i] or (sure and not found.sure[i]):
            continue
        series, threshold = tails.suspects[i], float(found.threshold[i])
        rows = kept & (distances[series] > threshold)
        if series == radius:
            cut = Cut(np.broadcast_to(1.0, len(view.columns.variances)), threshold, radial=True)
        elif _is_aligned(view, rows, view.projections[series]):
            if series not in directions:
                directions[series] = view.geometry.directions(view.axes[[series]])[0]
            cut = Cut(directions[series].copy(), threshold, float(offsets[series]))
        else:
            continue
        cuts = found.affordable
        others = distances[tails.suspects[cuts]] > found.threshold[cuts, None]
        unfinished = np.count_nonzero(others.any(axis=0) & kept) > UNFINISHED * rows.sum()
        verdict = found.strength[i], found.affordable[i], found.separate[i]
        return Breach(cut, rows, *verdict, {-1: tails.profile(series, threshold)}, bool(unfinished))
    return None


def _is_aligned(view: View, rows: Mask, along: Vector) -> bool:
    """Say whether these rows pull the mean along the direction in which they stand out.

    Large clean rows are noisy in every direction, yet pull along their common factor.
    Cutting them for their noise would bias the mean.
    """
    offsets = along - along @ view.weights
    side = rows & (np.sign(offsets) == np.sign(offsets[rows].sum()))
    mixture = ratio(side, side.sum())
    pull = view.geometry.lengths(view.geometry.blend((mixture - view.weights)[None]))[0]
    return bool(abs(offsets @ mixture) > ALIGNMENT * pull)
