"""Step 3 of the default: one round's search for the strongest cut across all the columns."""

import copy
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector, middle, ratio
from stablemean._geometry import Geometry
from stablemean._methods.columns import Columns
from stablemean._methods.sketches import Profile
from stablemean._methods.tail import CLEARANCE, Manner, Standard, Tails
from stablemean._rows import Cut, Ranking

DIRECTIONS = 12  # Bad rows can hide below the clean rows' own leading directions.
FEW_ROWS = 30  # The clearance doubles at this few rows, for a distance along one column.
NOISE_ROWS = 4  # A cut outweighs this many of the farthest rows left: any row is a direction.
AIMED_CLEARANCE = 6  # A direction aimed at rows flatters them, so they must lie this far out.
ALIGNMENT = 0.5  # The least cosine between a cut's direction and the way it moves the mean.
OUTER_SHARE = 0.1  # The rows by which to tell whether the radius is one direction in disguise.
STRUCTURE = 1.2  # Leading directions that hold this much more than chance allows are real.
SUBCLASS_RADII = 1.2  # Natural sub-classes lie within about a row's length of the centre.
RANKED_COLUMNS = 4096  # Wider rows are ranked by their plain length, to save a pass.
LEAST_COUNTED = 0.01  # Discounting a direction further would leave mostly rounding error.
RARE_SHARE = 0.05  # A rarer flag is ranked as if this common, or it would outrank real outliers.
UNFINISHED = 1.1  # Cuts of one group differ by less than this factor in the rows that they take.
LIFTED_CELLS = 2**22  # Directions are expressed in columns this many numbers at a time.


class Breach(NamedTuple):
    """A cut that the tail test supports: across the columns, or a reach for each of them."""

    cut: Cut | Vector
    rows: Mask
    strength: float
    affordable: bool
    separate: bool
    profiles: dict[int, Profile]  # By column for a reach; the cut's own is at -1.


