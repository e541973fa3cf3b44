"""Check the keywords of an estimate."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from stablemean._estimate.inputs import Layout

Scale = Literal["columns", "shared"]
Seed = int | np.random.Generator | None

ASSUMED_CONTAMINATION = 0.2  # Larger groups are far more often natural than bad.


@dataclass(frozen=True)
class Options:
    """The keywords of an estimate. Impossible ones are refused here, before any data is read."""

    contamination: float | None = None
    scale: Scale | None = None
    rng: Seed = None

    def __post_init__(self) -> None:
        if self.contamination is not None:
            check_share("contamination", self.contamination)
        if self.scale not in (None, "columns", "shared"):
            raise ValueError(f"scale must be 'columns' or 'shared', got {self.scale!r}.")
        self.generator()

    @property
    def share(self) -> float:
        """The share of rows that the default may remove."""
        return ASSUMED_CONTAMINATION if self.contamination is None else float(self.contamination)

    def scale_for(self, layout: Layout) -> Scale:
        return self.scale or layout.default_scale

    def generator(self) -> np.random.Generator:
        """Return the source of randomness: a fixed one unless `rng` was given."""
        try:
            return np.random.default_rng(0 if self.rng is None else self.rng)
        except (TypeError, ValueError):
            raise ValueError(
                f"rng must be a non-negative integer or a numpy Generator, got {self.rng!r}."
            ) from None


def check_number(name: str, value: Any) -> None:
    """Refuse anything but a finite real number."""
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    if not np.isfinite(float(value)):
        raise ValueError(f"{name} must be a finite number, got {value}.")


def check_share(name: str, value: Any) -> None:
    """Refuse anything but a share of the rows below one half."""
    check_number(name, value)
    if value < 0:
        raise ValueError(f"{name} must be at least 0, got {value}.")
    if value >= 0.5:
        hint = (
            f"For {value:g}%, pass {value / 100:g}."
            if 1 <= value < 50
            else "Most rows must be good."
        )
        raise ValueError(f"{name} must be below 0.5, got {value}. {hint}")
