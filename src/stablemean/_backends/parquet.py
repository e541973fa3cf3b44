"""The numbers in Parquet files, as rows."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from stablemean._arrays import Index, Matrix
from stablemean._backends import arrow
from stablemean._backends.array import ArrayRows
from stablemean._backends.blocks import Block
from stablemean._backends.parquet_files import ParquetFiles
from stablemean._backends.rows import BlockFunction, Rows, Tile, split
from stablemean._backends.threads import mapped
from stablemean._memory import check_memory

T = TypeVar("T")

BATCH_CELLS = 2**23  # Arrow reads batches of this size as fast as a whole file.
FEWEST_BATCHES, FEWEST_BATCH_CELLS = 24, 2**19  # Those in hand stay a small part of the file.
COLUMN_BLOCK_CELLS = 2**24  # A block of columns costs a pass, so they are few and large.
FIRST_ROWS = 64  # A vector's length is nearly always found in these.


class ParquetRows(Rows):
    """Some numeric or vector columns of a Parquet file."""

    is_streamed = True
    block_axis = 0

    def __init__(self, source: ParquetFiles, columns: Sequence[str]) -> None:
        self._source, self._columns, schema = source, list(columns), source.schema
        self.widths = [
            self._width(name) if arrow.is_vector(schema.field(name).type) else None
            for name in columns
        ]
        self.labels = arrow.labels_of(columns, self.widths)
        self.dtype = arrow.precision_of(pa.schema(map(schema.field, columns)))
        self._order = arrow.order_of(self.widths)
        self._shape = source.rows, len(self.labels)

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    _begun: Iterator[Any] | None  # A pass that stopped in its first batch, for the next to resume.

    def take(self, index: Index) -> ArrayRows:
        check_memory(
            len(index) * self.shape[1] * self.dtype().itemsize, f"{len(index):,} of these rows"
        )
        taken, start = np.empty((len(index), self.shape[1]), self.dtype, self._order), 0
        for batch in (batches := self._batches()):
            first, last = np.searchsorted(index, [start, start + len(batch)])
            picked = None if last - first == len(batch) else index[first:last] - start
            arrow.to_matrix(batch, self.widths, picked, out=taken[first:last])
            if last == len(index):
                self._begun = None if start else chain([batch], batches)
                break
            start += len(batch)
        return ArrayRows(taken)

    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        if axis == 0:
            return mapped(lambda p: work(Block(self._cells(p[0]), *p[1])), self._blocks(least))
        tiles = split(self.shape, 1, least, COLUMN_BLOCK_CELLS)
        return (work(Block(self._whole_columns(at[1]), *at)) for at in tiles)

    def _batches(self) -> Iterator[Any]:
        if begun := vars(self).pop("_begun", None):
            return begun
        n, d = self.shape
        size = min(max(n * d // FEWEST_BATCHES, FEWEST_BATCH_CELLS), BATCH_CELLS) // d + 1
        return self._source.batches(self._columns, size)

    def _blocks(self, least: int) -> Iterator[tuple[Any, Tile]]:
        start, size = 0, split(self.shape, 0, least)[0][0].stop
        for batch in self._batches():
            for own, columns in split((len(batch), self.shape[1]), 0, cells=size * self.shape[1]):
                yield batch[own], (slice(start + own.start, start + own.stop), columns)
            start += len(batch)

    def _cells(self, batch: Any) -> Matrix:
        return arrow.to_matrix(batch, self.widths)

    def _whole_columns(self, columns: slice) -> Matrix:
        return np.vstack([self._cells(batch)[:, columns].copy() for batch in self._batches()])

    def _width(self, name: str) -> int | None:
        widths = (arrow.width_of(batch[0]) for batch in self._source.batches([name], FIRST_ROWS))
        return next(filter(None, widths), None)
