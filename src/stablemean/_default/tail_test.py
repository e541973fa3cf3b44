"""The tail test: which of the largest distances lie beyond where the others' tail reaches.

Consider cutting the k largest distances, and measure them in the *tail scale* of the rest,
sqrt(m4 / m2). That is 1.7 deviations for Gaussian values, and nears their maximum as their tail
gets heavier. The test runs on many series at once, each a column or a direction.
"""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Mask, Matrix, Vector
from stablemean._default.tails import Tails

BLEND_MARGIN = 2.0  # In tail scales, along a blend of many columns, where clean rows look Gaussian.
COLUMN_MARGIN = 3.15  # The same along one column, where long tails are natural.
SKEW = 1.5  # Values with no gap before them must lie further out on a skewed series's long side,
DEPTH = 5  # and further as exp(this x their share): cut deep enough, any rest looks light-tailed.
TAIL_LIKE = 0.65  # A cut's spread over its lead on the rest is 0.58 if it is flat, and 1 in a tail.
CLEARANCE = 0.6  # A perfectly tight group must lie this many margins of the rest's deviation out.
MARKOV = 1.2  # Along a blend, a cut this much nearer would still outweigh the rest.
FEWEST_VALUES = 5  # Fewer values show neither a scale nor a shape.
FEW_VALUES = 12  # A scale taken from this few values is unsure, so the margin doubles.
FEW_COLUMNS = 4  # With more columns than this, the margin for a lone value grows.
LEVELS = 0.4  # In a column of a few levels, repeats count by this power against a cut.
VOID = 1e4  # Across a gap this wide, any minority may go, whatever the budget.
BACKSTOP = 7  # The largest values that stay average at most this many times the next one.
NOISE_ROWS = 4  # Along a direction, a cut must outweigh this many of the longest rows left.

GAUSSIAN_TAIL = 3**0.5  # Not tuning: the tail scale of a standard normal.

PerSeries = Matrix | float  # One number for all the series, or a column with one for each.


def margin_at(focus: PerSeries) -> PerSeries:
    """Return how many tail scales out a cut must lie, by how far it rests on one column."""
    return BLEND_MARGIN + (COLUMN_MARGIN - BLEND_MARGIN) * focus


def discount_at(focus: PerSeries) -> PerSeries:
    """Return how many times nearer a cut could lie, and must still outweigh the rest."""
    return MARKOV + (COLUMN_MARGIN - MARKOV) * focus


class Criteria(NamedTuple):
    """What is known of each series."""

    rows: PerSeries  # How many rows it has, ties included.
    budget: PerSeries  # How many of them may go.
    backstop_rows: PerSeries  # How many of the largest values the backstop bounds.
    focus: PerSeries = 1.0  # 1 along one column, and 1/d along an even blend of d.
    floor: PerSeries = 0.0  # The least scale that the rest is credited with.
    magnitude: PerSeries = 0.0  # The size of the centre, which stands in for an unknown scale.
    least_lean: PerSeries = 0.0  # 1 assumes that the rest is skewed towards every cut.
    columns: int = 1  # How many columns are tested alike, each of which may raise a false alarm.
    subclass: tuple[float, float] = (0, 0)  # How far out natural ones lie, and their least spread.
    radii: Vector | None = None  # Along directions: the rows' lengths, from the largest.
    hump_gain: float = 1.0  # A hump may lie this many times nearer than usual,
    hump_slack: float = 0.0  # and be this much more like a tail.


class Cuts(NamedTuple):
    """For each series, a cut of the distances above `threshold`. Strength 0 means none."""

    strength: Vector
    threshold: Vector
    rows: Vector  # How many it takes,
    cost: Vector  # and how many of those count against the budget.


