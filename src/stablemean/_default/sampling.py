"""Run the default on tall data in a pass or two, by fitting it to a sample.

A uniform sample shows the large groups, but misses small ones and misjudges the far tail. So the
pass that applies the sample's rule also picks out the most extreme rows. If they hold anything new,
the rule is fitted again: on those rows, and on the sample standing for all the others.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from stablemean._arrays import HUGE, Index, Mask, Vector, union
from stablemean._backends import Rows
from stablemean._checks import generator_from
from stablemean._default.fit import Fit, fit_rule
from stablemean._default.groups import Groups
from stablemean._default.rule import FIRST_CUT, INVALID, KEPT, Labels, Rule, with_cutoffs
from stablemean._default.scaling import TAIL_PER_SPREAD
from stablemean._default.scan import Scan, label, scan
from stablemean._default.settings import EXACT_CELLS, Settings, budget_of
from stablemean._default.tail_test import COLUMN_MARGIN, GAUSSIAN_TAIL, largest_of, margin_at

SAMPLE_ROWS = 2**13  # Shows a group of 0.5% by some 40 rows.
ROWS_PER_SAMPLED, FEWEST_SAMPLED = 4, 2**11  # Shorter data gets a quarter of its rows, or these,
ROWS_PER_COLUMN = 4  # or this many for each column, lest noise hide a group's direction.
MOST_SAMPLED = 1 / 3  # A larger share would save little time, and take much memory.
EXACT_ROWS = 4 * SAMPLE_ROWS  # Up to here, fitting all the rows of a narrow table is quick.
EXTREME_SHARE = 1 / 4  # Of the sample's size. Enough for every row of a group that it can miss.
FIRM_ROWS = 16  # A cut fitted to this many rows is no accident of the sample.
SURPRISE = 1.2  # A row this much further out than any that was seen calls for another fit.
DRAWS = 2  # The second sample, if the first was misleading, depends on every row.
STANDARD_ERRORS = 5  # A sample's mean is this far off, in its widest direction, almost never.
REFITS = 2  # The second is for a group that was crowded out by worse rows.

#: Fits a rule to some rows: given their positions, and the keywords of `fit_rule` for a refit.
FitSample = Callable[..., Fit]


def sample_size(n: int, d: int) -> int:
    """Return how many rows the default is fitted to, in data of this shape."""
    size = min(max(n // ROWS_PER_SAMPLED, FEWEST_SAMPLED, ROWS_PER_COLUMN * d), SAMPLE_ROWS)
    is_worth_it = size <= MOST_SAMPLED * n and (n > EXACT_ROWS or n * d > EXACT_CELLS)
    return size if is_worth_it else n


def is_sampled(n: int, d: int) -> bool:
    """Say whether the default is fitted to a sample of data of this shape."""
    return sample_size(n, d) < n


def fit_and_scan(
    rows: Rows,
    settings: Settings,
    rng: np.random.Generator,
    weights: Vector | None,
    groups: Groups | None = None,
    fit_some: FitSample | None = None,
) -> tuple[Fit, Scan]:
    """Fit the default, by `fit_some` if that is given, and apply it to all the rows."""
    n, d = rows.shape

    def fit_to(some: Rows, seen: Index | None, **refit: Any) -> Fit:
        return fit_some(some, seen, **refit) if fit_some else fit_rule(some, settings, rng, **refit)

    if not is_sampled(n, d):
        fit = fit_to(rows, None)
        is_sound = fit.is_sound and not fit_some
        found = scan(rows, fit.rule, weights, groups, fit.kept, is_sound=is_sound)
        return apply(rows, fit, weights, groups, found)

    for _ in range(DRAWS):
        sample: Index = np.sort(rng.choice(n, sample_size(n, d), replace=False, shuffle=False))
        fit = _allowing_for_unseen_tails(fit_to(some := rows.take(sample), sample), n / len(sample))
        found = scan(rows, fit.rule, weights, groups)
        own = None if weights is None else weights[sample]
        if _is_typical(scan(some, fit.rule, own, groups and groups.take(sample)), found, fit):
            break
        rng = generator_from(found.labels.scores, rng.random(1))
    sampled, seen, fitted_to, extreme = fit.columns, sample, sample, sample[:0]
    for _ in range(REFITS):
        if 2 * np.count_nonzero(found.labels.reasons[extreme]) < len(extreme):
            break  # Only if most of the extreme rows went may they have crowded out others.
        is_firm, has_others = _firm_reasons(found, fit.rule, seen)
        if not (has_others or _has_a_long_row(found, fit.rule, seen)):
            break
        fresh = _extreme_rows(found.labels, fit.rule, is_firm, sample, extreme)
        extreme = union(extreme, fresh)
        seen, settings = union(sample, extreme), replace(settings, scale=fit.rule.scale)
        counts = np.full(len(seen), (n - len(extreme)) / (len(seen) - len(extreme)))
        counts[seen.searchsorted(extreme)], some = 1, rows.take(seen)
        again = fit_to(some, seen, counts=counts, sampled=sampled)
        if _agree(again.rule, fit.rule, is_firm, some, groups and groups.take(seen)):
            fit = fit._replace(group=again.group and fit.group)
            break
        del found  # Its labels take 5 bytes a row.
        fit, fitted_to, found = again, seen, scan(rows, again.rule, weights, groups)
    fit = fit._replace(map=fit.map and fit.map._replace(rows=fitted_to[fit.map.rows]))
    return apply(rows, fit, weights, groups, found)


def apply(
    rows: Rows,
    fit: Fit,
    weights: Vector | None,
    groups: Groups | None,
    found: Scan | None = None,
) -> tuple[Fit, Scan]:
    """Apply a rule, unless that is done, and settle what only all the rows can show."""
    rule, n = fit.rule, rows.shape[0]
    found = found or scan(rows, rule, weights, groups)
    gone = found.census.gone
    if 2 * gone > n and rule.drop_row != "never" and found.census.rows[INVALID]:
        never = fit._replace(rule=replace(rule, drop_row="never"))
        return apply(rows, never, weights, groups)
    dropped = found.labels.dropped
    touched = len(dropped.rows) and np.count_nonzero(dropped.touched(n))
    flags_cells = touched <= budget_of(rule.contamination, n) and 2 * (touched + gone) <= n
    ranking = rule.ranking
    if ranking.limit == np.inf:  # A new row goes if it lies apart from the longest that stayed.
        longest = max(_length(found.census.worst_kept), 1) * ranking.typical
        ranking = ranking._replace(limit=COLUMN_MARGIN * longest)
    rule = replace(rule, ranking=ranking, flags_cells=bool(flags_cells or not touched))
    return fit._replace(rule=rule), found


@np.errstate(all="ignore")
def _is_typical(sample: Scan, whole: Scan, fit: Fit) -> bool:
    """Say whether what a rule keeps of a sample has the mean of what it keeps of all the rows.

    If not, bad rows may have been placed where the sample did not look.
    """
    some, every = sample.moments.over_groups(), whole.moments.over_groups()
    mean, size = every.mean(), np.square(some.weight[0], dtype=float) / some.weight[-1]
    variances = np.nan_to_num((every.squares[0] / every.weight[0] - mean**2).clip(0))
    distance = np.sqrt(np.nansum(size * np.square(some.mean() - mean)))
    widest = max(fit.variance, variances.max())
    return not distance > np.sqrt(variances.sum()) + STANDARD_ERRORS * np.sqrt(widest)


def _allowing_for_unseen_tails(fit: Fit, times: float) -> Fit:
    """Widen the cutoffs of heavy tails that lost no cell, for data with this many times the rows.

    The cells that this lets through make their rows long, so the next fit still sees them.
    """
    rule, columns = fit.rule, fit.columns
    if columns is None or rule.standardizer.cutoffs is None:
        return fit
    is_heavy = columns.largest / (COLUMN_MARGIN * TAIL_PER_SPREAD) > columns.spread
    is_heavy[[j - len(rule.cuts) for j in fit.profiles if j >= len(rule.cuts)]] = False
    cutoffs = rule.standardizer.cutoffs * np.where(is_heavy, largest_of(times), 1)
    return fit._replace(rule=with_cutoffs(rule, np.minimum(cutoffs, HUGE)))


def _length(score: float) -> float:
    """Return the length of a kept row with this score, in typical lengths."""
    return score / (1 - score) if score < 1 else np.inf


def _firm_reasons(found: Scan, rule: Rule, seen: Index) -> tuple[Mask, bool]:
    """Mark the reasons that the fit based on many rows, and say if anything goes for another.

    A dropped cell's reason is its column.
    """
    labels, first_column = found.labels, FIRST_CUT + len(rule.cuts)
    cells, size = first_column + labels.dropped.columns, first_column + rule.width
    seen_cells = cells[np.isin(labels.dropped.rows, seen, kind="table")]
    known = np.bincount(np.concatenate([labels.reasons[seen], seen_cells]), minlength=size)
    every = np.bincount(cells, minlength=size)
    every[: len(found.census.rows)] += found.census.rows
    is_firm = known >= FIRM_ROWS
    every[KEPT] = is_firm[KEPT] = 0
    return is_firm, bool(every[~is_firm].any())


def _has_a_long_row(found: Scan, rule: Rule, seen: Index) -> bool:
    """Say whether a kept row lies further out than any that was seen, and far enough to be cut."""
    known = found.labels.scores[seen]
    usual = _length(float(known.max(where=known <= 1, initial=0)))
    # A group that is too small for the sample goes only from two margins of tail scales.
    least = float(margin_at(1 / rule.width)) ** 2 * GAUSSIAN_TAIL / rule.width**0.5
    return _length(found.census.worst_kept) > max(SURPRISE * usual, least)


def _extreme_rows(labels: Labels, rule: Rule, is_firm: Mask, sample: Index, known: Index) -> Index:
    """Return the worst rows that no firm reason accounts for, and that are not yet known."""
    count, dropped = int(EXTREME_SHARE * len(sample)), labels.dropped
    # The sample says roughly where the top begins, which spares a sort of all the scores.
    rank = 2 * count * len(sample) // len(labels.scores) + FIRM_ROWS
    scores = labels.scores[sample] * ~is_firm[labels.reasons[sample]]
    rows = np.flatnonzero(labels.scores > np.sort(scores)[-rank])
    rows = rows[~is_firm[labels.reasons[rows]]]
    is_new = ~is_firm[FIRST_CUT + len(rule.cuts) + dropped.columns]
    scores = np.concatenate([labels.scores[rows], labels.excess[is_new]])
    rows = np.concatenate([rows, dropped.rows[is_new]])
    scores[np.isin(rows, known)] = 0
    return rows[np.argsort(scores)[-count:]]


def _agree(again: Rule, first: Rule, is_firm: Mask, rows: Rows, groups: Groups | None) -> bool:
    """Say whether two rules know the same codes, and leave the same of these rows and cells.

    A column's firm cutoff stands, though another fit would move it a little.
    """
    if again.standardizer.invalid.code_list() != first.standardizer.invalid.code_list():
        return False
    one, other = label(rows, again, groups), label(rows, first, groups)
    is_open = ~is_firm[-first.width :]
    cells, others = (own.dropped.where(is_open[own.dropped.columns])[:2] for own in (one, other))
    return np.array_equal(cells, others) and np.array_equal(
        one.reasons == KEPT, other.reasons == KEPT
    )
