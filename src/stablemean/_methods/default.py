"""The default method: a spectral filter whose threshold the data sets itself."""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Mask, Vector, middle
from stablemean._methods.examiners import Findings, SpaceExaminer, TableExaminer
from stablemean._methods.impossible import screen
from stablemean._methods.loop import run_filter
from stablemean._methods.status import Status
from stablemean._rows import Cut, Frame, Rows, Rule

OVERRUN = 1.15  # A cut takes some clean rows with the bad ones, so the budget allows for them.


class Group(NamedTuple):
    """A clearly separate group that stays in, because it exceeds the budget."""

    cut: Cut
    needed: float  # The share of rows that would be spent with it.


class Fit(NamedTuple):
    """The rule that the default found, and what it leaves of the rows that it saw."""

    rule: Rule
    kept: Mask
    variance: float = 0.0  # Their largest, in the frame's units.
    group: Group | None = None


def fit(
    rows: Rows, counts: Vector | None, contamination: float, shared: bool, rng: np.random.Generator
) -> Fit:
    """Fit the rule to rows that each stand for `counts` rows of the data, or for themselves."""
    n, d = rows.shape
    masses = np.ones(n) if counts is None else counts
    total, allowance = masses.sum(), OVERRUN * contamination
    cells, condemned = screen(rows, masses, allowance, shared)
    if condemned.all():
        return Fit(Rule(Frame(np.zeros(d), None, cells), d), ~condemned)

    start = masses * ~condemned
    spare = start.sum() - (total + 1) / 2  # Whatever the budget, a majority stays.
    least = start.sum() - min(allowance * total, spare)
    examiner = (SpaceExaminer if shared else TableExaminer)(rows, cells, counts, allowance, rng)

    def stop(_: Vector, found: Findings) -> Status | None:
        return None if found.breach and found.breach.affordable else Status.FILTERED

    def cut(weights: Vector, found: Findings) -> Vector:
        assert found.breach
        return weights * ~found.breach.rows

    run = run_filter(start, lambda w: examiner(w > 0, w.sum() - least), stop, cut)

    kept, last, cuts = run.weights > 0, run.evidence, [step.trace for step in run.steps]
    reaches = [reach for reach in cuts if not isinstance(reach, Cut)]
    radii = last.radii[kept & (last.radii > 0)]
    rule = Rule(
        last.frame,
        width=d,
        cuts=tuple(cut for cut in cuts if isinstance(cut, Cut)),
        reach=np.min(reaches, axis=0) if reaches else None,
        radius=float(middle(radii)) if len(radii) else 1.0,
    )
    group = None
    if last.breach and isinstance(last.breach.cut, Cut):
        needed = sum(step.removed for step in run.steps) + run.weights @ last.breach.rows
        group = Group(last.breach.cut, needed / total) if needed <= spare else None
    return Fit(rule, kept, last.variance, group)
