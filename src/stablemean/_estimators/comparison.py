"""What `compare_means` returns."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Index, Mask, Matrix
from stablemean._data import Layout
from stablemean._data.keys import folded
from stablemean._estimators.arms import Arms
from stablemean._estimators.base import Figures, tidy_frame
from stablemean._estimators.groups import GroupedResult
from stablemean._estimators.metrics import Metrics
from stablemean._estimators.notes import Note
from stablemean._stats.difference import Contrast
from stablemean._stats.interval import Shape


class Tested(NamedTuple):
    """Differences, with a row for each group that is compared. Vectors get one test each."""

    contrast: Contrast
    p_value: Matrix
    adjusted: Matrix
    significant: Mask


class Findings(NamedTuple):
    """The numbers behind a comparison."""

    arms: Arms
    metrics: Metrics
    means: Figures  # Of each metric in each group.
    shape: Shape
    is_rate: Mask  # Of each metric.
    robust: Tested
    plain: Tested
    tail: tuple[Matrix, Matrix]  # The limits with a possible real tail counted, or NaN.
    rests_on_removed: Mask
    are_vectors: bool


class Difference:
    """One group's mean minus the baseline's. Values per metric have the kind of the input.

    Vectors get one test of the whole difference, so for them `p_value`, `adjusted_p_value`,
    `significant` and `rests_on_removed` are single values.

    Attributes
    ----------
    baseline : Hashable
        The key of the group that it is compared with.
    difference
        Between the robust means.
    interval : tuple[Any, Any]
        Its confidence interval, as (low, high). It is not adjusted for the number of comparisons.
    relative
        The difference as a share of the baseline's size: 0.05 for 5% more.
    relative_interval : tuple[Any, Any]
        Fieller's interval of that. It is NaN where the baseline could be 0.
    p_value
        Of this comparison alone. It is below 1 - level exactly where `interval` excludes 0.
    adjusted_p_value
        The same, allowing for all the metrics and groups by Holm's method.
    significant
        Whether `adjusted_p_value` is below 1 - level.
    tail_interval : tuple[Any, Any]
        The interval with the removed values that may be a real tail, or NaN where there are none.
    plain_difference
        The difference without any cleaning, but with the same units, covariates and cap.
    plain_interval : tuple[Any, Any]
        Its interval.
    rests_on_removed
        Whether the plain difference gives another verdict. A treatment can create a real tail, so
        look at the removed rows before deciding.
    """

    def __init__(self, comparison: "Comparison", place: int) -> None:
        self._comparison, self._place, found = comparison, place, comparison._findings
        self._group, self._base = found.arms.compared[place], found.arms.bases[place]
        layout, keys = found.metrics.layout, comparison.groups._keys

        def sized(values: Matrix) -> Any:
            return layout.wrap(values[place])

        def bare(values: Matrix) -> Any:
            return layout.without_units().wrap(values[place])

        def tested(values: Any) -> Any:
            return values[place, 0] if found.are_vectors else bare(values)

        robust, plain = found.robust.contrast, found.plain.contrast
        self._key, self.baseline = keys[self._group], keys[self._base]
        self.difference, self.relative = sized(robust.difference), bare(robust.relative)
        self.interval = sized(robust.low), sized(robust.high)
        self.relative_interval = bare(robust.relative_low), bare(robust.relative_high)
        self.p_value = tested(found.robust.p_value)
        self.adjusted_p_value = tested(found.robust.adjusted)
        self.significant = tested(found.robust.significant)
        self.tail_interval = sized(found.tail[0]), sized(found.tail[1])
        self.plain_difference = sized(plain.difference)
        self.plain_interval = sized(plain.low), sized(plain.high)
        self.rests_on_removed = tested(found.rests_on_removed)

    @cached_property
    def removed(self) -> Index:
        """The input positions of the group's flagged rows."""
        return self._comparison.groups._flagged[self._group]

    @cached_property
    def baseline_removed(self) -> Index:
        """Those of the baseline's."""
        return self._comparison.groups._flagged[self._base]

    @cached_property
    def verdict(self) -> str:
        """The answer in words and sizes."""
        from stablemean._report.readout import verdict

        return verdict(self)

    def to_frame(self, *, backend: str | None = None) -> Any:
        """Return this group's rows of `Comparison.to_frame`."""
        own = self._comparison
        figures = {name: values[[self._group]] for name, values in own._figures().items()}
        return tidy_frame(figures, own._layout, [self._key], backend, own.groups._key_names)

    def __repr__(self) -> str:
        from stablemean._report.readout import printed

        return printed(self._comparison, [self._place])


