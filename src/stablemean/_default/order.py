"""Order statistics of a block of columns, from one sort."""

from typing import Any

import numpy as np

from stablemean._arrays import Index, Matrix, Vector


class SortedColumns:
    """The columns of a block, each sorted into a row of `values`, with its NaN last."""

    def __init__(self, cells: Matrix) -> None:
        self.values = np.array(cells.T, order="C")
        self.values.sort(axis=1)
        #: The number of values in each column, or one number for all.
        self.present: Any = len(cells)
        if np.isnan(self.values[:, -1]).any():
            self.present -= np.count_nonzero(np.isnan(self.values), axis=1)
        #: The upper median, which is one of the values, so that ties stay ties. 0 if there is none.
        self.median: Vector = np.where(self.present > 0, self.at(self.present // 2), 0)

    def at(self, ranks: Index | int) -> Vector:
        """Return each column's value at its rank, or the nearest that there is."""
        ranks = np.maximum(np.minimum(ranks, self.present - 1), 0)
        return self.values[np.arange(len(self.values)) if np.ndim(ranks) else slice(None), ranks]
