"""The default method: a spectral filter whose threshold the data sets itself."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Mask, Vector
from stablemean._backends import Cut, Frame, Rows, Rule
from stablemean._default.examiners import Findings, SpaceExaminer, TableExaminer, Trace
from stablemean._default.impossible import screen
from stablemean._default.ranking import ranking_for
from stablemean._default.sketches import Map, Profile, thinned_map
from stablemean._linalg.loop import Run, run_filter
from stablemean._status import Status

OVERRUN = 1.15  # A cut takes some clean rows with the bad ones, so the budget allows for them.
PEERS = 10  # Groups whose breaches are within this factor of one another are of a kind.


class Group(NamedTuple):
    """A clearly separate group that stays in, because it exceeds the budget."""

    cut: Cut
    needed: float  # The share of rows that would be spent with it.


class Fit(NamedTuple):
    """The rule that the default found, and what it leaves of the rows that it saw."""

    rule: Rule
    kept: Mask = np.empty(0, dtype=bool)
    variance: float = 0.0  # Their largest, in the frame's units.
    group: Group | None = None
    profiles: Mapping[int, Profile] = MappingProxyType({})
    map: Map | None = None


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
    budget = min(allowance * total, spare)
    examiner = (SpaceExaminer if shared else TableExaminer)(rows, cells, counts, allowance, rng)

    run = _filter(examiner, start, budget)
    rival = run.evidence.breach
    if rival and run.steps and run.weights @ rival.rows <= budget:
        # Only the earlier cuts saved this group. If such groups go on until half the rows are
        # gone, the data is made of them, and those that were cut are no worse than the others.
        beyond = _filter(examiner, run.weights, spare - (start - run.weights).sum())
        if (rest := beyond.evidence.breach) and len(beyond.steps) > 1:
            run = _filter(examiner, start, budget, bar=PEERS * min(rival.strength, rest.strength))

    kept, last = run.weights > 0, run.evidence
    assert last.view
    assert examiner.first_points is not None
    cuts, reach, profiles = _gather([step.trace for step in run.steps], last.frame)
    group = None
    if last.breach and last.breach.separate and not last.breach.affordable:
        assert isinstance(last.breach.cut, Cut)
        needed = sum(step.removed for step in run.steps) + run.weights @ last.breach.rows
        group = Group(last.breach.cut, needed / total) if needed <= spare else None
    return Fit(
        Rule(last.frame, d, cuts, reach, ranking_for(last.view, shared)),
        kept,
        float(last.view.spectrum.variances[0]),
        group,
        profiles,
        thinned_map(examiner.first_points, kept),
    )


def _filter(
    examiner: Callable[[Mask, float], Findings], start: Vector, budget: float, bar: float = 0
) -> Run[Findings]:
    """Cut round after round, until no breach is both within the budget and over the bar."""

    def examine(weights: Vector) -> Findings:
        return examiner(weights > 0, budget - (start - weights).sum())

    def stop(_: Vector, found: Findings) -> Status | None:
        breach = found.breach
        return None if breach and breach.affordable and breach.strength >= bar else Status.FILTERED

    def cut(weights: Vector, found: Findings) -> Vector:
        assert found.breach
        return weights * ~found.breach.rows

    return run_filter(start, examine, stop, cut)


def _gather(
    traces: list[Trace], frame: Frame
) -> tuple[tuple[Cut, ...], Vector | None, dict[int, Profile]]:
    """Express the cuts in the last frame's units. Profiles are keyed by `Verdict` reason."""
    cuts: list[Cut] = []
    reach, profiles = None, {}
    count = sum(isinstance(trace.cut, Cut) for trace in traces)
    for cut, own, shown in traces:
        growth = None if own.unit is frame.unit else frame.units / own.units
        if isinstance(cut, Cut):
            profiles[len(cuts)] = shown[-1]
            cuts.append(cut if growth is None else replace(cut, axis=cut.axis * growth))
        else:
            profiles |= {count + column: profile for column, profile in shown.items()}
            reach = np.minimum(np.inf if reach is None else reach, cut * own.units / frame.units)
    return tuple(cuts), reach, profiles
