"""`compare_means`: each group's difference from a baseline, as in an A/B test."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stablemean._arrays import Index, Vector
from stablemean._backends import Frame, Rows, Rule
from stablemean._backends.progress import Listener
from stablemean._checks import check_probability
from stablemean._data import Layout, listing
from stablemean._estimators.groups import GroupedResult, estimate_by, first_groups, prepare
from stablemean._estimators.options import Options
from stablemean._estimators.result import RobustMeanResult
from stablemean._estimators.running import running
from stablemean._stats.interval import Margins, Uncertainty


@dataclass(frozen=True, eq=False, repr=False)
class Difference:
    """One group's mean minus the baseline's. Values per column have the kind of the input.

    Attributes:
        difference: Between the robust means.
        interval: Its confidence interval, as (low, high).
        plain_difference: Between the plain means.
        plain_interval: The Welch interval of that.
        significant: Whether `interval` excludes 0.
        rests_on_removed: Whether the plain means, which keep every row, give another verdict. A
            treatment can create a real tail, so look at the removed rows before deciding.
        removed: The input positions of the group's flagged rows.
        baseline_removed: Those of the baseline's.
        verdict: All this in a sentence or two.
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

    def __repr__(self) -> str:
        return self.verdict


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[Hashable, Difference]):
    """A mapping from the key of each group but the baseline to its difference from that.

    Attributes:
        baseline: The baseline's key.
        level: The confidence level of each interval. It is not adjusted for their number.
        groups: Every group's own result.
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

    def __repr__(self) -> str:
        head = f"Differences from {self.baseline!r}, at the {100 * self.level:g}% level"
        return "\n".join([head, *first_groups(self, lambda key: f"{key!r}: {self[key]}")])

    def _repr_html_(self) -> str:
        from stablemean._report.page import notebook_view

        return notebook_view(self)


def compare_means(
    X: Any,
    groups: Any,
    *,
    baseline: Hashable,
    level: float = 0.95,
    sample_weight: Any = None,
    progress: bool | Listener = False,
    **options: Any,
) -> Comparison:
    """Compare each group's mean with the baseline's, both robustly and plainly.

    Args:
        X: The rows, as for `robust_mean`.
        groups: One key per row, or the name of a table's column that holds them.
        baseline: The key of the group to compare with.
        level: The confidence level of the intervals.
        sample_weight: As for `robust_mean`.
        progress: As for `robust_mean`.
        **options: The other keywords of `robust_mean`.
    """
    check_probability("level", level)
    with running(progress):
        return compare(*prepare(X, groups, sample_weight, options), baseline, level)


def compare(
    rows: Rows,
    layout: Layout,
    options: Options,
    weights: Vector | None,
    members: dict[Hashable, Index],
    baseline: Hashable,
    level: float,
) -> Comparison:
    """Compare the groups, from arguments that have been checked."""
    if baseline not in members:
        known = listing([repr(key) for key in members])
        raise ValueError(f"baseline={baseline!r} is not a group. The groups are {known}.")
    if len(members) < 2:
        raise ValueError(f"Every row is in the baseline {baseline!r}: there is nothing to compare.")
    results = estimate_by(rows, layout, options, weights, members)

    def side(key: Hashable) -> _Side:
        index, result = members[key], results[key]
        plain = _plain(rows.take(index), result, None if weights is None else weights[index])
        return _Side(
            (result._uncertainty.mean, result._uncertainty.margins(level, skew=1)),
            (result._uncertainty.mean, result._uncertainty.margins(level, skew=0)),
            (plain.mean, plain.margins(level, skew=0)),
            index[result.outliers],
        )

    base = side(baseline)
    differences = {key: _difference(side(key), base, layout) for key in members if key != baseline}
    return Comparison(baseline, level, results, differences)


@dataclass(frozen=True)
class _Side:
    robust: tuple[Vector, Margins]
    welch: tuple[Vector, Margins]  # The robust mean, with margins made like the plain one's.
    plain: tuple[Vector, Margins]
    removed: Index


def _plain(rows: Rows, result: RobustMeanResult, weights: Vector | None) -> Uncertainty:
    frame = result._rule.frame
    keep_all = Rule(Frame(frame.centre, frame.unit), result._rule.width)
    totals = rows.scan(keep_all, weights).totals
    squared = None if weights is None else rows.scan(keep_all, weights**2).totals
    return Uncertainty(totals.plain_mean(), frame.units, totals, squared)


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
        significant=layout.wrap_flags(sign != 0),
        rests_on_removed=layout.wrap_flags(rests),
        removed=own.removed,
        baseline_removed=base.removed,
        verdict=verdict[0].upper() + verdict[1:],
    )
