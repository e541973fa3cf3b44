"""Draw the manual's plots into docs/img, and print the figures that it quotes from them.

python benchmarks/plots.py              # all of them, in about ten minutes
python benchmarks/plots.py dimension    # or any other of the functions that return a figure
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from peers import SIMPLE
from threadpoolctl import threadpool_limits

from stablemean import robust_mean, theory
from stablemean.datasets import corrupt, heavy_tailed, spiked
from stablemean.methods import Filter

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "img"
STYLES = {"plain mean": "k:", "coordinate median": "C7--", "geometric median": "C7-."}


def geometric_median(X, _):
    """Weiszfeld's steps. The geom-median package loops over rows, and would take hours here."""
    median = np.median(X, axis=0)
    for _ in range(40):
        median = np.average(X, axis=0, weights=1 / (1e-9 + np.linalg.norm(X - median, axis=1)))
    return median


BASELINES = {name: SIMPLE[name] for name in ("plain mean", "coordinate median")}
BASELINES["geometric median"] = geometric_median


def default(X, _):
    return robust_mean(X).mean


def universal(X, share, **options):
    return robust_mean(
        X, method="universal_filter", contamination=share, scale="shared", **options
    ).mean


def draw(axes, x, curves: dict, **labels) -> None:
    for name, y in curves.items():
        axes.loglog(
            x,
            y,
            STYLES.get(name, "r--" if "reference" in name or "rate" in name else "o-"),
            label=name,
            markersize=4,
        )
    axes.set(**labels)
    axes.xaxis.set_minor_formatter("")
    axes.legend(frameon=False, fontsize="small")


def spiked_errors(job: tuple[float, int]) -> list[float]:
    X = spiked(1000, 10, failure_probability=job[0], rng=job[1]).X
    with threadpool_limits(1):
        means = [f(X, 0) for f in (*BASELINES.values(), default)] + [universal(X, 0, buckets=40)]
    return np.linalg.norm(means, axis=1).tolist()


def confidence():
    taus = [0.1, 0.03, 0.01, 0.003, 0.001]
    names = [*BASELINES, "default", "40 buckets, universal filter"]
    quantiles = []
    with ProcessPoolExecutor() as pool:
        for tau in taus:
            errors = pool.map(spiked_errors, [(tau, seed) for seed in range(10_000)], chunksize=100)
            quantiles.append(np.quantile(list(errors), 1 - tau, axis=0))
    curves = dict(zip(names, np.transpose(quantiles), strict=True))
    curves["subgaussian reference"] = [
        theory.subgaussian_reference(n=1000, trace=10, norm=1, failure_probability=t) for t in taus
    ]
    print("At 0.01:", {name: round(float(curve[2]), 3) for name, curve in curves.items()})
    figure, axes = plt.subplots()
    draw(axes, taus, curves, xlabel="failure probability", ylabel="error at that quantile")
    axes.invert_xaxis()
    return figure


def worst_error(job):
    """Move a share of the rows to one point, around the distance that just passes the stop."""
    share, known = job
    n, d, order = 1_000_000, 2, known.get("moments", 2)
    clean = heavy_tailed(n, d, "gaussian", rng=1).X
    if order != "gaussian":  # A far part holds as much of the moment as its bound allows.
        spike = ((np.arange(n) < share * n) - share) * (0.5 / share) ** (1 / order)
        clean[:, 0] = np.sqrt(1 - spike.var()) * clean[:, 0] + spike
    clean = clean[np.argsort(-clean[:, 0])]  # So that the attack replaces the other side.

    def attacked(distance):
        X = clean.copy()
        X[: int(share * n)] = -distance, 0
        result = robust_mean(X, method="filter", contamination=share, sigma=1, **known)
        error = np.linalg.norm(result.mean - clean.mean(axis=0))
        return error, result.certificate().bound, bool(result.rounds)

    near, far, found = 0, 4 / share**0.5, []
    with threadpool_limits(1):
        for _ in range(8):
            found.append(attacked((near + far) / 2))
            near, far = (near, (near + far) / 2) if found[-1][2] else ((near + far) / 2, far)
        found += [attacked(factor * far) for factor in (1.3, 2, 10)]
    return max(found)[:2]


def contamination():
    shares = np.geomspace(0.001, 0.2, 8).round(4)
    cases = {
        "moments=2": ({}, 1 / 2),
        "moments=4": ({"moments": 4, "moment_bound": 1.5}, 3 / 4),
        'moments="gaussian"': ({"moments": "gaussian"}, 0.87),
    }
    figure, panels = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True)
    for axes, (title, (known, exponent)) in zip(panels, cases.items(), strict=True):
        with ProcessPoolExecutor() as pool:
            errors, bounds = np.array(list(pool.map(worst_error, [(s, known) for s in shares]))).T
        slope = np.polyfit(np.log(shares), np.log(errors), 1)[0]
        print(f"{title}: exponent {slope:.2f} for {exponent}; errors {errors.round(4)}")
        print(f"  the largest error over bound is {(errors / bounds).max():.2f}")
        curves = {
            "worst error": errors,
            "its certificate": bounds,
            f"eps^{exponent}": shares**exponent,
        }
        draw(
            axes,
            shares,
            curves,
            xlabel="contamination",
            title=f"{title}: fitted exponent {slope:.2f}",
        )
    return figure


