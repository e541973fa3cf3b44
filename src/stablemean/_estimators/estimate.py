"""Run a method on rows that have been checked, and gather its numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stablemean._arrays import HUGE, Index, Mask, Vector, ratio, union
from stablemean._backends import Rows
from stablemean._checks import generator
from stablemean._default.fit import Fit, plain_rule
from stablemean._default.groups import Groups
from stablemean._default.rule import (
    KEPT,
    Labels,
    Rule,
    as_judged,
    keeping_rows,
    of_group,
    with_cutoffs,
)
from stablemean._default.sampling import apply, fit_and_scan, is_sampled
from stablemean._default.scan import Plain, Scan, label, scan
from stablemean._default.settings import Settings
from stablemean._estimators.doubt import DOUBTFUL_SCORE, Doubt, doubt_of
from stablemean._estimators.options import Options
from stablemean._estimators.seeds import seeded
from stablemean._linalg import InvalidValues, StandardRows, geometry_of
from stablemean._linalg.protocol import UpperBound
from stablemean._stats.interval import Shape, Sums, Uncertainty
from stablemean._stats.moments import Moments
from stablemean.methods._named import Weighing, prune_cutoffs, weigh
from stablemean.methods._problem import Problem

ROUNDINGS = 100  # A sum may be off by this many times the precision.


class Task(NamedTuple):
    """Rows, and how to average them."""

    rows: Rows
    options: Options
    settings: Settings
    weights: Vector | None = None
    groups: Groups | None = None
    with_plain_interval: bool = False
    largest_count: float | None = None  # If the weights are counts, the one that 1 stands for.
    repeats: Index | None = None  # How often each row stands among those that a rule is fitted to.
    rng: np.random.Generator | None = None

    @property
    def row_counts(self) -> Vector | None:
        """How many rows each row stands for, if the weights are counts."""
        if self.weights is None or self.largest_count is None:
            return None
        return np.rint(self.weights * self.largest_count)

    @property
    def missing(self) -> InvalidValues:
        """The values that stand for a missing cell."""
        rule = self.options.rule
        return InvalidValues((rule.standardizer.invalid if rule else self.settings.invalid).missing)

    def seeded(self) -> "Task":
        """Return the task with its source of randomness, unless it has one."""
        return self if self.rng else self._replace(rng=seeded(self.options.rng, self.rows))

    def take(self, index: Index, grouped: bool = False, rows: Rows | None = None) -> "Task":
        """Return the task for some rows, grouped or as one. `rows` are those, if in hand."""
        groups = self.groups.take(index) if grouped and self.groups else None
        weights = None if self.weights is None else self.weights[index]
        repeats = None if self.repeats is None else self.repeats[index]
        rows = self.rows.take(index) if rows is None else rows
        return self._replace(rows=rows, weights=weights, groups=groups, repeats=repeats)

    def fitted(self, fit_all: Callable[["Task"], tuple[Fit, Scan]]) -> tuple[Fit, Scan]:
        """Fit a rule to the rows as they are repeated, and apply it to each row once."""
        if self.repeats is None:
            return fit_all(self)
        groups = self.groups or Groups(np.zeros(len(self.repeats), np.intp), 1)
        has_no_other = (groups.sizes(self.repeats) == 0)[groups.of_row]
        index = np.repeat(np.arange(len(self.repeats)), self.repeats + has_no_other)
        fit, _ = fit_all(self._replace(weights=None, repeats=None).take(index, grouped=True))
        fit = fit._replace(map=fit.map and fit.map._replace(rows=index[fit.map.rows]))
        return apply(self.rows, fit, self.weights, self.groups)

    def counted(self, moments: Moments) -> Moments:
        """Return sums as intervals need them. Counts are of real rows, and are never squared."""
        return moments if self.largest_count is None else moments[:1] * self.largest_count

    def scan(self, rule: Rule, likely: Mask | None = None) -> Scan:
        return scan(self.rows, rule, self.weights, self.groups, likely)


class Separate(NamedTuple):
    """A separate group that stays in: its rows, the mean without it, and what would remove it."""

    rows: Mask
    mean_without: Vector
    contamination: float


@dataclass(frozen=True)
class Estimate:
    """The numbers behind a result. With groups, those per column have a row for each group."""

    options: Options
    fit: Fit
    labels: Labels
    sample_weights: Vector | None
    uncertainty: Uncertainty  # It holds the mean.
    plain: Plain
    plain_uncertainty: Uncertainty | None
    rescued: Mask  # The columns that have values only in the rows that went.
    separate: Separate | None
    is_sampled: bool
    doubtful: Index  # The rows that went or lost a cell, but may be a real tail.
    is_complete: bool  # Whether the rows that are kept lack no cell.
    proven: UpperBound | None = None  # Their top variance in the data's units, if that is known.
    weighing: Weighing | None = None  # A named method's, after the rule.
    buckets: "Estimate | None" = None  # If rows were averaged in buckets, the estimate of those.

    @property
    def trust(self) -> Vector | Mask:
        """The share of its weight that each row keeps."""
        return self.weighing.weights if self.weighing else self.labels.reasons == KEPT

    def plain_mean(self, groups: Groups | None = None) -> Vector:
        """Return the plain mean. Where nothing was removed, it is the mean to the last digit."""
        touched = np.append(np.flatnonzero(self.trust < 1), self.labels.dropped.rows)
        if groups is None:
            return self.plain.mean() if len(touched) or self.buckets else self.uncertainty.mean
        is_touched = groups.take(touched).sizes()[:, None] > 0
        return np.where(is_touched, self.plain.mean(), self.uncertainty.mean)

    def plain_shape(self) -> Shape:
        """Return the shape of the plain means, which only the arms of an experiment have."""
        assert self.plain_uncertainty
        return self.plain_uncertainty.shapes.kept

    def scores(self) -> Vector:
        """Return each row's score, which is above 1 exactly for an outlier."""
        if self.weighing:
            return self.weighing.scores
        return self.labels.all_scores(self.fit.rule.flags_cells)

    def of_group(self, group: int, index: Index, own: Index) -> "Estimate":
        """Return one group's estimate, given the positions of its rows and of its dropped cells."""
        scores, reasons, dropped, excess = self.labels
        cells = dropped.where(own)._replace(rows=index.searchsorted(dropped.rows[own]))
        separate = self.separate
        if separate:
            separate = Separate(separate.rows[index], separate.mean_without[group], separate[2])
        return Estimate(
            self.options,
            self.fit._replace(rule=of_group(self.fit.rule, group), map=None),
            Labels(scores[index], reasons[index], cells, excess[own]),
            None if self.sample_weights is None else self.sample_weights[index],
            self.uncertainty.of_group(group),
            Plain(*(field[..., group, :] for field in self.plain)),
            self.plain_uncertainty and self.plain_uncertainty.of_group(group),
            self.rescued[group],
            separate if separate and separate.rows.any() else None,
            self.is_sampled,
            np.flatnonzero(np.isin(index, self.doubtful)),
            bool((self.plain.present[group] == len(index)).all()) and not len(own),
        )


