"""PyTorch tensors and other array API arrays, processed on their own device."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from stablemean._arrays import Index
from stablemean._backends.blocks import Block, Cells, host, namespace
from stablemean._backends.rows import BlockFunction, Rows, Tile, Transform, split

T = TypeVar("T")

ACCELERATOR_CELLS = 2**26  # Each block waits for the device, so they are few and large.


def is_narrow(values: Cells) -> bool:
    """Say whether these are floats that float32 holds exactly."""
    xp = namespace(values)
    return bool(xp.isdtype(values.dtype, "real floating") and xp.finfo(values.dtype).bits <= 32)


def has_float64(values: Cells) -> bool:
    """Say whether the values' device can hold float64. Apple's cannot, nor JAX's by default."""
    return "float64" in namespace(values).__array_namespace_info__().dtypes(device=values.device)


@dataclass(frozen=True)
class DeviceRows(Rows):
    """Products run on the device. Only their results, and columns to be sorted, reach the host."""

    values: Cells

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def take(self, index: Index) -> "DeviceRows":
        xp, kind = namespace(self.values), np.int32 if self.shape[0] < 2**31 else np.int64
        places = xp.asarray(index.astype(kind), device=self.values.device)
        return DeviceRows(xp.take(self.values, places, axis=0))

    def materialize(self, transform: Transform, most_cells: int) -> None:
        return None  # A copy would leave the device.

    def _map(self, work: BlockFunction[T], axis: int, least: int) -> Iterator[T]:
        on_cpu = "cpu" in str(self.values.device).lower()
        for at in split(self.shape, axis, least, 0 if on_cpu else ACCELERATOR_CELLS):
            with self._at_full_precision():  # The library spreads products over the cores.
                result = work(Block(self._read(at), *at))
            yield result

    def _read(self, at: Tile) -> Cells:
        xp, cells = namespace(self.values), self.values[at]
        if is_narrow(cells) or has_float64(cells):
            return xp.astype(cells, xp.float32 if is_narrow(cells) else xp.float64, copy=False)
        return host(cells).astype(np.float64)

    def _at_full_precision(self) -> AbstractContextManager[Any]:
        """Suspend `torch.autocast`, under which products are rounded to 16 bits, and overflow."""
        torch = sys.modules.get("torch")
        if not (torch and isinstance(self.values, torch.Tensor)):
            return nullcontext()
        kind = self.values.device.type
        is_on = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        return torch.autocast(kind, enabled=False) if is_on else nullcontext()
