"""Durations, which are averaged in seconds and given back as durations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Matrix, Vector
from stablemean._errors import InputError

MOST_NANOSECONDS = 9e18  # Some 290 years, which is all that 64 bits hold.


def in_seconds(values: NDArray[Any]) -> Matrix:
    """Return NumPy durations in seconds, with NaN for NaT."""
    if np.datetime_data(values.dtype)[0] in ("Y", "M"):
        raise InputError("Months and years differ in length. Convert them to days first.")
    return values / np.timedelta64(1, "s")


def as_durations(seconds: Vector) -> NDArray[Any]:
    """Return seconds as NumPy durations, with NaT for what is not finite."""
    seconds = np.where(np.isfinite(seconds), seconds, np.nan)
    unit, factor = ("ms", 1e3) if (np.abs(seconds) > MOST_NANOSECONDS / 1e9).any() else ("ns", 1e9)
    with np.errstate(invalid="ignore"):
        return np.rint(seconds * factor).astype(f"m8[{unit}]")
