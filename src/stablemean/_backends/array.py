"""NumPy arrays, in memory or in a .npy file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Index, Matrix
from stablemean._backends.blocks import Block
from stablemean._backends.rows import (
    BlockFunction,
    Collect,
    Rows,
    Tile,
    in_threads,
    split,
)

T = TypeVar("T")

SMALL_CELLS = 2**15  # Up to here, splitting a pass and reporting on it would double its cost.
NARROW = 16  # NumPy is slow along so short a row, so such blocks are laid out by columns.
MAPPED_CELLS = 2**25  # Rows are picked from a file through a window this large.


def precision(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """Return the type to compute in: float32 for float32 and float16, else float64."""
    return np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64


def as_floats(values: NDArray[Any]) -> Matrix:
    """Return a block in the type to compute in, with NaN for masked cells."""
    is_narrow = values.shape[1] < min(NARROW, len(values))
    cells = values.astype(precision(values.dtype), order="F" if is_narrow else "K", copy=False)
    return cells if type(cells) is np.ndarray else np.asarray(np.ma.filled(cells, np.nan))


@dataclass(frozen=True)
class ArrayRows(Rows):
    """The rows of a two-dimensional array, which may be masked or memory-mapped."""

    values: NDArray[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def take(self, index: Index) -> "ArrayRows":
        values = self.values  # On contiguous ones, take is several times faster than indexing.
        if values.flags.c_contiguous:
            return ArrayRows(values.take(index, axis=0))
        return ArrayRows(values.T.take(index, axis=1).T if values.flags.fnc else values[index])

    def gather(self, index: Index) -> Matrix:
        return as_floats(self.take(index).values)

    def columns(self, chosen: Index) -> Matrix:
        is_a_run = (np.diff(chosen) == 1).all()  # That needs no copy.
        return as_floats(self.values[:, slice(chosen[0], chosen[-1] + 1) if is_a_run else chosen]).T

    def map_blocks(
        self,
        task: str,
        work: BlockFunction[Any],
        axis: int | None = None,
        least: int = 1,
        collect: Collect = list,
    ) -> Any:
        n, d = self.shape
        if n * d > SMALL_CELLS:
            return super().map_blocks(task, work, axis, least, collect)
        return collect(iter([work(Block(as_floats(self.values), slice(0, n), slice(0, d)))]))

    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        return in_threads(
            work, lambda at: as_floats(self.values[at]), split(self.shape, axis, least)
        )


class NpyRows(Rows):
    """The rows of a .npy file. It is mapped afresh for each block, so little stays resident."""

    def __init__(self, path: Path, whole: "np.memmap[Any, Any]") -> None:
        # The header is read once, since Python 3.11 can fail to parse one in two threads at a time.
        order: Literal["C", "F"] = "F" if whole.flags.fnc else "C"
        self._mapped = partial(np.memmap, path, whole.dtype, "r", whole.offset, whole.shape, order)
        self._shape = self._open().shape

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    def take(self, index: Index) -> ArrayRows:
        windows = [rows.stop for rows, _ in split(self.shape, 0, cells=MAPPED_CELLS)]
        parts = np.split(index, np.searchsorted(index, windows))
        return ArrayRows(np.concatenate([self._open()[part] for part in parts if len(part)]))

    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        return in_threads(work, self._read, split(self.shape, axis, least))

    def _read(self, at: Tile) -> Matrix:
        return as_floats(self._open()[at])

    def _open(self) -> NDArray[Any]:
        values = np.asarray(self._mapped())
        return values[:, None] if values.ndim == 1 else values
