"""Estimate the means of groups of rows: together where they can be, and else one by one."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from stablemean._arrays import Index, Mask, Vector
from stablemean._backends import Rows
from stablemean._backends.progress import listening, report
from stablemean._checks import generator
from stablemean._default.fit import STANDARD_ERRORS, Fit
from stablemean._default.groups import Groups, map_groups
from stablemean._default.pooling import Own, fit_groups
from stablemean._default.rule import INVALID, of_group
from stablemean._default.sampling import apply
from stablemean._default.scan import Scan
from stablemean._default.settings import OVERRUN
from stablemean._estimators.estimate import Estimate, Task, estimate, summarize
from stablemean._estimators.parts import Part

CLASS_COLUMNS = 32  # An array this wide holds vectors, whose classes have their own directions.
ARM_SHARE = 1 / 3  # A cut that takes more of an arm has mistaken the treatment for an error.


def are_classes(task: Task) -> bool:
    """Say whether the groups are classes of vectors, which are judged one by one."""
    scale = task.options.rule.scale if task.options.rule else task.settings.scale
    return scale == "shared" or (scale is None and task.rows.shape[1] >= CLASS_COLUMNS)


def estimate_groups(task: Task, as_arms: bool) -> list[Part]:
    """Return one part that holds all the groups, or else a part for each."""
    groups, options = task.groups, task.options
    assert groups is not None
    task = task.seeded()
    if options.rule:
        found = apply(task.rows, Fit(options.rule), task.weights, groups)
        return [Part(summarize(task, *found), None, groups)]
    if options.buckets or not options.default_cuts or (are_classes(task) and not as_arms):
        return _one_by_one(task, groups, None)
    pooled = _pool_arms(task) if as_arms else _pool(task, "centre and scale")
    if options.weigher:
        return _one_by_one(task, groups, pooled.fit)
    overrun = _exceed_their_budget(pooled, task)
    if as_arms or groups.size == 1 or not overrun.any():
        return [Part(pooled, None, groups)]

    # A group that would lose more than a whole table may is judged as one.
    invalid = pooled.fit.rule.standardizer.invalid
    task = task._replace(settings=replace(task.settings, invalid=invalid))
    cells = groups.take(pooled.labels.dropped.rows).members()
    return [
        Part(estimate(task.take(rows)) if overrun[g] else pooled.of_group(g, rows, cells[g]), rows)
        for g, rows in enumerate(groups.members())
    ]


def _pool(task: Task, own: Own) -> Estimate:
    def fit_all(some: Task) -> tuple[Fit, Scan]:
        assert some.groups is not None
        rng = generator(task.rng)
        return fit_groups(some.rows, some.groups, some.settings, rng, some.weights, own)

    return summarize(task, *task.fitted(fit_all))


def _pool_arms(task: Task) -> Estimate:
    """Give all the arms the same cutoffs, or cleaning alone could make a winner.

    But a large real effect is no outlier, so each arm gets what it needs of its own.
    """
    levels: tuple[Own, ...] = ("nothing", "centre", "centre and scale")
    sizes = _count(task, slice(None))
    for own in levels:
        found = _pool(task, own)
        apart = _count(task, found.separate.rows) if found.separate else 0
        if not np.any((_most_taken(found, task) > ARM_SHARE * sizes) | (2 * apart > sizes)):
            break
    return found


def _exceed_their_budget(found: Estimate, task: Task) -> Mask:
    """Mark the groups that lose more than their share of bad rows would be by chance."""
    budget = OVERRUN * task.settings.contamination * _count(task, slice(None))
    return _most_taken(found, task) > budget + STANDARD_ERRORS * np.sqrt(budget) + 1


def _most_taken(found: Estimate, task: Task) -> Vector:
    """Count the most values that each group loses from one column, invalid ones aside."""
    labels, d = found.labels, found.fit.rule.width
    far = labels.dropped.where(~found.fit.rule.standardizer.invalid.among(labels.dropped))
    cells = _count(task, far.rows, far.columns, d).reshape(-1, d)
    return _count(task, np.flatnonzero(labels.reasons > INVALID)) + cells.max(axis=1)


def _count(
    task: Task, rows: Index | Mask | slice, columns: Index | None = None, d: int = 1
) -> Vector:
    """Count some rows by group, or cells by group and column, as often as they are repeated."""
    assert task.groups is not None
    places = task.groups.of_row[rows] if columns is None else task.groups.of_row[rows] * d + columns
    repeats = None if task.repeats is None else task.repeats[rows]
    return Groups(places, task.groups.size * d).sizes(repeats)


def _one_by_one(task: Task, groups: Groups, common: Fit | None) -> list[Part]:
    members, parts = groups.members(), list[Part]()

    def estimate_one(g: int, rows: Rows) -> Part:
        own = task.take(members[g], rows=rows)
        own = own._replace(rng=deepcopy(task.rng))  # Threads finish in any order.
        fit = common and Fit(of_group(common.rule, g), profiles=common.profiles)
        with listening(None):
            return Part(estimate(own, fit), members[g])

    for part in map_groups(estimate_one, task.rows, members):
        parts.append(part)
        report("Averaging groups", len(parts) / groups.size)
    return parts