def estimate(task: Task, fit: Fit | None = None) -> Estimate:
    """Estimate the mean of all the rows. `fit` replaces the default's own."""
    task = task.seeded()
    rows, options, settings = task.rows, task.options, task.settings
    if options.buckets is not None:
        from stablemean._estimators.bucketed import median_of_means

        return median_of_means(task)
    method, rng = options.weigher, generator(task.rng)
    if method:
        method.check_size(*rows.shape)

    fit = Fit(options.rule) if options.rule else fit
    if fit:
        fit, found = apply(rows, fit, task.weights, None)
    elif options.default_cuts:
        fit, found = task.fitted(lambda own: fit_and_scan(own.rows, settings, rng, own.weights))
    else:
        fit = Fit(_prune(task, rng))
        found = task.scan(fit.rule)
    if not (method and found.census.rows[KEPT]):
        return summarize(task, fit, found)

    kept = found.labels.reasons == KEPT
    sigma = options.sigma and options.sigma / float(fit.rule.standardizer.units[0])
    start = (kept if task.repeats is None else kept & (task.repeats > 0)).astype(np.float64)
    z = replace(as_judged(rows, fit.rule), seed=int(rng.integers(2**63)))
    problem = Problem(
        z, start, settings.contamination, sigma, rng, options.rng is not None, options.tails
    )
    lossless = not options.default_cuts or bool(kept.all())
    return summarize(task, fit, found, weigh(method, problem, found.labels, lossless))