def dimension():
    sizes = [16, 32, 64, 128, 256, 512]
    estimators = BASELINES | {"default": default, "universal filter": universal}
    curves = {name: [] for name in estimators}
    for d in sizes:
        sample = corrupt(heavy_tailed(100 * d, d, "gaussian"), 0.1, distance=max(2 * d**0.5, 8))
        for name, f in estimators.items():
            curves[name].append(np.linalg.norm(f(sample.X, 0.1)))
        curves.setdefault("good rows alone", []).append(
            np.linalg.norm(sample.X[~sample.bad].mean(axis=0))
        )
    figure, axes = plt.subplots()
    draw(axes, sizes, curves, xlabel="dimension d, with 100 d rows", ylabel="error")
    return figure


def steps():
    counts = [1, 3, 10, 30, 100]
    methods = {"filter": Filter(), "filter, truncated": Filter(truncate=True), "QUE": "que"}
    figure, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True)
    for axes, (title, pattern, distance) in zip(
        panels,
        [("all at distance 100", "cluster", 100), ("at distances 20 * 2^i", "ladder", 20)],
        strict=True,
    ):
        curves = {name: [] for name in methods}
        for count in counts:
            X = corrupt(
                heavy_tailed(4000, 128, "gaussian"),
                0.1,
                pattern,
                distance=distance,
                directions=count,
            ).X
            for name, method in methods.items():
                curves[name].append(
                    len(
                        robust_mean(
                            X, method=method, contamination=0.1, sigma=1, prefilter=False
                        ).rounds
                    )
                )
        print(title, curves)
        draw(axes, counts, curves, xlabel="directions of the outliers", title=title)
    panels[0].set_ylabel("steps")
    return figure


def subset():
    share, tau, trials = 0.02, 0.05, 60
    figure, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True)
    settings = [
        ("rows n, with stable rank 10", [100, 300, 1000, 3000, 10_000], lambda n: (n, 10)),
        ("stable rank, with 1,000 rows", [2, 5, 10, 25, 60], lambda rank: (1000, rank)),
    ]
    for axes, (label, values, shape) in zip(panels, settings, strict=True):
        found = []
        for n, d in map(shape, values):
            samples = [spiked(n, d, failure_probability=tau, rng=seed).X for seed in range(trials)]
            whole = [theory.stability(X, contamination=share, mean=0).lower for X in samples]
            parts = [
                theory.stable_subset(X, contamination=share, mean=0).stability for X in samples
            ]
            deltas = np.quantile(
                [whole, [p.upper for p in parts], [p.lower for p in parts]], 1 - tau, axis=1
            )
            found.append(
                [
                    *deltas,
                    theory.stability_rate(
                        n=n, stable_rank=d, contamination=share, failure_probability=tau
                    ),
                ]
            )
        names = [
            "whole sample, at least",
            "stable subset, at most",
            "stable subset, at least",
            "rate of Theorem 1.4",
        ]
        draw(axes, values, dict(zip(names, np.transpose(found), strict=True)), xlabel=label)
    panels[0].set_ylabel("delta, at the 95% quantile")
    return figure


def picture():
    """The README's picture: skewed rows with a bad cluster, and three estimates of their mean."""
    rng = np.random.default_rng(3)
    good = rng.lognormal(0, 0.8, (900, 2))
    X = np.vstack([good, rng.normal([19, 11], 0.6, (100, 2))])
    result = robust_mean(X)
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.3))
    for axes in panels:
        axes.scatter(*X[~result.outliers].T, s=6, alpha=0.3, color="#2166ac", linewidths=0)
        axes.scatter(*X[result.outliers].T, s=10, color="#d6604d", marker="x", linewidths=0.7)
    panels[0].set_title("Skewed rows, and a tenth that are bad (flagged in red)", fontsize="medium")
    panels[1].set(xlim=(0.5, 3.6), ylim=(0.5, 2.8))
    panels[1].set_title("Close up: the ring is the good rows' mean", fontsize="medium")
    panels[1].plot(*good.mean(axis=0), "ko", fillstyle="none", markersize=15)
    for name, point in [
        ("np.mean", X.mean(axis=0)),
        ("np.median", np.median(X, axis=0)),
        ("robust_mean", result.mean),
    ]:
        panels[1].plot(*point, "ko")
        panels[1].annotate(
            name,
            point,
            (0, 11 if name != "np.median" else -16),
            textcoords="offset points",
            ha="center",
            weight="bold",
        )
    return figure


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plt.rcParams.update(
        {
            "figure.figsize": (6, 4),
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    )
    IMAGES.mkdir(parents=True, exist_ok=True)
    plots = {
        plot.__name__: plot
        for plot in (confidence, contamination, dimension, steps, subset, picture)
    }
    for name in sys.argv[1:] or plots:
        plots[name]().savefig(IMAGES / f"{name}.png", dpi=110)
