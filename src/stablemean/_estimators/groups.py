"""`robust_mean_by`: one robust mean for each group of rows."""

import re
import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import numpy as np

from stablemean._arrays import Index, Mask, Vector
from stablemean._backends.progress import Listener
from stablemean._checks import Seed, check_count
from stablemean._data import Dataset, Layout, listing, rows_like
from stablemean._data.companions import detach, key_columns
from stablemean._data.frames import PLACE_IN_VECTOR
from stablemean._data.keys import Keys, combined_keys, folded
from stablemean._default.groups import Groups
from stablemean._default.rule import INVALID_SCORE, Rule
from stablemean._default.scan import empty_rows
from stablemean._default.settings import Scale
from stablemean._errors import InputError
from stablemean._estimators.base import BaseResult, StableMeanWarning
from stablemean._estimators.by_group import CLASS_COLUMNS, are_classes
from stablemean._estimators.estimate import Estimate
from stablemean._estimators.evidence import Evidence, Kind, gather_evidence
from stablemean._estimators.mean import concern_of
from stablemean._estimators.notes import (
    Note,
    Topic,
    notes_on_cells,
    notes_on_groups,
    notes_on_tails,
)
from stablemean._estimators.options import Bounds
from stablemean._estimators.parts import Part
from stablemean._estimators.result import RobustMeanResult
from stablemean._estimators.review import Review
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
        evidence: Evidence | None,
    ) -> None:
        self._parts = parts
        self._keys = keys.keys
        self._key_names = keys.names
        self._layout = layout
        self._groups = Groups(keys.of_row, len(keys.keys))
        self._on_input, self._are_classes = on_input, are_classes
        self._evidence = evidence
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

    def review(self, count: int = 20, *, kind: Kind = "any") -> Index:
        """Return the input positions of the rows most worth a look, worst first.

        In a table they go by `scores`. Classes of vectors go by their distances to the classes'
        centres, flagged or not, after any impossible rows.

        Parameters
        ----------
        count : int, default 20
            The most to list.
        kind : {"any", "row", "label", "group"}, default "any"
            For classes of vectors: rows that are far from their class, rows that are nearer to
            another, or one row of each group of like rows that stands apart. "any" weighs them all.

        Returns
        -------
        numpy.ndarray
        """
        check_count("count", count)
        return self._review.order(kind)[:count]

    def review_table(
        self, count: int = 20, *, kind: Kind = "any", backend: str | None = None
    ) -> Any:
        """Return the rows of `review` as a table.

        Returns
        -------
        data frame
            With `row`, `label`, `reason`, `flagged`, and `suggested` where another class is nearer.
            Groups add their `size`, and a few of their `rows`.
        """
        rows = self.review(count, kind=kind)
        return self._review.table(rows, kind, backend or self._layout.frame_library)

    def review_by_group(self, count: int = 5) -> dict[Hashable, Index]:
        """Return the input positions of each group's `count` worst rows, worst first."""
        check_count("count", count)
        oddness = self._review.oddness("any")
        return {
            key: index[np.argsort(-oddness[index], kind="stable")[:count]]
            for key, index in self.rows.items()
        }

    def score(self, X: Any, labels: Any) -> Vector:
        """Score new rows, each by the rule of its own group: above 1 for an outlier.

        A vector also scores above 1 if it is further from all classes than the fitted ones, or
        nearer to another class than to its own by more than they are.

        Parameters
        ----------
        X : array, table or path
            Rows with the same columns.
        labels : array, column name or list of them
            Their keys, each of which the fit must have seen.

        Returns
        -------
        numpy.ndarray
        """
        X, names, columns = key_columns(X, labels)
        X, *columns = detach(X, **{f"labels[{i}]": own for i, own in enumerate(columns)})
        rows = rows_like(X, self._layout.labels, self._layout.width).rows
        keys, scores = combined_keys(columns, names, rows.shape[0]), np.empty(rows.shape[0])
        if unknown := [repr(key) for key in keys.keys if folded(key) not in self._places]:
            raise InputError(f"No group was fitted for these labels: {listing(unknown)}.")
        for key, index in zip(
            keys.keys, Groups(keys.of_row, len(keys.keys)).members(), strict=True
        ):
            some = rows.take(index)
            scores[index] = self[key].rule.score(Dataset(some, self._layout))
            scores[index[empty_rows(some)]] = INVALID_SCORE
        if (found := self._evidence) and (kept := ~self.outliers & ~found.is_empty).any():
            of_row = np.array([self._places[folded(key)] for key in keys.keys])[keys.of_row]
            novelty = np.nan_to_num(found.novelty(rows, of_row, kept)).clip(max=INVALID_SCORE)
            scores = np.where(novelty > 1, np.maximum(scores, novelty), scores)
        return scores

    @property
    def _review(self) -> Review:
        return Review(self._keys, self._groups.of_row, self.scores, self.outliers, self._evidence)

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


def _beside_vectors(layout: Layout) -> Mask:
    """Mark the plain columns of a table that also has a list column of embeddings."""
    labels = () if layout.labels is None else layout.labels
    is_plain = np.array([not re.search(PLACE_IN_VECTOR, str(own)) for own in labels], dtype=bool)
    return is_plain & (np.count_nonzero(~is_plain) >= CLASS_COLUMNS)


def grouped_result(study: Study, as_arms: bool) -> GroupedResult:
    """Estimate each group's mean, and warn of what needs a decision."""
    assert study.keys
    (parts, notes), layout = study.run(as_arms), study.layout
    evidence = (
        gather_evidence(study.task, parts) if are_classes(study.task) and not as_arms else None
    )
    if not (as_arms or are_classes(study.task)) and (others := _beside_vectors(layout)).any():
        notes = [*notes, Note(Topic.BESIDE_VECTORS, {"columns": layout.names(others)})]
    result = GroupedResult(parts, study.keys, layout, notes, are_classes(study.task), evidence)

    if (
        any(concern_of(own, layout) for own, rows, _ in parts if rows is not None)
        or parts[0].estimate.separate
    ):
        found = {key: concern_of(own, layout) for key, own in result._remarkable().items()}
        concerns = {repr(key): concern for key, concern in found.items() if concern}
        message = f"Look at the groups with these keys: {listing(list(concerns))}. "
        warnings.warn(message + next(iter(concerns.values())), StableMeanWarning, stacklevel=3)
    return result
