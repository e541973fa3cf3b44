"""`robust_mean_by`: one robust mean for each group of rows."""

import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import numpy as np

from stablemean._arrays import Index
from stablemean._backends.progress import Listener
from stablemean._checks import Seed, check_count
from stablemean._data import Layout, listing
from stablemean._data.keys import Keys, folded
from stablemean._default.groups import Groups
from stablemean._default.rule import Rule
from stablemean._default.settings import Scale
from stablemean._estimators.base import BaseResult, StableMeanWarning
from stablemean._estimators.by_group import are_classes
from stablemean._estimators.estimate import Estimate
from stablemean._estimators.mean import concern_of
from stablemean._estimators.notes import Note, notes_on_cells, notes_on_groups, notes_on_tails
from stablemean._estimators.options import Bounds
from stablemean._estimators.parts import Part
from stablemean._estimators.result import RobustMeanResult
from stablemean._estimators.running import running
from stablemean._estimators.study import Study
from stablemean.methods._problem import Method

GROUPS_SHOWN = 10
NOT_A_CLEAN_BILL = "Unflagged rows may still be wrong: review() lists the worst, flagged or not."


class GroupedResult(BaseResult, Mapping[Hashable, RobustMeanResult]):
    """A mapping from each group's key to its result. Rows with a missing key are the group None.

    Its own `scores`, `outliers` and `dropped_cells` are by position in the whole input, and scores
    are comparable between groups.
    """

    def __init__(
        self,
        parts: list[Part],
        keys: Keys,
        layout: Layout,
        on_input: list[Note],
        are_classes: bool,
    ) -> None:
        self._parts, self._keys, self._key_names, self._layout = (
            parts,
            keys.keys,
            keys.names,
            layout,
        )
        self._groups = Groups(keys.of_row, len(keys.keys))
        self._on_input, self._are_classes = on_input, are_classes
        self._results: dict[int, RobustMeanResult] = {}

    def __getitem__(self, key: Hashable) -> RobustMeanResult:
        if (g := self._places.get(folded(key))) is None:
            raise KeyError(key)
        if g not in self._results:
            self._results[g] = RobustMeanResult(self._estimate_of(g), self._layout)
        return self._results[g]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    @cached_property
    def rows(self) -> Mapping[Hashable, Index]:
        """Each group's positions in the input."""
        return dict(zip(self._keys, self._groups.members(), strict=True))

    def review(self, count: int = 20) -> Index:
        """Return the input positions of the `count` worst rows overall, worst first."""
        check_count("count", count)
        return np.argsort(-self.scores, kind="stable")[:count]

    def review_by_group(self, count: int = 5) -> dict[Hashable, Index]:
        """Return the input positions of each group's `count` worst rows, worst first."""
        check_count("count", count)
        return {
            key: index[np.argsort(-self.scores[index], kind="stable")[:count]]
            for key, index in self.rows.items()
        }

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        return {folded(key): g for g, key in enumerate(self._keys)}

    @cached_property
    def _dropped_by_group(self) -> list[Index]:
        return self._groups.take(self._parts[0].estimate.labels.dropped.rows).members()

    @cached_property
    def _flagged(self) -> list[Index]:
        """The input positions of each group's outliers."""
        rows = np.flatnonzero(self.outliers)
        return [rows[own] for own in self._groups.take(rows).members()]

    def _estimate_of(self, g: int) -> Estimate:
        if self._parts[0].groups is None:
            return self._parts[g].estimate
        rows, cells = self.rows[self._keys[g]], self._dropped_by_group[g]
        return self._parts[0].estimate.of_group(g, rows, cells)

    def _remarkable(self) -> dict[Hashable, Estimate]:
        """Return the estimates of the groups that might have notes of their own."""
        found, _, groups = self._parts[0]
        chosen = np.full(len(self), groups is None)
        if groups is not None:
            chosen |= (found.rescued | np.isnan(found.uncertainty.mean)).any(axis=1)
            if found.separate:
                chosen[groups.of_row[found.separate.rows]] = True
            if found.sample_weights is not None:
                chosen[groups.of_row[found.trust == 0]] = True
        return {self._keys[g]: self._estimate_of(g) for g in np.flatnonzero(chosen).tolist()}

    @cached_property
    def _notes(self) -> list[Note]:  # type: ignore[override]
        on_tails = notes_on_tails([part.estimate for part in self._parts], self._layout)
        return [*on_tails, *self._notes_on_cleaning]

    @cached_property
    def _notes_on_cleaning(self) -> list[Note]:
        on_cells = notes_on_cells([part.estimate for part in self._parts], self._layout)
        return [*notes_on_groups(self._remarkable(), self._layout), *on_cells, *self._on_input]

    def _group_keys(self) -> list[Hashable]:
        return self._keys

    def __repr__(self) -> str:
        def describe(key: Hashable) -> str:
            result = self[key]
            counts = f"{len(result.outliers):,} rows, {result.outliers.sum():,} flagged"
            return f"{key!r} ({counts}): {self._layout.show(result._estimate.uncertainty.mean)}"

        head = f"Robust means of {len(self):,} groups: {self.outliers.sum():,} rows flagged"
        return "\n".join([head, *first_groups(self, describe), *self.notes, NOT_A_CLEAN_BILL])


