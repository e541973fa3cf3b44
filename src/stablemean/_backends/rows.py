"""The interface between the algorithms and the data: a table that hands over blocks of itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._backends.blocks import Block, Cells
from stablemean._backends.progress import report
from stablemean._backends.threads import mapped

T = TypeVar("T")
Tile: TypeAlias = tuple[slice, slice]
BlockFunction: TypeAlias = Callable[[Block], T]
Transform: TypeAlias = Callable[[Block], tuple[Block, Cells]]
Collect: TypeAlias = Callable[[Iterator[Any]], Any]

# Threads wait for the interpreter after every operation on a block, so blocks are few and large.
BLOCK_CELLS = 2**21  # Larger ones leave the cache.
UNSPLIT_CELLS, HALVED_CELLS = 2**18, 2**22  # Up to these sizes, a table is one block, or two.
FEWEST_BLOCKS = 16  # Of a larger table, so that the blocks in hand take little of its memory.
MOST_BLOCK_ROWS = 2**18  # Bounds the per-row temporaries, and the error of a float32 sum.
MOST_COPIED_CELLS = 2**24  # Up to here, one copy in memory beats doing the work in every pass.


class ColumnBlock(NamedTuple):
    """Whole columns on the host, one to a row of `values`, which must not be changed.

    A column that is mostly zeros may come with fewer of them, but they are still its majority.
    """

    values: Matrix
    columns: Index
    rows: Index | None = None  # The row of each value, if they are not simply in order.

    def per_value(self, vector: Vector) -> Matrix:
        """Put one number for each row of the table into a form that broadcasts to the values."""
        return vector[self.rows]


def split(shape: tuple[int, int], axis: int, least: int = 1, cells: int = 0) -> list[Tile]:
    """Split a table along an axis into even tiles of up to `cells`, or else about `least` long."""
    length, breadth = shape[axis], shape[1 - axis]
    step = max(least, cells // breadth if cells else _usual_step(length, breadth))
    count = -(-length // step)
    if count > 1 and count % 2:  # Or one core would end alone.
        count += 1 if count < length // least else -1
    parts = (slice(i * length // count, (i + 1) * length // count) for i in range(count))
    return [(part, slice(0, breadth)) if axis == 0 else (slice(0, breadth), part) for part in parts]


def _usual_step(length: int, breadth: int) -> int:
    cells = length * breadth
    parts = 1 if cells <= UNSPLIT_CELLS else 2 if cells <= HALVED_CELLS else FEWEST_BLOCKS
    return min(-(-length // parts), BLOCK_CELLS // breadth, MOST_BLOCK_ROWS)


def in_threads(
    work: BlockFunction[T], read: Callable[[Tile], Cells], tiles: list[Tile]
) -> Iterator[T]:
    """Read and work on each tile, on all cores."""
    return mapped(lambda tile: work(Block(read(tile), *tile)), tiles)


class Rows(ABC):
    """An n x d table, however it is stored. A back end supplies `shape`, `take` and `_map`.

    Each method costs one pass at most. The function that a pass applies never refers to the back
    end, so it can be sent to another machine.
    """

    is_streamed = False  # Whether even a few scattered rows cost a whole pass.

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def take(self, index: Index) -> "Rows":
        """Return the rows at these ascending positions."""

    @abstractmethod
    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        """Apply `work` to float blocks of whole rows (axis 0) or whole columns, in order."""

    @property
    def block_axis(self) -> int:
        """The axis along which blocks are cheapest to read."""
        return int(self.shape[1] > self.shape[0])

    def map_blocks(
        self,
        task: str,
        work: BlockFunction[Any],
        axis: int | None = None,
        least: int = 1,
        collect: Collect = list,
    ) -> Any:
        """Make one pass, and collect its results as they come."""
        along = self.block_axis if axis is None else axis

        def work_and_end(block: Block) -> tuple[Any, int]:
            return work(block), (block.rows, block.columns)[along].stop

        def announced(results: Iterable[tuple[Any, int]]) -> Iterator[Any]:
            for result, end in results:
                report(task, end / self.shape[along])
                yield result

        with closing(self._map(work_and_end, along, least)) as results:  # type: ignore[type-var]
            return collect(announced(results))

    def map_columns(
        self, describe: Callable[[ColumnBlock], T], chosen: Mask, most: int = 0
    ) -> list[T]:
        """Apply `describe` to blocks of the chosen columns, each of about `most` cells at most."""
        n = self.shape[0]

        def work(block: Block) -> list[T]:
            places = np.flatnonzero(chosen[block.columns])
            if not len(places):
                return []
            values, found = block.dense().T, []
            for part, _ in split((len(places), n), 0, cells=most or len(places) * n):
                own = places[part]
                some = values[part] if len(places) == len(values) else values[own]
                found.append(describe(ColumnBlock(some, own + block.columns.start)))
            return found

        return list(chain.from_iterable(self.map_blocks("Describing columns", work, axis=1)))

    def materialize(self, transform: Transform, most_cells: int) -> "Rows | None":
        """Return the rows with new values in memory, unless that takes more cells than these."""
        from stablemean._backends.array import ArrayRows

        if self.shape[0] * self.shape[1] > most_cells:
            return None
        parts = self.map_blocks("Centring", lambda block: transform(block)[1])
        return ArrayRows(parts[0] if len(parts) == 1 else np.concatenate(parts, self.block_axis))

    def gather(self, index: Index) -> Matrix:
        """Return a copy of the rows at these positions, in any order."""
        order = np.argsort(index)
        taken = self.take(index[order]).to_numpy()
        cells = np.empty_like(taken)
        cells[order] = taken
        return cells

    def columns(self, chosen: Index) -> Matrix:
        """Return some whole columns on the host, one to a row. They must not be changed."""
        blocks = self.densely().map_blocks("Reading", lambda block: block.dense().T[chosen], 0)
        return np.concatenate(blocks, axis=1)

    def densely(self) -> "Rows":
        """Return the same rows, in blocks that are small enough to be made dense."""
        return self

    def to_numpy(self) -> Matrix:
        """Return a copy of all the cells."""
        blocks = self.map_blocks("Reading", lambda block: block.dense())
        return np.concatenate(blocks, self.block_axis)
