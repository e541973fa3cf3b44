"""`mean`: the default on each slice of an array, with only numbers for a result."""

import math
import sys
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from stablemean._arrays import Vector
from stablemean._backends import ArrayRows, cores
from stablemean._backends.array import as_floats
from stablemean._backends.threads import mapped
from stablemean._data import Layout, as_rows, library_of
from stablemean._default.sampling import is_sampled
from stablemean._default.settings import Settings
from stablemean._default.slices import means_of_series
from stablemean._estimators.estimate import Task, estimate
from stablemean._estimators.options import ASSUMED_CONTAMINATION, Options

BLOCK_CELLS = 2**20  # In smaller blocks, threads mostly wait for the interpreter.
SETTINGS = Settings(ASSUMED_CONTAMINATION, "columns", are_slices=True)


def mean(x: Any, axis: int | tuple[int, ...] | None = None, *, keepdims: bool = False) -> Any:
    """Return the robust mean along an axis, as `np.nanmean` returns the plain one.

    Each slice is cleaned alone, as `robust_mean` would clean it, so no row is judged as a whole.
    Nothing is said of what was removed.

    Parameters
    ----------
    x : array_like
        Numbers or durations, in any number of dimensions. NaN and masked cells are left out.
    axis : int or tuple of int, optional
        The axes to average along. By default, all of them.
    keepdims : bool, default False
        Whether those axes stay in the result, with length 1.

    Returns
    -------
    numpy.ndarray or scalar
        In float32 for floats that narrow, and else in float64. A slice with no values gives NaN.

    Examples
    --------
    >>> import stablemean
    >>> print(stablemean.mean([10, 12, 11, 9000, 11]))
    11.0
    >>> stablemean.mean([[10, 12, 11, 9000, 11], [3, 2, -999, 4, 3]], axis=1).tolist()
    [11.0, 3.0]
    """
    values, layout = _as_array(x)
    axes = normalize_axis_tuple(range(values.ndim) if axis is None else axis, values.ndim)
    others = [own for own in range(values.ndim) if own not in axes]
    shape = tuple(values.shape[own] for own in others)
    means = np.full(math.prod(shape), np.nan)
    if values.size:
        means = _of_columns(values.transpose(*axes, *others).reshape(-1, len(means)))
    if layout.kind == "pandas" and layout.scalar and not (shape or keepdims):
        return layout.wrap(means)
    durations = range(len(means) if layout.durations else 0)
    means = Layout("numpy", len(means), dtype=layout.dtype, durations=durations).wrap(means)
    return np.expand_dims(means.reshape(shape), axes) if keepdims else means.reshape(shape)[()]


def _as_array(x: Any) -> tuple[NDArray[Any], Layout]:
    """Return real numbers in the input's shape, and the form of their means."""
    library = library_of(x)
    if library == "pandas" and not hasattr(x, "index"):  # An index, or an array with NA.
        x = sys.modules["pandas"].Series(x)
    if library in ("pandas", "polars", "pyarrow", "scipy"):
        if 0 in (shape := getattr(x, "shape", None) or (len(x),)):
            return np.empty(shape), Layout("numpy", 1)
        rows, layout = as_rows(x)
        if 0 < len(layout.durations) < layout.width:
            raise TypeError("The table has both durations and numbers. Average them apart.")
        return rows.to_numpy()[:, 0] if layout.scalar else rows.to_numpy(), layout
    if library in ("torch", "cupy"):
        rows, layout = as_rows(x.reshape(-1))
        return rows.to_numpy().reshape(x.shape), Layout("numpy", 1, dtype=layout.dtype)
    values = x if np.ma.isMaskedArray(x) else np.asarray(x)
    if not values.size or (values.dtype.kind in "biuf" and values.itemsize <= 8):
        return values, as_rows(np.zeros(1, values.dtype if values.size else float)).layout
    rows, layout = as_rows(values.ravel())
    return rows.to_numpy().reshape(values.shape), layout


def _of_columns(values: NDArray[Any]) -> Vector:
    n, d = values.shape
    if is_sampled(n, 1):  # A long slice is fastest by a sample of its own.
        settings = Settings(ASSUMED_CONTAMINATION, "columns", input_cells=n)
        with cores:
            tasks = (
                Task(ArrayRows(values[:, [j]] if d > 1 else values), Options(), settings)
                for j in range(d)
            )
            return np.concatenate([estimate(task).uncertainty.mean for task in tasks])
    step = max(BLOCK_CELLS // n, 1)
    return np.concatenate(
        list(mapped(_of_block, [values[:, j : j + step] for j in range(0, d, step)]))
    )


def _of_block(values: NDArray[Any]) -> Vector:
    return means_of_series(np.array(as_floats(values).T, order="C"), SETTINGS)
