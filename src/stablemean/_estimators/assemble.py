"""Turn a method's work into a result: the means, and an account in words."""

import math
from dataclasses import dataclass, replace

import numpy as np

from stablemean._arrays import Mask, Vector
from stablemean._backends import IMPOSSIBLE, KEPT, Rows, Rule, Scan, Totals
from stablemean._data import Layout
from stablemean._default.default import Fit
from stablemean._default.sampling import is_sampled
from stablemean._estimators.certify import Earned
from stablemean._estimators.options import Scale
from stablemean._estimators.result import RobustMeanResult, Round, SeparateGroup
from stablemean._stats.interval import Uncertainty, doubtful_rows
from stablemean._status import Status
from stablemean.methods._named import Weighing

LEADING_COLUMNS = 3
FEWEST_ROWS = 3  # Of two rows, neither is the odd one out.


@dataclass(frozen=True)
class Work:
    """A rule, the pass that applied it, and the weights of any named method that came after."""

    rows: Rows
    layout: Layout
    scale: Scale
    sample_weights: Vector | None
    contamination: float
    sigma: float | None
    fit: Fit
    scan: Scan
    weighing: Weighing | None = None


def assemble(work: Work) -> RobustMeanResult:
    """Build the result."""
    rows, layout, rule, scan, weighing = (
        work.rows,
        work.layout,
        work.fit.rule,
        work.scan,
        work.weighing,
    )
    kept = scan.verdict.reasons == KEPT
    trust = weighing.weights if weighing else kept
    weights, totals = work.sample_weights, scan.totals
    if weighing:
        weights = trust if weights is None else trust * weights
        totals = rows.scan(rule, weights, kept).totals
    mean, notes = _column_means(work, totals)
    mass = float(np.mean(trust))
    untouched = mass == 1 and not len(scan.dropped)

    group = None if weighing else _separate_group(work, kept)
    if group:
        notes.insert(0, describe_group(group, layout))
        status = Status.GROUP_KEPT
    elif weighing:
        status = weighing.status
    elif untouched:
        status = Status.NOTHING_FOUND if len(kept) >= FEWEST_ROWS else Status.TOO_FEW_ROWS
    else:
        status = Status.FILTERED
    if work.sample_weights is not None:
        lost = (
            1 - np.average(trust, weights=work.sample_weights) if work.sample_weights.any() else 0
        )
        if lost > work.contamination:
            notes.append(f"The removed rows held {lost:.0%} of the weight: rows are judged alike.")
        notes.append("Intervals read the weights as survey weights. For counts, they are too wide.")

    uncertainty = Uncertainty(
        mean,
        rule.frame.units,
        totals,
        squared=None if weights is None else rows.scan(rule, weights**2, kept).totals,
        doubtful=_doubtful_totals(work),
        widening=kept.mean() / mass if weighing else 1.0,
    )
    earned = Earned(
        shape=rows.shape,
        contamination=work.contamination,
        sigma=work.sigma,
        removed=1 - mass,
        variance=weighing.variance if weighing else work.fit.variance,
        unit=None if work.scale == "columns" else float(rule.frame.units[0]),
        safe=bool(weighing and weighing.safe and status is not Status.REFUTED),
        refuted=status is Status.REFUTED,
        sampled=not weighing and is_sampled(*rows.shape),
        complete=not (np.any(scan.totals.missing) or len(scan.dropped))
        and work.sample_weights is None,
    )
    final = kept if weights is None else kept * weights
    return RobustMeanResult(
        mean=layout.wrap(mean),
        plain_mean=layout.wrap(mean if untouched else scan.totals.plain_mean()),
        weights=final / (final.sum() or 1),
        outliers=trust < 1 / 2,
        scores=weighing.scores if weighing else scan.verdict.scores,
        status=status,
        missing=layout.wrap_counts(scan.totals.missing),
        dropped_cells=scan.dropped,
        rounds=_rounds(work),
        group=group,
        notes=tuple(notes),
        scale=work.scale,
        _rule=rule,
        _layout=layout,
        _uncertainty=uncertainty,
        _earned=earned,
        _map=weighing.map if weighing else work.fit.map,
        _scores_new_rows=not weighing,
    )


