"""Clean the groups of a table together.

Cleaning each group alone invents differences, since a small group loses more of its tail. So each
is put on its own centre and scale, and the cuts are found on all the rows at once.
"""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from stablemean._arrays import Index, Matrix, Vector, ratio
from stablemean._backends import ArrayRows, Rows
from stablemean._backends.ragged import padded
from stablemean._default import codes
from stablemean._default.fit import Fit, fit_rule
from stablemean._default.sampling import fit_and_scan
from stablemean._default.scaling import describe, describe_columns
from stablemean._default.scan import Groups, Scan
from stablemean._default.settings import OVERRUN, Settings
from stablemean._default.tail_test import VOID
from stablemean._linalg import InvalidValues

GROUP_SAMPLE = 1024  # This many rows give a group's centre and spread to a few percent.
TIED_SPREAD = 100  # A group of mostly zeros is believed to spread this many times the usual.
PRIOR_VALUES = 6  # A group's spread leans on the other groups' as if on this many of its values.

#: What each group has of its own. With "nothing", all get the same cutoffs in the data's units.
Own = Literal["nothing", "centre", "centre and scale"]


def fit_groups(
    rows: Rows,
    groups: Groups,
    settings: Settings,
    rng: np.random.Generator,
    weights: Vector | None,
    own: Own,
) -> tuple[Fit, Scan]:
    """Fit one rule to all the groups, with a centre and a unit for each, and apply it."""
    if own == "nothing" or groups.size == 1:
        return fit_and_scan(rows, settings, rng, weights, groups)
    centres, spreads, invalid = _describe_groups(rows, groups, settings, rng)
    spreads = spreads if own == "centre and scale" else np.ones_like(spreads)
    # The tail test falls back on the size of the centre, so that must survive the centring.
    sizes = describe(ratio(np.abs(centres), spreads).T.copy()).centre
    shift = np.round(np.minimum(sizes, VOID))
    pooled = replace(settings, invalid=InvalidValues(), finds_codes=False)
    if own == "centre and scale":
        pooled = replace(pooled, scale=settings.scale or "columns")

    def fit_some(some: Rows, seen: Index | None, **refit: Any) -> Fit:
        members = groups.of_row if seen is None else groups.of_row[seen]
        cells = invalid.blank(some.to_numpy().T, slice(None)).T
        with np.errstate(over="ignore"):
            z = (cells - centres[members]) / spreads[members] + shift
        fit = fit_rule(ArrayRows(z), pooled, rng, **refit)
        inner = fit.rule.standardizer
        centre, unit = centres + spreads * (inner.centre - shift), spreads * inner.units
        standardizer = replace(inner, centre=centre, unit=unit, invalid=invalid)
        return fit._replace(rule=replace(fit.rule, standardizer=standardizer))

    return fit_and_scan(rows, settings, rng, weights, groups, fit_some)


def _describe_groups(
    rows: Rows, groups: Groups, settings: Settings, rng: np.random.Generator
) -> tuple[Matrix, Matrix, InvalidValues]:
    """Return each group's centres and spreads, and the invalid values of all the groups."""
    sizes = groups.sizes()
    chosen = np.flatnonzero(rng.random(len(groups.of_row)) < (GROUP_SAMPLE / sizes)[groups.of_row])
    some, members = rows.take(chosen), groups.of_row[chosen]
    whole, invalid = describe_columns(some, replace(settings, scale="columns"), rng)
    cells = invalid.blank(some.to_numpy().T, slice(None))[:, np.argsort(members, kind="stable")]

    d, counts = len(cells), np.bincount(members, minlength=groups.size)
    searched = np.full(d, True) if settings.trusted is None else ~settings.trusted
    found, pairs = np.zeros((4, d, groups.size)), list[tuple[int, float]]()
    for own, places, real in padded(np.r_[0, counts.cumsum()], counts, d):
        ordered = np.where(real, cells[:, places], np.nan).reshape(d * len(own), -1)
        part = describe(ordered)
        present = ordered.shape[1] - part.absent
        # Bad values can outnumber a sparse group's good ones, so take the lower quartile there.
        is_sparse, spread = 2 * part.untied < present * (part.centre == 0), part.spread
        sizes = np.sort(np.where(ordered[is_sparse] != 0, np.abs(ordered[is_sparse]), np.nan))
        spread[is_sparse] = np.nan_to_num(sizes[np.arange(len(sizes)), part.untied[is_sparse] // 4])
        found[:, :, own] = np.reshape([part.centre, spread, part.untied, present], (4, d, -1))
        if ordered.shape[1] >= codes.CODED_ROWS:
            is_coded = codes.might_hold_codes(ordered, present) & np.repeat(searched, len(own))
            for i in np.flatnonzero(is_coded & (present >= codes.CODED_ROWS)):
                more = codes.find_codes(ordered[i, : present[i]], OVERRUN * settings.contamination)
                pairs += [
                    (int(i) // len(own), code) for code in more if not 0 < code <= -codes.UNDOUBTED
                ]
    if pairs:  # A code found in any group is a code in all.
        invalid = invalid.with_codes(pairs, d)
        again = replace(settings, invalid=invalid, finds_codes=False, trusted=np.ones(d, bool))
        return _describe_groups(rows, groups, again, rng)

    centres, spreads = found[0].T, _steadied(*found.transpose(0, 2, 1))
    as_they_are = whole.is_proportion  # Their range, not a group's spread, says what is far.
    return np.where(as_they_are, 0, centres), np.where(as_they_are, 1, spreads), invalid


def _steadied(centres: Matrix, spreads: Matrix, untied: Matrix, present: Matrix) -> Matrix:
    """Hold each group's spread to what the other groups suggest, as far as it is unsure.

    A few values are often close together by chance, which would make the next look far. And in a
    group that is mostly one value, the others may all be bad.
    """

    def usual(values: Matrix) -> Vector:
        return describe(np.where(values > 0, values, np.nan).T.copy()).centre

    magnitudes, is_tied = np.abs(centres), 2 * untied < present - 1
    prior = np.maximum(usual(spreads), usual(ratio(spreads, magnitudes) * ~is_tied) * magnitudes)
    prior = np.where(prior > 0, prior, np.where(magnitudes > 0, magnitudes, 1))
    own = np.where(untied > PRIOR_VALUES**2, 1, untied / (untied + PRIOR_VALUES))
    spreads = np.maximum(spreads, spreads**own * prior ** (1 - own))
    most = np.where(magnitudes > 0, magnitudes, TIED_SPREAD * prior)
    return np.where(is_tied, np.minimum(spreads, most), spreads)
