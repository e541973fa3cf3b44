"""How much evidence a cut needs, by the kind of direction that it lies along."""

import numpy as np

from stablemean._arrays import Index, Matrix, Vector, middle, ratio
from stablemean._default.tail import CLEARANCE, Standard
from stablemean._default.view import View

FEW_ROWS = 30  # The clearance doubles at this few rows, for a distance along one column.
AIMED_CLEARANCE = 6  # A direction aimed at rows flatters them, so they must lie this far out.
OUTER_SHARE = 0.1  # The rows by which to tell whether the radius is one direction in disguise.
STRUCTURE = 1.2  # Leading directions that hold this much more than chance allows are real.
SUBCLASS_RADII = 1.2  # Natural sub-classes lie within about a row's length of the centre.
LIFTED_CELLS = 2**22  # Directions are expressed in columns this many numbers at a time.


def standard_for(
    view: View, suspects: Index, distances: Matrix, budget: float
) -> tuple[Standard, dict[int, Vector]]:
    """Set the evidence that each suspect series needs. Return also some of their directions.

    A series's *focus* says how far it rests on one column or one common factor, where skew is
    natural: 1 for a single column, and 1/d for an even blend of d unrelated ones. Its *floor*
    credits tied cells with their column's size, so that a rare flag stands out no more than a
    common one.
    """
    columns, axes = view.columns, view.axes
    along = suspects[suspects < len(axes)]
    focus, floor, directions = [], [], {}
    step = max(1, LIFTED_CELLS // len(columns.variances))
    for start in range(0, len(along), step):
        batch = along[start : start + step]
        lifted = view.geometry.directions(axes[batch])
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
        factor.append(_coherence(view))

    focused = np.minimum(np.maximum(focus, factor), 1)
    aimed = (suspects > len(view.spectrum.axes)) & (suspects < len(axes))
    standard = Standard(
        budget=budget,
        doubt=focused,
        few=FEW_ROWS * focused,
        floor=np.maximum(np.sqrt(floor), columns.peak / CLEARANCE),
        clearance=AIMED_CLEARANCE * aimed,
        subclass_reach=_subclass_reach(view, distances),
    )
    return standard, directions


def _subclass_reach(view: View, distances: Matrix) -> float:
    """Return how far out a natural sub-class may lie: 0, unless the rows have such structure.

    They do if a typical row is much longer in the leading directions than chance would make it.
    """
    count, radius = len(view.spectrum.axes), middle(distances[-1])
    leading = middle(np.einsum("ij,ij->j", distances[:count], distances[:count]))
    short, long = sorted([distances.shape[1], int(np.count_nonzero(view.columns.variances)) or 1])
    by_chance = count / short * (1 + (short / long) ** 0.5) ** 2  # Marchenko and Pastur's edge.
    structured = leading > STRUCTURE * by_chance * radius**2
    return float(SUBCLASS_RADII * radius * structured)


def _coherence(view: View) -> float:
    """Return the mean cosine between two of the outer rows, as seen from the centre."""
    radii = view.geometry.radii
    outer = view.kept & (radii >= np.quantile(radii[view.kept], 1 - OUTER_SHARE)) & (radii > 0)
    count = outer.sum()
    length = view.geometry.lengths(view.geometry.blend(ratio(outer, radii)[None]))[0]
    return float(ratio(length**2 - count, count * (count - 1)))
