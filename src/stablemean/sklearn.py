"""A scikit-learn estimator. It needs the extra `sklearn`."""

from typing import Any, Literal, Self

import numpy as np

from stablemean._extras import require

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from stablemean import robust_mean
from stablemean._arrays import Index, Vector
from stablemean._data import library_of

__all__ = ["RobustMean"]

ACCEPTED = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}


class RobustMean(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """The default method of `stablemean.robust_mean`, as an outlier detector.

    Parameters
    ----------
    contamination : float, optional
        The largest share of rows that may be bad. Unlike in scikit-learn's own detectors it is
        a bound, never a quota: on clean data, nothing is flagged.
    scale : {"columns", "shared"}, optional
        As for `robust_mean`: by default, "shared" only for an array whose columns spread alike.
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
        rng = self.random_state
        if isinstance(rng, np.random.RandomState):
            rng = rng.randint(np.iinfo(np.int32).max)
        self.result_ = robust_mean(
            validate_data(self, X, **ACCEPTED),
            contamination=self.contamination,
            scale=self.scale or ("columns" if table else None),
            rng=rng,
        )
        self.location_, self.support_, self.offset_ = (
            self.result_.mean,
            ~self.result_.outliers,
            -1.0,
        )
        return self

    def score_samples(self, X: Any) -> Vector:
        """Return the negated scores: the lower, the more abnormal."""
        check_is_fitted(self)
        return -self.result_.score(validate_data(self, X, reset=False, **ACCEPTED))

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
