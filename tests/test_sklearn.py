"""The scikit-learn estimator."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from stablemean.sklearn import RobustCovariance, RobustMean, RobustRegressor

NO_QUOTA = "It demands outliers in clean data, and contamination is a bound, not a quota."


@pytest.mark.filterwarnings("ignore::stablemean.StableMeanWarning")
@parametrize_with_checks(
    [RobustMean(), RobustCovariance(), RobustRegressor()],
    expected_failed_checks=lambda _: dict.fromkeys(
        ["check_outliers_train", "check_outliers_fit_predict"], NO_QUOTA
    ),
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_conventions_of_an_outlier_detector(clustered):
    """What the two expected failures check, on data that does hold outliers."""
    X, detector = clustered(300, 4), RobustMean()
    X.flags.writeable = False
    labels = detector.fit_predict(X)
    decision, scores = detector.decision_function(X), detector.score_samples(X)
    assert (labels.dtype.kind, decision.dtype, scores.dtype) == ("i", float, float)
    assert_array_equal(labels, np.where(np.arange(300) < 30, -1, 1))
    assert_array_equal(labels, detector.predict(X))
    assert_array_equal(decision >= 0, detector.support_)
    assert_allclose(decision, scores - detector.offset_)
    assert_allclose(detector.location_, X[30:].mean(axis=0))
    for method in (detector.predict, detector.decision_function, detector.score_samples):
        with pytest.raises(ValueError, match="features"):
            method(X.T)


def test_a_pipeline_with_feature_names_scores_new_rows(clustered):
    train, new = (pd.DataFrame(clustered(n, 3), columns=list("abc")) for n in (500, 50))
    pipeline = (
        make_pipeline(StandardScaler(), RobustMean()).set_output(transform="pandas").fit(train)
    )
    assert pipeline[-1].feature_names_in_.tolist() == list("abc")
    assert_array_equal(pipeline.predict(new) == -1, np.arange(50) < 5)


def test_a_fit_to_clean_rows_still_flags_a_gross_new_one(rng):
    for d in (3, 40):
        detector = RobustMean().fit(rng.standard_normal((500, d)))
        assert detector.predict([[0.5] * d, [30.0] * d]).tolist() == [1, -1]
