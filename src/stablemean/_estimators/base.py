"""What every result says of the rows and cells of its input, whether they have groups or not."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stablemean._arrays import Index, Mask, Vector
from stablemean._backends import CellList
from stablemean._data import Dataset, Layout, rows_like
from stablemean._data.frames import as_frame
from stablemean._data.lazy import collected
from stablemean._default.groups import Groups
from stablemean._default.scan import missing_cells
from stablemean._errors import InputError
from stablemean._estimators.blame import Blame, blame
from stablemean._estimators.estimate import Estimate
from stablemean._estimators.notes import Note, count_codes

Figures = dict[str, NDArray[Any]]  # Each has a row for each group, and a column for each column.


class StableMeanWarning(UserWarning):
    """The estimate was made, but something in the data needs a decision."""


class Part(NamedTuple):
    """An estimate of some rows of the input: one group, several, or all the rows."""

    estimate: Estimate
    rows: Index | None = None  # Their positions, unless they are all the rows.
    groups: Groups | None = None


class BaseResult:
    """A result holds sums, cuts and a score for each row. The rest is made on first use."""

    _parts: list[Part]
    _layout: Layout
    _notes: list[Note]

    @cached_property
    def scores(self) -> Vector:
        """One per row, higher is worse. Above 1 exactly for the outliers."""
        return self._per_row([part.estimate.scores() for part in self._parts])

    @cached_property
    def outliers(self) -> Mask:
        """One bool per row: it went whole, or it lost a cell.

        If more rows lost a cell than `contamination` allows, only those that went whole are marked.
        Under a method that shrinks weights, an outlier has lost over half of its weight.
        """
        return self.scores > 1

    @cached_property
    def dropped_cells(self) -> Index:
        """The (row, column) of each bad cell that went without its row."""
        found = []
        for estimate, rows, _ in self._parts:
            own = estimate.labels.dropped
            found.append(
                np.column_stack([own.rows if rows is None else rows[own.rows], own.columns])
            )
        cells = np.concatenate(found)
        return cells[np.lexsort(cells.T[::-1])]

    @cached_property
    def codes(self) -> dict[float, int]:
        """Each value that was taken as a code for "no value", and the number of cells with it."""
        counts = count_codes([part.estimate for part in self._parts])
        return {code: int(own.sum()) for code, own in counts.items()}

    @property
    def notes(self) -> tuple[str, ...]:
        """Whatever else needs saying about this result."""
        return tuple(note.text() for note in self._notes)

    def clean(self, X: Any) -> Any:
        """Return the input with its bad cells blank and its bad rows gone.

        Parameters
        ----------
        X : array, table or path
            The input again, which is not changed. A frame may have other columns too.

        Returns
        -------
        array or table
            A copy of the input's kind. Files and Dask collections are loaded.
        """
        from stablemean._data.cleaning import cleaned

        data = self._input_again(X := collected(X), "clean")
        return cleaned(X, data, *self._what_stays(data))

    def explain(self, X: Any, rows: ArrayLike | None = None) -> Blame:
        """Give the reason for each outlier, and the cell most to blame.

        Parameters
        ----------
        X : array, table or path
            The input again.
        rows : array of int, optional
            The positions of the rows to explain, in place of the outliers.

        Returns
        -------
        Blame
            The rows in ascending order, each with a column, its value and a reason.
        """
        data = self._input_again(X, "explain")
        wanted = np.flatnonzero(self.outliers)
        if rows is not None:
            wanted = np.unique(np.arange(len(self.outliers))[np.asarray(rows, dtype=np.intp)])
        some = data.rows.take(wanted) if len(wanted) else data.rows  # One pass, if it is a file.
        found = Blame(wanted, np.zeros(len(wanted), np.intp), np.zeros(len(wanted)), [])
        reasons = np.empty(len(wanted), dtype=object)
        for estimate, index, groups in self._parts:
            own = (
                np.arange(len(wanted)) if index is None else np.flatnonzero(np.isin(wanted, index))
            )
            explained = blame(estimate.fit.rule, some, own, groups and groups.take(wanted))
            _, found.columns[own], found.values[own], reasons[own] = explained
        return found._replace(reasons=reasons.tolist())

    def to_frame(self, level: float = 0.95, *, backend: str | None = None) -> Any:
        """Return the means as a table, with a row for each column and group.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level of the intervals.
        backend : {"pandas", "polars", "pyarrow"}, optional
            The table's library. By default it is the input's, and pandas for an array.

        Returns
        -------
        data frame
            With `column`, `mean`, `plain_mean`, `low`, `high`, `missing`, and any `group`.
        """
        return tidy_frame(self._figures(level), self._layout, self._group_keys(), backend)

    def _figures(self, level: float) -> Figures:
        found = []
        for estimate, _, groups in self._parts:
            rows = len(estimate.labels.scores) if groups is None else groups.sizes()[:, None]
            low, high = estimate.uncertainty.interval(level)
            missing = np.broadcast_to(rows - estimate.plain.present, low.shape).astype(np.int64)
            found.append(
                [estimate.uncertainty.mean, estimate.plain_mean(groups), low, high, missing]
            )
        names = "mean", "plain_mean", "low", "high", "missing"
        return dict(zip(names, map(np.vstack, zip(*found, strict=True)), strict=True))

    def _group_keys(self) -> list[Hashable] | None:
        return None

    def _what_stays(self, data: Dataset) -> tuple[Mask, CellList]:
        """Return the rows that do not go whole, and the cells to leave blank."""
        trust = self._per_row([part.estimate.trust for part in self._parts])
        declared = missing_cells(data.rows, self._parts[0].estimate.fit.rule.standardizer.invalid)
        rows, columns = np.hstack([self.dropped_cells.T, declared[:2]])
        return trust >= 1 / 2, CellList(rows, columns, np.full(len(rows), np.nan))

    def _per_row(self, arrays: list[NDArray[Any]]) -> NDArray[Any]:
        """Put an array from each part into the order of the input."""
        if self._parts[0].rows is None:
            return arrays[0]
        joined = np.concatenate(arrays)
        joined[np.concatenate([part.rows for part in self._parts])] = joined.copy()
        return joined

    def _input_again(self, X: Any, method: str) -> Dataset:
        data, n = rows_like(X, self._layout.labels, self._layout.width), len(self.outliers)
        if data.rows.shape[0] != n:
            raise InputError(
                f"{method} needs the {n:,} rows that were averaged, got {data.rows.shape[0]:,}."
            )
        return data

    def _repr_html_(self) -> str:
        from stablemean._report.page import notebook_view

        return notebook_view(self)


def tidy_frame(
    figures: Figures, layout: Layout, keys: list[Hashable] | None, backend: str | None
) -> Any:
    """Arrange figures as a frame with a row for each group and column."""
    labels = list(range(layout.width) if layout.labels is None else layout.labels)
    columns: dict[str, Any] = {"column": labels * len(figures["mean"])}
    columns |= {name: values.ravel() for name, values in figures.items()}
    if keys is not None:
        columns["group"] = [key for key in keys for _ in labels]
    own = layout.kind if layout.kind in ("polars", "pyarrow") else "pandas"
    return as_frame(columns, backend or own)
