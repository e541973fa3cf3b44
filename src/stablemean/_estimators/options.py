"""Check the keywords of an estimate."""

import math
from dataclasses import dataclass
from typing import Literal

from stablemean._checks import (
    Seed,
    check_choice,
    check_count,
    check_positive,
    check_probability,
    check_share,
    generator,
)
from stablemean._data import Layout
from stablemean.methods._lecture import Filter
from stablemean.methods._named import METHODS
from stablemean.methods._problem import Method

Scale = Literal["columns", "shared"]

ASSUMED_CONTAMINATION = 0.2  # Larger groups are far more often natural than bad.


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `robust_mean`. Impossible ones are refused here, before any data is read."""

    contamination: float | None = None
    method: str | Method = "auto"
    sigma: float | None = None
    prefilter: bool | None = None
    failure_probability: float | None = None
    buckets: int | Literal["auto"] | None = None
    scale: Scale | None = None
    rng: Seed = None

    def __post_init__(self) -> None:
        checks = {
            "contamination": check_share,
            "sigma": check_positive,
            "failure_probability": check_probability,
        }
        for name, check in checks.items():
            if getattr(self, name) is not None:
                check(name, getattr(self, name))
        if isinstance(self.buckets, str):
            check_choice("buckets", self.buckets, ["auto"])
        elif self.buckets is not None:
            check_count("buckets", self.buckets)
        if self.scale is not None:
            check_choice("scale", self.scale, ["columns", "shared"])
        if not isinstance(self.method, Method):
            check_choice("method", self.method, ["auto", *METHODS])
        if self.prefilter not in (None, True, False):
            raise TypeError(f"prefilter must be True or False, got {self.prefilter!r}.")
        generator(self.rng)
        self._check_together()

    def _check_together(self) -> None:
        if self.sigma is not None and self.scale == "columns":
            raise ValueError(
                "sigma bounds the deviation in any direction, so it needs a shared scale. "
                "Drop scale='columns', or drop sigma."
            )
        if self.method == "auto":
            if self.prefilter is False:
                raise ValueError("prefilter=False turns the default's cuts off: name a method too.")
        elif self.contamination is None:
            raise ValueError(
                f"method={self.method!r} needs contamination, the largest share of rows that may "
                "be bad, such as 0.1. The default method needs nothing."
            )
        elif self.sigma is None and self.weigher and self.weigher.needs_sigma:
            raise ValueError(
                f"method={self.method!r} needs sigma, a bound on the clean rows' deviation in any "
                "direction. method='universal_filter' needs none."
            )

    @property
    def weigher(self) -> Method | None:
        """The method that runs after any of the default's cuts."""
        if self.method == "auto":
            return None if self.sigma is None else Filter()
        return self.method if isinstance(self.method, Method) else METHODS[self.method]

    @property
    def default_cuts(self) -> bool:
        """Whether the default's cuts run."""
        if self.prefilter is None:
            return self.method == "auto" or self.sigma is None
        return self.prefilter

    def share(self, n: int) -> float:
        """Return the share of n rows to filter: with Prop. 1.5's addition for unlucky draws."""
        share = ASSUMED_CONTAMINATION if self.contamination is None else float(self.contamination)
        unlucky = -math.log(self.failure_probability or 1) / n
        if share + unlucky >= 0.5:
            raise ValueError(
                f"{n:,} rows are too few for failure_probability={self.failure_probability:g}: "
                f"it adds {unlucky:.2f} to a contamination of {share:g}, which must stay below 0.5."
            )
        return share + unlucky

    def scale_for(self, layout: Layout) -> Scale:
        return self.scale or ("shared" if self.sigma is not None else layout.default_scale)
