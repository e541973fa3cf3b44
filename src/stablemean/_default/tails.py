"""Series of distances from a centre, sorted, and the sums on either side of a cut in them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stablemean._arrays import HUGE, Index, Matrix, Vector, ratio

SHORT = 32  # NumPy is slow to add along series this short, and a matrix product is not.
BLOCK_GROWTH = 1.15  # Of cuts whose sizes are within this factor, only the best placed is tried.


class CutSums(NamedTuple):
    """Sums over the largest values of each series, with a column for each cut."""

    distances: Matrix
    logs: Matrix
    squared_logs: Matrix
    signs: Matrix
    squares: Matrix
    distinct: Matrix  # The number of different values.


class RestSums(NamedTuple):
    """Sums over the values that each cut leaves."""

    fourths: Matrix
    signed_squares: Matrix
    squares: Matrix
    distinct: Matrix


class Tails(NamedTuple):
    """Many series, one to a row, each sorted from its largest distance. Zeros are ties."""

    distances: Matrix
    negative: NDArray[Any]  # 1 where the offset was below the centre, and else 0.
    counts: Matrix | None  # How many rows of the data each value stands for, unless it is one,
    running: Matrix | None  # and the sum of those before it.

    @classmethod
    def of(cls, offsets: Matrix, counts: Matrix | None = None) -> "Tails":
        """Sort finite offsets from a centre by their size."""
        if counts is not None:
            order = np.argsort(-np.abs(offsets), axis=1)
            order += order.shape[1] * np.arange(len(order))[:, None]
            counts, offsets = np.broadcast_to(counts, order.shape).take(order), offsets.take(order)
            return cls._counted(np.abs(offsets), offsets < 0, counts * (offsets != 0))
        # With the sign moved to the last bit, floats sort by size as integers, with no argsort.
        bits = offsets.view(f"u{offsets.itemsize}")
        keys = np.left_shift(bits, 1, order="C")
        keys |= bits >> (8 * offsets.itemsize - 1)
        keys.sort(axis=1)
        keys = keys[:, ::-1]
        return cls((keys >> 1).view(offsets.dtype), keys.astype(np.uint8) & 1, None, None)

    @classmethod
    def _counted(cls, distances: Matrix, negative: NDArray[Any], counts: Matrix) -> "Tails":
        running = np.zeros((len(counts), counts.shape[1] + 1))
        np.cumsum(counts, axis=1, out=running[:, 1:])
        return cls(distances, negative, counts, running)

    def within(self, thresholds: Vector) -> "Tails":
        """Return the series without the values past their thresholds, and zeros in their place."""
        count, length = self.distances.shape
        gone = (self.distances > thresholds[:, None]).sum(axis=1)

        def shifted(values: NDArray[Any]) -> NDArray[Any]:
            padded = np.concatenate([values, np.zeros((count, gone.max()), values.dtype)], axis=1)
            return sliding_window_view(padded, length, axis=1)[np.arange(count), gone]

        own = shifted(self.distances), shifted(self.negative)
        return (
            Tails(*own, None, None)
            if self.counts is None
            else self._counted(*own, shifted(self.counts))
        )

    def select(self, series: Index) -> "Tails":
        """Return some of the series, by their ascending positions."""
        if len(series) == len(self.distances):
            return self
        return Tails._make(None if field is None else field[series] for field in self)

    def at(self, ranks: Index) -> Matrix:
        """Return each series's distances at its own ranks, which count from 0."""
        return self.distances[np.arange(len(ranks))[:, None], ranks].astype(np.float64)

    def untied(self) -> Index:
        """Return the number of values of each series that are not zero, as a column."""
        length = self.distances.shape[1]
        if self.distances[:, max(length - 2, 0)].all():  # Only the centre itself may be zero.
            return length - (self.distances[:, -1:] == 0)
        return (self.distances > 0).sum(axis=1, keepdims=True)

    def rows_in(self, k: Index) -> Matrix:
        """Return how many rows of the data the k largest values stand for."""
        if self.running is None:
            return k.astype(np.float64)
        return self.running[np.arange(len(self.running))[:, None], k]

    def values_within(self, rows: Matrix | float) -> Index:
        """Return how many of the largest values stand for at most this many rows."""
        if self.running is None:
            return np.asarray(rows).astype(np.intp)
        return (self.running[:, 1:] <= rows).sum(axis=1, keepdims=True)

    def widest_gaps(self, deepest: int) -> Index:
        """In each block of cut sizes up to `deepest`, return the one with the widest gap."""
        edges = block_edges(deepest)
        gaps = ratio(self.distances[:, :deepest], self.distances[:, 1 : deepest + 1])
        widest = np.maximum.reduceat(gaps, edges[:-1], axis=1)
        is_widest = gaps == np.repeat(widest, edges[1:] - edges[:-1], axis=1)
        sizes = is_widest * np.arange(1, deepest + 1, dtype=np.int32)
        return np.maximum.reduceat(sizes, edges[:-1], axis=1)

    def split(self, k: Index, unit: Matrix) -> tuple[CutSums, RestSums]:
        """Sum the k largest values, and the others, in these units. Each row of `k` ascends."""
        (count, length), top = self.distances.shape, slice(k.max() + 1)
        t = self.distances / np.where(unit, unit, np.inf)
        np.minimum(t[:, top], HUGE, out=t[:, top])
        signs, logs = 1 - 2 * self.negative.astype(np.int8), np.log(np.maximum(t[:, top], 1 / HUGE))
        squares = np.square(t)
        is_last = np.zeros((count, length), dtype=bool)
        np.not_equal(self.distances[:, :-1], self.distances[:, 1:], out=is_last[:, :-1])
        cut_terms = [t[:, top], logs, np.square(logs), signs[:, top], squares[:, top]]
        rest_terms = [np.square(squares), signs * squares, squares]
        if (counts := self.counts) is not None:
            cut_terms = [terms * counts[:, top] for terms in cut_terms]
            rest_terms = [terms * counts for terms in rest_terms]
        cut = sums_before([*cut_terms, is_last[:, top]], k)
        return CutSums(*cut), RestSums(*sums_after([*rest_terms, is_last], k))


