"""Clean the groups of a table together.

Cleaning each group alone invents differences, since a small group loses more of its tail. So each
is centred and scaled by its own medians and quartiles, and the cuts are found on all rows at once.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stablemean._arrays import HUGE, Index, Matrix, Vector, ratio
from stablemean._backends import ArrayRows, Frame, Rows, Screen
from stablemean._default.columns import quartiles
from stablemean._default.default import OVERRUN, Fit
from stablemean._default.impossible import screen
from stablemean._default.order import SortedColumns
from stablemean._default.sampling import fit_and_scan

PRIOR_VALUES = 6  # A group's size leans on the other groups' as if on this many of its own values.


def fit_pooled(
    rows: Rows, members: Sequence[Index], contamination: float, rng: np.random.Generator
) -> tuple[Fit, list[Fit]]:
    """Return the fit to all the groups' standardised rows, and the same in each group's units."""
    n, allowance = rows.shape[0], OVERRUN * contamination
    cells = np.hstack(rows.survey(lambda cells, _: cells), dtype=np.float64)
    # A code means the same in every group, but a magnitude does not: 200 is a slip only for a pen.
    codes = Screen(codes=screen(rows, np.ones(n), allowance, shared=False)[0].codes)
    cells[codes.impossible(cells, slice(None))] = np.inf

    screens, summaries = [], []
    for index in members:
        own = cells[index]
        found, condemned = screen(ArrayRows(own), np.ones(len(own)), allowance, shared=False)
        own[found.impossible(own, slice(None)) | condemned[:, None]] = np.nan
        cells[index] = own
        screens.append(replace(found, codes=found.codes + codes.codes))
        summaries.append(quartiles(own))
    centres, sizes, untied = map(np.array, zip(*summaries, strict=True))
    sizes = _steadied(centres, sizes, untied)
    with np.errstate(over="ignore"):
        for index, centre, size in zip(members, centres, sizes, strict=True):
            cells[index] = np.clip((cells[index] - centre) / size, -HUGE, HUGE)

    pooled, _ = fit_and_scan(ArrayRows(cells), contamination, False, rng, None)
    return pooled, [
        _in_own_units(pooled, *own) for own in zip(centres, sizes, screens, strict=True)
    ]


def _steadied(centres: Matrix, sizes: Matrix, untied: Index) -> Matrix:
    """Raise the size of a small group towards what the other groups suggest.

    A few values are often close together by chance, which would make the next look far.
    """

    def usual(values: Matrix) -> Vector:
        return SortedColumns(np.where(values > 0, values, np.nan)).median

    magnitudes = np.abs(centres)
    prior = np.maximum(usual(sizes), usual(ratio(sizes, magnitudes)) * magnitudes)
    prior = np.where(prior > 0, prior, np.maximum(magnitudes, 1))
    own = untied / (untied + PRIOR_VALUES)
    return np.where(
        untied > PRIOR_VALUES**2, sizes, np.maximum(sizes, sizes**own * prior ** (1 - own))
    )


def _in_own_units(pooled: Fit, centre: Vector, size: Vector, cells: Screen) -> Fit:
    rule, frame = pooled.rule, pooled.rule.frame
    assert frame.centre is not None
    unit = frame.units
    # What is impossible among the standardised rows is merely far out in a group's own terms.
    limits = [frame.screen.row_limit, frame.screen.limit if frame.screen.condemns else None]
    reaches: list[Vector] = [limit / unit for limit in limits if limit is not None]
    reaches += [] if rule.reach is None else [rule.reach]
    own = Frame(centre + size * frame.centre, size * unit, cells)
    rule = replace(rule, frame=own, reach=np.min(reaches, axis=0) if reaches else None)
    return Fit(rule, variance=pooled.variance, group=pooled.group, profiles=pooled.profiles)
