"""Run the default on tall data in a pass or two, by fitting it to a sample.

A uniform sample shows the large groups, but misses small ones and misjudges the far tail. So the
pass that applies the sample's rule also picks out the most extreme rows. If they hold anything new,
the rule is fitted again: on those rows, and on the sample standing for all the others.
"""

import numpy as np

from stablemean._arrays import Index, Mask, Vector
from stablemean._backends import KEPT, Rows, Scan, Verdict
from stablemean._default.default import Fit, fit

SAMPLE_ROWS = 2**13  # Shows a group of 0.5% by some 40 rows, and fits in tens of milliseconds.
EXACT_ROWS, EXACT_CELLS = 4 * SAMPLE_ROWS, 2**20  # Within both, fitting all the rows is quick.
EXTREME_ROWS = SAMPLE_ROWS // 4  # Enough for every row of a group that the sample can miss.
FIRM_ROWS = 16  # A cut fitted to this many rows is no accident of the sample.
SURPRISE = 1.2  # A row this much further out than any that was seen calls for another fit.
REFITS = 2  # The second is for a group that was crowded out by worse rows.


def is_sampled(n: int, d: int) -> bool:
    """Say whether the default samples data of this shape. Below that, row order changes nothing."""
    return n > EXACT_ROWS or (n > SAMPLE_ROWS + 2 * EXTREME_ROWS and n * d > EXACT_CELLS)


def fit_and_scan(
    rows: Rows, contamination: float, shared: bool, rng: np.random.Generator, weights: Vector | None
) -> tuple[Fit, Scan]:
    """Fit the default, and apply it to all the rows."""
    n = rows.shape[0]
    if not is_sampled(*rows.shape):
        found = fit(rows, None, contamination, shared, rng)
        return found, rows.scan(found.rule, weights, found.kept)

    seen = sample = np.sort(rng.choice(n, SAMPLE_ROWS, replace=False))
    extreme = np.empty(0, dtype=np.intp)

    def fit_seen(counts: Vector | None) -> Fit:
        found = fit(rows.take(seen), counts, contamination, shared, rng)
        return found._replace(map=found.map and found.map._replace(rows=seen[found.map.rows]))

    found = fit_seen(None)
    scan = rows.scan(found.rule, weights)
    for _ in range(REFITS):
        fresh = _most_extreme(scan.verdict, seen, extreme)
        if not _surprises(scan.verdict, np.setdiff1d(fresh, seen, assume_unique=True), seen):
            break
        extreme = np.union1d(extreme, fresh)
        seen = np.union1d(sample, extreme)
        counts = np.where(
            np.isin(seen, extreme), 1, (n - len(extreme)) / (len(seen) - len(extreme))
        )
        again = fit_seen(counts)
        if _agree(again, found, scan.verdict.reasons[seen] == KEPT):
            return found._replace(group=found.group if again.group else None), scan
        found, scan = again, rows.scan(again.rule, weights)
    return found, scan


def _most_extreme(verdict: Verdict, seen: Index, extreme: Index) -> Index:
    """Return the highest-scoring rows that no firm cut accounts for."""
    reasons, times = np.unique(verdict.reasons[seen], return_counts=True)
    scores = verdict.scores.copy()
    for reason in reasons[(times >= FIRM_ROWS) & (reasons != KEPT)]:
        scores[verdict.reasons == reason] = 0
    scores[extreme] = 0
    # The sample says roughly where the top begins, which spares a sort of all the scores.
    rank = 2 * EXTREME_ROWS * len(seen) // len(scores) + FIRM_ROWS
    candidates = np.flatnonzero(scores > np.sort(scores[seen])[-rank])
    return np.sort(candidates[np.argsort(scores[candidates])[-EXTREME_ROWS:]])


def _surprises(verdict: Verdict, unseen: Index, seen: Index) -> bool:
    """Say whether any unseen row was flagged, or lies well beyond the kept rows that were seen."""
    known = verdict.scores[seen]
    usual, worst = known[known <= 1].max(initial=0), verdict.scores[unseen].max(initial=0)
    # A kept row's score is r / (r + typical), so its odds are proportional to its radius r.
    return bool(worst * (1 - usual) > SURPRISE * usual * (1 - worst))


def _agree(again: Fit, first: Fit, kept: Mask) -> bool:
    """Say whether a second fit leaves the same rows and cells as the first."""
    screens = again.rule.frame.screen, first.rule.frame.screen
    return np.array_equal(again.kept, kept) and all(screen.condemns for screen in screens)
