"""Check the keywords of an estimate."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Literal

import numpy as np

from stablemean._arrays import Matrix
from stablemean._checks import (
    Seed,
    check_choice,
    check_count,
    check_number,
    check_positive,
    check_probability,
    check_share,
    generator,
)
from stablemean._data import Layout
from stablemean._default.rule import Rule
from stablemean._default.settings import Scale, Settings
from stablemean._errors import InputError
from stablemean._linalg import InvalidValues
from stablemean.methods._lecture import Filter
from stablemean.methods._named import METHODS
from stablemean.methods._problem import Method
from stablemean.methods._tails import LightTails

Bounds = Mapping[Hashable, tuple[float | None, float | None]]

ASSUMED_CONTAMINATION = 0.2  # Larger groups are far more often natural than bad.


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `robust_mean`. Impossible ones are refused here, before any data is read."""

    contamination: float | None = None
    method: str | Method = "auto"
    sigma: float | None = None
    moments: int | Literal["gaussian"] = 2
    moment_bound: float | None = None
    prefilter: bool | None = None
    failure_probability: float | None = None
    buckets: int | Literal["auto"] | None = None
    scale: Scale | None = None
    missing_values: Iterable[float] | None = None
    bounds: Bounds | None = None
    trusted: Iterable[Hashable] | None = None
    rule: Rule | None = None
    rng: Seed = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Options":
        """Pick the options from the arguments of a function."""
        return cls(**{name: arguments[name] for name in cls.__annotations__ if name in arguments})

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
        if self.rng is not None:
            generator(self.rng)
        self._check_moments()
        self._check_together()

    def _check_moments(self) -> None:
        order, bound = self.moments, self.moment_bound
        is_even = isinstance(order, Integral) and order >= 2 and order % 2 == 0
        if not (is_even or order == "gaussian"):
            raise InputError(
                f"moments must be 2, a larger even number or 'gaussian', got {order!r}."
            )
        if (bound is None) != (order in (2, "gaussian")):
            raise InputError(
                "moment_bound goes with moments of 4 or more, and those need it: the root of that "
                "moment in any direction, in deviations. Gaussian rows have 1.32 for moments=4."
            )
        if bound is not None:
            check_number("moment_bound", bound, least=1)
        if order != 2 and self.sigma is None:
            raise InputError(
                f"moments={order!r} needs sigma, the exact deviation in every direction."
            )
        if order != 2 and self.buckets is not None:
            raise InputError("Buckets are for heavy tails, so they take no moments but 2.")

    def _check_together(self) -> None:
        if self.rule is not None:
            if not isinstance(self.rule, Rule):
                raise TypeError("rule must be a Rule: a result's .rule, or Rule.load(path).")
            given = [own.name for own in fields(self) if getattr(self, own.name) is not own.default]
            if others := [name for name in given if name not in ("rule", "rng", "method")] or (
                [] if self.method == "auto" else ["method"]
            ):
                raise InputError(f"A rule holds all its own settings, so it takes no {others[0]}.")
        if self.sigma is not None and self.scale == "columns":
            raise InputError(
                "sigma bounds the deviation in any direction, so it needs a shared scale. "
                "Drop scale='columns', or drop sigma."
            )
        if self.method == "auto":
            if self.prefilter is False:
                raise InputError("prefilter=False turns the default's cuts off: name a method too.")
        elif self.contamination is None:
            raise InputError(
                f"method={self.method!r} needs contamination, the largest share of rows that may "
                "be bad, such as 0.1. The default method needs nothing."
            )
        elif self.sigma is None and self.weigher and self.weigher.needs_sigma:
            raise InputError(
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
    def tails(self) -> LightTails | None:
        """What `moments` says of the clean rows, if it says more than `sigma` does."""
        if self.moments == "gaussian":
            return LightTails()
        return None if self.moment_bound is None else LightTails(self.moments, self.moment_bound)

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
            raise InputError(
                f"{n:,} rows are too few for failure_probability={self.failure_probability:g}: "
                f"it adds {unlucky:.2f} to a contamination of {share:g}, which must stay below 0.5."
            )
        return share + unlucky

    def settings(self, layout: Layout, n: int) -> Settings:
        """Return what the default is told about n rows of this layout."""
        scale = self.scale or ("shared" if self.sigma is not None else layout.scale)
        trusted = None
        if self.trusted is not None:
            places = [layout.position(name, "trusted") for name in _listed(self.trusted)]
            trusted = np.isin(np.arange(layout.width), places) if places else None
        missing = () if self.missing_values is None else _listed(self.missing_values)
        for value in missing:
            if not (isinstance(value, float) and not math.isfinite(value)):
                check_number("Each of missing_values", value, least=-math.inf)
        return Settings(
            self.share(n),
            scale,
            vectors=scale == "shared",
            whole_rows=self.weigher is not None,
            invalid=InvalidValues(
                tuple(float(v) for v in missing if v == v), None, self._bounds(layout)
            ),
            trusted=trusted,
            input_cells=n * layout.width,
        )

    def _bounds(self, layout: Layout) -> Matrix | None:
        if self.bounds is not None and not isinstance(self.bounds, Mapping):
            raise TypeError('bounds must be a dict such as {"age": (0, 120)}, or {0: (0, 120)}.')
        if not self.bounds:
            return None
        table = np.repeat([[-np.inf], [np.inf]], layout.width, axis=1)
        for name, limits in self.bounds.items():
            j = layout.position(name, "bounds")
            try:
                low, high = limits
                table[:, j] = -np.inf if low is None else low, np.inf if high is None else high
            except (TypeError, ValueError):
                table[:, j] = np.nan
            if not table[0, j] <= table[1, j]:
                raise InputError(
                    f"bounds for {name!r} must be (low, high) with low <= high, and None for no "
                    f"limit, got {limits!r}."
                )
        return table


def _listed(values: Any) -> list[Any]:
    """Take one value for a list of one."""
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
