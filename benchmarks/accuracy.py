"""The error of the mean beside other estimators, and how well the scores rank bad rows.

python benchmarks/accuracy.py           # everything
python benchmarks/accuracy.py errors    # some of: errors ranking
"""

from functools import partial

import numpy as np
from peers import installed_peers, within
from real import medical_costs
from sklearn.datasets import load_digits
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from timing import print_table, run_parts

from stablemean import robust_mean
from stablemean.datasets import Sample, corrupt, heavy_tailed

ROWS, SHARE, TRIALS, CLEAN_TRIALS = 1500, 0.1, 2, 8
PATIENCE = 3  # Seconds, after which a call counts as a failure.
WORST_RATIO = 100  # A ratio counts as this at most, so that one failure does not decide an average.

# A pattern, its distance in the population's largest deviations, and its number of directions.
PATTERNS = {
    "clean": [None],
    "separated": [
        ("cluster", 10, 1),
        ("shift", 10, 1),
        ("scatter", 10, 1),
        ("ladder", 20, 5),
        ("point", 1e6, 1),
    ],
    "subtle": [
        ("shift", 3, 1),
        ("shift", 5, 1),
        ("point", 3, 1),
        ("fold", 2, 1),
        ("nudge", 1, 1),
        ("shift", 12, 5),
    ],
}


def resampled(rows: np.ndarray):
    """Treat real rows as a population, scaled so that its largest deviation is 1."""
    rows = rows / np.sqrt(np.linalg.eigvalsh(np.cov(rows.T))[-1])
    return lambda seed: Sample(
        np.random.default_rng(seed).choice(rows, ROWS), rows.mean(axis=0), np.zeros(ROWS, bool)
    )


def populations() -> list:
    costs = medical_costs()[["outpdol", "drugdol", "suppdol", "inpdol", "mdvis", "income", "xage"]]
    laws = [
        lambda seed, law=law: heavy_tailed(ROWS, 30, law, rng=seed)
        for law in ("gaussian", "student", "lognormal", "pareto")
    ]
    return [*laws, resampled(load_digits().data), resampled((costs / costs.std()).to_numpy())]


def ratio(estimator, draw, pattern) -> float:
    """Return the root-mean-square error over the oracle's, which averages the good rows."""
    errors = []
    for seed in range(TRIALS if pattern else CLEAN_TRIALS):
        sample = clean = draw(seed)
        if pattern:
            sample = corrupt(
                clean, SHARE, pattern[0], distance=pattern[1], directions=pattern[2], rng=seed
            )
        oracle = clean.X if pattern and pattern[0] == "fold" else sample.X[~sample.bad]
        if (mean := within(PATIENCE, partial(estimator, sample.X, SHARE))) is None:
            return WORST_RATIO
        errors.append([mean - sample.mean, oracle.mean(axis=0) - sample.mean])
    own, best = np.sqrt(np.square(errors).sum(axis=(0, 2)))
    return own / best if own < WORST_RATIO * best else WORST_RATIO


def error_figures(estimator) -> dict[str, str]:
    """Return the geometric mean and the worst of the ratios, for each group of patterns."""
    figures, draws = {}, populations()
    for group, patterns in PATTERNS.items():
        ratios = [ratio(estimator, draw, pattern) for draw in draws for pattern in patterns]
        figures[group] = f"{np.exp(np.log(ratios).mean()):.2f}"
        figures[f"{group}, worst"] = f"{max(ratios):.1f}"
    return figures


def errors() -> None:
    estimators = {"**default**, told nothing": lambda X, _: robust_mean(X).mean}
    for method in ("que", "gradient_descent", "universal_filter"):
        estimators[f"`{method}`"] = lambda X, share, m=method: (
            robust_mean(X, method=m, contamination=share).mean
        )
    print_table(
        [
            {"Error / oracle's": name} | error_figures(estimator)
            for name, estimator in (estimators | installed_peers()).items()
        ]
    )


def ranking() -> None:
    scorers = {
        "default's scores": lambda X: robust_mean(X).scores,
        "distance from the mean": lambda X: np.linalg.norm(X - X.mean(axis=0), axis=1),
        "top direction": lambda X: (
            np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0][:, 0] ** 2
        ),
        "isolation forest": lambda X: -IsolationForest(random_state=0).fit(X).score_samples(X),
    }
    (X, y), rng, areas = load_digits(return_X_y=True), np.random.default_rng(0), []
    for label in range(10):
        own, others = X[y == label], X[y != label]
        count = len(own) // 9
        planted = (
            rng.choice(others, count),
            rng.choice(others) + 0.1 * (own[:count] - own.mean(axis=0)),
        )
        truth = np.arange(len(own) + count) >= len(own)
        areas.append(
            [
                [roc_auc_score(truth, f(np.vstack([own, bad]))) for bad in planted]
                for f in scorers.values()
            ]
        )
    print_table(
        [
            {"ROC AUC on digits": name, "Mislabelled rows": f"{a:.3f}", "Near-copies": f"{b:.3f}"}
            for name, (a, b) in zip(scorers, np.mean(areas, axis=0), strict=True)
        ]
    )


if __name__ == "__main__":
    run_parts(errors, ranking)
