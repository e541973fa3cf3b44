"""How much each client counts, given its claimed examples and its update as a short vector.

The federated benchmark chose the constants here.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stablemean._arrays import HUGE, Mask, Matrix, Vector, middle, ratio
from stablemean._backends import ArrayRows
from stablemean._data import Layout
from stablemean._estimators.estimate import Estimate, Task, estimate
from stablemean._estimators.options import Options
from stablemean._linalg import StandardRows, geometry_of
from stablemean._linalg.loop import run_filter
from stablemean._status import Status
from stablemean.methods._cuts import downweight
from stablemean.methods._problem import ROUNDING, sample_deviation
from stablemean.methods._scores import Scores, top_direction

COUNT_CAP = 2  # Times the median count. A fifth of the clients then buy a third of the weight.
CAP_STEP = 0.98  # The cap falls by this factor until no hostile share holds half of the weight.
MOST_EFFORT = 10  # More examples mean more steps, each of which may add this little to the length.
LEAST_OFFSET = 1 / 3  # Of the usual distance from the centre. No client goes for less.
NEAR_COPY = 1 / 4  # Of the usual squared distance to a nearest neighbour.
USUAL_RANK = 4  # Honest clients differ along several directions alike, and colluders along one.
STANDS_OUT = 2.1  # The top variance over that of this rank, at which the filter stops.
ALMOST = 1.5  # If its budget does not bring it within this factor, the direction is honest.


class Judgement(NamedTuple):
    """One entry for each client, and the notes."""

    weights: Vector  # They sum to 1.
    scores: Vector  # Above 1 exactly where the weight is taken.
    factors: Vector  # By which each update is shortened.
    notes: list[str]


def count_cap(counts: Vector, contamination: float) -> float:
    """Return the largest count that is believed."""
    cap, hostile = COUNT_CAP * _lower_median(counts), int(contamination * len(counts))
    ordered = np.sort(counts)[::-1] / cap
    ceiling = 1.0
    while 2 * np.minimum(ordered[:hostile], ceiling).sum() >= np.minimum(ordered, ceiling).sum():
        ceiling *= CAP_STEP
    return cap * ceiling


def judge(
    points: Matrix, width: int, counts: Vector, options: Options, clip: float | None
) -> Judgement:
    """Judge updates that have `width` values each, from clients that each claim some examples.

    Clipping bounds what any one client can do, but done first it would hide those that lie far
    out. Only an update whose count explains its length is shortened before it is judged.
    """
    n, share = len(points), options.share(len(points))
    cap = count_cap(counts, share)
    believed, lengths = np.minimum(counts, cap) / cap, np.linalg.norm(points, axis=1)
    early, late = (np.ones(n), np.ones(n)) if clip is None else _shortening(lengths, counts, clip)

    found = _estimate(points * early[:, None], width, options)
    trust, scores = found.trust.astype(float), found.scores()
    kept = np.flatnonzero(scores <= 1)
    if (late < early)[kept].any():
        spare = max(share * n - (n - len(kept)), 0) / len(kept)
        found = _estimate(
            (points * late[:, None])[kept], width, replace(options, contamination=spare)
        )
        trust[kept], scores[kept] = found.trust, found.scores()

    weights, kept = believed * trust, np.flatnonzero(scores <= 1)
    if not (options.weigher or options.buckets):
        spent = 1 - weights.sum() / believed.sum()
        budget = (2 * share * (1 - share) - spent) / (1 - spent)
        directions = ratio(points, lengths[:, None])[kept]
        # An update that is too long for its count is the less believed, the longer it is.
        own = (weights * np.where(late < early, late, 1))[kept]
        own /= _copies(directions) if width > len(points) else 1
        left = _filter_directions(directions, own, width, budget)
        weights[kept] = own * left * (left >= 1 / 2)
        scores[kept] = np.where(
            left >= 1 / 2, np.maximum(scores[kept], 2 * (1 - left)), 2 * (1 - left)
        )
    return Judgement(ratio(weights, weights.sum()), scores, late, _notes(found))


def _lower_median(values: Vector) -> float:
    return float(-middle(-values))


def _shortening(lengths: Vector, counts: Vector, clip: float) -> tuple[Vector, Vector]:
    """Return the factors by which updates are shortened to be first judged, and to be averaged."""
    usual, effort = _lower_median(lengths), ratio(counts, _lower_median(counts))
    long, excess = lengths > clip * usual, ratio(lengths, usual)
    explained = long & (excess / clip <= effort) & (effort / MOST_EFFORT <= excess)
    early = np.where(explained, ratio(usual, lengths), 1)
    clipped = ratio(clip * usual, lengths) * (lengths < HUGE / 2)  # No longer one is known.
    return early, np.where(long, clipped, 1)


def _estimate(points: Matrix, width: int, options: Options) -> Estimate:
    n, d = points.shape
    if options.sigma:  # The allowance for sampling is that of the whole updates.
        options = replace(
            options, sigma=sample_deviation(options.sigma, n, width) / sample_deviation(1, n, d)
        )
    settings = replace(options.settings(Layout("numpy", d, scale="shared"), n), finds_codes=False)
    found = estimate(task := Task(ArrayRows(points), options, settings))
    rule = found.fit.rule
    if options.weigher or options.buckets or not rule.cuts:
        return found
    # Sparse updates hardly vary along a group's direction, so any that touches it would go too.
    least = LEAST_OFFSET * _lower_median(np.linalg.norm(points - rule.standardizer.centre, axis=1))
    least /= float(rule.standardizer.units[0])
    cuts = tuple(cut._replace(threshold=max(cut.threshold, least)) for cut in rule.cuts)
    return estimate(task, found.fit._replace(rule=replace(rule, cuts=cuts)))


def _copies(directions: Matrix) -> Vector:
    """Count each update's near-copies, itself included. Together they get one client's say."""
    distances = (2 - 2 * directions @ directions.T).clip(0)
    np.fill_diagonal(distances, np.inf)
    usual = _lower_median(distances.min(axis=1))
    is_resolved = usual > np.finfo(np.float32).resolution * 100
    return 1.0 + np.count_nonzero(distances < NEAR_COPY * usual, axis=1) * is_resolved


def _filter_directions(directions: Matrix, start: Vector, width: int, budget: float) -> Vector:
    """Run the lecture's filter until the top variance is like the next few. Return what is left.

    Those stand in for sigma. `budget` is the share of the weight that may go.
    """
    n, whole = len(start), np.ones(len(start))
    rank = min(USUAL_RANK, int(np.count_nonzero(start)) // 2, width // 2)
    if rank < 2 or budget <= 0:
        return whole
    geometry = geometry_of(StandardRows(ArrayRows(directions), None))
    limit, least = sample_deviation(STANDS_OUT, width, n), (1 - budget) * start.sum()

    def stands_out(weights: Vector, factor: float) -> bool:
        variances = geometry.spectrum(weights / weights.sum(), rank).variances
        usual = variances[-1] if len(variances) == rank else 0
        return bool(variances[0] > factor * usual + np.finfo(np.float32).resolution)

    def stop(weights: Vector, _: Scores) -> Status | None:
        if not stands_out(weights, limit):
            return Status.BOUND_MET
        return Status.BUDGET_SPENT if weights.sum() <= (1 + ROUNDING) * least else None

    def cut(weights: Vector, scores: Scores) -> Vector:
        return downweight(weights, scores.values, weights.sum() - least)

    weights = run_filter(start, lambda own: top_direction(geometry, own), stop, cut).weights
    return (
        whole
        if stands_out(weights, ALMOST * limit)
        else np.where(start > 0, ratio(weights, start), 1)
    )


def _notes(found: Estimate) -> list[str]:
    """Say what needs a decision, without any value of the model."""
    if found.separate:
        members: Mask = found.separate.rows
        return [
            f"A separate group of {members.sum():,} clients exceeds the budget and stays in. "
            f"With contamination={found.separate.contamination:g} it would go."
        ]
    status = found.weighing and found.weighing.status
    return [status.message] if status in (Status.REFUTED, Status.BOUND_NOT_MET) else []
