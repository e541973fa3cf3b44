"""Rows that come in units, such as a user's orders: bad units, and clustered errors."""

from dataclasses import replace

import numpy as np

from stablemean._arrays import HUGE, Index, Matrix, Vector, middle, ratio
from stablemean._backends import ArrayRows
from stablemean._backends.threads import mapped
from stablemean._default.rule import IN_BAD_UNIT, KEPT
from stablemean._default.settings import Settings
from stablemean._estimators.by_group import are_classes, estimate_groups
from stablemean._estimators.doubt import DOUBTFUL_SCORE, are_likely
from stablemean._estimators.estimate import Estimate, Task
from stablemean._estimators.options import Options
from stablemean._estimators.parts import Part, per_row, stacked
from stablemean._estimators.sample import Sample, Version
from stablemean._stats.interval import Shapes, Uncertainty
from stablemean._stats.totals import as_proportions

BAD_UNITS = 0.05  # A larger share of heavy users is a kind of customer, and may hold most rows.
MANY_ROWS = 10  # A unit with fewer times the median's rows is only busy, however alike the others.


def judge_sizes(sample: Sample, as_arms: bool) -> Vector:
    """Score each unit by its number of rows: above 1 if that lies beyond the others' tail."""
    assert sample.units.of_row is not None
    sizes = np.bincount(sample.units.of_row, sample.task.row_counts)[None].astype(np.float64)
    is_large = sizes[0] > MANY_ROWS * middle(sizes[0])
    if sample.task.options.rule or not is_large.any():
        return np.zeros(len(is_large))
    return _scores(sample, sizes, as_arms) * is_large


def without_units(sample: Sample, scores: Vector) -> Task:
    """Return the task with a rule to be fitted to the good units, which a bot could outnumber."""
    if not (scores > 1).any():
        return sample.task
    is_good, repeats = (scores <= 1)[sample.units.of_row], sample.task.repeats
    return sample.task._replace(repeats=is_good * (1 if repeats is None else repeats))


def clustered(parts: list[Part], sample: Sample, scores: Vector, as_arms: bool) -> list[Part]:
    """Remove the units that are bad by their size or their means, and use the others' totals."""
    columns = np.arange(sample.task.rows.shape[1])
    parts = _removing(parts, sample, scores)
    if len(deviations := _deviations(sample, Version.cleaned(parts))):
        by_means = _scores(sample, deviations, as_arms)
        parts, scores = _removing(parts, sample, by_means), np.maximum(scores, by_means)

    by_rows = stacked(parts, lambda own: own.uncertainty.shapes.kept)
    cleaned, with_tail, plain = Version.cleaned(parts), None, None
    kept = as_proportions(sample.shape(columns, cleaned), by_rows)
    if any(len(part.estimate.doubtful) for part in parts):
        with_tail = as_proportions(sample.shape(columns, cleaned.with_doubtful(parts)), by_rows)
    if as_arms:
        is_whole = cleaned.trust is None and not len(cleaned.blank.rows)
        plain = kept if is_whole else sample.shape(columns, Version())
        plain = as_proportions(plain, stacked(parts, Estimate.plain_shape))

    groups, doubtful = sample.units.groups, (scores > 1) & (scores < DOUBTFUL_SCORE)
    is_likely = np.vstack([part.estimate.uncertainty.shapes.is_likely for part in parts])
    is_likely &= are_likely(scores[doubtful], groups.of_row[doubtful], groups.size)[:, None]
    is_rescued = np.vstack([part.estimate.rescued for part in parts]) & np.isnan(kept.mean)
    shapes = Shapes.of(by_rows.where(is_rescued, kept), with_tail, is_likely)

    def finished(g: int, part: Part) -> Part:
        own = g if part.groups is None else slice(None)
        found = replace(part.estimate, uncertainty=Uncertainty.of(shapes.take(own)))
        if plain:
            whole = Uncertainty.of(Shapes.of(plain.take(own), None, False))
            found = replace(found, plain_uncertainty=whole)
        return part._replace(estimate=found)

    return [finished(g, part) for g, part in enumerate(parts)]


def _scores(sample: Sample, series: Matrix, as_arms: bool) -> Vector:
    """Run the default on series with a value for each unit."""
    stated = sample.task.options.contamination
    share = BAD_UNITS if stated is None else stated
    settings = Settings(share, "columns", finds_codes=False, input_cells=series.size)
    task = Task(ArrayRows(series.T), Options(rng=sample.task.options.rng), settings)
    parts = estimate_groups(task._replace(groups=sample.units.groups), as_arms)
    scores = per_row(parts, [part.estimate.labels.all_scores() for part in parts])
    return scores * (scores > 1)


def _deviations(sample: Sample, cleaned: Version) -> Matrix:
    """Return how far each unit's means lie from its group's, in deviations for a unit of its size.

    That allows for the spread both between and within units. A unit of one row has been judged.
    """
    task, units = sample.task, sample.units
    trusted = task.settings.trusted
    columns = np.arange(task.rows.shape[1]) if trusted is None else np.flatnonzero(~trusted)
    if task.options.rule or are_classes(task) or not len(columns):
        return np.empty((0, 0))

    @np.errstate(all="ignore")
    def work(batch: Index) -> Matrix:
        values = sample.values(batch, cleaned)
        absent = np.isnan(values)
        np.copyto(values, 0, where=absent)
        sizes, sums = units.add_up(~absent), units.add_up(values)
        means, rows = ratio(sums, sizes), sizes.sum(axis=1, keepdims=True)
        squares = np.vecdot(values, values) - np.vecdot(sums, means)
        within = ratio(squares.clip(0)[:, None], rows - np.count_nonzero(sizes, axis=1)[:, None])
        centres = [ratio(*map(units.groups.sizes, own)) for own in zip(sums, sizes, strict=True)]
        offsets = (means - np.take(centres, units.groups.of_row, axis=1)) * (sizes > 0)
        by_chance = ratio(within, sizes)
        between = np.mean(np.square(offsets) - by_chance, axis=1, keepdims=True).clip(0)
        return np.where(sizes > 1, ratio(offsets, np.sqrt(between + by_chance)), np.nan)

    deviations = np.vstack(list(mapped(work, sample.batches(columns)))).clip(-HUGE, HUGE)
    return deviations[np.isfinite(deviations).any(axis=1)]


def _removing(parts: list[Part], sample: Sample, scores: Vector) -> list[Part]:
    """Label the rows of the units that score above 1."""
    if not (scores > 1).any():
        return parts
    of_rows = scores.astype(np.float32)[sample.units.of_row]

    def without(found: Estimate, own: Vector) -> Estimate:
        labels, weighing, goes = found.labels, found.weighing, own > 1
        reasons = np.where(goes & (labels.reasons == KEPT), IN_BAD_UNIT, labels.reasons)
        labels = labels._replace(scores=np.maximum(labels.scores, own), reasons=reasons)
        if weighing:
            weighing = weighing._replace(
                weights=weighing.weights * ~goes,
                safe=False,
                scores=np.maximum(weighing.scores, own),
            )
        is_doubtful = goes & (labels.scores < DOUBTFUL_SCORE)
        is_doubtful[found.doubtful] = own[found.doubtful] < DOUBTFUL_SCORE
        return replace(
            found,
            proven=None,
            labels=labels,
            weighing=weighing,
            doubtful=np.flatnonzero(is_doubtful),
        )

    return [
        part._replace(
            estimate=without(part.estimate, of_rows if part.rows is None else of_rows[part.rows])
        )
        for part in parts
    ]
