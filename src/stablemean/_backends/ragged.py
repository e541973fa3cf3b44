"""Many lists of different lengths, as a few padded matrices that NumPy can sort."""

from collections.abc import Iterator

import numpy as np

from stablemean._arrays import Index, Mask
from stablemean._backends.rows import BLOCK_CELLS

PADDING = 1.3  # Lists share a matrix if their lengths are within this factor.


def padded(starts: Index, heights: Index, width: int = 1) -> Iterator[tuple[Index, Index, Mask]]:
    """Batch the lists that lie end to end from `starts`, each padded to its height or more.

    Yield each batch's lists, the position of each entry, and which entries are not padding.
    """
    lengths, classes = np.diff(starts), (np.log(heights) / np.log(PADDING)).astype(np.intp)
    for size in np.unique(classes):
        alike = np.flatnonzero(classes == size)
        places = np.arange(heights[alike].max())
        batches = 1 + len(alike) * len(places) * width // BLOCK_CELLS
        for lists in np.array_split(alike, min(batches, len(alike))):
            real = places < lengths[lists, None]
            yield lists, (starts[lists, None] + places) * real, real
