"""Dask arrays, processed on the user's scheduler."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from dask.base import compute
from dask.delayed import delayed
from numpy.typing import NDArray

from stablemean._arrays import Index
from stablemean._backends.array import ArrayRows, as_floats
from stablemean._backends.blocks import Block
from stablemean._backends.rows import MOST_COPIED_CELLS, BlockFunction, Rows, Transform, split
from stablemean._backends.threads import cores

T = TypeVar("T")


@dataclass(frozen=True)
class DaskRows(Rows):
    """One task for each chunk and pass. Only sums, per-row vectors and samples come back."""

    values: Any

    is_streamed = True

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.values.shape[0]), int(self.values.shape[1])

    def take(self, index: Index) -> Rows:
        taken = self.values[index]
        return ArrayRows(taken.compute()) if taken.size <= MOST_COPIED_CELLS else DaskRows(taken)

    def materialize(self, transform: Transform, most_cells: int) -> Rows | None:
        if self.values.size > most_cells:
            return None
        return ArrayRows(self.values.compute()).materialize(transform, most_cells)

    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        values = self.values
        if values.numblocks[1 - axis] > 1:
            values = values.rechunk({axis: "auto", 1 - axis: -1})
        starts = np.cumsum([0, *values.chunks[axis]])[:-1].tolist()
        shared = delayed([work], traverse=False)  # One copy in the graph, however many chunks.
        tasks = [
            delayed(_work_on_chunk)(shared, chunk, start, axis, least)
            for chunk, start in zip(values.to_delayed().ravel(), starts, strict=True)
        ]
        for results in compute(*tasks):  # type: ignore[no-untyped-call]
            yield from results


def _work_on_chunk(
    work: list[BlockFunction[T]], chunk: NDArray[Any], start: int, axis: int, least: int
) -> list[T]:
    # A Dask worker returns freed memory to the system at once, so the blocks hand theirs on.
    results, spare = [], dict[Any, Any]()
    with cores:  # The scheduler spreads the chunks over them, so BLAS must not.
        for own in split(chunk.shape, axis, least):
            moved = slice(start + own[axis].start, start + own[axis].stop)
            tile = (moved, own[1]) if axis == 0 else (own[0], moved)
            results.append(work[0](Block(as_floats(chunk[own]), *tile, spare)))
    return results
