"""`robust_mean`: check the input, run a method, and report what it did."""

import warnings
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from stablemean._arrays import Vector
from stablemean._backends import KEPT, Rows
from stablemean._backends.progress import Listener
from stablemean._checks import Seed, generator
from stablemean._data import Layout, as_rows
from stablemean._data.companions import as_weights, detach
from stablemean._default.default import Fit
from stablemean._default.sampling import fit_and_scan
from stablemean._estimators.assemble import Work, assemble
from stablemean._estimators.bucketed import median_of_means
from stablemean._estimators.options import Options, Scale
from stablemean._estimators.result import RobustMeanResult, StableMeanWarning
from stablemean._estimators.running import running
from stablemean._status import Status
from stablemean.methods._named import plain_rule, prune_reach, weigh
from stablemean.methods._problem import Method, Problem


def robust_mean(
    X: Any,
    *,
    contamination: float | None = None,
    method: str | Method = "auto",
    sigma: float | None = None,
    prefilter: bool | None = None,
    failure_probability: float | None = None,
    buckets: int | Literal["auto"] | None = None,
    scale: Scale | None = None,
    sample_weight: Any = None,
    rng: Seed = None,
    progress: bool | Listener = False,
) -> RobustMeanResult:
    """Estimate the mean of the rows of `X`, some of which may be bad.

    Args:
        X: One row per observation: a NumPy array or nested list; a pandas, Polars or Arrow table;
            a SciPy sparse matrix; a tensor; a Dask array or data frame; or the path of a .npy or
            Parquet file. NaN, None, nulls and masked cells are left out of their column.
        contamination: The largest share of rows that may be bad, below 0.5. For the default method
            it is a bound, never a quota, and 0.2 is assumed without it. The other methods need it.
        method: "auto", "filter", "universal_filter", "que", "gradient_descent" or "convex", or an
            object from `stablemean.methods`.
        sigma: A known bound on the clean population's deviation in any direction. Filtering goes
            on until the rows respect it, and no longer. It implies a shared scale.
        prefilter: Whether the default's cuts run before a named method. They do unless `sigma` is
            given, and then only rows that are certainly bad go first. False gives the algorithm
            as published.
        failure_probability: Alone, it adds ln(1 / failure_probability) / n to the share filtered
            (Prop. 1.5). With `buckets="auto"`, it sets their number.
        buckets: Average the rows in this many random buckets first (Prop. 1.6), or "auto". Rows
            share their bucket's weight and score.
        scale: "columns" if each column has its own unit, which is the default for tables and for
            arrays of up to 20 columns. "shared" if the rows are vectors in one space.
        sample_weight: Survey weights or counts, one per row, or the name of a table's column that
            holds them. Rows are judged alike, and the means and intervals are weighted.
        rng: A seed or generator for sampling. Without one, equal input gives equal output.
        progress: True draws a bar for long runs. A function is called with the name of the
            current pass and the share of it that is done.

    Returns:
        The mean, with each row's weight and score, and an account of what was removed.

    Warns:
        StableMeanWarning: If a clearly separate group of rows exceeds the budget, or the rows
            cannot be brought within `sigma`.
    """
    options = Options(
        contamination=contamination,
        method=method,
        sigma=sigma,
        prefilter=prefilter,
        failure_probability=failure_probability,
        buckets=buckets,
        scale=scale,
        rng=rng,
    )
    X, sample_weight = detach(X, sample_weight, "sample_weight")
    rows, layout = as_rows(X)
    with running(progress):
        result = estimate(rows, layout, options, as_weights(sample_weight, rows.shape[0]))
    if concern := concern_of(result):
        warnings.warn(concern, StableMeanWarning, stacklevel=2)
    return result


def concern_of(result: RobustMeanResult) -> str | None:
    """Return what the user must be warned of, if anything."""
    if result.status is Status.GROUP_KEPT:
        return result.notes[0]
    return (
        result.status.message if result.status in (Status.REFUTED, Status.BOUND_NOT_MET) else None
    )


def estimate(
    rows: Rows, layout: Layout, options: Options, weights: Vector | None, fit: Fit | None = None
) -> RobustMeanResult:
    """Estimate the mean of rows that have been checked. `fit` replaces the default's own."""
    if options.buckets is not None:
        return median_of_means(estimate, rows, layout, options, weights)
    (n, d), method, rng = rows.shape, options.weigher, generator(options.rng)
    share, scale = options.share(n), options.scale_for(layout)
    if method:
        method.check_size(n, d)

    if options.default_cuts and fit is None:
        fit, scan = fit_and_scan(rows, share, scale == "shared", rng, weights)
    else:
        fit = fit or _prune(rows, options, share, scale == "shared")
        scan = rows.scan(fit.rule, weights)
    work = Work(rows, layout, scale, weights, share, options.sigma, fit, scan)

    kept = scan.verdict.reasons == KEPT
    if method and kept.any():
        frame = fit.rule.frame
        sigma = options.sigma and options.sigma / float(frame.units[0])
        problem = Problem(rows, frame, kept.astype(np.float64), share, sigma, rng)
        lossless = not options.default_cuts or bool(kept.all())
        work = replace(work, weighing=weigh(method, problem, scan.verdict, lossless))
    return assemble(work)


def _prune(rows: Rows, options: Options, share: float, shared: bool) -> Fit:
    """Remove only what is certainly bad: infinite rows, and those that `sigma` rules out."""
    rule = plain_rule(rows, shared)
    if options.sigma is not None and options.prefilter is None:
        pruning = replace(
            rule, reach=prune_reach(options.sigma, share, *rows.shape) / rule.frame.units
        )
        if (rows.scan(pruning).verdict.reasons == KEPT).any():  # Else the filter must refute sigma.
            rule = pruning
    return Fit(rule)
