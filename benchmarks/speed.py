"""Time and memory in this process, as ratios within one run.

python benchmarks/speed.py              # everything
python benchmarks/speed.py shapes hard  # of: grid shapes groups hard growth methods large peers
SEED=1 python benchmarks/speed.py grid    # other random inputs
"""

from functools import partial

import numpy as np
import pandas as pd
from grid import grid
from inputs import clustered
from peers import installed_peers, within
from scipy import sparse
from timing import milliseconds, peak_bytes, print_table, run_parts, seconds

from stablemean import robust_mean, robust_mean_by

SHAPES = [(1_000_000, 128), (100_000, 768), (100, 1_000_000)]
PEER_SECONDS = 20
OTHER_SHAPES = [
    (30_000_000, 1),
    (1_000_000, 1),
    (10_000, 768),
    (2000, 768),
    (1000, 20_000),
    (1000, 20),
    (100, 1),
]


def error(mean: np.ndarray, X: np.ndarray, good: np.ndarray) -> str:
    """Return the error as a multiple of the oracle's, which averages the good rows."""
    oracle = np.nanmean(X, axis=0, where=good[:, None], dtype=float)
    return f"{np.linalg.norm(mean) / np.linalg.norm(oracle):.2f}"


def times_faster(ratio: float) -> str:
    return f"{ratio:.2g}x" if ratio < 10 else f"{ratio:.0f}x"


def shapes() -> None:
    rows = []
    for n, d in SHAPES + OTHER_SHAPES:
        X, good = clustered(n, d)
        ours, median = seconds(partial(robust_mean, X)), seconds(partial(np.median, X, axis=0))
        rows.append(
            {
                "Shape": f"{n:,} x {d:,}",
                "Our time": milliseconds(ours),
                "Faster than np.median": times_faster(median / ours),
                "Error / oracle's": error(robust_mean(X).mean, X, good),
                "Extra memory / input": f"{peak_bytes(partial(robust_mean, X)) / X.nbytes:.2f}",
            }
        )
    print_table(rows)


def groups() -> None:
    rng, calls = np.random.default_rng(1), {}
    for count in (10, 1000, 100_000):
        table = pd.DataFrame(clustered(1_000_000, 5, dtype=np.float64)[0])
        table["key"] = rng.integers(0, count, len(table))
        calls[f"1,000,000 x 5 in {count:,} groups, against pandas"] = (
            partial(robust_mean_by, table, "key"),
            lambda table=table: table.groupby("key").median(),
        )
    classes = [clustered(1000, 384, seed=seed)[0] for seed in range(100)]
    calls["100 classes of 1,000 x 384, against np.median of each"] = (
        partial(robust_mean_by, np.vstack(classes), np.repeat(np.arange(100), 1000)),
        lambda: [np.median(X, axis=0) for X in classes],
    )
    times = {name: [seconds(call) for call in pair] for name, pair in calls.items()}
    print_table(
        [
            {
                "Groups": name,
                "Our time": milliseconds(ours),
                "Time / the medians'": f"{ours / theirs:.1f}x",
            }
            for name, (ours, theirs) in times.items()
        ]
    )


def with_blanks(n: int, d: int):
    X, good = clustered(n, d)
    X[np.random.default_rng(1).random(X.shape, dtype=np.float32) < 0.01] = np.nan
    return X, good


def in_fortran_order(n: int, d: int):
    X, good = clustered(n, d)
    return np.asfortranarray(X), good


def hard() -> None:
    inputs = {
        "heavy tails (t, 3 degrees)": partial(clustered, tail=3),
        "20 directions": partial(clustered, directions=20),
        "distances 20 * 2^i": partial(clustered, directions=20, ladder=True),
        "Fortran order": in_fortran_order,
        "1% missing cells": with_blanks,
    }
    rows = [{"Time / easy input's (error / oracle's)": name} for name in inputs]
    for n, d in SHAPES:
        easy = seconds(partial(robust_mean, clustered(n, d)[0]))
        for row, make in zip(rows, inputs.values(), strict=True):
            X, good = make(n, d)
            ratio = seconds(partial(robust_mean, X)) / easy
            row[f"{n:,} x {d:,}"] = f"{ratio:.1f}x ({error(robust_mean(X).mean, X, good)})"
    print_table(rows)


