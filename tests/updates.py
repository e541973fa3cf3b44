"""Made-up updates, for the tests of federated averaging."""

import numpy as np


def clients(rng, n, centre=1.0, size=0.01, dtype="f8"):
    def layer(*shape):
        return (centre + size * rng.standard_normal(shape)).astype(dtype)

    return [{"w": layer(20, 10), "b": layer(10)} for _ in range(n)]


def average(updates, weights=None):
    return np.average([update["w"] for update in updates], axis=0, weights=weights)
