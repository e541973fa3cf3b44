"""Clean the groups of a table together.

Cleaning each group alone invents differences, since a small group loses more of its tail. So each
is put on its own centre and scale, and the cuts are found on all the rows at once.
"""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector, at_ranks, ratio, spaced
from stablemean._backends import ArrayRows, Rows
from stablemean._backends.ragged import padded
from stablemean._backends.threads import mapped
from stablemean._default import codes
from stablemean._default.fit import Fit, fit_rule
from stablemean._default.groups import Groups, batches
from stablemean._default.sampling import fit_and_scan
from stablemean._default.scaling import describe, describe_columns
from stablemean._default.scan import Scan
from stablemean._default.settings import OVERRUN, Settings
from stablemean._default.tail_test import VOID
from stablemean._linalg import InvalidValues

GROUP_SAMPLE = 256, 1024  # This many rows give a group's spread to a tenth, or to a twentieth.
ALL_SAMPLES = 2**16  # The larger size is taken as far as the groups' samples stay within this.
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


class _Described(NamedTuple):
    """Some groups' columns. Each array has a row for each group."""

    centres: Matrix
    spreads: Matrix
    untied: Matrix
    present: Matrix


def _describe_groups(
    rows: Rows, groups: Groups, settings: Settings, rng: np.random.Generator
) -> tuple[Matrix, Matrix, InvalidValues]:
    """Return each group's centres and spreads, and the invalid values of all the groups."""
    (n, d), most = rows.shape, np.clip(ALL_SAMPLES // groups.size, *GROUP_SAMPLE)
    chances = (most / groups.sizes()).astype(np.float32)[groups.of_row]
    # The keys may well have been drawn from the same seed, so these draws get another.
    draws = np.random.default_rng(rng.integers(2**63)).random(n, dtype=np.float32)
    chosen = np.flatnonzero(draws < chances)
    members = groups.take(chosen)
    counts, order = members.sizes(), chosen[members.order()]
    starts, as_table = np.r_[0, counts.cumsum()], replace(settings, scale="columns")

    def work(batch: slice) -> tuple[_Described, Mask, list[tuple[int, float]]]:
        cells = rows.gather(order[starts[batch.start] : starts[batch.stop]])
        whole, invalid = describe_columns(ArrayRows(spaced(cells)), as_table, rng)
        own, more = _describe_batch(invalid.blank(cells.T, slice(None)), counts[batch], settings)
        return own, whole.is_proportion, invalid.code_list() + more

    runs = batches(counts, rows)
    described, are_proportions, found = zip(*mapped(work, runs), strict=True)
    invalid, known = settings.invalid, set(settings.invalid.code_list())
    if pairs := list({pair for own in found for pair in own} - known):
        # A code found in any group is a code in all.
        again = replace(settings, invalid=invalid.with_codes(pairs, d), finds_codes=False)
        return _describe_groups(rows, groups, again, rng)

    whole = _Described(*map(np.concatenate, zip(*described, strict=True)))
    # For proportions, their range and not a group's spread says what is far.
    as_they_are = np.mean(are_proportions, axis=0) >= 1 / 2
    centres, spreads = whole.centres, _steadied(*whole)
    centres[:, as_they_are], spreads[:, as_they_are] = 0, 1
    return centres, spreads, invalid


def _describe_batch(
    cells: Matrix, counts: Index, settings: Settings
) -> tuple[_Described, list[tuple[int, float]]]:
    """Describe groups that lie end to end along each row of `cells`, and find their codes."""
    d, allowance = len(cells), OVERRUN * settings.contamination
    searched = np.full(d, settings.finds_codes)
    if settings.trusted is not None:
        searched &= ~settings.trusted
    found, pairs = np.zeros((4, len(counts), d)), list[tuple[int, float]]()
    for own, places, real in padded(np.r_[0, counts.cumsum()], counts, d):
        ordered = cells.take(places, axis=1)
        np.copyto(ordered, np.nan, where=~real)
        part = describe(ordered := ordered.reshape(d * len(own), -1))
        present = ordered.shape[1] - part.absent
        # Bad values can outnumber a sparse group's good ones, so take the lower quartile there.
        is_sparse, spread = 2 * part.untied < present * (part.centre == 0), part.spread
        sizes = np.sort(np.where(ordered[is_sparse] != 0, np.abs(ordered[is_sparse]), np.nan))
        spread[is_sparse] = np.nan_to_num(at_ranks(sizes, part.untied[is_sparse] // 4))
        figures = np.reshape([part.centre, spread, part.untied, present], (4, d, -1))
        found[:, own] = figures.transpose(0, 2, 1)
        if ordered.shape[1] >= codes.CODED_ROWS and searched.any():
            is_coded = codes.might_hold_codes(ordered, present) & np.repeat(searched, len(own))
            for i in np.flatnonzero(is_coded & (present >= codes.CODED_ROWS)).tolist():
                more = codes.find_codes(ordered[i, : present[i]], allowance)
                pairs += [(i // len(own), own_code) for own_code in more if _is_sure(own_code)]
    return _Described(*found), pairs


def _is_sure(code: float) -> bool:
    """Among many groups, one or another has a real 77 or 99 that looks like a code."""
    return not 0 < code <= -codes.UNDOUBTED


def _steadied(centres: Matrix, spreads: Matrix, untied: Matrix, present: Matrix) -> Matrix:
    """Hold each group's spread to what the other groups suggest, as far as it is unsure.

    A few values are often close together by chance, which would make the next look far. And in a
    group that is mostly one value, the others may all be bad.
    """

    def usual(values: Matrix) -> Vector:
        some = spaced(values)
        return describe(np.where(some > 0, some, np.nan).T.copy()).centre

    magnitudes, is_tied = np.abs(centres), 2 * untied < present - 1
    prior = np.maximum(usual(spreads), usual(ratio(spreads, magnitudes) * ~is_tied) * magnitudes)
    prior = np.where(prior > 0, prior, np.where(magnitudes > 0, magnitudes, 1))
    own = np.where(untied > PRIOR_VALUES**2, 1, untied / (untied + PRIOR_VALUES))
    spreads = np.maximum(spreads, prior * (spreads / prior) ** own)
    most = np.where(magnitudes > 0, magnitudes, TIED_SPREAD * prior)
    return np.where(is_tied, np.minimum(spreads, most), spreads)
