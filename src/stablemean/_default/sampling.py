"""Run the default on tall data in a pass or two, by fitting it to a sample.

A uniform sample shows the large groups, but misses small ones and misjudges the far tail. So the
pass that applies the sample's rule also picks out the most extreme rows. If they hold anything new,
the rule is fitted again: on those rows, and on the sample standing for all the others.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stablemean._arrays import Index, Mask, Vector
from stablemean._backends import Rows
from stablemean._default.fit import Fit, fit_rule
from stablemean._default.rule import FIRST_CUT, INVALID, KEPT, Labels, Rule
from stablemean._default.scan import Groups, Scan, scan
from stablemean._default.settings import Settings, budget_of
from stablemean._default.tail_test import COLUMN_MARGIN

SAMPLE_ROWS = 2**13  # Shows a group of 0.5% by some 40 rows, and fits in tens of milliseconds.
EXACT_ROWS, EXACT_CELLS = 4 * SAMPLE_ROWS, 2**20  # Within both, fitting all the rows is quick.
EXTREME_ROWS = SAMPLE_ROWS // 4  # Enough for every row of a group that the sample can miss.
FIRM_ROWS = 16  # A cut fitted to this many rows is no accident of the sample.
SURPRISE = 1.2  # A row this much further out than any that was seen calls for another fit.
REFITS = 2  # The second is for a group that was crowded out by worse rows.

#: Fits a rule to some rows: given their positions, and the keywords of `fit_rule` for a refit.
FitSample = Callable[..., Fit]


def is_sampled(n: int, d: int) -> bool:
    """Say whether the default samples data of this shape. Below that, row order changes nothing."""
    return n > EXACT_ROWS or (n > SAMPLE_ROWS + 2 * EXTREME_ROWS and n * d > EXACT_CELLS)


def fit_and_scan(
    rows: Rows,
    settings: Settings,
    rng: np.random.Generator,
    weights: Vector | None,
    groups: Groups | None = None,
    fit_some: FitSample | None = None,
) -> tuple[Fit, Scan]:
    """Fit the default, by `fit_some` if that is given, and apply it to all the rows."""
    n = rows.shape[0]

    def fit_seen(seen: Index | None, **refit: object) -> Fit:
        some = rows if seen is None else rows.take(seen)
        if fit_some:
            return fit_some(some, seen, **refit)
        return fit_rule(some, settings, rng, **refit)  # type: ignore[arg-type]

    if not is_sampled(*rows.shape):
        fit = fit_seen(None)
        return apply(rows, fit, weights, groups, fit.kept)

    seen = sample = np.sort(rng.choice(n, SAMPLE_ROWS, replace=False))
    fit, extreme = fit_seen(sample), np.empty(0, dtype=np.intp)
    sampled, found = fit.columns, scan(rows, fit.rule, weights, groups)
    fitted_to = sample
    for _ in range(REFITS):
        fresh = _surprising_rows(found.labels, fit.rule, seen, extreme)
        if not len(fresh):
            break
        extreme = np.union1d(extreme, fresh)
        seen, settings = np.union1d(sample, extreme), replace(settings, scale=fit.rule.scale)
        usual = (n - len(extreme)) / (len(seen) - len(extreme))
        again = fit_seen(seen, counts=np.where(np.isin(seen, extreme), 1, usual), sampled=sampled)
        if _agree(again, fit, found.labels, seen):
            fit = fit._replace(group=again.group and fit.group)
            break
        fit, fitted_to, found = again, seen, scan(rows, again.rule, weights, groups)
    fit = fit._replace(map=fit.map and fit.map._replace(rows=fitted_to[fit.map.rows]))
    return apply(rows, fit, weights, groups, found=found)


def apply(
    rows: Rows,
    fit: Fit,
    weights: Vector | None,
    groups: Groups | None,
    likely: Mask | None = None,
    found: Scan | None = None,
) -> tuple[Fit, Scan]:
    """Apply a rule, unless that is done, and settle what only all the rows can show."""
    rule, n = fit.rule, rows.shape[0]
    found = found or scan(rows, rule, weights, groups, likely)
    gone = np.count_nonzero(found.labels.reasons)
    if 2 * gone > n and rule.drop_row != "never" and (found.labels.reasons == INVALID).any():
        never = fit._replace(rule=replace(rule, drop_row="never"))
        return apply(rows, never, weights, groups)
    touched = len(np.unique(found.labels.dropped.rows))
    flags_cells = touched <= budget_of(rule.contamination, n) and 2 * (touched + gone) <= n
    ranking = rule.ranking
    if ranking.limit == np.inf:  # A new row goes if it lies apart from the longest that stayed.
        scores = found.labels.scores
        worst = float(scores.max(where=scores <= 1, initial=1 / 2) if gone else scores.max())
        odds = worst / (1 - worst) if worst < 1 else np.inf
        ranking = ranking._replace(limit=COLUMN_MARGIN * ranking.typical * max(odds, 1))
    rule = replace(rule, ranking=ranking, flags_cells=bool(flags_cells or not touched))
    return fit._replace(rule=rule), found


def _surprising_rows(labels: Labels, rule: Rule, seen: Index, extreme: Index) -> Index:
    """Return the worst rows that no firm cut accounts for, if any is news to the last fit."""
    reasons, dropped, first_column = labels.reasons, labels.dropped, FIRST_CUT + len(rule.cuts)
    is_seen = np.zeros(len(reasons), dtype=bool)
    is_seen[seen] = True
    causes = np.concatenate([reasons[seen], first_column + dropped.columns[is_seen[dropped.rows]]])
    is_firm = np.bincount(causes, minlength=first_column + rule.width) >= FIRM_ROWS
    is_firm[KEPT] = False
    scores = np.where(is_firm[reasons], 0, labels.scores)
    is_new = ~is_firm[first_column + dropped.columns]
    np.maximum.at(scores, dropped.rows[is_new], labels.excess[is_new])

    known = scores[seen]
    usual, worst = known[known <= 1].max(initial=0), scores.max(where=~is_seen, initial=0)
    # A kept row's score is r / (r + typical), so its odds are proportional to its length r.
    is_unsettled = known.max() > 1 and not len(extreme)  # A cut of a few rows may be an accident.
    if not (is_unsettled or worst * (1 - usual) > SURPRISE * usual * (1 - worst)):
        return np.empty(0, dtype=np.intp)
    scores[extreme] = 0
    # The sample says roughly where the top begins, which spares a sort of all the scores.
    rank = 2 * EXTREME_ROWS * len(seen) // len(scores) + FIRM_ROWS
    candidates = np.flatnonzero(scores > np.sort(scores[seen])[-rank])
    return np.sort(candidates[np.argsort(scores[candidates])[-EXTREME_ROWS:]])


def _agree(again: Fit, first: Fit, labels: Labels, seen: Index) -> bool:
    """Say whether a second fit cuts no cell, as the first did not, and leaves the same rows."""
    has_cells = len(labels.dropped.rows) or len(again.profiles) > len(again.rule.cuts)
    same_rows = np.array_equal(again.kept, labels.reasons[seen] == KEPT)  # type: ignore[arg-type]
    return same_rows and not has_cells and not again.rule.standardizer.invalid
