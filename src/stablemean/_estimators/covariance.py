"""`robust_covariance`: the covariance of the rows that fit the others' shape."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from stablemean._arrays import Matrix, Vector, ratio
from stablemean._backends.appended import AppendedRows
from stablemean._backends.blocks import NO_CELLS
from stablemean._backends.progress import Listener
from stablemean._checks import Seed
from stablemean._data import Layout, as_rows, rows_like
from stablemean._data.frames import as_frame
from stablemean._default.rule import Rule
from stablemean._default.scan import label
from stablemean._default.settings import Scale
from stablemean._estimators.estimate import Task
from stablemean._estimators.notes import Note, Topic
from stablemean._estimators.options import Bounds, Options
from stablemean._estimators.running import running
from stablemean._estimators.shape import Shaped, ShapeResult, clean_shape, ranked
from stablemean._shape.cloud import Cloud, Spread
from stablemean._shape.series import Series, values_of


class CovarianceResult(ShapeResult):
    """A robust covariance, with each row's flag and score. It does not keep the input.

    Attributes
    ----------
    mean
        One value per column, of the input's kind.
    covariance, correlation
        Square, and positive semidefinite. They have the input's kind, with its labels if it is a
        table. A constant column correlates with no other.
    """

    def __init__(self, found: Shaped, layout: Layout) -> None:
        spread, own, cloud = found.spread, found.cloud.standardizer, found.cloud
        filled = int(found.kept[cloud.incomplete].sum())
        super().__init__(
            found, layout, [Note(Topic.FILLED_IN, {"count": filled})] if filled else []
        )
        self._spread, units = spread, np.broadcast_to(own.units, layout.width).astype(float)
        is_empty = np.isnan(found.estimate.uncertainty.mean)
        self._covariance = (
            spread.covariance * np.outer(units, units) * spread.size / (spread.size - 1)
        )
        self._covariance[is_empty], self._covariance[:, is_empty] = np.nan, np.nan
        self.mean: Any = layout.wrap(np.where(is_empty, np.nan, own.centre + units * spread.mean))
        self.covariance: Any = layout.wrap_square(self._covariance)

    @cached_property
    def correlation(self) -> Any:
        return self._layout.wrap_square(self._correlation())

    def _correlation(self) -> Matrix:
        deviations = np.sqrt(self._covariance.diagonal().clip(0))
        found = ratio(self._covariance, np.outer(deviations, deviations)).clip(-1, 1)
        np.fill_diagonal(found, np.where(np.isnan(deviations), np.nan, 1))
        return found

    def mahalanobis(self, X: Any) -> Vector:
        """Return the squared Mahalanobis distance of each row, as scikit-learn does.

        Parameters
        ----------
        X : array, table or path
            Any rows with these columns. A missing cell is taken as its row predicts, and a code or
            an infinite cell makes the distance infinite. A direction in which the fitted rows do
            not vary at all is ignored.

        Returns
        -------
        numpy.ndarray
            NaN for a row with no values.
        """
        rows = rows_like(X, self._layout.labels, self._layout.width).rows
        n, spread = rows.shape[0], self._spread
        with running(progress=False):
            cloud = Cloud(AppendedRows(rows), self._standardizer, NO_CELLS, np.ones(n, bool), True)
            cloud.fill(spread, np.zeros(len(cloud.incomplete)))
            squares = np.square(_distances(cloud, spread)) * (1 - 1 / spread.size)
            invalid = label(rows, Rule(self._standardizer, "columns", 0, drop_row="always")).reasons
        squares[invalid > 0], squares[cloud.empty_rows()] = np.inf, np.nan
        return squares

    def to_frame(self, *, backend: str | None = None) -> Any:  # type: ignore[override]
        """Return a row for each pair, with `column`, `other`, `covariance` and `correlation`."""
        layout = self._layout
        names = list(layout.columns)
        columns = {"column": [own for own in names for _ in names], "other": names * len(names)}
        figures = {
            "covariance": self._covariance.ravel(),
            "correlation": self._correlation().ravel(),
        }
        return as_frame(columns | figures, backend or layout.frame_library)

    def __repr__(self) -> str:
        names = self._layout.names(np.ones(self._layout.width))
        matrix = np.array2string(self._covariance, precision=4, threshold=64)
        return "\n".join([f"Robust covariance of {names}: {self._counts()}", matrix, *self.notes])


def robust_covariance(
    X: Any,
    *,
    contamination: float | None = None,
    missing_values: Iterable[float] | None = None,
    bounds: Bounds | None = None,
    trusted: Iterable[Hashable] | None = None,
    scale: Scale | None = None,
    rng: Seed = None,
    progress: bool | Listener = False,
) -> CovarianceResult:
    """Estimate the covariance of the rows of `X`, some of whose rows or cells may be bad.

    On clean data it is `np.cov(X, rowvar=False)`. Rows go as for `robust_mean`, and also if they
    break the correlations, or form a group along a direction of low variance. Missing and bad cells
    are predicted from the rest of their rows, by the EM algorithm.

    Parameters
    ----------
    X : array, table or path
        The rows, as for `robust_mean`. So are all the keywords.

    Returns
    -------
    CovarianceResult

    Examples
    --------
    >>> import numpy as np
    >>> from stablemean import robust_covariance
    >>> X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.99], [0.99, 1]], 500)
    >>> X[:50] = [1, -1]  # Usual in each column.
    >>> result = robust_covariance(X)
    >>> print(result.outliers.sum(), result.correlation[0, 1].round(2))
    50 0.99
    """
    options, (rows, layout) = Options.among(locals()), as_rows(X)
    # A correlation does not depend on the columns' units, so neither may the cleaning.
    settings = options.settings(replace(layout, scale=layout.scale or "columns"), rows.shape[0])
    with running(progress):
        found = clean_shape(Task(rows, options, settings), layout)
        return CovarianceResult(ranked(found, _distances(found.cloud, found.spread)), layout)


def _distances(cloud: Cloud, spread: Spread) -> Vector:
    axes = spread.root_of_inverse(np.arange(len(spread.mean)))
    return cloud.apply(partial(values_of, [Series(axes, spread.mean, is_a_length=True)]))[0]
