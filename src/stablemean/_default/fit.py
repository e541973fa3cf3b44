"""The default method: fit a rule to rows that are all at hand."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stablemean._arrays import HUGE, Index, Mask, Vector, ratio
from stablemean._backends import CellList, Rows
from stablemean._default.cells import CellTest
from stablemean._default.ranking import rank_by
from stablemean._default.rule import (
    INVALID_SCORE,
    KEPT,
    Cut,
    Ranking,
    Rule,
    as_judged,
    with_cutoffs,
)
from stablemean._default.scaling import Columns, Scales, choose_scale, describe_columns
from stablemean._default.scan import label
from stablemean._default.search import Filtered, Search, wipes_out_an_outcome
from stablemean._default.settings import OVERRUN, Settings
from stablemean._default.sketches import Map, Profile, thinned_map
from stablemean._default.tail_test import FEWEST_VALUES, VOID
from stablemean._linalg import Standardizer, StandardRows, geometry_of
from stablemean._linalg.standardizer import SAFE

ODD_SHARE = 0.25  # A row is odd if its other cells put it among this share of the longest rows.
NEARLY_ALL = 0.97  # Junk rows can hold most of a rare amount's values, but hardly this share.

EMBEDDING_WIDTHS = range(32, 2**13 + 1)  # Not tuning: those of the models in use.
ALIKE_LENGTHS = 1.25  # The quartiles of embeddings' lengths are within this factor, unscaled too.
ROUGH_CELLS = 2**17  # Not tuning: past this, exact eigenvectors would be most of the cost.
STANDARD_ERRORS = 3  # Not tuning: the usual bar for a count that chance does not explain.


class SeparateCut(NamedTuple):
    """The cut of a clearly separate group that stays in, because it exceeds the budget."""

    cut: Cut
    needed: float  # The share of rows that would be spent with it.


class Fit(NamedTuple):
    """The rule that the default found, and what it saw on the way."""

    rule: Rule
    columns: Columns | None = None
    kept: Mask | None = None  # Of the rows that it saw.
    variance: float = 0.0  # Their largest, standardised.
    group: SeparateCut | None = None
    is_unfinished: bool = False  # More rows stand out than any budget would allow.
    profiles: Mapping[int, Profile] = {}  # By the number of each cut, and then of each column.
    map: Map | None = None
    is_sound: bool = False  # Every cell of the rows that it saw counts.


def fit_rule(
    rows: Rows,
    settings: Settings,
    rng: np.random.Generator,
    counts: Vector | None = None,
    sampled: Columns | None = None,
) -> Fit:
    """Fit the rule to rows that each stand for `counts` rows of the data, or for themselves.

    With counts, `sampled` describes the columns of a uniform sample.
    """
    return _Fitting(rows, settings, rng, counts, sampled).fit()


def plain_rule(rows: Rows, settings: Settings, rng: np.random.Generator) -> Rule:
    """Return a rule that standardises like the default, but removes only invalid rows."""
    rule = _Fitting(rows, replace(settings, finds_codes=False), rng).rule
    rule = replace(with_cutoffs(rule, None), drop_row="always")
    return rule if (label(rows, rule).reasons == KEPT).any() else replace(rule, drop_row="never")


class _Fitting:
    """The steps of a fit, each of which adds to `rule`. It begins with the codes and the cells."""

    def __init__(
        self,
        rows: Rows,
        settings: Settings,
        rng: np.random.Generator,
        counts: Vector | None = None,
        sampled: Columns | None = None,
    ) -> None:
        n, d = rows.shape
        self.rows, self.settings, self.counts, self.rng = rows, settings, counts, rng
        self.masses, self.kept = np.ones(n) if counts is None else counts, np.ones(n, dtype=bool)
        self.total = float(self.masses.sum())
        self.budget = OVERRUN * settings.contamination * self.total
        self.judged = np.ones(d, dtype=bool) if settings.trusted is None else ~settings.trusted

        columns, invalid = describe_columns(rows, settings, rng)
        self.columns = columns = columns if sampled is None else columns.centred_like(sampled)
        scale = settings.scale or choose_scale(columns, n, self.judged)
        self.shared, self.far = scale == "shared", None
        if not settings.vectors:
            self.test = CellTest.of(columns, invalid, settings, self.shared, counts)
            chosen = self.judged & self.test.is_worth_testing(n)
            self.far = self.test.run(rows, chosen, self.kept)
        self.scales = Scales.of(columns, n, self.judged, self.far and self.far.scale, self.shared)
        standardizer = Standardizer(columns.centre, self.scales.unit, invalid)
        self.rule = Rule(standardizer, scale, settings.contamination, trusted=settings.trusted)
        self.has_zeros = False
        if self.shared and settings.finds_codes and d in EMBEDDING_WIDTHS:
            self._look_for_failed_embeddings()
        self.is_sound = self._has_only_sound_cells()
        if self.far:
            self._set_cutoffs(self.far.cutoff)

    def fit(self) -> Fit:
        behind, filtered = ~np.ones_like(self.judged), None
        if len(behind) > 1 or self.shared:
            behind = self._show_cells_of_odd_rows()
            self._remove_rows_of_bad_cells()
            filtered = self._filter()
        if not filtered:
            typical = ratio(self.columns.spread, self.rule.standardizer.units).max()
            self.rule = replace(self.rule, ranking=Ranking(float(typical) or 1.0))
        elif behind.any() or filtered.cuts:
            self._test_cells_again(behind)

        profiles = {i: found.profile for i, found in enumerate(filtered.cuts if filtered else ())}
        if self.far:
            profiles |= {len(self.rule.cuts) + j: own for j, own in self.far.profiles.items()}
        return Fit(
            self.rule,
            self.columns,
            self.kept,
            float(filtered.view.spectrum.variances[0] if filtered else 1 - self.scales.floors[0]),
            self._separate_group(filtered),
            bool(filtered and filtered.is_unfinished),
            profiles,
            filtered and thinned_map(filtered.first_points, self.kept),
            self.is_sound,
        )

    @np.errstate(invalid="ignore")
    def _look_for_failed_embeddings(self) -> None:
        """Among dense vectors of nearly one length, take rows of zeros for invalid."""
        if 2 * np.count_nonzero(self.columns.are_dense(len(self.kept))) <= self.rule.width:
            return
        lengths = np.sqrt(StandardRows(self.rows, None).squared_norms())
        if 2 * len(others := np.sort(lengths[lengths > 0])) > len(lengths):
            low, high = others[[len(others) // 4, len(others) * 3 // 4]]
            self.rule = replace(self.rule, flags_zeros=bool(high < ALIKE_LENGTHS * low))
            self.has_zeros = self.rule.flags_zeros and not lengths.all()

    def _show_cells_of_odd_rows(self) -> Mask:
        """Find the columns whose far cells lie in rows that are odd in other columns too.

        Their cells are shown to the filter, which can cut such rows more cleanly than a column can.
        """
        n, d = self.rows.shape
        if not (self.far and self.far.found.any()):
            return np.zeros(d, dtype=bool)
        dense = Ranking(metric=np.where(self.judged & self.columns.are_dense(n), 1.0, 0.0))
        labels = label(self.rows, replace(self.rule, ranking=dense, drop_row="never"))
        is_far = ~self.rule.standardizer.invalid.among(labels.dropped)
        far = labels.dropped.where(is_far)
        behind, is_odd = _lie_in_odd_rows(far, labels.scores, self.masses, d)
        taken = np.bincount(far.rows[behind[far.columns]], minlength=n) > 0
        is_junk = np.bincount(far.rows, minlength=n) >= max(FEWEST_VALUES, d / 2)
        if self.masses @ (taken & ~is_odd) > self.budget or self._wipes_out_an_outcome(
            taken & ~is_junk
        ):
            return np.zeros(d, dtype=bool)
        lifted = self.test.lone_cutoff(slice(None), self.columns.largest)
        self._set_cutoffs(np.where(behind, lifted, self.far.cutoff))
        return behind

    def _wipes_out_an_outcome(self, taken: Mask) -> bool:
        if self.shared or not (taken.any() and self.scales.floors.any()):
            return False
        z = as_judged(self.rows, self.rule)
        return wipes_out_an_outcome(z, self.masses * taken, self.masses, self.scales, NEARLY_ALL)

    def _remove_rows_of_bad_cells(self) -> None:
        """Remove the rows with no cell left, or if rows are to stay whole, with any bad cell."""
        wants_whole_rows = self.settings.vectors or self.settings.whole_rows
        if self.has_zeros or self.columns.absent.any() or (self.far and self.far.found.any()):
            labels = label(self.rows, self.rule)
            self.kept, touched = labels.reasons == KEPT, labels.dropped.touched(len(self.kept))
            wants_whole_rows &= bool(self.masses[touched].sum() <= np.ceil(self.budget))
            self.kept[touched] = not wants_whole_rows
            scores = labels.all_scores()
            self.total -= self.masses @ (~self.kept & (scores >= np.float32(INVALID_SCORE)))
            self.budget = max(self.budget - self.masses @ (~self.kept & (scores < VOID)), 0)
        if wants_whole_rows:
            self.rule = replace(self.rule, drop_row="always")

    def _filter(self) -> Filtered | None:
        if not (self.kept.any() and self.judged.any()):
            return None
        is_rough = self.rows.shape[0] * self.rows.shape[1] > ROUGH_CELLS
        z = replace(as_judged(self.rows, self.rule), is_rough=is_rough, is_sound=self.is_sound)
        z = replace(z, seed=int(self.rng.integers(2**63)))
        search = Search(geometry_of(z), self.counts, self.settings.contamination, self.scales)
        filtered = search.run(self.masses * self.kept, self.total, self.budget)
        self.kept, cuts = filtered.view.kept, tuple(found.cut for found in filtered.cuts)
        self.budget -= sum(found.cost for found in filtered.cuts)
        self.rule = replace(self.rule, cuts=cuts, ranking=rank_by(filtered.view, self.scales))
        return filtered

    def _has_only_sound_cells(self) -> bool:
        """Say whether every cell counts, and is of a size that float32 can hold."""
        own, columns = self.rule.standardizer, self.columns
        if columns.absent.any() or (self.far and self.far.found.any()) or not self.judged.all():
            return False
        least = float(own.units.min())
        return least > 1 / SAFE and float(columns.largest.max()) < SAFE * min(least, SAFE)

    def _test_cells_again(self, behind: Mask) -> None:
        """Test the columns without the rows that went, which had dragged clean tails out too.

        No cutoff is narrowed, as that would hide a cell from the cut that took its row, unless
        the cell then takes the row itself.
        """
        if not (self.far and self.far.found.any()):
            return
        first = np.where(behind, self.test.lone_cutoff(slice(None), self.columns.largest), 0)
        first = np.maximum(first, self.far.cutoff)
        self.far = self.test.run(self.rows, self.far.found, self.kept, self.far)
        takes_row = behind & self.far.found
        self._set_cutoffs(np.where(takes_row, self.far.cutoff, np.maximum(first, self.far.cutoff)))
        if takes_row.any():
            rule = replace(self.rule, takes_row=takes_row)
            kept = label(self.rows, rule).reasons == KEPT
            if self.masses @ (self.kept & ~kept) <= np.ceil(self.budget):
                self.rule, self.kept = rule, kept

    def _separate_group(self, filtered: Filtered | None) -> SeparateCut | None:
        """Return the filter's separate group, or else the smallest that one column shows."""
        if filtered and filtered.group:
            spent = sum(found.cost for found in [*filtered.cuts, filtered.group])
            return SeparateCut(filtered.group.cut, spent / self.total)
        if not (self.far and self.far.group_rows.any()):
            return None
        j = np.where(self.far.group_rows > 0, self.far.group_rows, np.inf).argmin()
        threshold = ratio(self.far.group_cutoff, self.rule.standardizer.units)[j]
        cut = Cut(float(threshold), 1.0 * (np.arange(len(self.judged)) == j))
        return SeparateCut(cut, self.far.group_rows[j] / self.total)

    def _set_cutoffs(self, distances: Vector) -> None:
        cutoffs = np.minimum(ratio(distances, self.rule.standardizer.units), HUGE)
        self.rule = with_cutoffs(self.rule, np.where(self.judged, cutoffs, HUGE))