def first_groups(keys: Collection[Hashable], describe: Callable[[Hashable], str]) -> list[str]:
    """Give an indented line to each of the first few groups, and count the others."""
    lines = [f"  {describe(key)}" for key in islice(keys, GROUPS_SHOWN)]
    if len(keys) > GROUPS_SHOWN:
        lines.append(f"  and {len(keys) - GROUPS_SHOWN:,} more")
    return lines


def robust_mean_by(
    X: Any,
    groups: Any,
    *,
    contamination: float | None = None,
    missing_values: Iterable[float] | None = None,
    bounds: Bounds | None = None,
    trusted: Iterable[Hashable] | None = None,
    scale: Scale | None = None,
    unit: Any = None,
    sample_weight: Any = None,
    frequency_weight: Any = None,
    rule: Rule | None = None,
    method: str | Method = "auto",
    sigma: float | None = None,
    moments: int | Literal["gaussian"] = 2,
    moment_bound: float | None = None,
    prefilter: bool | None = None,
    failure_probability: float | None = None,
    buckets: int | Literal["auto"] | None = None,
    rng: Seed = None,
    progress: bool | Listener = False,
) -> GroupedResult:
    """Estimate the mean of each group of rows.

    In a table, each group is put on its own centre and scale, and the cuts are found on all the
    rows together, so that small groups are treated like large ones. Classes of vectors are judged
    one by one: those are list columns, arrays of 32 columns or more, and `scale="shared"`.

    Parameters
    ----------
    X : array, table or path
        The rows, as for `robust_mean`. So are all the keywords.
    groups : array, column name or list of them
        One key per row. Keys that differ only in letter case or spacing are one, but for single
        letters. With several columns, each group's key is a tuple.

    Returns
    -------
    GroupedResult
        A mapping from each key to its group's result.

    Examples
    --------
    >>> from stablemean import robust_mean_by
    >>> prices = [2.1, 1.9, 2.0, 2.2, 1.8, 950, 900, 1100, 1000, 1050, 950]
    >>> result = robust_mean_by(prices, ["pen"] * 6 + ["laptop"] * 5)
    >>> print(result["pen"].mean.round(2), result["laptop"].mean.round(2))
    2.0 1000.0
    """
    study = Study.of(locals())
    with running(progress):
        return grouped_result(study, as_arms=False)


def grouped_result(study: Study, as_arms: bool) -> GroupedResult:
    """Estimate each group's mean, and warn of what needs a decision."""
    assert study.keys
    (parts, notes), layout = study.run(as_arms), study.layout
    result = GroupedResult(parts, study.keys, layout, notes, are_classes(study.task))

    if (
        any(concern_of(own, layout) for own, rows, _ in parts if rows is not None)
        or parts[0].estimate.separate
    ):
        found = {key: concern_of(own, layout) for key, own in result._remarkable().items()}
        concerns = {repr(key): concern for key, concern in found.items() if concern}
        message = f"Look at the groups with these keys: {listing(list(concerns))}. "
        warnings.warn(message + next(iter(concerns.values())), StableMeanWarning, stacklevel=3)
    return result
