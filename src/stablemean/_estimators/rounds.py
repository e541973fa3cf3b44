"""What each step of the cleaning removed."""

from dataclasses import dataclass, field

import numpy as np

from stablemean._arrays import Vector
from stablemean._data import Layout
from stablemean._default.rule import ALONE, FIRST_CUT, IN_BAD_UNIT, INVALID
from stablemean._default.sketches import Profile
from stablemean._estimators.estimate import Estimate

LEADING_TERMS = 3


@dataclass(frozen=True, eq=False)
class Round:
    """One step of the cleaning.

    Attributes
    ----------
    removed : float
        How many rows or cells it removed. A method that shrinks weights removes fractions.
    description : str
        What it looked at, in words.
    direction : numpy.ndarray or None
        The unit vector that it cut along, in standardised columns, if there was one.
    cells : bool
        Whether it removed single cells, and not rows.
    """

    removed: float
    description: str
    direction: Vector | None = field(default=None, repr=False)
    cells: bool = False
    _profile: Profile | None = field(default=None, repr=False)


def rounds_of(found: Estimate, layout: Layout) -> tuple[Round, ...]:
    """Count what each test removed, in the order of the tests."""
    found = found.buckets or found
    rule, dropped, first_column = found.fit.rule, found.labels.dropped, len(found.fit.rule.cuts)
    profiles = found.fit.profiles
    rows = np.bincount(found.labels.reasons, minlength=FIRST_CUT + first_column).tolist()
    is_invalid = rule.standardizer.invalid.among(dropped)
    rounds = [
        Round(rows[INVALID], "impossible values"),
        Round(int(is_invalid.sum()), "cells with impossible values", cells=True),
    ]
    far_cells = np.bincount(dropped.columns[~is_invalid]).tolist()
    for counts, cells in [(far_cells, True), (rows[FIRST_CUT + first_column :], False)]:
        for j in np.flatnonzero(counts).tolist():
            words = f"{'cells ' if cells else ''}far out in {layout.name(j)}"
            rounds.append(Round(counts[j], words, None, cells, profiles.get(first_column + j)))
    for i, cut in enumerate(rule.cuts):
        words = _in_words(cut.direction, layout, "far from the centre")
        rounds.append(Round(rows[FIRST_CUT + i], words, cut.direction, False, profiles.get(i)))
    rounds.append(Round(rows[ALONE], "far from all the rows that the rule was fitted to"))
    rounds.append(Round(rows[IN_BAD_UNIT], "in a unit that stands apart"))
    for removed, direction in found.weighing.steps if found.weighing else ():
        rounds.append(Round(removed, _in_words(direction, layout, "by their scores"), direction))
    return tuple(step for step in rounds if step.removed)


def _in_words(direction: Vector | None, layout: Layout, otherwise: str) -> str:
    """Spell out the largest terms of a direction."""
    if direction is None:
        return otherwise
    largest = np.argsort(-np.abs(direction), kind="stable")[:LEADING_TERMS]
    terms = [f"{direction[j]:+.2f} {layout.name(j)}" for j in largest]
    return " ".join(["along", *terms, *(["..."] if len(direction) > len(terms) else [])])
