"""The inputs on which speed is measured."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

KINDS = ("cluster", "clean", "skewed", "bad cells", "missing cells")
CONTAINERS = {"array": np.asarray, "pandas": pd.DataFrame, "Polars": pl.DataFrame}
ROWS, COLUMNS = range(1, 8), range(6)  # The grid's powers of ten.
FEWEST_CELLS, MOST_CELLS = 100, 5e7


def clustered(
    n: int,
    d: int,
    directions: int = 1,
    ladder: bool = False,
    tail: float = 0,
    dtype: Any = np.float32,
    seed: int = 0,
):
    """Return rows with mean 0, of which a tenth are replaced, and the good rows' mask."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d), dtype=dtype)
    if tail:
        X *= np.sqrt((tail - 2) / rng.chisquare(tail, (n, 1))).astype(dtype)
    axes = rng.standard_normal((directions, d), dtype=dtype)
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    bad = rng.permutation(n)[: n // 10]
    for i, axis in enumerate(axes):
        own = bad[i::directions]
        X[own] = 0.1 * X[own] + (20 * 2.0**i if ladder else max(d**0.5, 8)) * axis
    return X, ~np.isin(np.arange(n), bad)


class Case(NamedTuple):
    """One input of the grid."""

    n: int
    d: int
    dtype: str
    kind: str
    container: str
    seed: int

    def cells(self) -> np.ndarray:
        rng, shape = np.random.default_rng(self.seed), (self.n, self.d)
        if self.kind in ("cluster", "missing cells"):
            X = clustered(*shape, dtype=self.dtype, seed=self.seed)[0]
        else:
            X = rng.standard_normal(shape, dtype=self.dtype)
        if self.kind in ("skewed", "bad cells"):
            X = np.exp(X, out=X)
        if self.kind in ("bad cells", "missing cells"):
            X[rng.random(shape, dtype=np.float32) < 0.02] *= 1000 if "bad" in self.kind else np.nan
        return X


def random_cases(seed: int) -> Iterator[Case]:
    """Yield each kind of data, at a random shape within each decade of rows and of columns."""
    rng = np.random.default_rng(seed)
    for rows in ROWS:
        for columns in COLUMNS:
            if 10 ** (rows + columns) >= MOST_CELLS:
                continue
            for kind in KINDS:
                n = d = 0
                while not FEWEST_CELLS <= n * d <= MOST_CELLS:
                    n, d = (int(10 ** (power + rng.random())) for power in (rows, columns))
                # Nobody keeps ten thousand columns in a frame. The cluster is the headline's case.
                is_array = d >= 10_000 or kind == "cluster"
                container = "array" if is_array else str(rng.choice(list(CONTAINERS)))
                dtype = str(rng.choice(["float32", "float64"]))
                yield Case(n, d, dtype, kind, container, int(rng.integers(2**32)))