def growth() -> None:
    rows = []
    for n, d in [(3000, 128), (100_000, 128), (1_000_000, 32), (3_000_000, 1)]:
        calls = [partial(robust_mean, clustered(size, d)[0]) for size in (n, 10 * n)]
        rows.append(
            {
                "Ten times the rows of": f"{n:,} x {d}",
                "Time": f"{seconds(calls[1]) / seconds(calls[0]):.1f}x",
                "Memory": f"{peak_bytes(calls[1]) / peak_bytes(calls[0]):.1f}x",
            }
        )
    print_table(rows)


def methods() -> None:
    X, good = clustered(100_000, 128)
    rows = []
    for method in ("filter", "universal_filter", "que", "gradient_descent"):
        row = {"100,000 x 128: time (error / oracle's)": method}
        for name, prefilter in [("By default", None), ("As published", False)]:
            sigma = 1 if method == "filter" else None
            call = partial(
                robust_mean, X, method=method, contamination=0.1, sigma=sigma, prefilter=prefilter
            )
            row[name] = f"{milliseconds(seconds(call))} ({error(call().mean, X, good)})"
        rows.append(row)
    print_table(rows)


def documents(n: int, d: int, words: int = 80):
    """Return rows like TF-IDF vectors, of which a tenth are near-copies of one document."""
    rng = np.random.default_rng(0)
    columns = (rng.zipf(1.1, (n, words)) - 1) % d
    columns[: n // 10, words // 4 :] = columns[0, words // 4 :]
    X = sparse.csr_array(
        (np.ones(n * words), (np.repeat(np.arange(n), words), columns.ravel())), (n, d)
    )
    X = X * np.log(n / (1 + np.bincount(columns.ravel(), minlength=d))).clip(0.1)
    return sparse.csr_array(X / sparse.linalg.norm(X, axis=1)[:, None]), np.arange(n) >= n // 10


def large() -> None:
    rows = []
    for name, make in [
        ("10,000 x 10,000", partial(clustered, 10_000, 10_000)),
        ("20,000 x 20,000", partial(clustered, 20_000, 20_000)),
        ("25,000 documents, 50,000 words", partial(documents, 25_000, 50_000)),
        ("100,000 documents, 50,000 words", partial(documents, 100_000, 50_000)),
    ]:
        X, good = make()
        row = {"Input": name}
        for label, options in [("Default", {}), ("QUE", {"method": "que", "contamination": 0.12})]:
            call = partial(robust_mean, X, **options)
            row[label] = milliseconds(seconds(call))
            row[f"{label}: bad rows found"] = f"{call().outliers[~good].mean():.0%}"
        rows.append(row | {"QUE: extra memory": f"{peak_bytes(call) / 1e6:,.0f} MB"})
    print_table(rows)


def peers() -> None:
    estimators = {"stablemean": lambda X, _: robust_mean(X).mean} | installed_peers()
    rows = [{"Time (error / oracle's)": name} for name in estimators]
    for n, d in [(5000, 30), (100_000, 128), (100, 100_000)]:
        X, good = clustered(n, d)
        for row, (name, estimator) in zip(rows, estimators.items(), strict=True):
            call = partial(estimator, X, 0.1)
            if name == "MinCovDet" and n < d:
                row[f"{n:,} x {d:,}"] = "needs n > d"
                continue
            mean = within(PEER_SECONDS, call)
            cell = f"over {PEER_SECONDS} s"
            if mean is not None:
                cell = f"{milliseconds(seconds(call))} ({error(mean, X, good)})"
            row[f"{n:,} x {d:,}"] = cell
    print_table(rows)


if __name__ == "__main__":
    run_parts(grid, shapes, groups, hard, growth, methods, large, peers)
