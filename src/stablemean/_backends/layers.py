"""Federated updates: each row is one client's layers, laid end to end without being copied."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Index
from stablemean._backends.rows import BLOCK_CELLS, BlockFunction, Rows, Tile, in_threads, split
from stablemean._backends.threads import cores

T = TypeVar("T")

FEWEST_CELLS, SHORTEST = 2**16, 2**12  # A smaller block, or part of a row, costs mostly overhead.


class Layer:
    """A NumPy array or a PyTorch tensor, which comes to the host a part at a time."""

    def __init__(self, values: Any) -> None:
        self._is_tensor = not isinstance(values, np.ndarray)
        self.shape, self.size = tuple(values.shape), math.prod(values.shape)
        if self._is_tensor:
            self._flat = values.detach().reshape(-1)
        else:
            self._flat = values.reshape(-1) if values.flags.c_contiguous else values.flat
        self.dtype: np.dtype[Any] = self[:0].dtype
        if self.dtype.kind not in "biuf":
            raise TypeError(self.dtype)
        #: The least and the greatest value, or NaN if any is.
        self.low: float
        self.high: float
        self.low, self.high = (values.min().item(), values.max().item()) if self.size else (0, 0)

    def __getitem__(self, part: slice) -> NDArray[Any]:
        values = self._flat[part]
        if not self._is_tensor:
            return values
        return (values.float() if "bfloat" in str(values.dtype) else values).cpu().numpy()


@dataclass(frozen=True)
class LayerRows(Rows):
    """Row i is clients[i] - base. Blocks of a large model take less memory than one row does."""

    clients: Sequence[Sequence[Layer]]
    dtype: Any
    base: Sequence[Layer] | None = None

    block_axis = 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.clients), int(self.ends[-1])

    @cached_property
    def ends(self) -> Index:
        """The column after each layer."""
        return np.cumsum([layer.size for layer in self.clients[0]])

    def take(self, index: Index) -> "LayerRows":
        return replace(self, clients=[self.clients[i] for i in index])

    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        with cores as count:
            cells = min(max(self.shape[1] // (2 * count), FEWEST_CELLS), BLOCK_CELLS)
        return in_threads(
            work, self._read, split(self.shape, axis, max(least, SHORTEST * axis), cells)
        )

    @np.errstate(over="ignore", invalid="ignore")
    def _read(self, at: Tile) -> NDArray[Any]:
        rows, columns = at
        clients = self.clients[rows]
        cells = np.empty((len(clients), columns.stop - columns.start), dtype=self.dtype)
        first, last = np.searchsorted(self.ends, [columns.start, columns.stop - 1], side="right")
        for layer in range(first, last + 1):
            start = self.ends[layer] - clients[0][layer].size
            low, high = max(start, columns.start), min(self.ends[layer], columns.stop)
            own = slice(low - start, high - start)
            part = cells[:, low - columns.start : high - columns.start]
            for row, client in zip(part, clients, strict=True):
                row[:] = client[layer][own]
            if self.base is not None:
                part -= self.base[layer][own].astype(self.dtype, copy=False)
        return cells
