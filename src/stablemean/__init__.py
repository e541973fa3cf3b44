"""The mean of high-dimensional data that has heavy tails and bad rows."""

from stablemean._estimate.blame import Blame
from stablemean._estimate.compare import Comparison, Difference, compare_means
from stablemean._estimate.federated import AggregateResult, aggregate_updates
from stablemean._estimate.groups import GroupedResult, robust_mean_by
from stablemean._estimate.mean import robust_mean
from stablemean._estimate.result import RobustMeanResult, Round, SeparateGroup, StableMeanWarning
from stablemean._methods.status import Status

__all__ = [
    "AggregateResult",
    "Blame",
    "Comparison",
    "Difference",
    "GroupedResult",
    "RobustMeanResult",
    "Round",
    "SeparateGroup",
    "StableMeanWarning",
    "Status",
    "aggregate_updates",
    "compare_means",
    "robust_mean",
    "robust_mean_by",
]