class Search:
    """The kept rows of one round."""

    def __init__(
        self,
        geometry: Geometry,
        columns: Columns,
        manner: Manner,
        kept: Mask,
        counts: Vector | None,
    ) -> None:
        self.geometry, self.columns, self.manner, self._counts = geometry, columns, manner, counts
        self._keep(kept)
        self.spectrum = geometry.spectrum(self.weights, DIRECTIONS)
        leading = geometry.project(self.spectrum.axes)
        # After the eigenvectors: from the medians to the mean, and towards the most extreme rows.
        extra = geometry.blend(np.vstack([self.weights, self._extreme_groups(leading)]))
        extra = ratio(extra, geometry.lengths(extra)[:, None])
        self.axes = np.vstack([self.spectrum.axes, extra])
        self.projections = np.vstack([leading, geometry.project(extra)], dtype=np.float64)
        self.unfinished = (
            False  # Whether the last cut left other rows that breach along these axes.
        )

    def narrowed(self, kept: Mask) -> "Search":
        """Return a search of fewer rows along the same axes, which spares finding new ones."""
        search = copy.copy(self)
        search._keep(kept)
        return search

    def _keep(self, kept: Mask) -> None:
        masses = kept if self._counts is None else kept * self._counts
        self.kept, self.counts = kept, None if self._counts is None else self._counts[kept]
        self.weights: Vector = masses / masses.sum()

    def strongest(self, budget: float, sure: bool = False) -> Breach | None:
        """Run the tail test along each axis, and last on the radius.

        Return a cut within the budget, or else one that exceeds it: the largest across a clear gap,
        or else the strongest. With `sure`, only one across a clear gap will do.
        """
        kept, radius = self.kept, len(self.axes)
        offsets = middle(self.projections.compress(kept, axis=1))
        distances = np.vstack([np.abs(self.projections - offsets[:, None]), self.geometry.radii])
        live = distances.compress(kept, axis=1)
        tails = Tails(live, self.counts, noise=NOISE_ROWS * np.sort(live[radius])[-2::-1] ** 2)
        if not len(tails.suspects):
            return None

        standard, directions = self._standard(tails.suspects, live, budget)
        found = tails.strongest(self.manner, standard)
        rank = np.where(found.affordable, 2 + found.mass * found.sure, found.separate)
        for i in np.lexsort((-found.strength, -rank)):
            if not found.strength[i] or (sure and not found.sure[i]):
                continue
            series, threshold = tails.suspects[i], float(found.threshold[i])
            rows = kept & (distances[series] > threshold)
            if series == radius:
                cut = Cut(np.broadcast_to(1.0, len(self.columns.variances)), threshold, radial=True)
            elif self._is_aligned(rows, self.projections[series]):
                if series not in directions:
                    directions[series] = self.geometry.directions(self.axes[[series]])[0]
                cut = Cut(directions[series].copy(), threshold, float(offsets[series]))
            else:
                continue
            others = (
                distances[tails.suspects[found.affordable]]
                > found.threshold[found.affordable, None]
            )
            self.unfinished = np.count_nonzero(others.any(axis=0) & kept) > UNFINISHED * rows.sum()
            verdict = found.strength[i], found.affordable[i], found.separate[i]
            return Breach(cut, rows, *verdict, {-1: tails.profile(series, threshold)})
        return None

    def ranking(self, shared: bool) -> Ranking:
        """Choose the length by which to rank the kept rows.

        In a table, each column counts by its deviation. In a shared space, the leading directions
        count no more than the last of them: rows differ along those anyway.
        """
        radii, (variances, axes) = self.geometry.radii[self.kept], self.spectrum
        typical = float(middle(radii[radii > 0])) if radii.any() else 1.0
        if not shared:
            spread = np.maximum(self.columns.variances - self.columns.tied_variances, RARE_SHARE)
            return Ranking(typical, 1 / spread)
        if len(self.columns.variances) > RANKED_COLUMNS:
            return Ranking(typical)
        counted = np.maximum(ratio(variances[-1], variances), LEAST_COUNTED)
        return Ranking(
            typical, None, np.sqrt(1 - counted)[:-1, None] * self.geometry.directions(axes[:-1])
        )

    def _standard(
        self, suspects: Index, distances: Matrix, budget: float
    ) -> tuple[Standard, dict[int, Vector]]:
        """Set the evidence that each suspect series needs. Return also some of their directions.

        A series's *focus* says how far it rests on one column or one common factor, where skew is
        natural: 1 for a single column, and 1/d for an even blend of d unrelated ones. Its *floor*
        credits tied cells with their column's size, so that a rare flag stands out no more than a
        common one.
        """
        columns, axes = self.columns, self.axes
        along = suspects[suspects < len(axes)]
        focus, floor, directions = [], [], {}
        step = max(1, LIFTED_CELLS // len(columns.variances))
        for start in range(0, len(along), step):
            batch = along[start : start + step]
            lifted = self.geometry.directions(axes[batch])
            shares = np.square(lifted)
            focus += list(np.einsum("ij,ij->i", shares, shares))
            floor += list(shares @ columns.tied_variances)
            if not start:
                directions = dict(zip(batch, lifted, strict=True))
        factor = list(ratio(middle(distances[along]), middle(distances[-1])) ** 2)
        if len(along) < len(suspects):
            shares = ratio(columns.variances, columns.variances.sum())
            focus.append(shares @ shares)
            floor.append(shares @ columns.tied_variances)
            factor.append(self._coherence())

        focused = np.minimum(np.maximum(focus, factor), 1)
        standard = Standard(
            budget=budget,
            doubt=focused,
            few=FEW_ROWS * focused,
            floor=np.maximum(np.sqrt(floor), columns.peak / CLEARANCE),
            clearance=AIMED_CLEARANCE
            * (suspects > len(self.spectrum.axes))
            * (suspects < len(axes)),
            subclass_reach=self._subclass_reach(distances),
        )
        return standard, directions

    def _subclass_reach(self, distances: Matrix) -> float:
        """Return how far out a natural sub-class may lie: 0, unless the rows have such structure.

        They do if a typical row is much longer in the leading directions than chance would make it.
        """
        count, radius = len(self.spectrum.axes), middle(distances[-1])
        leading = middle(np.einsum("ij,ij->j", distances[:count], distances[:count]))
        short, long = sorted(
            [distances.shape[1], int(np.count_nonzero(self.columns.variances)) or 1]
        )
        by_chance = count / short * (1 + (short / long) ** 0.5) ** 2  # Marchenko and Pastur's edge.
        structured = leading > STRUCTURE * by_chance * radius**2
        return float(SUBCLASS_RADII * radius * structured)

    def _extreme_groups(self, leading: Matrix) -> Matrix:
        """Return the mixtures that lead from the mean to the rows around two extreme ones.

        One is the farthest row: a small far group adds too little variance to have an eigenvector.
        The other stands out most along an eigenvector: several like groups blur one another's.
        """
        geometry, weights = self.geometry, self.weights
        deviations = ratio(np.abs(leading), np.sqrt(self.spectrum.variances)[:, None]).max(axis=0)
        seeds = np.argmax(np.array([geometry.radii, deviations]) * self.kept, axis=1)
        towards = (np.arange(len(weights)) == seeds[:, None]) - weights
        along = geometry.project(geometry.blend(towards))
        along = (along - (along @ weights)[:, None]) * self.kept
        groups = along > along.max(axis=1, keepdims=True) / 2
        return ratio(groups, groups.sum(axis=1, keepdims=True)) - weights

    def _coherence(self) -> float:
        """Return the mean cosine between two of the outer rows, as seen from the centre."""
        radii = self.geometry.radii
        outer = self.kept & (radii >= np.quantile(radii[self.kept], 1 - OUTER_SHARE)) & (radii > 0)
        count = outer.sum()
        length = self.geometry.lengths(self.geometry.blend(ratio(outer, radii)[None]))[0]
        return float(ratio(length**2 - count, count * (count - 1)))

    def _is_aligned(self, rows: Mask, along: Vector) -> bool:
        """Say whether these rows pull the mean along the direction in which they stand out.

        Large clean rows are noisy in every direction, yet pull along their common factor.
        Cutting them for their noise would bias the mean.
        """
        offsets = along - along @ self.weights
        side = rows & (np.sign(offsets) == np.sign(offsets[rows].sum()))
        mixture = ratio(side, side.sum())
        pull = self.geometry.lengths(self.geometry.blend((mixture - self.weights)[None]))[0]
        return bool(abs(offsets @ mixture) > ALIGNMENT * pull)
