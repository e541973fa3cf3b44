"""`robust_mean`: check the input, run a method, and report what it did."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any, Literal

from stablemean._backends.progress import Listener
from stablemean._checks import Seed
from stablemean._data import Layout
from stablemean._default.rule import Rule
from stablemean._default.settings import Scale
from stablemean._estimators.base import StableMeanWarning
from stablemean._estimators.estimate import Estimate
from stablemean._estimators.notes import notes_on_means
from stablemean._estimators.options import Bounds
from stablemean._estimators.result import RobustMeanResult
from stablemean._estimators.running import running
from stablemean._estimators.study import Study
from stablemean._status import Status
from stablemean.methods._problem import Method


def robust_mean(
    X: Any,
    *,
    contamination: float | None = None,
    missing_values: Iterable[float] | None = None,
    bounds: Bounds | None = None,
    trusted: Iterable[Hashable] | None = None,
    scale: Scale | None = None,
    unit: Any = None,
    sample_weight: Any = None,
    frequency_weight: Any = None,
    rule: Rule | None = None,
    method: str | Method = "auto",
    sigma: float | None = None,
    moments: int | Literal["gaussian"] = 2,
    moment_bound: float | None = None,
    prefilter: bool | None = None,
    failure_probability: float | None = None,
    buckets: int | Literal["auto"] | None = None,
    rng: Seed = None,
    progress: bool | Listener = False,
) -> RobustMeanResult:
    """Estimate the mean of the rows of `X`, some of whose rows or cells may be bad.

    Parameters
    ----------
    X : array, table or path
        One row per observation: a NumPy array or nested list; a pandas, Polars or Arrow table; a
        SciPy sparse matrix; a tensor; a Dask array or data frame; or the path of a .npy or Parquet
        file. NaN, None, nulls and masked cells are left out of their column.
    contamination : float, optional
        The largest share of the rows, or of one column's cells, that may be bad. It is below 0.5.
        For the default method it is a bound, never a quota, and 0.2 is assumed without it. The
        other methods need it.
    missing_values : list of float, optional
        Numbers that stand for a missing cell, in any column.
    bounds : dict, optional
        The least and the greatest possible value of some columns, as in `{"age": (0, 120)}`, with
        None for no limit. Cells outside them go, however many. An array's columns are named by
        position.
    trusted : list, optional
        Columns whose finite cells are never judged. They go only with a row that is bad in others.
    scale : {"columns", "shared"}, optional
        "columns" if each column has its own unit, as in a table. "shared" if each row is a vector
        in one space, which stays or goes whole. By default an array's columns share a unit if their
        spreads are alike, and its cells are judged either way.
    unit : array, column name or list of them, optional
        What was sampled, such as the user, if it has several rows. The means are still those of
        the rows, but their errors are clustered, and a unit can be bad as a whole.
    sample_weight : array or column name, optional
        Survey weights, one per row. Rows are judged alike, and the means and intervals are
        weighted. A row counts for nothing if its weight is missing, or is nines far beyond all
        the others.
    frequency_weight : array or column name, optional
        How many times each row occurred. The result is that of the rows written out.
    rule : Rule, optional
        Apply this rule, from another result or a file, in place of fitting one.
    method : str or object from `stablemean.methods`, default "auto"
        "auto", "filter", "universal_filter", "que", "gradient_descent" or "convex".
    sigma : float, optional
        A known bound on the clean population's deviation in any direction. It implies a shared
        scale. The default still makes its own cuts, and then filters until the rows respect it.
        `method="filter"` removes only what sigma calls for.
    moments : int or "gaussian", default 2
        What the clean rows' tails are known to be. With 2, only their variance is bounded, and the
        error grows as sqrt(eps). A larger even k, or "gaussian", gives the sharper stop and
        certificate of Theorem 1.3, and takes `sigma` as the exact deviation in every direction.
    moment_bound : float, optional
        With k of 4 or more, the k-th root of the k-th moment in any direction, in deviations.
    prefilter : bool, optional
        Whether the default's cuts run before a named method. They do unless `sigma` is given, and
        then only rows that are certainly bad go first. False gives the algorithm as published.
    failure_probability : float, optional
        Alone, it adds ln(1 / failure_probability) / n to the share filtered (Prop. 1.5). With
        `buckets="auto"`, it sets their number.
    buckets : int or "auto", optional
        Average the rows in this many random buckets first (Prop. 1.6). Rows share their bucket's
        weight and score.
    rng : int or numpy.random.Generator, optional
        The source of any sampling. Without one it comes from the data, so equal input gives equal
        output. A certificate's stated probability needs one that an adversary does not know.
    progress : bool or callable, default False
        True draws a bar for long runs. A function is called with the name of the current pass and
        the share of it that is done.

    Returns
    -------
    RobustMeanResult
        The mean, with each row's weight and score, and an account of what was removed.

    Warns
    -----
    StableMeanWarning
        If a clearly separate group of rows exceeds the budget, or the rows cannot be brought
        within `sigma`.

    Examples
    --------
    >>> from stablemean import robust_mean
    >>> result = robust_mean([[10, 1.5], [12, 1.7], [11, -999], [9000, 1.6], [11, 1.6]])
    >>> result.mean.round(2).tolist()
    [11.0, 1.6]
    >>> result.dropped_cells.tolist()
    [[2, 1], [3, 0]]
    """
    study = Study.of(locals())
    with running(progress):
        (part,), notes = study.run()
    if concern := concern_of(part.estimate, study.layout):
        warnings.warn(concern, StableMeanWarning, stacklevel=2)
    return RobustMeanResult(part.estimate, study.layout, notes)


def concern_of(found: Estimate, layout: Layout) -> str | None:
    """Return what the user must be warned of, if anything."""
    if found.separate:
        return notes_on_means(found, layout)[0].text()
    status = found.weighing and found.weighing.status
    return status.message if status in (Status.REFUTED, Status.BOUND_NOT_MET) else None