def summarize(task: Task, fit: Fit, found: Scan, weighing: Weighing | None = None) -> Estimate:
    """Make the estimate from a rule, the pass that applied it, and any method that came after."""
    rule, moments, widening = fit.rule, found.moments, 1.0
    if weighing:
        kept, trust = found.labels.reasons == KEPT, weighing.weights
        weights = trust if task.weights is None else trust * task.weights
        moments = task._replace(weights=weights).scan(rule, kept).moments
        widening = kept.sum() / trust.sum()
    mean, rescued = _with_flagged_rows(task, rule, found, _mean(moments, rule), weighing)
    doubt, moments = doubt_of(found, rule.width, task.groups), task.counted(moments)
    doubtful = _doubtful_moments(task, rule, doubt)
    if doubtful:  # A named method's own sums have a second weighting, which these may lack.
        doubtful = task.counted(doubtful)[[0, -1][: len(moments.sum)]]
    sums = Sums(rule.standardizer.units, moments, doubtful, doubt.is_likely, widening)
    return Estimate(
        task.options,
        fit._replace(columns=None, kept=None),
        found.labels,
        task.weights,
        Uncertainty(mean, sums),
        found.plain,
        _plain_uncertainty(task, rule, found) if task.with_plain_interval else None,
        rescued,
        None if weighing else _separate_group(task, fit, found.labels),
        is_sampled(*task.rows.shape),
        doubt.rows,
        _is_complete(task, rule, found, weighing),
        _in_units(weighing.top, rule) if weighing and rule.trusted is None else None,
        weighing,
    )


def proven_variance(rows: Rows, found: Estimate) -> UpperBound:
    """Bound the top eigenvalue of the rows' covariance, under an estimate's weights."""
    own, trust = found.fit.rule.standardizer, found.trust.astype(np.float64)
    unit = float(own.units.max())
    cutoffs = None if own.cutoffs is None else own.cutoffs * (own.units / unit)
    alike = replace(own, unit=np.broadcast_to(unit, rows.shape[1]), cutoffs=cutoffs)
    rng = None if found.options.rng is None else generator(found.options.rng)
    top = geometry_of(StandardRows(rows, alike)).upper_bound(trust / trust.sum(), rng)
    return _in_units(top, found.fit.rule)


def _in_units(top: UpperBound, rule: Rule) -> UpperBound:
    """Return a standardised bound in the data's units. No column has a larger unit than this."""
    own = rule.standardizer
    factor = float(own.units.max()) * (1 + ROUNDINGS * float(np.finfo(own.centre.dtype).eps))
    return UpperBound(top.variance * factor * factor, None, top.failure_probability)


def _is_complete(task: Task, rule: Rule, found: Scan, weighing: Weighing | None) -> bool:
    """Say whether the rows that keep half of their weight or more lack no cell."""
    if task.groups is not None or task.weights is not None:
        return False  # Each group finds out for itself, and weights have no certificate.
    kept, counted = found.census.rows[KEPT], found.moments.weight[0]
    if weighing and (counted < kept).any():
        stays, likely = weighing.weights >= 1 / 2, found.labels.reasons == KEPT
        kept = stays.sum()
        counted = task._replace(weights=1.0 * stays).scan(rule, likely).moments.weight[0]
    return bool((counted == kept).all())


