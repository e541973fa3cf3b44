"""The mean of high-dimensional data that has heavy tails and bad rows."""

from stablemean._default.rule import Rule
from stablemean._errors import InputError
from stablemean._estimators.base import StableMeanWarning
from stablemean._estimators.blame import Blame
from stablemean._estimators.compare import compare_means
from stablemean._estimators.comparison import Comparison, Difference
from stablemean._estimators.covariance import CovarianceResult, robust_covariance
from stablemean._estimators.federated import AggregateResult, aggregate_updates
from stablemean._estimators.groups import GroupedResult, robust_mean_by
from stablemean._estimators.mean import robust_mean
from stablemean._estimators.regression import RegressionResult, robust_regression
from stablemean._estimators.result import RobustMeanResult, SeparateGroup
from stablemean._estimators.rounds import Round
from stablemean._estimators.slices import mean
from stablemean._status import Status

__version__ = "0.2.0"

__all__ = [
    "AggregateResult",
    "Blame",
    "Comparison",
    "CovarianceResult",
    "Difference",
    "GroupedResult",
    "InputError",
    "RegressionResult",
    "RobustMeanResult",
    "Round",
    "Rule",
    "SeparateGroup",
    "StableMeanWarning",
    "Status",
    "aggregate_updates",
    "compare_means",
    "mean",
    "robust_covariance",
    "robust_mean",
    "robust_mean_by",
    "robust_regression",
]