def _column_means(work: Work, totals: Totals) -> tuple[Vector, list[str]]:
    """Return the means, and a note on each way in which cells were left out of them."""
    names = work.layout.names
    rule, dropped, notes = work.fit.rule, work.scan.dropped, []
    mean = totals.mean(rule.frame)
    if missing := int(np.sum(totals.missing)):
        notes.append(f"Missing cells, left out of their own column's mean: {missing:,}.")
    if len(dropped):
        where = names(np.bincount(dropped[:, 1]))
        notes.append(f"Impossible cells, dropped without their rows: {len(dropped):,}, in {where}.")
    if not np.all(totals.weight):
        emptied = np.isnan(mean)
        cells_only = replace(rule.frame.screen, row_limit=None, condemns=False)
        lenient = Rule(replace(rule.frame, screen=cells_only), rule.width)
        mean[emptied] = work.rows.scan(lenient, work.sample_weights).totals.mean(rule.frame)[
            emptied
        ]
        if (rescued := emptied & ~np.isnan(mean)).any():
            notes.append(
                f"Only flagged rows have a value for {names(rescued)}, so those were used."
            )
        if np.isnan(mean).any():
            lacking = "missing or impossible" + ", or has no weight" * (
                work.sample_weights is not None
            )
            notes.append(f"The mean is NaN for {names(np.isnan(mean))}: every cell is {lacking}.")
    return mean, notes


def _doubtful_totals(work: Work) -> tuple[Totals, Totals] | None:
    """Sum the flagged rows that may be a real tail, by their weights and their squared weights."""
    index, rule = doubtful_rows(work.scan.verdict), work.fit.rule
    if not len(index):
        return None
    rows, lenient = work.rows.take(index), Rule(rule.frame, rule.width)
    if work.sample_weights is None:
        return (totals := rows.scan(lenient).totals), totals
    weights = work.sample_weights[index]
    return rows.scan(lenient, weights).totals, rows.scan(lenient, weights**2).totals


def _separate_group(work: Work, kept: Mask) -> SeparateGroup | None:
    rule, group = work.fit.rule, work.fit.group
    if group is None or (contamination := math.ceil(round(100 * group.needed, 6)) / 100) >= 0.5:
        return None
    scan = work.rows.scan(replace(rule, cuts=(*rule.cuts, group.cut)), work.sample_weights)
    members = kept & (scan.verdict.reasons != KEPT)
    mean = work.layout.wrap(scan.totals.mean(rule.frame))
    return SeparateGroup(members, mean, contamination) if members.any() else None


def describe_group(group: SeparateGroup, layout: Layout) -> str:
    return (
        f"A separate group ({group.rows.sum():,} of the rows, {group.rows.mean():.0%}) exceeds the "
        f"budget and stays in. With contamination={group.contamination:g} it would go, for a mean "
        f"of {layout.show(group.mean_without, LEADING_COLUMNS)}"
    ).removesuffix(".") + "."


def _rounds(work: Work) -> tuple[Round, ...]:
    """Count what each test removed, in the order of the tests."""
    reasons, cuts, profiles = work.scan.verdict.reasons, work.fit.rule.cuts, work.fit.profiles
    flagged = reasons[reasons != KEPT]
    counts = np.bincount(flagged[flagged >= 0], minlength=len(cuts))
    rounds = [Round(int(np.count_nonzero(flagged == IMPOSSIBLE)), "impossible values")]
    for reason in (len(cuts) + np.flatnonzero(counts[len(cuts) :])).tolist():
        words = f"far out in {work.layout.name(reason - len(cuts))}"
        rounds.append(Round(int(counts[reason]), words, None, profiles.get(reason)))
    for reason, cut in enumerate(cuts):
        direction = None if cut.radial else cut.axis / np.linalg.norm(cut.axis)
        words = "far from the centre" if direction is None else _in_words(direction, work.layout)
        rounds.append(Round(int(counts[reason]), words, direction, profiles.get(reason)))
    for removed, direction in work.weighing.steps if work.weighing else ():
        words = "by their scores" if direction is None else _in_words(direction, work.layout)
        rounds.append(Round(removed, words, direction))
    return tuple(step for step in rounds if step.removed)


def _in_words(direction: Vector, layout: Layout) -> str:
    """Spell out the largest terms of a direction."""
    sizes, terms = np.abs(direction), []
    for _ in range(min(LEADING_COLUMNS, len(direction))):
        j = int(sizes.argmax())
        sizes[j] = -1
        terms.append(f"{direction[j]:+.2f} {layout.name(j)}")
    return " ".join(["along", *terms]) + " ..." * (len(direction) > len(terms))
