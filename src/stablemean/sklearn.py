"""scikit-learn estimators. They need the extra `sklearn`."""

from typing import Any, Literal, Self

import numpy as np

from stablemean._extras import require

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, OutlierMixin, RegressorMixin
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import check_is_fitted, validate_data

from stablemean import robust_covariance, robust_mean, robust_regression
from stablemean._arrays import Index, Vector
from stablemean._checks import generator
from stablemean._data import as_rows, library_of
from stablemean._default.rule import INVALID_SCORE
from stablemean._default.scan import empty_rows
from stablemean._estimators.by_group import CLASS_COLUMNS
from stablemean._estimators.novelty import ALIKE_LENGTHS, Novelty

__all__ = ["RobustCovariance", "RobustMean", "RobustRegressor"]

ACCEPTED = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}


class RobustMean(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """The default method of `stablemean.robust_mean`, as an outlier detector.

    A new row is flagged if a fitted cut takes it, or if it has no values. Vectors of 32 dimensions
    or more are also flagged by their distance, at a threshold that one held-out row in 80 passes.

    Parameters
    ----------
    contamination : float, optional
        The largest share of rows that may be bad. Unlike in scikit-learn's own detectors it is
        a bound, never a quota: on clean data, nothing is flagged.
    scale : {"columns", "shared"}, optional
        As for `robust_mean`: by default, "shared" only for an array whose columns spread alike.
        A table of unit vectors counts as an array.
    random_state
        Seeds the sampling of large inputs. With None, equal input gives equal output.

    Attributes
    ----------
    location_
        The robust mean.
    support_
        Whether each training row was kept.
    offset_
        -1. `decision_function` is `score_samples` minus this.
    result_
        The whole result of `robust_mean`.
    n_features_in_
        The number of features.
    feature_names_in_
        Their names, if they had any.

    Examples
    --------
    >>> from stablemean.sklearn import RobustMean
    >>> detector = RobustMean().fit([[9.8], [10.1], [10.0], [9.9], [10.3], [10.2], [500.0]])
    >>> detector.predict([[10.2], [400.0]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        *,
        contamination: float | None = None,
        scale: Literal["columns", "shared"] | None = None,
        random_state: Any = None,
    ) -> None:
        self.contamination = contamination
        self.scale = scale
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the mean and the cuts. `y` is ignored."""
        table = library_of(X) in ("pandas", "polars", "pyarrow")
        X, rng = validate_data(self, X, **ACCEPTED), _seed(self.random_state)
        scale = self.scale or ("columns" if table and not _are_unit_vectors(X) else None)
        self.result_ = robust_mean(X, contamination=self.contamination, scale=scale, rng=rng)
        self.location_, self.support_ = self.result_.mean, ~self.result_.outliers
        self.offset_ = -1.0
        are_vectors = self.result_.scale == "shared" and X.shape[1] >= CLASS_COLUMNS
        self._novelty = None
        if are_vectors and not hasattr(X, "tocsr"):
            rows = as_rows(X).rows
            self._novelty = Novelty.fitted(rows, self.support_ & ~empty_rows(rows), generator(rng))
        return self

    def score_samples(self, X: Any) -> Vector:
        """Return the negated scores: the lower, the more abnormal."""
        check_is_fitted(self)
        data = as_rows(validate_data(self, X, reset=False, **ACCEPTED))
        scores = self.result_.score(data)
        if self._novelty:
            novelty = np.nan_to_num(self._novelty.score(data.rows)).clip(max=INVALID_SCORE)
            scores = np.where(scores > 1, np.maximum(scores, novelty), novelty)
        return -np.where(empty_rows(data.rows), INVALID_SCORE, scores)

    def decision_function(self, X: Any) -> Vector:
        """Return the scores shifted so that outliers are negative."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Index:
        """Return -1 for outliers and 1 for the other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class RobustCovariance(EmpiricalCovariance):  # type: ignore[misc]
    """`stablemean.robust_covariance`, with the main attributes and methods of `MinCovDet`.

    Parameters
    ----------
    contamination : float, optional
        The largest share of rows that may be bad. It is a bound, never a quota.
    store_precision : bool, default True
        Whether to store `precision_`.
    random_state
        Seeds the sampling of large inputs. With None, equal input gives equal output.

    Attributes
    ----------
    location_, covariance_, precision_
        Of the kept rows. As in scikit-learn, the covariance is divided by their number.
    support_
        Whether each training row was kept.
    dist_
        Each training row's squared Mahalanobis distance.
    result_
        The whole result of `robust_covariance`.

    Examples
    --------
    >>> from stablemean.sklearn import RobustCovariance
    >>> RobustCovariance().fit([[9.0], [11.0], [10.0], [9.0], [11.0], [500.0]]).covariance_.round(1)
    array([[0.8]])
    """

    assume_centered = False

    def __init__(
        self,
        *,
        contamination: float | None = None,
        store_precision: bool = True,
        random_state: Any = None,
    ) -> None:
        self.contamination = contamination
        self.store_precision = store_precision
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the covariance. `y` is ignored."""
        X, rng = validate_data(self, X, ensure_min_samples=2, **ACCEPTED), _seed(self.random_state)
        self.result_ = found = robust_covariance(X, contamination=self.contamination, rng=rng)
        self.location_, self.support_ = found.mean, ~found.outliers
        self.covariance_ = found.covariance * (1 - 1 / found._spread.size)
        self.precision_ = (
            np.linalg.pinv(self.covariance_, hermitian=True) if self.store_precision else None
        )
        self.dist_ = self._distances(X)
        return self

    def mahalanobis(self, X: Any) -> Vector:
        """Return each row's squared Mahalanobis distance."""
        check_is_fitted(self)
        return self._distances(validate_data(self, X, reset=False, **ACCEPTED))

    def _distances(self, X: Any) -> Vector:
        return self.result_.mahalanobis(X) / (1 - 1 / self.result_._spread.size)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class RobustRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """`stablemean.robust_regression`, which on clean data is `LinearRegression` or `Ridge`.

    Parameters
    ----------
    alpha : float, default 0
        The ridge penalty.
    contamination : float, optional
        The largest share of rows that may be bad. It is a bound, never a quota.
    random_state
        Seeds the sampling of large inputs. With None, equal input gives equal output.

    Attributes
    ----------
    coef_, intercept_
        The fit.
    outliers_
        Whether each training row was flagged.
    result_
        The whole result of `robust_regression`.

    Examples
    --------
    >>> from stablemean.sklearn import RobustRegressor
    >>> X, y = [[x] for x in range(20)], [2 * x + (-1) ** x for x in range(19)] + [900]
    >>> RobustRegressor().fit(X, y).coef_.round(1)
    array([2.])
    """

    def __init__(
        self, alpha: float = 0.0, *, contamination: float | None = None, random_state: Any = None
    ) -> None:
        self.alpha = alpha
        self.contamination = contamination
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model. A row with a missing feature is left out."""
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **ACCEPTED)
        rng = _seed(self.random_state)
        self.result_ = found = robust_regression(
            X, y, alpha=self.alpha, contamination=self.contamination, rng=rng
        )
        self.coef_, self.intercept_, self.outliers_ = found.coef, found.intercept, found.outliers
        return self

    def predict(self, X: Any) -> Vector:
        """Predict the target. A missing feature gives NaN."""
        check_is_fitted(self)
        return self.result_.predict(validate_data(self, X, reset=False, **ACCEPTED))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


@np.errstate(over="ignore")
def _are_unit_vectors(X: Any) -> bool:
    """Say whether a table holds normalised embeddings, with a column for each dimension."""
    if X.shape[1] < CLASS_COLUMNS or hasattr(X, "tocsr"):
        return False
    return bool(np.mean(np.abs(np.linalg.norm(X, axis=1) - 1) < ALIKE_LENGTHS - 1) > 1 / 2)


def _seed(random_state: Any) -> Any:
    is_legacy = isinstance(random_state, np.random.RandomState)
    return random_state.randint(np.iinfo(np.int32).max) if is_legacy else random_state