def _lie_in_odd_rows(far: CellList, scores: Vector, masses: Vector, d: int) -> tuple[Mask, Mask]:
    """Mark each column whose far cells lie in odd rows, more often than chance would have it.

    Rows are ordered by their number of far cells, and then by the `scores` of their other cells.
    """
    far_cells = np.bincount(far.rows, minlength=len(scores))
    k = np.bincount(far.columns, minlength=d)
    oddness = far_cells + scores
    others = 1 - np.bincount(far.columns, masses[far.rows], d) / masses.sum()
    usual = np.quantile(oddness, (1 - ODD_SHARE) * others, weights=masses, method="inverted_cdf")
    is_odd = oddness[far.rows] - 1 > usual[far.columns]

    def count(cells: Mask) -> Index:
        return np.bincount(far.columns[cells], minlength=d)

    odd = count(is_odd)
    errors = np.sqrt(STANDARD_ERRORS**2 + 2 * np.log(d))  # Each column is another chance.
    by_chance = ODD_SHARE * k + errors * np.sqrt(ODD_SHARE * (1 - ODD_SHARE) * k)
    are_mostly_far = 2 * count(2 * far_cells[far.rows] > d) > k
    return ((2 * odd > k) & (odd > by_chance)) | are_mostly_far, np.bincount(
        far.rows[is_odd], minlength=len(scores)
    ) > 0
