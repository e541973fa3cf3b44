"""An estimate may come in parts, each for some rows of the input. These join them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Index
from stablemean._backends import CellList
from stablemean._default.groups import Groups
from stablemean._estimators.estimate import Estimate
from stablemean._stats.interval import Shape


class Part(NamedTuple):
    """An estimate of all the rows, in any groups, or else of one group's rows."""

    estimate: Estimate
    rows: Index | None = None  # Their positions, unless they are all the rows.
    groups: Groups | None = None

    def places(self, own: Index) -> Index:
        """Return where some of the part's rows lie in the input."""
        return own if self.rows is None else self.rows[own]


def per_row(parts: list[Part], arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Put an array from each part into the order of the input."""
    if parts[0].rows is None:
        return arrays[0]
    joined = np.concatenate(arrays)
    joined[np.concatenate([part.rows for part in parts])] = joined.copy()
    return joined


def dropped_cells(parts: list[Part]) -> CellList:
    """List the cells that went without their rows, part by part."""
    own = [(part, part.estimate.labels.dropped) for part in parts]
    return CellList.joined([cells._replace(rows=part.places(cells.rows)) for part, cells in own])


def stacked(parts: list[Part], shape_of: Callable[[Estimate], Shape]) -> Shape:
    """Return a shape with a row for each group."""
    return Shape._make(
        map(np.vstack, zip(*(shape_of(part.estimate) for part in parts), strict=True))
    )