class Candidates:
    """The cuts that are tried, one to a column, and the rest that each leaves.

    Distances are in a unit of each series's own, which keeps their fourth powers in range.
    """

    def __init__(self, tails: Tails, criteria: Criteria) -> None:
        self.tails, self.criteria = tails, criteria
        n, focus, untied = np.asarray(criteria.rows), np.asarray(criteria.focus), tails.untied()
        minority = np.minimum(tails.values_within((n - 1) / 2), tails.distances.shape[1] - 1)
        deepest = np.maximum(np.minimum(untied, minority), 1)
        top = np.minimum(tails.values_within(criteria.backstop_rows), untied // 2)
        top = np.maximum(np.minimum(top, deepest), 1)
        gaps = np.minimum(tails.widest_gaps(int(deepest.max())), deepest)
        is_every_size = gaps.shape[1] == deepest.max()  # As in a short series.
        self.k = k = gaps if is_every_size else np.sort(np.hstack([gaps, deepest, top]), axis=1)
        self.is_top = k == top  # The cut that the backstop looks at.

        self.unit = unit = tails.at(np.minimum(deepest, untied - 1))
        self.cut, self.rest = cut, rest = tails.split(k, unit)
        self.rows, self.rest_values = tails.rows_in(k), untied - k
        self.rest_rows = tails.rows_in(untied) - self.rows
        self.share = self.rows / n
        self.nearest, self.next = tails.at(k - 1) / unit, tails.at(k) / unit
        mean_log = cut.logs / self.rows
        self.typical = np.exp(mean_log)
        self.log_spread = np.sqrt(np.maximum(cut.squared_logs / self.rows - mean_log**2, 0))
        self.side = cut.signs / self.rows  # 1 or -1 if the cut lies all on one side.
        towards = rest.signed_squares / rest.squares * self.side
        self.lean = np.fmax(towards, criteria.least_lean)

        self.has_scale = self.rest_values >= np.clip(n // FEWEST_VALUES, 1, FEWEST_VALUES)
        self.magnitude = criteria.magnitude / unit
        stand_in = np.where(self.next > 0, VOID * self.next, np.inf)
        stand_in = np.where(self.magnitude > 0, self.magnitude, stand_in)
        self.floor = np.maximum(np.where(self.has_scale, 0, stand_in), criteria.floor / unit)
        deviation = np.sqrt(rest.squares / self.rest_rows)
        self.deviation = np.fmax(deviation, self.floor)
        tail = np.maximum(np.sqrt(rest.fourths / rest.squares), GAUSSIAN_TAIL * deviation)
        self.tail = np.fmax(tail, self.floor)

        self.focus = focus
        self.caution = _few_values(self) * _few_levels(self) * _lone_value(self)
        self.margin = margin_at(focus)


@np.errstate(all="ignore")  # An empty rest gives NaN, which fails every condition.
def tail_test(tails: Tails, criteria: Criteria) -> tuple[Cuts, Cuts]:
    """Return each series's best cut, and any group that stands apart but exceeds the budget."""
    cuts = Candidates(tails, criteria)
    apart = _apart(cuts)
    strength = np.fmax(apart, np.fmax(_clustered(cuts), _smeared(cuts)))
    allowed = (
        (strength > 1)
        & _splits_no_tie(cuts)
        & _outweighs_noise(cuts)
        & ~_is_a_subclass(cuts)
        & (_is_beyond_doubt(cuts, apart) | (_outweighs_the_rest(cuts) & _leaves_most_values(cuts)))
    )
    is_free = _crosses_a_void(cuts)
    affordable = (cuts.rows <= criteria.budget) | is_free
    best = _at_widest_gap(cuts, np.where(allowed & affordable, strength, 0), is_free)
    group = _at_widest_gap(cuts, np.where(allowed & ~affordable & (apart > 1), apart, 0), is_free)
    return _with_backstop(cuts, best), group


def _apart(cuts: Candidates) -> Matrix:
    """Even the nearest value of the cut lies well beyond the rest's tail."""
    return cuts.nearest / (cuts.margin * cuts.caution * cuts.tail)


def _clustered(cuts: Candidates) -> Matrix:
    """The cut is a hump, which no tail has. The tighter it is, the nearer it may lie."""
    spread_over_lead = cuts.log_spread / np.log(cuts.typical / cuts.next)
    tail_likeness = spread_over_lead + FEWEST_VALUES / cuts.k + cuts.focus * cuts.share
    tightness = np.maximum(1 - tail_likeness / (TAIL_LIKE + cuts.criteria.hump_slack), 0)
    distance = (
        cuts.criteria.hump_gain * cuts.typical / (cuts.margin * cuts.caution * cuts.deviation)
    )
    return np.where(distance > GAUSSIAN_TAIL, tightness * distance / CLEARANCE, 0)


def _smeared(cuts: Candidates) -> Matrix:
    """The cut's typical value lies so far out that no gap is needed before it."""
    margin = COLUMN_MARGIN * (1 + SKEW * cuts.lean) * np.exp(DEPTH * cuts.share)
    return cuts.typical / (margin * cuts.caution * cuts.tail)


def _splits_no_tie(cuts: Candidates) -> Mask:
    """Equal values stay or go together."""
    return cuts.nearest > cuts.next


def _is_beyond_doubt(cuts: Candidates, apart: Matrix) -> Mask:
    """The cut is a margin further out than it need be.

    Along a blend, the end of a long and heavy tail gets that far, so it must lead the rest too.
    """
    return (apart > cuts.margin) & (cuts.typical > BLEND_MARGIN ** (1 - cuts.focus) * cuts.next)


def _outweighs_the_rest(cuts: Candidates) -> Mask:
    """By Markov's inequality, a large sample has a few far values, and they matter little."""
    discounted = cuts.typical / discount_at(cuts.focus)
    return cuts.rows * np.square(np.square(discounted)) > cuts.rest.fourths


def _leaves_most_values(cuts: Candidates) -> Mask:
    """In a sparse column, a minority of the rows can be most of the non-zero values."""
    return (cuts.rows <= cuts.rest_rows) | ~cuts.has_scale


def _outweighs_noise(cuts: Candidates) -> Mask:
    """Any long row stands out along its own direction, so a cut must hold more than a few do."""
    radii, squares = cuts.criteria.radii, cuts.cut.squares * cuts.k / cuts.rows  # As sampled.
    return squares > (0 if radii is None else NOISE_ROWS * (radii[cuts.k] / cuts.unit) ** 2)


def _is_a_subclass(cuts: Candidates) -> Mask:
    """In data that is made of classes, the group is as near as any class, and as loose."""
    distance, (radius, looseness) = cuts.typical * cuts.unit, cuts.criteria.subclass
    are_copies = distance * cuts.log_spread < looseness / 2
    return (distance < radius) & ~are_copies


def _crosses_a_void(cuts: Candidates) -> Mask:
    """No natural group lies this far out, so the cut may exceed the budget."""
    # Of much junk, the nearest may lie near by chance, so the typical value counts too.
    void = VOID * np.maximum(cuts.tail, cuts.magnitude)
    return np.square(cuts.nearest / void) * cuts.typical > void


def _few_values(cuts: Candidates) -> Matrix:
    """A short column often lacks its larger values, and more so a skewed one, or one of many."""
    unsure = FEW_VALUES * (1 + cuts.lean) * cuts.focus * largest_of(cuts.criteria.columns)
    return 1 + unsure / np.maximum(cuts.rest_values, 1)


def _few_levels(cuts: Candidates) -> Matrix:
    """If values repeat both in the cut and in the rest, the cut may be one more level."""
    rows_per_value = np.fmax(cuts.rest_rows / cuts.rest_values, 1)
    in_rest = (cuts.criteria.rows - cuts.rows) / rows_per_value / (cuts.rest.distinct + 1)
    repeats = np.minimum(cuts.k / np.maximum(cuts.cut.distinct, 1), in_rest)
    if not (repeats > 1).any():
        return np.ones(1)
    most = 1 + 2 * FEW_VALUES / (cuts.rest.distinct + 1)  # Or more rows would mean more doubt.
    return np.minimum(np.maximum(repeats, 1) ** LEVELS, most) ** cuts.focus


def _lone_value(cuts: Candidates) -> Matrix:
    """Of many skewed columns, one or another has a lone far value by chance."""
    chances = largest_of(cuts.criteria.columns / FEW_COLUMNS)
    return np.power(chances, cuts.lean, out=np.ones(cuts.k.shape), where=cuts.k == 1)


def largest_of(columns: float) -> float:
    """With three finite moments, the largest value of d columns grows as the cube root of d."""
    return max(columns, 1) ** (1 / 3)


def _at_widest_gap(cuts: Candidates, strength: Matrix, is_free: Mask) -> Cuts:
    """Make the strongest cut, but stop early at a wider gap, to spare the clean values there."""
    each, best = np.arange(len(strength)), strength.argmax(axis=1)
    most = cuts.rows[each, best, None]
    similar = (strength > 0) & (cuts.rows <= most) & (2 * cuts.rows > most)
    chosen = each, np.where(similar, cuts.nearest / cuts.next, 0).argmax(axis=1)
    threshold = (cuts.nearest[chosen] + cuts.next[chosen]) / 2 * cuts.unit[:, 0]
    found = strength[each, best]
    rows = cuts.rows[chosen] * (found > 0)
    cost = rows * ~is_free[chosen]
    return Cuts(found, np.where(found > 0, threshold, np.inf), rows, cost)


def _with_backstop(cuts: Candidates, best: Cuts) -> Cuts:
    """Also take the largest values until the top ones have a bounded mean. This proves the theorem.

    Along directions it bounds their root mean square, and with that the variance.
    """
    along_directions = cuts.criteria.radii is not None
    power, one_sidedness = (2, 1) if along_directions else (1, cuts.side**2)
    limit = BACKSTOP * (1 + SKEW * one_sidedness) ** 2 * cuts.caution
    limit = (limit * np.maximum(cuts.next, cuts.floor)) ** power * cuts.rows
    total = cuts.cut.squares if along_directions else cuts.cut.distances
    exceeded = cuts.is_top & (total > limit) & (cuts.rows <= cuts.criteria.backstop_rows)
    exceeded &= cuts.next > 0
    exceeded &= _outweighs_noise(cuts)
    if not len(series := np.flatnonzero(exceeded.any(axis=1))):
        return best
    columns = exceeded[series].argmax(axis=1)
    tails, k = cuts.tails.select(series), cuts.k[series, columns, None]
    top = tails.distances[:, : k.max()]
    terms = (top / cuts.unit[series]) ** power * (np.arange(k.max()) < k)
    terms *= 1 if tails.counts is None else tails.counts[:, : k.max()]
    is_over = terms[:, ::-1].cumsum(axis=1) > limit[series, columns, None]
    nearest = tails.at(is_over.sum(axis=1, keepdims=True).clip(1) - 1)
    taken = (tails.distances >= nearest).sum(axis=1, keepdims=True)
    threshold = (nearest + tails.at(taken))[:, 0] / 2
    is_deeper = threshold < best.threshold[series]
    series, rows = series[is_deeper], tails.rows_in(taken)[is_deeper, 0]
    best.threshold[series], best.rows[series], best.cost[series] = threshold[is_deeper], rows, rows
    best.strength[series] = np.maximum(best.strength[series], 1)
    return best
