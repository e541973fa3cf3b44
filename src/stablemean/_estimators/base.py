"""What every result says of the rows and cells of its input, whether they have groups or not."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._backends import CellList
from stablemean._data import Dataset, Layout, rows_like
from stablemean._data.frames import as_frame
from stablemean._data.lazy import collected
from stablemean._default.rule import IN_BAD_UNIT, OFF_SHAPE
from stablemean._default.scan import missing_cells
from stablemean._errors import InputError
from stablemean._estimators.blame import Blame, blame
from stablemean._estimators.notes import Note, count_codes, group_name
from stablemean._estimators.parts import Part, dropped_cells, per_row
from stablemean._names import distinct
from stablemean._stats.interval import Uncertainty

Figures = dict[str, NDArray[Any]]  # Each has a row for each group, and a column for each column.


class StableMeanWarning(UserWarning):
    """The estimate was made, but something in the data needs a decision."""


class BaseResult:
    """A result holds sums, cuts and a score for each row. The rest is made on first use."""

    _parts: list[Part]
    _layout: Layout
    _notes: list[Note]
    _key_names: Sequence[str] = ()

    @cached_property
    def scores(self) -> Vector:
        """One per row, higher is worse. Above 1 exactly for the outliers."""
        return per_row(self._parts, [part.estimate.scores() for part in self._parts])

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
        cells = np.column_stack(dropped_cells(self._parts)[:2])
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
        why = per_row(self._parts, [part.estimate.labels.reasons for part in self._parts])
        reasons[why[wanted] == IN_BAD_UNIT] = "in a unit that stands apart"
        reasons[why[wanted] == OFF_SHAPE] = "breaks the relations between columns"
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
            With `column`, `mean`, `plain_mean`, `low`, `high`, `missing`, and the second interval's
            `tail_low` and `tail_high`. Groups add `group`, and a column for each of several keys.
        """
        return tidy_frame(
            self._figures(level), self._layout, self._group_keys(), backend, self._key_names
        )

    def _figures(self, level: float) -> Figures:
        plain = [estimate.plain_mean(groups) for estimate, _, groups in self._parts]
        missing = np.vsplit(self._missing(), len(self._parts))
        found = [
            figures_of(part.estimate.uncertainty, means, counts, level)
            for part, means, counts in zip(self._parts, plain, missing, strict=True)
        ]
        return {name: np.vstack([own[name] for own in found]) for name in found[0]}

    def _missing(self) -> Index:
        """Count the missing cells of each group and column."""
        found = []
        for estimate, _, groups in self._parts:
            rows = len(estimate.labels.scores) if groups is None else groups.sizes()[:, None]
            found.append(np.broadcast_to(rows - estimate.plain.present, estimate.plain.sum.shape))
        return np.vstack(found).astype(np.int64)

    def _group_keys(self) -> list[Hashable] | None:
        return None

    def _what_stays(self, data: Dataset) -> tuple[Mask, CellList]:
        """Return the rows that do not go whole, and the cells to leave blank."""
        trust = per_row(self._parts, [part.estimate.trust for part in self._parts])
        declared = missing_cells(data.rows, self._parts[0].estimate.fit.rule.standardizer.invalid)
        rows, columns = np.hstack([self.dropped_cells.T, declared[:2]])
        return trust >= 1 / 2, CellList(rows, columns, np.full(len(rows), np.nan))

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


def figures_of(uncertainty: Uncertainty, plain: Matrix, missing: Index, level: float) -> Figures:
    """Return the figures that every table of means has."""
    names = "mean", "plain_mean", "low", "high", "missing", "tail_low", "tail_high"
    limits, with_tail = uncertainty.interval(level), uncertainty.tail_interval(level)
    return dict(zip(names, [uncertainty.mean, plain, *limits, missing, *with_tail], strict=True))


def tidy_columns(
    figures: Figures, labels: Sequence[Hashable], keys: list[Any] | None, names: Sequence[str]
) -> dict[str, Any]:
    """Arrange figures in columns, with a row for each group and column of the data.

    Each of several keys gets a column, and `group` then holds them together as text.
    """
    columns: dict[str, Any] = {"column": list(labels) * len(figures["mean"])}
    columns |= {name: values.ravel() for name, values in figures.items()}
    if keys is None:
        return columns
    own = [list(map(group_name, keys)), *zip(*keys, strict=True)] if names else [keys]
    titles = distinct([*columns, "group", *names])[len(columns) :]
    return columns | {
        title: [key for key in values for _ in labels]
        for title, values in zip(titles, own, strict=True)
    }


def tidy_frame(
    figures: Figures,
    layout: Layout,
    keys: list[Hashable] | None,
    backend: str | None,
    names: Sequence[str] = (),
) -> Any:
    """Return such columns as a frame, by default of the input's library."""
    labels = layout.columns
    return as_frame(tidy_columns(figures, labels, keys, names), backend or layout.frame_library)