def sums_before(series: Sequence[NDArray[Any]], k: Index) -> Sequence[Matrix]:
    """In each of some arrays, sum each row's first k terms, for each of its ascending k."""
    if series[0].shape[1] <= SHORT:
        return _by_products(series, k, np.less)
    return list(_between(series, k)[:, :, :-1].cumsum(axis=2))


def sums_after(series: Sequence[NDArray[Any]], k: Index) -> Sequence[Matrix]:
    """Sum the other terms. They are added from the small end: subtracting would leave noise."""
    if series[0].shape[1] <= SHORT:
        return _by_products(series, k, np.greater_equal)
    return list(_between(series, k)[:, :, :0:-1].cumsum(axis=2)[:, :, ::-1])


def _between(series: Sequence[NDArray[Any]], k: Index) -> Matrix:
    count, length = series[0].shape
    starts = np.concatenate([np.zeros((count, 1), np.intp), k], axis=1)
    flat = (starts + length * np.arange(count)[:, None]).ravel()
    parts = np.array([np.add.reduceat(terms.ravel(), flat, dtype=np.float64) for terms in series])
    parts = parts.reshape(len(series), count, -1)
    parts[:, :, :-1] *= k > starts[:, :-1]  # reduceat gives a term, not 0, for an empty part.
    return parts


def _by_products(series: Sequence[NDArray[Any]], k: Index, counts: np.ufunc) -> list[Matrix]:
    sizes = np.arange(k.max() + 1)
    marks = counts(np.arange(series[0].shape[1])[:, None], sizes).astype(np.float64)
    places = k + len(sizes) * np.arange(len(k))[:, None]
    return [np.dot(terms, marks).take(places) for terms in series]


@lru_cache(maxsize=256)
def block_edges(deepest: int) -> Index:
    """Return whole numbers from 0 to `deepest`: all the small ones, and then ever fewer."""
    edges = [0]
    while edges[-1] < deepest:
        edges.append(min(max(edges[-1] + 1, int(edges[-1] * BLOCK_GROWTH)), deepest))
    return np.array(edges)
