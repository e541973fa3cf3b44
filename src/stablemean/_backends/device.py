"""PyTorch tensors and other array API arrays, processed on their own device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from stablemean._arrays import Index
from stablemean._backends.blocks import Block, Cells, namespace, pick
from stablemean._backends.rows import BlockFunction, Rows, Tile, Transform, split

T = TypeVar("T")

ACCELERATOR_CELLS = 2**26  # Each block waits for the device, so they are few and large.


def device_precision(values: Cells) -> Any:
    """Return the type to compute in: float32 for the narrower floats, else float64."""
    xp = namespace(values)
    narrow = xp.isdtype(values.dtype, "real floating") and values.dtype != xp.float64
    return xp.float32 if narrow else xp.float64


@dataclass(frozen=True)
class DeviceRows(Rows):
    """Products run on the device. Only their results, and columns to be sorted, reach the host."""

    values: Cells

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def take(self, index: Index) -> "DeviceRows":
        return DeviceRows(pick(self.values, index))

    def materialize(self, transform: Transform, most_cells: int) -> None:
        return None  # A copy would leave the device.

    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        on_cpu = "cpu" in str(self.values.device).lower()
        for at in split(self.shape, axis, least, 0 if on_cpu else ACCELERATOR_CELLS):
            yield work(Block(self._read(at), *at))  # The library spreads products over the cores.

    def _read(self, at: Tile) -> Cells:
        return namespace(self.values).astype(
            self.values[at], device_precision(self.values), copy=False
        )
