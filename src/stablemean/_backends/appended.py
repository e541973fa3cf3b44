"""Any rows as dense float64 blocks on the host, with one more column if that is given."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from stablemean._arrays import Index, Vector
from stablemean._backends.blocks import Block
from stablemean._backends.rows import BlockFunction, Rows

T = TypeVar("T")


@dataclass(frozen=True)
class AppendedRows(Rows):
    """A covariance squares the condition of its columns, so it needs float64 whatever the input."""

    rows: Rows
    last: Vector | None = None

    @property
    def shape(self) -> tuple[int, int]:
        n, d = self.rows.shape
        return n, d + (self.last is not None)

    @property
    def block_axis(self) -> int:
        return self.rows.block_axis

    def take(self, index: Index) -> "AppendedRows":
        return AppendedRows(self.rows.take(index), None if self.last is None else self.last[index])

    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        own = partial(_on_appended, work, self.last, self.rows.shape[1])
        return self.rows.densely()._map(own, axis, least)


def _on_appended(work: BlockFunction[T], last: Vector | None, width: int, block: Block) -> T:
    cells, columns = block.dense(), block.columns
    if last is not None and columns.stop == width:
        cells, columns = np.column_stack([cells, last[block.rows]]), slice(columns.start, width + 1)
    return work(Block(cells.astype(np.float64, copy=False), block.rows, columns))
