"""`robust_regression`: least squares on the rows that fit the others."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Mask, Matrix, Vector, ratio
from stablemean._backends import Block
from stablemean._backends.appended import AppendedRows
from stablemean._backends.blocks import NO_CELLS
from stablemean._backends.progress import Listener
from stablemean._checks import Seed, check_number
from stablemean._data import Dataset, Layout, as_rows, library_of, rows_like
from stablemean._data.companions import detach
from stablemean._data.frames import as_frame, dropped, is_frame, names_of
from stablemean._errors import InputError
from stablemean._estimators.estimate import Task
from stablemean._estimators.notes import Note, Topic
from stablemean._estimators.options import Bounds, Options
from stablemean._estimators.running import running
from stablemean._estimators.shape import Shaped, ShapeResult, clean_shape, ranked
from stablemean._linalg import InvalidValues
from stablemean._shape.cloud import RESOLUTION, Cloud, Spread
from stablemean._shape.series import Series, values_of
from stablemean._stats.interval import critical_value


class Line(NamedTuple):
    """A least-squares fit of one standardised column on the others."""

    residual: Vector  # The direction that gives it.
    root: Matrix  # Of the inverse of the features' penalised covariance, with 0 for the target.
    in_units: Matrix  # Maps the mean's residual and the slopes to the intercept and coefficients.
    terms: Vector  # The intercept, and then the coefficients, in the data's units.

    @classmethod
    def of(cls, cloud: Cloud, spread: Spread, target: int, alpha: float) -> "Line":
        own, d = cloud.standardizer, len(spread.mean)
        units, features = np.broadcast_to(own.units, d), np.delete(np.arange(d), target)
        penalised = spread.covariance + np.diag(alpha / spread.size / np.square(units))
        root = spread._replace(covariance=penalised).root_of_inverse(features)
        root = np.insert(root, target, 0, axis=1)
        slopes, mean = root.T @ (root @ spread.covariance[target]), own.centre + units * spread.mean
        in_units = np.diag(units[target] / units)[features]
        in_units = np.block(
            [[units[target], -mean[features] @ in_units], [np.zeros((d - 1, 1)), in_units]]
        )
        terms = in_units[:, 1:] @ slopes
        terms[0] += mean[target]
        return cls(np.eye(d)[target] - slopes, root, in_units, terms)


class RegressionResult(ShapeResult):
    """A robust linear fit, with each row's flag and score. It does not keep the input.

    Attributes
    ----------
    coef, plain_coef
        One value per feature, of the input's kind: ours, and that of ordinary least squares.
    intercept, plain_intercept : float

    Notes
    -----
    `clean` and `explain` take the features and the target together, as one table.
    """

    def __init__(
        self,
        found: Shaped,
        data: Dataset,
        features: Layout,
        target: int,
        alpha: float,
        notes: list[Note],
    ) -> None:
        cloud, spread, kept = found.cloud, found.spread, found.kept
        line = Line.of(cloud, spread, target, alpha)
        series = [
            Series(line.residual[None], spread.mean),
            Series(line.root, spread.mean, is_a_length=True),
        ]
        residuals, distances = cloud.apply(partial(values_of, series))
        self._terms, self._freedom = line.terms, spread.size - len(line.root) - 1
        self._errors = _errors(found, line, residuals, distances)
        self._plain = line.terms if kept.all() else _plain_terms(found, target, alpha)

        unused = int(np.count_nonzero(~kept & (found.estimate.labels.scores <= 1)))
        if unused:
            notes.append(Note(Topic.INCOMPLETE_ROWS, {"count": unused}))
        is_collinear = (
            1 - np.einsum("ij,ij->j", line.root, line.root @ spread.covariance) > RESOLUTION**0.5
        )
        if not alpha and (is_collinear := np.delete(is_collinear, target)).any():
            notes.append(Note(Topic.COLLINEAR, {"columns": features.names(is_collinear)}))
        super().__init__(ranked(found, np.abs(residuals)), data.layout, notes)
        self._features = features.without_units()
        self.coef: Any = self._features.wrap(self._terms[1:])
        self.plain_coef: Any = self._features.wrap(self._plain[1:])
        self.intercept, self.plain_intercept = float(self._terms[0]), float(self._plain[0])

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Return a confidence interval for each coefficient. `to_frame` has the intercept's too.

        It allows for unequal noise (HC3), but not for bad rows that stay, nor for ridge's bias.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        low, high : like `coef`
        """
        low, high = self._limits(level)
        return self._features.wrap(low[1:]), self._features.wrap(high[1:])

    def _limits(self, level: float) -> tuple[Vector, Vector]:
        margins = critical_value(np.array(self._freedom, dtype=float), level) * self._errors
        return self._terms - margins, self._terms + margins

    def predict(self, X: Any) -> Vector:
        """Predict the target. Columns are matched by name, and a missing cell gives NaN."""
        rows = rows_like(X, self._features.labels, self._features.width).rows
        missing = InvalidValues(self._standardizer.invalid.missing)
        work = partial(_predictions, self._terms, missing)
        return np.concatenate(AppendedRows(rows).map_blocks("Predicting", work, 0))

    def to_frame(self, level: float = 0.95, *, backend: str | None = None) -> Any:
        """Return each `term`, the intercept first, with `coef`, `low`, `high` and `plain_coef`."""
        return as_frame(self._columns(level), backend or self._features.frame_library)

    def _columns(self, level: float) -> dict[str, Any]:
        names = ["(intercept)", *map(str, self._features.columns)]
        low, high = self._limits(level)
        return {
            "term": names,
            "coef": self._terms,
            "low": low,
            "high": high,
            "plain_coef": self._plain,
        }

    def __repr__(self) -> str:
        from stablemean._report.coefficients import printed

        return "\n".join([f"Robust regression: {self._counts()}", printed(self), *self.notes])


