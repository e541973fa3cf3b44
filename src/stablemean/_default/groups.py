"""The groups that rows belong to, and how to visit them a few at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Index
from stablemean._backends import Rows
from stablemean._backends.rows import MOST_COPIED_CELLS
from stablemean._backends.threads import mapped

T = TypeVar("T")

BATCHES = 16  # A batch is copied several times over, which must stay a small part of the input.
FEWEST_BATCH_CELLS = 2**19  # A smaller one would cost mostly overhead.


class Groups(NamedTuple):
    """The group of each row, numbered from 0."""

    of_row: Index
    size: int  # The number of groups.

    def take(self, index: Index) -> "Groups":
        return Groups(self.of_row[index], self.size)

    def sizes(self, masses: NDArray[Any] | None = None) -> NDArray[Any]:
        """Return the number of rows in each group, or the sum of their masses."""
        return np.bincount(self.of_row, masses, self.size)

    def order(self) -> Index:
        """Return the rows' positions, group by group, and ascending within each."""
        if self.size <= 2**8:  # Bytes are sorted by counting.
            return np.argsort(self.of_row.astype(np.uint8), kind="stable")
        n = max(len(self.of_row), 1)
        keys = self.of_row.astype(np.int64) * n + np.arange(len(self.of_row))
        keys.sort()  # This is ten times faster than a stable argsort.
        return keys % n

    def members(self) -> list[Index]:
        """Return the ascending positions of each group's rows."""
        return np.split(self.order(), self.sizes().cumsum()[:-1])


def batches(sizes: Index, rows: Rows) -> list[slice]:
    """Split groups of these sizes into runs whose rows are few enough to hold together."""
    (n, d), least = rows.shape, MOST_COPIED_CELLS if rows.is_streamed else FEWEST_BATCH_CELLS
    batch = (sizes.cumsum() - sizes) * d // max(n * d // BATCHES, least, 1)
    starts = [0, *(np.flatnonzero(np.diff(batch)) + 1).tolist(), len(sizes)]
    return [slice(*own) for own in pairwise(starts)]


def map_groups(work: Callable[[int, Rows], T], rows: Rows, members: list[Index]) -> Iterator[T]:
    """Apply `work` to each group's number and rows, in order. A stream is read once for a batch."""
    sizes = np.array([len(own) for own in members])

    def on_group(held: Rows, places: Index | None, g: int) -> T:
        return work(g, held.take(members[g] if places is None else places.searchsorted(members[g])))

    # Small groups each get a thread. A large one uses them all, and two would double the memory.
    each = mapped if sizes.max() * BATCHES <= rows.shape[0] else map
    for batch in batches(sizes, rows) if rows.is_streamed else [slice(len(sizes))]:
        places = np.sort(np.concatenate(members[batch])) if rows.is_streamed else None
        held = rows if places is None else rows.take(places)
        yield from each(partial(on_group, held, places), range(len(sizes))[batch])
