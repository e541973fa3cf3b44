"""Series of distances from a centre, sorted, and the sums on either side of a cut in them."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stablemean._arrays import HUGE, Index, Matrix, ratio

BLOCK_GROWTH = 1.15  # Of cuts whose sizes are within this factor, only the best placed is tried.


class Sums(NamedTuple):
    """Sums over some values of each series, with a column for each cut."""

    distances: Matrix
    squares: Matrix
    fourths: Matrix
    logs: Matrix
    squared_logs: Matrix
    signs: Matrix
    signed_squares: Matrix
    distinct: Matrix  # The number of different values.


class Tails(NamedTuple):
    """Many series, one to a row, each sorted from its largest distance. Zeros are ties."""

    distances: Matrix
    negative: NDArray[Any]  # 1 where the offset was below the centre, and else 0.
    counts: Matrix | None  # How many rows of the data each value stands for, unless it is one.

    @classmethod
    def of(cls, offsets: Matrix, counts: Matrix | None = None) -> "Tails":
        """Sort finite offsets from a centre by their size."""
        if counts is not None:
            order = np.argsort(-np.abs(offsets), axis=1)
            offsets = np.take_along_axis(offsets, order, axis=1)
            counts = np.take_along_axis(np.broadcast_to(counts, order.shape), order, axis=1)
            return cls(np.abs(offsets), offsets < 0, counts * (offsets != 0))
        # With the sign moved to the last bit, floats sort by size as integers, with no argsort.
        bits = offsets.view(f"u{offsets.itemsize}")
        keys = np.left_shift(bits, 1, order="C")
        keys |= bits >> (8 * offsets.itemsize - 1)
        keys.sort(axis=1)
        keys = keys[:, ::-1]
        return cls((keys >> 1).view(offsets.dtype), keys & 1, None)

    def select(self, series: Index) -> "Tails":
        """Return some of the series."""
        counts = None if self.counts is None else self.counts[series]
        return Tails(self.distances[series], self.negative[series], counts)

    def at(self, ranks: Index) -> Matrix:
        """Return each series's distances at its own ranks, which count from 0."""
        return self.distances[np.arange(len(ranks))[:, None], ranks].astype(np.float64)

    def untied(self) -> Index:
        """Return the number of values of each series that are not zero, as a column."""
        return (self.distances > 0).sum(axis=1, keepdims=True)

    def rows_in(self, k: Index) -> Matrix:
        """Return how many rows of the data the k largest values stand for."""
        if self.counts is None:
            return k.astype(np.float64)
        running = np.pad(self.counts, ((0, 0), (1, 0))).cumsum(axis=1)
        return running[np.arange(len(running))[:, None], k]

    def values_within(self, rows: ArrayLike) -> Index:
        """Return how many of the largest values stand for at most this many rows."""
        if self.counts is None:
            return np.asarray(rows).astype(np.intp)
        return (self.counts.cumsum(axis=1) <= rows).sum(axis=1, keepdims=True)

    def widest_gaps(self, deepest: int) -> Index:
        """In each block of cut sizes up to `deepest`, return the one with the widest gap."""
        edges = block_edges(deepest)
        gaps = ratio(self.distances[:, :deepest], self.distances[:, 1 : deepest + 1])
        widest = np.maximum.reduceat(gaps, edges[:-1], axis=1)
        is_widest = gaps == np.repeat(widest, edges[1:] - edges[:-1], axis=1)
        return np.maximum.reduceat(is_widest * np.arange(1, deepest + 1), edges[:-1], axis=1)

    def split(self, k: Index, unit: Matrix) -> tuple[Sums, Sums]:
        """Sum the k largest values, and the others, in these units. Each row of `k` ascends."""
        (count, length), deepest = self.distances.shape, k.max()
        terms = np.zeros((len(Sums._fields), count, length))
        term = Sums(*terms)
        t = np.minimum(ratio(self.distances, unit), HUGE, out=term.distances)
        np.square(np.square(t, out=term.squares), out=term.fourths)
        np.log(np.maximum(t[:, :deepest], 1 / HUGE), out=term.logs[:, :deepest])
        np.square(term.logs, out=term.squared_logs)
        np.subtract(1, 2.0 * self.negative, out=term.signs)
        np.multiply(term.signs, term.squares, out=term.signed_squares)
        if self.counts is not None:
            terms *= self.counts
        np.not_equal(self.distances[:, :-1], self.distances[:, 1:], out=term.distinct[:, :-1])

        starts = np.concatenate([np.zeros((count, 1), np.intp), k], axis=1)
        flat = (starts + length * np.arange(count)[:, None]).ravel()
        parts = np.add.reduceat(terms.reshape(len(terms), -1), flat, axis=1)
        parts = parts.reshape(len(terms), count, -1)
        parts[:, :, :-1] *= k > starts[:, :-1]  # reduceat gives a term, not 0, for an empty part.
        # The rest is added from its small end, where subtracting from a total would leave noise.
        rest = parts[:, :, :0:-1].cumsum(axis=2)[:, :, ::-1]
        return Sums(*parts[:, :, :-1].cumsum(axis=2)), Sums(*rest)


@lru_cache(maxsize=256)
def block_edges(deepest: int) -> Index:
    """Return whole numbers from 0 to `deepest`: all the small ones, and then ever fewer."""
    edges = [0]
    while edges[-1] < deepest:
        edges.append(min(max(edges[-1] + 1, int(edges[-1] * BLOCK_GROWTH)), deepest))
    return np.array(edges)
