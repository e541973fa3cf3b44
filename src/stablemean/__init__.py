"""The mean of high-dimensional data that has heavy tails and bad rows."""

from stablemean._estimate.blame import Blame
from stablemean._estimate.mean import robust_mean
from stablemean._estimate.result import RobustMeanResult, Round, SeparateGroup, StableMeanWarning
from stablemean._methods.status import Status

__all__ = [
    "Blame",
    "RobustMeanResult",
    "Round",
    "SeparateGroup",
    "StableMeanWarning",
    "Status",
    "robust_mean",
]
