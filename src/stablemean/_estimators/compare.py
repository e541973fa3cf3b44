"""`compare_means`: each group's difference from a baseline, as in an A/B test."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from stablemean._arrays import Index, Vector
from stablemean._backends.progress import Listener
from stablemean._checks import Seed, check_probability
from stablemean._data import Layout, listing, unwrap
from stablemean._data.keys import folded
from stablemean._default.rule import Rule
from stablemean._default.settings import Scale
from stablemean._errors import InputError
from stablemean._estimators.base import Figures, tidy_frame
from stablemean._estimators.groups import GroupedResult, estimate_by, first_groups
from stablemean._estimators.options import Bounds, Options
from stablemean._stats.interval import Margins
from stablemean.methods._problem import Method


@dataclass(frozen=True, eq=False, repr=False)
class Difference:
    """One group's mean minus the baseline's. Values per column have the kind of the input.

    Attributes
    ----------
    difference
        Between the robust means.
    interval : tuple[Any, Any]
        Its confidence interval, as (low, high).
    plain_difference
        Between the plain means.
    plain_interval : tuple[Any, Any]
        The Welch interval of that.
    significant
        Whether `interval` excludes 0.
    rests_on_removed
        Whether the plain means, which keep every row, give another verdict. A treatment can
        create a real tail, so look at the removed rows before deciding.
    removed : numpy.ndarray
        The input positions of the group's flagged rows.
    baseline_removed : numpy.ndarray
        Those of the baseline's.
    verdict : str
        All this in a sentence or two.
    """

    difference: Any
    interval: tuple[Any, Any]
    plain_difference: Any
    plain_interval: tuple[Any, Any]
    significant: Any
    rests_on_removed: Any
    removed: Index
    baseline_removed: Index
    verdict: str
    _figures: tuple[Vector, ...] = ()  # The differences and their limits, as plain numbers.

    def __repr__(self) -> str:
        return self.verdict


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[Hashable, Difference]):
    """A mapping from the key of each group but the baseline to its difference from that.

    Attributes
    ----------
    baseline : Hashable
        The baseline's key.
    level : float
        The confidence level of each interval. It is not adjusted for their number.
    groups : GroupedResult
        Every group's own result.
    """

    baseline: Hashable
    level: float
    groups: GroupedResult
    _differences: dict[Hashable, Difference]

    def __getitem__(self, key: Hashable) -> Difference:
        return self._differences[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._differences)

    def __len__(self) -> int:
        return len(self._differences)

    def to_frame(self, *, backend: str | None = None) -> Any:
        """Return the means and their differences as a table, with a row for each column and group.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            The table's library. By default it is the input's, and pandas for an array.

        Returns
        -------
        data frame
            That of `groups`, with `difference` and `plain_difference`, each with its `_low` and
            `_high`, and `rests_on_removed`. The baseline's differences are NaN.
        """
        return tidy_frame(self._figures(), self.groups._layout, list(self.groups), backend)

    def _figures(self) -> Figures:
        figures = self.groups._figures(self.level)
        names = ["difference", "difference_low", "difference_high"]
        names += [f"plain_{name}" for name in names]
        figures |= {name: np.full_like(figures["mean"], np.nan) for name in names}
        figures["rests_on_removed"] = np.zeros(figures["mean"].shape, dtype=bool)
        for g, own in enumerate(map(self.get, self.groups)):
            if own:
                for name, value in zip(names, own._figures, strict=True):
                    figures[name][g] = value
                figures["rests_on_removed"][g] = unwrap(own.rests_on_removed)
        return figures

    def __repr__(self) -> str:
        head = f"Differences from {self.baseline!r}, at the {100 * self.level:g}% level"
        lines = first_groups(self, lambda key: f"{key!r}: {self[key]}")
        return "\n".join([head, *lines, *self.groups.notes])

    def _repr_html_(self) -> str:
        from stablemean._report.page import notebook_view

        return notebook_view(self)


def compare_means(
    X: Any,
    groups: Any,
    *,
    baseline: Hashable,
    level: float = 0.95,
    contamination: float | None = None,
    missing_values: Iterable[float] | None = None,
    bounds: Bounds | None = None,
    trusted: Iterable[Hashable] | None = None,
    scale: Scale | None = None,
    sample_weight: Any = None,
    rule: Rule | None = None,
    method: str | Method = "auto",
    sigma: float | None = None,
    prefilter: bool | None = None,
    failure_probability: float | None = None,
    buckets: int | Literal["auto"] | None = None,
    rng: Seed = None,
    progress: bool | Listener = False,
) -> Comparison:
    """Compare each group's mean with the baseline's, both robustly and plainly.

    All the groups get the same cutoffs, found without looking at the group. If those would take
    over a third of one, each is put on its own centre first, and if need be its own scale.

    Parameters
    ----------
    X : array, table or path
        The rows, as for `robust_mean`. So are the keywords that are not listed here.
    groups : array or column name
        One key per row, as for `robust_mean_by`.
    baseline : hashable
        The key of the group to compare with.
    level : float, default 0.95
        The confidence level of the intervals.

    Returns
    -------
    Comparison
        A mapping from each other group's key to its difference from the baseline.

    Examples
    --------
    >>> from stablemean import compare_means
    >>> spend = [10, 12, 11, 9, 99999, 14, 15, 13, 16, 15]
    >>> found = compare_means(spend, ["A"] * 5 + ["B"] * 5, baseline="A")["B"]
    >>> print(found.difference.round(1), found.significant)
    4.1 True
    """
    options = Options.among(locals())
    check_probability("level", level)
    arms = estimate_by(X, groups, sample_weight, options, progress, lambda k: _find(baseline, k))
    baseline = _find(baseline, list(arms))
    base = _side(arms, baseline, level)
    others = (key for key in arms if key != baseline)
    differences = {key: _difference(_side(arms, key, level), base, arms._layout) for key in others}
    return Comparison(baseline, level, arms, differences)


def _find(baseline: Hashable, keys: list[Hashable]) -> Hashable:
    """Return the key that the user means, whatever its letter case."""
    same = [key for key in keys if folded(key) == folded(baseline)]
    same = same or [key for key in keys if isinstance(key, str) and key.swapcase() == baseline]
    if not same:
        known = listing([repr(key) for key in keys])
        raise InputError(f"baseline={baseline!r} is not a group. The groups are {known}.")
    if len(keys) < 2:
        raise InputError(f"Every row is in the baseline {baseline!r}: there is nothing to compare.")
    return same[0]


class _Side(NamedTuple):
    robust: tuple[Vector, Margins]
    welch: tuple[Vector, Margins]  # The robust mean, with margins made like the plain one's.
    plain: tuple[Vector, Margins]
    removed: Index


def _side(arms: GroupedResult, key: Hashable, level: float) -> _Side:
    robust, plain = arms[key]._estimate.uncertainty, arms[key]._estimate.plain_uncertainty
    assert plain is not None
    return _Side(
        (robust.mean, robust.margins(level, skew=1)),
        (robust.mean, robust.margins(level, skew=0)),
        (plain.mean, plain.margins(level, skew=0)),
        arms.rows[key][arms[key].outliers],
    )


@np.errstate(invalid="ignore")  # A plain mean may be infinite.
def _subtract(own: tuple[Vector, Margins], base: tuple[Vector, Margins]) -> tuple[Vector, ...]:
    """Return the difference and its limits. The margins on each side add as errors do."""
    difference = own[0] - base[0]
    below, above = np.hypot(own[1].below, base[1].above), np.hypot(own[1].above, base[1].below)
    return difference, difference - below, difference + above


def _sign(low: Vector, high: Vector) -> Index:
    return (low > 0).astype(int) - (high < 0)


def _difference(own: _Side, base: _Side, layout: Layout) -> Difference:
    difference, low, high = _subtract(own.robust, base.robust)
    plain, plain_low, plain_high = _subtract(own.plain, base.plain)
    sign, plain_sign = _sign(low, high), _sign(plain_low, plain_high)
    # Where only the allowance for skew changes the verdict, the removed rows are not the cause.
    rests = (sign != plain_sign) & (_sign(*_subtract(own.welch, base.welch)[1:]) != plain_sign)
    rests |= (sign != 0) & ~np.isfinite(plain)

    names = layout.names
    found = [
        f"{word} in {names(sign == s)}" for word, s in [("higher", 1), ("lower", -1)] if s in sign
    ]
    verdict = ("; ".join(found) or "no clear difference") + "."
    if np.isnan(low).any():
        verdict += f" Too few values to compare {names(np.isnan(low))}."
    if rests.any():
        verdict += (
            f" For {names(rests)}, this rests on what was removed ({len(own.removed):,} rows, and "
            f"{len(base.removed):,} of the baseline's): the plain means say otherwise."
        )
    return Difference(
        difference=layout.wrap(difference),
        interval=(layout.wrap(low), layout.wrap(high)),
        plain_difference=layout.wrap(plain),
        plain_interval=(layout.wrap(plain_low), layout.wrap(plain_high)),
        significant=layout.wrap(sign != 0),
        rests_on_removed=layout.wrap(rests),
        removed=own.removed,
        baseline_removed=base.removed,
        verdict=verdict[0].upper() + verdict[1:],
        _figures=(difference, low, high, plain, plain_low, plain_high),
    )
