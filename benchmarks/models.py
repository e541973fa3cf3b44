"""Covariance and regression beside their peers.

python benchmarks/models.py [errors] [tables] [speed]
"""

import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from model_cases import COVARIANCE, REGRESSION, populations, sample
from real import published_tables
from sklearn.covariance import MinCovDet
from sklearn.linear_model import HuberRegressor
from statsmodels.api import RLM, add_constant
from statsmodels.robust.covariance import CovDetMM
from statsmodels.robust.norms import TukeyBiweight
from statsmodels.robust.resistant_linear_model import RLMDetSMM
from threadpoolctl import threadpool_limits
from timing import milliseconds, print_table, run_parts, seconds

from stablemean import InputError, robust_covariance, robust_regression
from stablemean.sklearn import RobustCovariance, RobustRegressor

TRIALS, WORST_RATIO = 4, 100


def design(rows):
    return add_constant(rows[:, :-1], has_constant="add")


def least_squares(rows):
    return np.linalg.lstsq(design(rows), rows[:, -1])[0]


def terms_of(estimator):
    def fitted(rows):
        estimator.fit(rows[:, :-1], rows[:, -1])
        return np.r_[estimator.intercept_, estimator.coef_]

    return fitted


ESTIMATORS = {
    "Covariance": {
        "**ours**": lambda rows: robust_covariance(rows).covariance,
        "np.cov": lambda rows: np.cov(rows.T),
        "MinCovDet": lambda rows: MinCovDet(random_state=0).fit(rows).covariance_,
        "statsmodels' MM": lambda rows: CovDetMM(rows).fit().cov,
    },
    "Regression": {
        "**ours**": terms_of(RobustRegressor()),
        "least squares": least_squares,
        "HuberRegressor": terms_of(HuberRegressor(max_iter=1000)),
        "RLM, biweight": lambda rows: RLM(rows[:, -1], design(rows), TukeyBiweight()).fit().params,
        "statsmodels' MM": lambda rows: RLMDetSMM(rows[:, -1], design(rows)).fit(None).params,
    },
}
PATTERNS = {"Covariance": COVARIANCE, "Regression": REGRESSION}


@cache
def truth(task, name):
    """Return the population's own answer, and the matrix that makes an error unitless."""
    rows = populations()[name].rows
    if task == "Covariance":
        return np.cov(rows.T), np.linalg.inv(np.linalg.cholesky(np.cov(rows.T)))
    return least_squares(rows), np.linalg.cholesky(design(rows).T @ design(rows) / len(rows)).T


def error(task, name, estimate):
    best, root = truth(task, name)
    return np.linalg.norm(
        root @ (estimate - best) @ root.T if best.ndim == 2 else root @ (estimate - best)
    )


@threadpool_limits.wrap(limits=1)
def ratios(job):
    """Return each estimator's error over the oracle's, and how often it raised."""
    task, name, (group, pattern) = job
    warnings.simplefilter("ignore")
    plain, errors = list(ESTIMATORS[task].values())[1], []
    failures = dict.fromkeys(ESTIMATORS[task], 0)
    for trial in range(TRIALS):
        rows, good = sample(populations()[name], pattern, np.random.default_rng(trial))
        found = [plain(good)]
        for own, estimator in ESTIMATORS[task].items():
            try:
                found.append(estimator(rows))
            except (ValueError, ArithmeticError):  # As where a dummy makes a subset singular.
                found.append(plain(rows))
                failures[own] += 1
        errors.append([error(task, name, own) for own in found])
    oracle, *others = np.sqrt(np.mean(np.square(errors), axis=0))
    return [
        (own, group, np.fmin(found / oracle, WORST_RATIO), failures[own])
        for own, found in zip(failures, others, strict=True)
    ]


def errors():
    for task, patterns in PATTERNS.items():
        with ProcessPoolExecutor() as pool:
            found = pool.map(ratios, product([task], populations(), patterns))
        cells = pd.DataFrame([row for own in found for row in own])
        cells.columns, rows = ["estimator", "group", "ratio", "raised"], []
        for name, own in cells.groupby("estimator", sort=False):
            typical = np.exp(np.log(own.ratio).groupby(own.group).mean())
            figures = {
                "clean": typical.clean,
                "clean, worst": own.ratio[own.group == "clean"].max(),
            }
            figures |= {"separated": typical.separated, "subtle": typical.subtle}
            shown = {group: f"{figure:.2f}" for group, figure in figures.items()}
            rows.append({task: name} | shown | {"Calls that raised": own.raised.sum()})
        print_table(rows)


def flagged_shares(table):
    warnings.simplefilter("ignore")
    try:
        results = robust_covariance(table), robust_regression(table, table.columns[-1])
    except InputError:  # No two rows are complete.
        return np.nan, np.nan
    return [result.outliers.mean() for result in results]


def tables():
    """How often do published tables lose rows? The last column is the target."""
    some = [own for own in published_tables() if own.shape[1] > 1 and len(own) >= 50]
    with threadpool_limits(1), ProcessPoolExecutor() as pool:
        shares = pd.DataFrame(pool.map(flagged_shares, some), columns=list(PATTERNS)).dropna()
    print_table(
        [
            {
                f"{len(shares):,} published tables": task,
                "Any row flagged": f"{(own > 0).mean():.1%}",
                "Over 3% of the rows": f"{(own > 0.03).mean():.1%}",
            }
            for task, own in shares.items()
        ]
    )


def times(n, d, is_dirty):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d)) @ (np.eye(d) + 0.5 * np.eye(d, k=1))
    y = X.sum(axis=1) / 4 + rng.standard_normal(n)
    X[: n // 10 * is_dirty] += rng.standard_normal(d) * 12 / d**0.5
    X *= np.geomspace(0.1, 100, d) if is_dirty else 1  # Huber's solver is fastest without units.
    plain = seconds(lambda: np.cov(X.T))
    calls = {
        "robust_covariance": (lambda: robust_covariance(X), lambda: MinCovDet().fit(X)),
        "RobustCovariance": (lambda: RobustCovariance().fit(X), None),
        "robust_regression": (lambda: robust_regression(X, y), lambda: HuberRegressor().fit(X, y)),
        "RobustRegressor": (lambda: RobustRegressor().fit(X, y), None),
    }
    for name, (ours, peer) in calls.items():
        if peer:
            theirs = seconds(peer, patience=3) if n < 100_000 else None
        time = seconds(ours)
        yield {
            "Shape": f"{n:,} x {d}" + (", own units, 10% bad" if is_dirty else ", clean"),
            "Call": name,
            "Time": milliseconds(time),
            "Time / np.cov's": f"{time / plain:.1f}",
            "Faster than the peer": f"{theirs / time:.1f}x" if theirs else "not run",
        }


def speed():
    cases = product([(500, 5), (20_000, 50), (1_000_000, 100)], [False, True])
    print_table([row for shape, is_dirty in cases for row in times(*shape, is_dirty)])


if __name__ == "__main__":
    run_parts(errors, tables, speed)
