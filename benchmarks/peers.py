"""Other robust means, as functions of the rows and the share of them that is bad."""

import importlib.util
import signal
import sys
from collections.abc import Callable
from functools import cache

import numpy as np
from geom_median.numpy import compute_geometric_median
from scipy.stats import trim_mean
from sklearn.covariance import MinCovDet

Estimator = Callable[[np.ndarray, float], np.ndarray]

SIMPLE: dict[str, Estimator] = {
    "plain mean": lambda X, _: X.mean(axis=0),
    "coordinate median": lambda X, _: np.median(X, axis=0),
    "trimmed mean": lambda X, share: trim_mean(X, share),
    "geometric median": lambda X, _: compute_geometric_median(X).median,
}


def within(limit: float, call: Callable[[], np.ndarray]) -> np.ndarray | None:
    """Return a call's result, or None if it takes over `limit` seconds. Some peers never finish."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        return call()
    except TimeoutError:
        return None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@cache
def installed_peers() -> dict[str, Estimator]:
    """Return the simple estimators, MinCovDet, and ByzFL's CAF if that is installed."""
    peers = SIMPLE | {"MinCovDet": lambda X, _: MinCovDet(random_state=0).fit(X).location_}
    if not (spec := importlib.util.find_spec("byzfl")):
        print("To add CAF: pip install torch && pip install --no-deps byzfl", file=sys.stderr)
        return peers
    # The package's own __init__ imports torchvision, which its aggregators do not need.
    sys.modules["byzfl"] = importlib.util.module_from_spec(spec)
    caf = importlib.import_module("byzfl.aggregators").CAF
    return peers | {"CAF": lambda X, share: caf(round(share * len(X)))(X)}
