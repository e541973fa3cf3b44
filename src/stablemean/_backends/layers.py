"""Federated updates: each row is one client's layers, laid end to end without being copied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Index, Matrix, Vector
from stablemean._backends.rows import BlockFunction, Rows, Tile, in_threads, split

T = TypeVar("T")
Layers = Sequence[NDArray[Any]]  # Each is flat.


@dataclass(frozen=True)
class LayerRows(Rows):
    """Row i is (clients[i] - reference) * factors[i]."""

    clients: Sequence[Layers]
    dtype: type[np.floating[Any]]
    reference: Layers | None = None
    factors: Vector | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.clients), int(self.ends[-1])

    @cached_property
    def ends(self) -> Index:
        """The column after each layer."""
        return np.cumsum([len(layer) for layer in self.clients[0]])

    def take(self, index: Index) -> "LayerRows":
        factors = None if self.factors is None else self.factors[index]
        return replace(self, clients=[self.clients[i] for i in index], factors=factors)

    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        return in_threads(work, self._read, split(self.shape, axis, least))

    @np.errstate(over="ignore", invalid="ignore")  # What overflows is infinite, and so impossible.
    def _read(self, at: Tile) -> Matrix:
        rows, columns = at
        clients = self.clients[rows]
        cells = np.empty((len(clients), columns.stop - columns.start), dtype=self.dtype)
        first, last = np.searchsorted(self.ends, [columns.start, columns.stop - 1], side="right")
        for layer in range(first, last + 1):
            start = self.ends[layer] - len(clients[0][layer])
            low, high = max(start, columns.start), min(self.ends[layer], columns.stop)
            own, part = (
                slice(low - start, high - start),
                cells[:, low - columns.start : high - columns.start],
            )
            np.stack([client[layer][own] for client in clients], out=part)
            if self.reference is not None:
                part -= self.reference[layer][own]
        if self.factors is not None:
            cells *= self.factors[rows, None].astype(self.dtype)
        return cells