class Comparison(Mapping[Hashable, Difference]):
    """A mapping from the key of each group but the baseline to its difference from that.

    Attributes
    ----------
    baseline : Hashable
        The baseline's key.
    level : float
        The confidence level of each interval, and of all the verdicts together.
    groups : GroupedResult
        Every group's own means of the columns, neither capped nor adjusted.
    split_p_value : float
        The chance of a split between the arms as far from `allocation`. Below 0.001 it gets a note.
    """

    def __init__(
        self,
        groups: GroupedResult,
        findings: Findings,
        level: float,
        split_p_value: float,
        notes: list[Note],
    ) -> None:
        self.groups, self.level, self.split_p_value = groups, level, split_p_value
        self.baseline, self._findings, self._own_notes = findings.arms.baseline, findings, notes
        self._layout: Layout = findings.metrics.layout
        self._keys = [groups._keys[g] for g in findings.arms.compared.tolist()]
        self._places = {folded(key): place for place, key in enumerate(self._keys)}

    def __getitem__(self, key: Hashable) -> Difference:
        if (place := self._places.get(folded(key))) is None:
            raise KeyError(key)
        return Difference(self, place)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def notes(self) -> tuple[str, ...]:
        """Whatever else needs saying, such as an uneven split."""
        return tuple(note.text() for note in self._notes)

    @property
    def _notes(self) -> list[Note]:
        return [*self._own_notes, *self.groups._notes_on_cleaning]

    def to_frame(self, *, backend: str | None = None) -> Any:
        """Return the means and their differences as a table, with a row for each metric and group.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            The table's library. By default it is the input's, and pandas for an array.

        Returns
        -------
        data frame
            The columns of `groups.to_frame()`, for the metrics as they were compared. Then
            `difference`, `relative` and `plain_difference`, each with its `_low` and `_high`;
            `tail_difference_low` and `_high`; `p_value`, `adjusted_p_value`, `significant` and
            `rests_on_removed`. A baseline's differences are NaN.
        """
        groups = self.groups
        return tidy_frame(self._figures(), self._layout, groups._keys, backend, groups._key_names)

    def _figures(self) -> Figures:
        found = self._findings
        robust, plain = found.robust.contrast, found.plain.contrast
        compared = {
            "difference": robust.difference,
            "difference_low": robust.low,
            "difference_high": robust.high,
            "plain_difference": plain.difference,
            "plain_difference_low": plain.low,
            "plain_difference_high": plain.high,
            "rests_on_removed": found.rests_on_removed,
            "relative": robust.relative,
            "relative_low": robust.relative_low,
            "relative_high": robust.relative_high,
            "tail_difference_low": found.tail[0],
            "tail_difference_high": found.tail[1],
            "p_value": found.robust.p_value,
            "adjusted_p_value": found.robust.adjusted,
            "significant": found.robust.significant,
        }
        figures = dict(found.means)
        for name, values in compared.items():
            figures[name] = np.full(
                found.shape.mean.shape, False if values.dtype == bool else np.nan
            )
            figures[name][found.arms.compared] = values
        return figures

    def __repr__(self) -> str:
        from stablemean._report.readout import printed

        return "\n".join([printed(self, range(len(self))), *self.notes])

    def _repr_html_(self) -> str:
        from stablemean._report.page import notebook_view

        return notebook_view(self)
