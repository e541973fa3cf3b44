"""Checks of arguments, whose errors name the cause and the way out."""

import hashlib
import math
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stablemean._errors import InputError

Seed: TypeAlias = int | np.random.Generator | None


def check_number(name: str, value: Any, least: float = 0) -> None:
    """Refuse anything but a finite real number of at least `least`."""
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    if not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, got {value}.")
    if value < least:
        raise InputError(f"{name} must be at least {least}, got {value}.")


def check_positive(name: str, value: Any) -> None:
    """Refuse anything but a finite number above 0."""
    check_number(name, value, least=-math.inf)
    if value <= 0:
        raise InputError(f"{name} must be above 0, got {value}.")


def check_count(name: str, value: Any) -> None:
    """Refuse anything but a whole number of at least 1."""
    if not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}.")
    check_number(name, value, least=1)


def check_share(name: str, value: Any, below: float = 0.5) -> None:
    """Refuse anything but a share from 0 up to `below`."""
    check_number(name, value)
    if value >= below:
        hint = f" For {value:g}%, pass {value / 100:g}." if 1 <= value < 100 * below else ""
        raise InputError(f"{name} must be below {below:g}, got {value}.{hint}")


def check_probability(name: str, value: Any) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    check_positive(name, value)
    check_share(name, value, below=1)


def check_choice(name: str, value: Any, choices: Any) -> None:
    """Refuse anything but one of these words."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def generator(rng: Seed) -> np.random.Generator:
    """Return the source of randomness: a fixed one, unless a seed or generator is given."""
    try:
        return np.random.default_rng(0 if rng is None else rng)
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be a non-negative integer or a numpy Generator, got {rng!r}."
        ) from None


def generator_from(*arrays: NDArray[Any]) -> np.random.Generator:
    """Return a source of randomness that every bit of these arrays decides."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return np.random.default_rng(int.from_bytes(digest.digest()))
