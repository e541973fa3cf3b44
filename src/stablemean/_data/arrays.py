"""Inputs without labels: arrays, nested lists, sparse matrices, tensors and Dask arrays."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stablemean._backends import ArrayRows, Rows
from stablemean._backends.array import precision
from stablemean._backends.blocks import namespace
from stablemean._backends.device import DeviceRows, has_float64, is_narrow
from stablemean._data.durations import in_seconds
from stablemean._data.layout import Layout, library_of, unsupported
from stablemean._data.lazy import check_order
from stablemean._errors import InputError

ACCEPTED = "Pass an array, a nested list, a table, or the path of a .npy or Parquet file."
SMALL_CELLS = 2**20  # A Dask array this small is fetched once, as a larger one's sample would be.


def from_numpy(data: Any) -> tuple[Rows, Layout]:
    if isinstance(data, Real | np.generic):
        data = np.asarray(data)
    if not isinstance(data, np.ndarray | list | tuple | range):
        raise unsupported(data, ACCEPTED)
    values = data if isinstance(data, np.ndarray) else _from_sequence(data)
    if values.dtype == object:
        values = _from_objects(values)
    if values.dtype.kind == "m":
        rows, layout = from_numpy(in_seconds(values))
        return rows, replace(layout, durations=range(layout.width))
    layout = layout_of(values)
    values = values if np.ma.is_masked(values) else np.asarray(values)
    return ArrayRows(values[:, None] if layout.scalar else values), layout


def from_sparse(data: Any) -> tuple[Rows, Layout]:
    from stablemean._backends.sparse import SparseRows

    if not hasattr(data, "tocsr"):
        raise unsupported(data, ACCEPTED)
    layout = layout_of(data)
    return SparseRows.of(data.reshape(-1, 1) if layout.scalar else data), layout


def from_device(data: Any) -> tuple[Rows, Layout]:
    if library_of(data) == "torch":
        if data.is_quantized or "strided" not in str(data.layout):
            raise TypeError("Sparse and quantized tensors are not supported. Pass a SciPy matrix.")
        data = data.detach()
    xp, width = namespace(data), _width(tuple(data.shape))
    if xp.isdtype(data.dtype, "complex floating"):
        raise TypeError(f"The data holds {_describe(np.dtype(complex))}.")
    layout = Layout(
        xp.__name__,
        width,
        scalar=data.ndim == 1,
        dtype=np.float32 if is_narrow(data) or not has_float64(data) else np.float64,
        device=data.device,
    )
    return DeviceRows(data[:, None] if layout.scalar else data), layout


def from_dask(data: Any) -> tuple[Rows, Layout]:
    from stablemean._backends.dask import DaskRows

    if not hasattr(data, "chunks") or not isinstance(data._meta, np.ndarray):
        raise unsupported(data, "Pass a Dask array of NumPy chunks, or a Dask data frame.")
    check_order(data)
    if np.isnan(data.shape).any():
        data = data.copy().compute_chunk_sizes()
    layout = layout_of(data)
    values = data[:, None] if layout.scalar else data
    return (ArrayRows(values.compute()) if values.size <= SMALL_CELLS else DaskRows(values)), layout


def layout_of(values: Any) -> Layout:
    """Check the shape and the NumPy type of an array."""
    width = _width(values.shape)
    if values.dtype.kind not in "biuf" or values.dtype.itemsize > 8:
        raise TypeError(f"The data holds {_describe(values.dtype)}.")
    return Layout("numpy", width, scalar=len(values.shape) == 1, dtype=precision(values.dtype))


def _width(shape: tuple[int, ...]) -> int:
    if not shape:
        raise InputError("The data is a single number. Pass a list of them, or rows of them.")
    if len(shape) > 2:
        raise InputError(
            f"The data has {len(shape)} dimensions (shape {shape}), but rows and columns make two. "
            "To flatten each row, pass X.reshape(len(X), -1)."
        )
    return int(shape[1]) if len(shape) == 2 else 1


def _from_sequence(data: Sequence[Any]) -> NDArray[Any]:
    kinds = set(map(type, data))
    for kind in kinds:
        if hasattr(kind, "shape") and not issubclass(kind, np.ndarray | np.generic):
            raise TypeError(f"A list of {kind.__name__} is not supported. Stack it into one table.")
    try:
        masked = any(issubclass(kind, np.ma.MaskedArray) for kind in kinds)
        return np.ma.stack(data) if masked else np.array(data)
    except ValueError:
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in data]
        odd = next((i for i, length in enumerate(lengths) if length != lengths[0]), None)
        where = "" if odd is None else f": row 0 has length {lengths[0]}, row {odd} {lengths[odd]}"
        raise InputError(f"The rows are ragged{where}. Pad missing cells with NaN.") from None


def _from_objects(values: NDArray[Any]) -> NDArray[Any]:
    """Convert Python numbers, with None for a missing cell. Text that spells a number is text."""
    cells = np.where(np.ma.getmaskarray(values), None, np.asarray(values))  # type: ignore[call-overload]
    kinds = set(map(type, cells.flat))
    if blanks := {kind for kind in kinds if kind.__name__ in ("NAType", "NaTType")}:  # pandas'.
        cells[np.frompyfunc(lambda cell: type(cell) in blanks, 1, 1)(cells).astype(bool)] = None
    kinds -= {type(None), *blanks}
    if kinds and all(issubclass(kind, timedelta | np.timedelta64) for kind in kinds):
        return cells.astype("m8[us]")
    for kind in kinds:
        if not issubclass(kind, Real | Decimal | np.bool_):
            example = next(cell for cell in cells.flat if type(cell) is kind)
            what = "text" if issubclass(kind, str) else f"a {kind.__name__}"
            if issubclass(kind, list | tuple | np.ndarray):
                what = "ragged or nested rows"
            raise TypeError(f"The data holds {what}, such as {example!r:.40}, not a real number.")
    return cells.astype(np.float64)


def _describe(dtype: np.dtype[Any]) -> str:
    match dtype.kind:
        case "c":
            return "complex numbers. Pass their real and imaginary parts as separate columns"
        case "U" | "S" | "T":
            return "text, not numbers. Convert it, or leave those columns out"
        case "M" | "m":
            return "dates or durations. Convert them to a number of days or seconds"
        case "V":
            return "records with named fields. Pass pandas.DataFrame(X)"
    return f"{dtype} values, which would lose precision. Pass X.astype(float)"
