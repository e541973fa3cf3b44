"""Step 3 of the default: one round's search for the strongest cut across all the columns."""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector, middle, ratio
from stablemean._geometry import Geometry
from stablemean._methods.columns import Columns
from stablemean._methods.tail import CLEARANCE, Manner, Standard, Tails
from stablemean._rows import Cut

DIRECTIONS = 12  # Bad rows can hide below the clean rows' own leading directions.
FEW_ROWS = 30  # The clearance doubles at this few rows, for a distance along one column.
NOISE_ROWS = 4  # A cut outweighs this many of the farthest rows left: any row is a direction.
AIMED_CLEARANCE = 6  # A direction aimed at rows flatters them, so they must lie this far out.
ALIGNMENT = 0.5  # The least cosine between a cut's direction and the way it moves the mean.
OUTER_SHARE = 0.1  # The rows by which to tell whether the radius is one direction in disguise.
LIFTED_CELLS = 2**22  # Directions are expressed in columns this many numbers at a time.


class Breach(NamedTuple):
    """A cut that the tail test supports: across the columns, or a reach for each of them."""

    cut: Cut | Vector
    rows: Mask
    affordable: bool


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
        self.geometry, self.columns, self.manner, self.kept = geometry, columns, manner, kept
        self.counts = None if counts is None else counts[kept]
        masses = kept if counts is None else kept * counts
        self.weights: Vector = masses / masses.sum()
        self.spectrum = geometry.spectrum(self.weights, DIRECTIONS)

    def strongest(self, budget: float) -> Breach | None:
        """Return the strongest cut within the budget, or else a separate group that exceeds it.

        The tail test runs on the leading eigenvectors, the direction from the medians to the mean,
        the direction of the farthest rows, and the radius, in that order.
        """
        geometry, kept, unit = self.geometry, self.kept, self.columns.frame.unit
        extra = geometry.blend(np.array([self.weights, self._farthest_group()]))
        axes = np.vstack([self.spectrum.axes, ratio(extra, geometry.lengths(extra)[:, None])])
        projections = geometry.project(axes).astype(np.float64, copy=False)
        offsets = middle(projections[:, kept])
        distances = np.vstack([np.abs(projections - offsets[:, None]), geometry.radii])
        live = distances[:, kept]
        tails = Tails(live, self.counts, noise=NOISE_ROWS * np.sort(live[-1])[-2::-1] ** 2)
        if not len(tails.suspects):
            return None

        standard, directions = self._standard(tails.suspects, axes, live, budget)
        found = tails.strongest(self.manner, standard)
        per_unit = np.broadcast_to(1.0, len(self.columns.variances)) if unit is None else 1 / unit
        for i in np.lexsort((-found.strength, ~found.affordable)):
            if not (found.affordable[i] or found.separate[i]):
                continue
            series, threshold = tails.suspects[i], float(found.threshold[i])
            rows = kept & (distances[series] > threshold)
            if series == len(axes):
                return Breach(Cut(per_unit, threshold, radial=True), rows, found.affordable[i])
            if self._is_aligned(rows, projections[series]):
                direction = directions.get(series)
                if direction is None:
                    direction = geometry.directions(axes[[series]])[0]
                cut = Cut(
                    direction if unit is None else direction / unit,
                    threshold,
                    float(offsets[series]),
                )
                return Breach(cut, rows, found.affordable[i])
        return None

    def _standard(
        self, suspects: Index, axes: Matrix, distances: Matrix, budget: float
    ) -> tuple[Standard, dict[int, Vector]]:
        """Set the evidence that each suspect series needs. Return also some of their directions.

        A series's *focus* says how far it rests on one column or one common factor, where skew is
        natural: 1 for a single column, and 1/d for an even blend of d unrelated ones. Its *floor*
        credits tied cells with their column's size, so that a rare flag stands out no more than a
        common one.
        """
        columns = self.columns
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
            clearance=AIMED_CLEARANCE * (suspects == len(axes) - 1),
        )
        return standard, directions

    def _farthest_group(self) -> Vector:
        """Return the mixture that leads from the mean to the rows around the farthest one.

        A small far group adds too little variance to show among the eigenvectors.
        """
        weights = self.weights
        towards = -weights
        towards[np.argmax(self.geometry.radii * self.kept)] += 1
        along = self.geometry.project(self.geometry.blend(towards[None]))[0]
        along = (along - along @ weights) * self.kept
        group = along > along.max() / 2
        return ratio(group, group.sum()) - weights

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
