"""`robust_mean`: check the input, run a method, and report what it did."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from stablemean._arrays import Mask, Vector
from stablemean._estimate.inputs import Layout, as_rows, listing
from stablemean._estimate.options import Options, Scale, Seed
from stablemean._estimate.result import RobustMeanResult, Round, SeparateGroup, StableMeanWarning
from stablemean._methods.default import Group
from stablemean._methods.sampling import fit_and_scan
from stablemean._methods.status import Status
from stablemean._rows import IMPOSSIBLE, KEPT, Rows, Rule, Scan, cores

LEADING_COLUMNS = 3


def robust_mean(
    X: Any,
    *,
    contamination: float | None = None,
    scale: Scale | None = None,
    rng: Seed = None,
) -> RobustMeanResult:
    """Estimate the mean of the rows of `X`, some of which may be bad.

    Args:
        X: One row per observation: a NumPy array, a nested list, or a pandas, Polars or Arrow
            table. NaN, None, nulls and masked cells are missing, and are left out of their column.
        contamination: The largest share of rows that may be bad, below 0.5. It is a bound, never
            a quota. Without it, 0.2 is assumed.
        scale: "columns" if each column has its own unit, which is the default for tables and for
            arrays of up to 20 columns. "shared" if the rows are vectors in one space.
        rng: A seed or generator for sampling. Without one, equal input gives equal output.

    Returns:
        The mean, with each row's weight and score, and an account of what was removed.

    Warns:
        StableMeanWarning: If a clearly separate group of rows exceeds the budget.
    """
    options = Options(contamination, scale, rng)
    with cores:
        result = estimate(*as_rows(X), options)
    if result.group is not None:
        warnings.warn(result.notes[0], StableMeanWarning, stacklevel=2)
    return result


def estimate(rows: Rows, layout: Layout, options: Options) -> RobustMeanResult:
    """Estimate the mean of rows that have been checked."""
    scale = options.scale_for(layout)
    fit, scan = fit_and_scan(rows, options.share, scale == "shared", options.generator(), None)
    kept = scan.verdict.reasons == KEPT
    mean, notes = _column_means(rows, layout, fit.rule, scan)
    group = fit.group and _separate_group(rows, layout, fit.rule, fit.group, kept)
    if group:
        notes.insert(0, _describe_group(group))
        status = Status.GROUP_KEPT
    elif not kept.all() or len(scan.dropped):
        status = Status.FILTERED
    else:
        status = Status.NOTHING_FOUND if len(kept) >= 3 else Status.TOO_FEW_ROWS
    plain_mean = mean.copy() if kept.all() and not len(scan.dropped) else scan.totals.plain_mean()
    return RobustMeanResult(
        mean=layout.wrap(mean),
        plain_mean=layout.wrap(plain_mean),
        weights=kept / max(np.count_nonzero(kept), 1),
        outliers=~kept,
        scores=scan.verdict.scores,
        status=status,
        missing=layout.wrap(scan.totals.missing.astype(np.int64)),
        dropped_cells=scan.dropped,
        rounds=_rounds(layout, fit.rule, scan),
        group=group,
        notes=tuple(notes),
        scale=scale,
        _rule=fit.rule,
        _layout=layout,
    )


def _column_means(rows: Rows, layout: Layout, rule: Rule, scan: Scan) -> tuple[Vector, list[str]]:
    """Return the means, and a note on each way in which cells were left out of them."""

    def names(columns: Any) -> str:
        return listing([layout.name(j) for j in np.flatnonzero(columns)])

    totals, notes = scan.totals, []
    mean = totals.mean(rule.frame)
    if missing := int(totals.missing.sum()):
        notes.append(f"Missing cells, left out of their own column's mean: {missing:,}.")
    if len(scan.dropped):
        where = names(np.bincount(scan.dropped[:, 1]))
        notes.append(
            f"Impossible cells, dropped without their rows: {len(scan.dropped):,}, in {where}."
        )
    if (emptied := (totals.weight == 0) & (totals.plain_weight > 0)).any():
        cells_only = replace(rule.frame.screen, row_limit=None, condemns=False)
        lenient = Rule(replace(rule.frame, screen=cells_only), rule.width)
        mean[emptied] = rows.scan(lenient).totals.mean(rule.frame)[emptied]
        if (rescued := emptied & ~np.isnan(mean)).any():
            notes.append(
                f"Only flagged rows have a value for {names(rescued)}, so those were used."
            )
    if np.isnan(mean).any():
        notes.append(
            f"The mean is NaN for {names(np.isnan(mean))}: every cell is missing or impossible."
        )
    return mean, notes


def _separate_group(
    rows: Rows, layout: Layout, rule: Rule, group: Group, kept: Mask
) -> SeparateGroup | None:
    scan = rows.scan(replace(rule, cuts=(*rule.cuts, group.cut)))
    contamination = math.ceil(round(100 * group.needed, 6)) / 100
    if contamination >= 0.5:
        return None
    members = kept & (scan.verdict.reasons != KEPT)
    return SeparateGroup(members, layout.wrap(scan.totals.mean(rule.frame)), contamination)


def _describe_group(group: SeparateGroup) -> str:
    values = np.ravel(group.mean_without)
    shown = ", ".join(f"{v:.5g}" for v in values[:LEADING_COLUMNS])
    return (
        f"A separate group of {group.rows.sum():,} rows ({group.rows.mean():.0%}) exceeds the "
        f"budget and stays in. With contamination={group.contamination:g} it would go, and the "
        f"mean would be {shown}{', ...' * (len(values) > LEADING_COLUMNS)} (group.mean_without)."
    )


def _rounds(layout: Layout, rule: Rule, scan: Scan) -> tuple[Round, ...]:
    """Count the rows that each test removed, in the order of the tests."""
    reasons, cuts = scan.verdict.reasons, len(rule.cuts)
    flagged = reasons[reasons != KEPT]
    counts = np.bincount(flagged[flagged >= 0], minlength=cuts)
    rounds = [Round(np.count_nonzero(flagged == IMPOSSIBLE), "impossible values")]
    for j in np.flatnonzero(counts[cuts:]):
        rounds.append(Round(int(counts[cuts + j]), f"far out in {layout.name(j)}"))
    for cut, count in zip(rule.cuts, counts.tolist(), strict=False):
        if cut.radial:
            rounds.append(Round(count, "far from the centre"))
        else:
            direction = cut.axis
            if rule.frame.unit is not None:
                direction = direction * rule.frame.unit
                direction /= np.linalg.norm(direction)
            rounds.append(Round(count, f"along {_in_words(direction, layout)}", direction))
    return tuple(step for step in rounds if step.removed)


def _in_words(direction: Vector, layout: Layout) -> str:
    """Spell out the largest terms of a direction."""
    count, sizes, terms = min(LEADING_COLUMNS, len(direction)), np.abs(direction), []
    for _ in range(count):
        terms.append(int(sizes.argmax()))
        sizes[terms[-1]] = -1
    text = " ".join(f"{direction[j]:+.2f} {layout.name(j)}" for j in terms)
    return text + " ..." * (len(direction) > count)