def robust_regression(
    X: Any,
    y: Any,
    *,
    alpha: float = 0.0,
    contamination: float | None = None,
    missing_values: Iterable[float] | None = None,
    bounds: Bounds | None = None,
    trusted: Iterable[Hashable] | None = None,
    rng: Seed = None,
    progress: bool | Listener = False,
) -> RegressionResult:
    """Fit a linear model with an intercept to rows of which some may be bad.

    On clean data it is least squares. Rows go as for `robust_covariance` of the features and the
    target together, and also for their residuals and gradients (SEVER, Diakonikolas et al., 2019).
    A row with a missing cell is left out, and one with a bad cell is flagged.

    Parameters
    ----------
    X : array, table or path
        The features, as for `robust_mean`. So are the keywords that are not listed here.
    y : array or column name
        The target, with one value for each row. pandas objects are paired by their labels.
    alpha : float, default 0
        A ridge penalty on the squared coefficients, as in scikit-learn.

    Returns
    -------
    RegressionResult

    Examples
    --------
    >>> import numpy as np
    >>> from stablemean import robust_regression
    >>> x = np.arange(50.0)
    >>> y = 3 + 2 * x + np.sin(x)
    >>> y[-5:] = 20  # Usual for y, but not for these x.
    >>> result = robust_regression(x, y)
    >>> print(result.coef.round(1), result.plain_coef.round(1), result.outliers.sum())
    2.0 1.2 5
    """
    options = Options.among(locals())
    check_number("alpha", alpha)
    data, features, target = _joined(X, y)
    with running(progress):
        settings = options.settings(data.layout, data.rows.shape[0])
        found = clean_shape(Task(data.rows, options, settings), data.layout, target)
        notes = [Note(Topic.PAIRED_BY_LABEL, {})] if _has_another_order(X, y) else []
        return RegressionResult(found, data, features, target, alpha, notes)


def _has_another_order(X: Any, y: Any) -> bool:
    return library_of(X) == library_of(y) == "pandas" and not X.index.equals(y.index)


def _joined(X: Any, y: Any) -> tuple[Dataset, Layout, int]:
    """Return the features and target as one table, the features' form, and the target's place."""
    if isinstance(X, Dataset) and isinstance(y, str):  # The command's table.
        whole, labels = X.layout, list(X.layout.columns)
        target = whole.position(y, "--regress")
        features = replace(
            whole, width=whole.width - 1, labels=labels[:target] + labels[target + 1 :]
        )
        return Dataset(X.rows, replace(whole, scale="columns")), features, target
    if isinstance(y, int | np.integer) and is_frame(X) and y in names_of(X):
        X, y = dropped(X, y), X[y]
    name = y if isinstance(y, str) else getattr(y, "name", None) or "y"
    X, y = detach(X, y=y)
    rows, features = as_rows(X)
    try:
        values = as_rows(y).rows
    except (InputError, TypeError) as error:
        raise type(error)(f"y: {error}") from None
    if values.shape != (rows.shape[0], 1):
        raise InputError(
            f"y needs one number for each of the {rows.shape[0]:,} rows, got {values.shape}."
        )
    own = [*features.columns, name]
    whole = Layout("numpy", len(own), own, scale="columns")
    last = values.to_numpy()[:, 0].astype(np.float64)
    return Dataset(AppendedRows(rows, last), whole), features, features.width


def _errors(found: Shaped, line: Line, residuals: Vector, distances: Vector) -> Vector:
    """Return the standard errors by the sandwich, with each residual as if left out (HC3)."""
    spread, kept, d = found.spread, found.kept, len(found.spread.mean)
    free = 1 - (1 + np.square(distances[kept])) / spread.size
    squares, weights = np.square(residuals[kept]), np.zeros(len(kept))
    # A row that alone decides a coefficient has no residual, and gets the others' usual one.
    usual = ratio(squares.sum(), max(spread.size - len(line.root) - 1, 0)) or np.nan
    weights[kept] = np.where(free > RESOLUTION, ratio(squares, np.square(free)), usual)
    centring = np.block([[np.zeros((1, d)), np.ones((1, 1))], [np.eye(d), -spread.mean[:, None]]])
    centring[1:] = line.root.T @ line.root @ centring[1:]
    bread = line.in_units @ centring / spread.size
    return np.sqrt(np.vecdot(bread @ found.cloud.products(weights), bread).clip(0))


def _plain_terms(found: Shaped, target: int, alpha: float) -> Vector:
    """Fit all the rows whose cells are all present and finite."""
    rows, own = found.cloud.rows, found.cloud.standardizer
    own = replace(own, invalid=InvalidValues(own.invalid.missing))
    is_finite: Mask = np.concatenate(
        rows.map_blocks("Reading", partial(_are_finite, own.invalid), 0)
    )
    cloud = Cloud(rows, own, NO_CELLS, np.zeros_like(is_finite), has_gaps=False)
    return Line.of(cloud, cloud.spread(is_finite), target, alpha).terms


def _are_finite(missing: InvalidValues, block: Block) -> Mask:
    return (np.isfinite(block.cells) & ~missing.are_missing(block.cells)).all(axis=1)


@np.errstate(invalid="ignore", over="ignore")
def _predictions(terms: Vector, missing: InvalidValues, block: Block) -> Vector:
    cells = (
        np.where(missing.are_missing(block.cells), np.nan, block.cells) if missing else block.cells
    )
    return terms[0] + cells @ terms[1:]
