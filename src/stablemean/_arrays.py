"""Names for array types, and the arithmetic that every layer guards in the same way."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vector: TypeAlias = NDArray[np.floating[Any]]
Matrix: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Index: TypeAlias = NDArray[np.integer[Any]]

ENOUGH_VALUES = 2**13  # This many give a median to a percent.
HUGE = 1e70  # Standardised values are clipped here, so that their fourth powers stay finite.


@np.errstate(over="ignore")
def ratio(top: ArrayLike, bottom: ArrayLike) -> Vector:
    """Return top / bottom, and 0 where there is nothing to divide by."""
    return np.divide(top, np.where(bottom, bottom, np.inf))


def middle(values: Matrix) -> Vector:
    """Return the upper median along the last axis: always one of the values, so ties stay ties."""
    half = values.shape[-1] // 2
    return np.partition(values, half, axis=-1)[..., half]


def union(one: Index, other: Index) -> Index:
    """Return the sorted positions in either. `np.union1d` hashes them, which is far slower."""
    both = np.sort(np.concatenate([one, other]))
    return both[np.concatenate([both[:1] >= 0, both[1:] > both[:-1]])]


def at_ranks(series: Matrix, ranks: Index | int) -> Vector:
    """Return one value from each row: at its own position, or far faster at a common one."""
    return series[np.arange(len(series)) if np.ndim(ranks) else slice(None), ranks]


def spaced(values: Matrix) -> Matrix:
    """Return evenly spaced values or rows, as many as a median needs."""
    return values[:: len(values) // ENOUGH_VALUES + 1]
