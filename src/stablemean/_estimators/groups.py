"""`robust_mean_by`: one robust mean for each group of rows."""

import warnings
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from stablemean._arrays import Index, Mask, Vector
from stablemean._backends import Rows
from stablemean._backends.progress import Listener, listening, report
from stablemean._checks import check_count, generator
from stablemean._data import Layout, as_rows, listing
from stablemean._data.companions import as_groups, as_weights, detach
from stablemean._default.default import Fit
from stablemean._default.pooling import fit_pooled
from stablemean._estimators.mean import concern_of, estimate
from stablemean._estimators.options import Options
from stablemean._estimators.result import RobustMeanResult, StableMeanWarning
from stablemean._estimators.running import running
from stablemean._memory import check_memory

GROUPS_SHOWN = 10
POOLED_BYTES = 16  # For each cell: its standardised copy, and the blocks that this is made from.
NOT_A_CLEAN_BILL = "Unflagged rows may still be wrong: review() lists the worst, flagged or not."


@dataclass(frozen=True, eq=False, repr=False)
class GroupedResult(Mapping[Hashable, RobustMeanResult]):
    """A mapping from each group's key to its result. Rows with a missing key are the group None.

    Attributes:
        rows: Each group's positions in the input.
        scores: Every row's score, in input order. Scores are comparable between groups.
        outliers: Whether each row was flagged, in input order.
    """

    rows: Mapping[Hashable, Index]
    scores: Vector
    outliers: Mask
    _results: dict[Hashable, RobustMeanResult]
    _pooled: Fit | None

    def __getitem__(self, key: Hashable) -> RobustMeanResult:
        return self._results[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def review(self, count: int = 20) -> Index:
        """Return the input positions of the `count` worst rows overall, worst first."""
        check_count("count", count)
        return np.argsort(-self.scores, kind="stable")[:count]

    def review_by_group(self, count: int = 5) -> dict[Hashable, Index]:
        """Return the input positions of each group's `count` worst rows, worst first."""
        check_count("count", count)
        return {
            key: index[np.argsort(-self.scores[index], kind="stable")[:count]]
            for key, index in self.rows.items()
        }

    def __repr__(self) -> str:
        def describe(key: Hashable) -> str:
            result = self[key]
            counts = f"{len(result.outliers):,} rows, {result.outliers.sum():,} flagged"
            return f"{key!r} ({counts}): {result._layout.show(result.mean)}"

        head = f"Robust means of {len(self):,} groups: {self.outliers.sum():,} rows flagged"
        return "\n".join([head, *first_groups(self, describe), NOT_A_CLEAN_BILL])

    def _repr_html_(self) -> str:
        from stablemean._report.page import notebook_view

        return notebook_view(self)


def first_groups(keys: Collection[Hashable], describe: Callable[[Hashable], str]) -> list[str]:
    """Give an indented line to each of the first few groups, and count the others."""
    lines = [f"  {describe(key)}" for key in islice(keys, GROUPS_SHOWN)]
    if len(keys) > GROUPS_SHOWN:
        lines.append(f"  and {len(keys) - GROUPS_SHOWN:,} more")
    return lines


def robust_mean_by(
    X: Any,
    groups: Any,
    *,
    sample_weight: Any = None,
    progress: bool | Listener = False,
    **options: Any,
) -> GroupedResult:
    """Estimate the mean of each group of rows.

    In a table, each group is centred and scaled by itself and the cuts are found on all the rows
    together, so that small groups are treated like large ones. Classes of vectors (a shared scale)
    are judged one by one.

    Args:
        X: The rows, as for `robust_mean`.
        groups: One key per row, or the name of a table's column that holds them.
        sample_weight: As for `robust_mean`.
        progress: As for `robust_mean`.
        **options: The other keywords of `robust_mean`.
    """
    with running(progress):
        return estimate_by(*prepare(X, groups, sample_weight, options))


def prepare(
    X: Any, groups: Any, sample_weight: Any, keywords: dict[str, Any]
) -> tuple[Rows, Layout, Options, Vector | None, dict[Hashable, Index]]:
    """Check the arguments of a grouped estimate."""
    options = Options(**keywords)
    X, groups = detach(X, groups, "groups")
    X, sample_weight = detach(X, sample_weight, "sample_weight")
    rows, layout = as_rows(X)
    n = rows.shape[0]
    return for_grouping(rows), layout, options, as_weights(sample_weight, n), as_groups(groups, n)


def for_grouping(rows: Rows) -> Rows:
    """Load rows that can only be read from start to end, or each group would cost a pass."""
    return rows.take(np.arange(rows.shape[0])) if getattr(rows, "sequential", False) else rows


def estimate_by(
    rows: Rows,
    layout: Layout,
    options: Options,
    weights: Vector | None,
    members: dict[Hashable, Index],
) -> GroupedResult:
    """Estimate each group's mean from arguments that have been checked."""
    n, rng = rows.shape[0], generator(options.rng)
    pooled, fits = None, list[Fit | None]([None] * len(members))
    results, scores, outliers = {}, np.empty(n), np.empty(n, dtype=bool)
    if options.scale_for(layout) == "columns" and options.default_cuts and not options.buckets:
        check_memory(POOLED_BYTES * n * layout.width, "a table whose groups are cleaned together")
        pooled, fits[:] = fit_pooled(rows, list(members.values()), options.share(n), rng)
    each = replace(options, rng=rng)
    for (key, index), fit in zip(members.items(), fits, strict=True):
        with listening(None):
            own_weights = None if weights is None else weights[index]
            results[key] = result = estimate(rows.take(index), layout, each, own_weights, fit)
        scores[index], outliers[index] = result.scores, result.outliers
        report("Averaging groups", len(results) / len(members))

    concerns = {key: concern for key, result in results.items() if (concern := concern_of(result))}
    if concerns:
        where = listing([repr(key) for key in concerns])
        message = f"Look at the groups with these keys: {where}. {next(iter(concerns.values()))}"
        warnings.warn(message, StableMeanWarning, stacklevel=3)
    return GroupedResult(members, scores, outliers, results, pooled)