def _mean(moments: Moments, rule: Rule) -> Vector:
    mean, own = moments.mean(), rule.standardizer
    if own.unit is not None:
        mean *= own.unit
    mean += own.centre
    if mean.ndim == 2:  # A group of zeros among others must not be left with their rounding.
        mean[np.abs(mean) < ROUNDINGS * np.finfo(float).eps * np.abs(own.centre)] = 0
    return mean


def _with_flagged_rows(
    task: Task, rule: Rule, found: Scan, mean: Vector, weighing: Weighing | None
) -> tuple[Vector, Mask]:
    """Mark the columns that have values only in flagged rows, and use those if need be."""
    labels, plain = found.labels, found.plain
    count = found.census.gone + len(labels.dropped.rows) * rule.flags_cells
    count = count if weighing is None else int(np.count_nonzero(weighing.scores > 1))
    is_rare = (plain.present <= count) & (plain.present < plain.present.max(axis=-1, keepdims=True))
    if not (count and ((is_rare | np.isnan(mean)) & (plain.weight > 0)).any()):
        return mean, np.zeros(mean.shape, dtype=bool)
    scores = weighing.scores if weighing else labels.all_scores(rule.flags_cells)
    flagged = task.take(np.flatnonzero(scores > 1), grouped=True)
    own = flagged.scan(keeping_rows(rule))
    only = np.isnan(mean) | (own.plain.present == plain.present)
    mean = np.where(np.isnan(mean), _mean(own.moments, rule), mean)
    return mean, only & ~np.isnan(mean)


def _prune(task: Task, rng: np.random.Generator) -> Rule:
    """Remove only what is certainly bad: invalid rows, and those that `sigma` rules out."""
    sigma = task.options.sigma
    if sigma is None or task.options.prefilter is not None:
        return plain_rule(task.rows, task.settings, rng)
    # The proof needs the medians of all the rows, which a small input gets.
    rule = plain_rule(task.rows, replace(task.settings, input_cells=0), rng)
    distances = prune_cutoffs(sigma, task.settings.contamination, *task.rows.shape)
    distances[rule.trusted if rule.trusted is not None else []] = np.inf
    pruning = with_cutoffs(rule, np.minimum(ratio(distances, rule.standardizer.units), HUGE))
    # If no row is left, it is for the filter to refute sigma.
    return pruning if (label(task.rows, pruning).reasons == KEPT).any() else rule


def _doubtful_moments(task: Task, rule: Rule, doubt: Doubt) -> Moments | None:
    """Sum the removed rows and cells that may be a real tail."""
    if not len(doubt.rows):
        return None
    some = task.take(doubt.rows, grouped=True)
    cutoffs = rule.standardizer.cutoffs
    lenient = with_cutoffs(
        keeping_rows(rule), None if cutoffs is None else DOUBTFUL_SCORE * cutoffs
    )
    return some.scan(lenient).moments + -some.scan(rule).moments


def _plain_uncertainty(task: Task, rule: Rule, found: Scan) -> Uncertainty:
    """Add to the sums of what was kept all that was not."""
    own, moments, labels = rule.standardizer, found.moments, found.labels
    if found.census.gone or len(labels.dropped.rows):
        everything = replace(own, invalid=task.missing, cutoffs=None)
        some = task.take(union(np.flatnonzero(labels.reasons), labels.dropped.rows), grouped=True)
        whole = some.scan(replace(keeping_rows(rule), standardizer=everything)).moments
        moments = moments + whole + -some.scan(rule).moments
    return Uncertainty(found.plain.mean(), Sums(own.units, task.counted(moments)))


def _separate_group(task: Task, fit: Fit, labels: Labels) -> Separate | None:
    if (
        fit.group is None
        or (contamination := math.ceil(round(100 * fit.group.needed, 6)) / 100) >= 0.5
    ):
        return None
    found = task.scan(replace(fit.rule, cuts=(*fit.rule.cuts, fit.group.cut)))
    members = (labels.reasons == KEPT) & (found.labels.reasons != KEPT)
    return (
        Separate(members, _mean(found.moments, fit.rule), contamination) if members.any() else None
    )
