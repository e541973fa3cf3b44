"""Moving numbers between the host and a block of cells, which may live on another device.

The work on blocks is written once, in the array API. NumPy speaks that natively.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Index, Matrix, Vector

Cells: TypeAlias = Any  # A two-dimensional array of any library.

FEW_VECTORS = 3  # Up to here, BLAS multiplies them faster one at a time.


def namespace(cells: Cells) -> Any:
    """Return the array API of the library that holds these cells."""
    if isinstance(cells, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(cells)


def like(values: Any, cells: Cells) -> Cells:
    """Put host values on the cells' device, in their precision."""
    if isinstance(cells, np.ndarray):
        return np.asarray(values, dtype=cells.dtype, order="C")
    return namespace(cells).asarray(np.array(values), dtype=cells.dtype, device=cells.device)


def host(values: Cells) -> NDArray[Any]:
    """Return values from any device as a NumPy array."""
    if isinstance(values, np.ndarray | np.generic):
        return values  # type: ignore[return-value]
    return np.from_dlpack(values.cpu() if hasattr(values, "cpu") else values)


def product(vectors: Sequence[Vector] | Matrix, cells: Cells) -> Matrix:
    """Return vectors @ cells on the host, computed in the cells' precision."""
    if not len(vectors):
        return np.empty((0, cells.shape[1]), dtype=np.float32)
    if not isinstance(cells, np.ndarray):
        return host(like(vectors, cells) @ cells)
    # Unlike the operator, np.dot lets other threads run even when the result is small.
    if len(vectors) > FEW_VECTORS:
        return np.dot(like(vectors, cells), cells)
    result = np.empty((len(vectors), cells.shape[1]), dtype=cells.dtype)
    for vector, row in zip(vectors, result, strict=True):
        np.dot(like(vector, cells), cells, out=row)
    return result


def rows_with_any(mask: Cells) -> NDArray[np.intp]:
    """Return the positions of the rows in which a mask marks something."""
    if isinstance(mask, np.ndarray) and mask.flags.c_contiguous:
        return np.unique(np.flatnonzero(mask) // mask.shape[1])  # NumPy reduces short rows slowly.
    return np.flatnonzero(host(namespace(mask).any(mask, axis=1)))


def pick(cells: Cells, index: Index) -> Cells:
    """Return some rows of a block."""
    xp = namespace(cells)
    return (
        cells[index] if xp is np else xp.take(cells, xp.asarray(index, device=cells.device), axis=0)
    )
