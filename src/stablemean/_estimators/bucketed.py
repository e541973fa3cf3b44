"""Median-of-means around any estimate, with the result told in terms of the rows."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stablemean._arrays import Index, Vector, ratio
from stablemean._backends import ArrayRows, Rows
from stablemean._checks import generator
from stablemean._data import Layout
from stablemean._estimators.assemble import describe_group
from stablemean._estimators.options import Options
from stablemean._estimators.result import RobustMeanResult
from stablemean.methods._buckets import bucket_count, bucket_means, bucket_share

Estimate = Callable[[Rows, Layout, Options, Vector | None], RobustMeanResult]


def median_of_means(
    estimate: Estimate, rows: Rows, layout: Layout, options: Options, weights: Vector | None
) -> RobustMeanResult:
    """Estimate from the means of random buckets, and hand each bucket's fate to its rows."""
    n, stated, rng = rows.shape[0], options.contamination or 0, generator(options.rng)
    count = options.buckets
    if count == "auto":
        count = bucket_count(n, stated, options.failure_probability)
    assert isinstance(count, int | np.integer)
    if count > n:
        raise ValueError(f"buckets must be at most the {n:,} rows, got {count:,}.")
    if (share := bucket_share(n, count, stated)) >= 0.5:
        raise ValueError(
            f"{stated * n:,.0f} bad rows could spoil half of {count:,} buckets. "
            f"Pass buckets='auto', or more than {2 * stated * n:,.0f}."
        )
    inner = replace(
        options,
        contamination=None if options.contamination is None else share,
        sigma=options.sigma and options.sigma / (n // count) ** 0.5,
        failure_probability=None,
        buckets=None,
        rng=rng,
    )
    if count == n:
        result = estimate(rows, layout, inner, weights)
        return replace(
            result, notes=(*result.notes, "Each bucket is one row: nothing was bucketed.")
        )

    means, bucket = bucket_means(rows, count, rng, weights)
    masses = np.ones(n) if weights is None else weights
    sizes = np.bincount(bucket, masses).astype(np.float64)
    result = estimate(ArrayRows(means), layout, inner, None if weights is None else sizes)
    totals, notes = rows.scan(result._rule, weights).totals, list(result.notes)
    if group := result.group:
        needed = math.ceil(1000 * group.contamination * count / n) / 1000  # A bad row for each.
        group = replace(group, rows=group.rows[bucket], contamination=needed)
        notes[0] = describe_group(group, layout)
    return replace(
        result,
        plain_mean=layout.wrap(totals.plain_mean()),
        missing=layout.wrap_counts(totals.missing),
        weights=masses * ratio(result.weights, sizes)[bucket],
        outliers=result.outliers[bucket],
        scores=result.scores[bucket],
        dropped_cells=_by_row(result.dropped_cells, bucket),
        group=group,
        notes=(*notes, f"The rows were averaged in {count:,} buckets, which the rounds count."),
        _scores_new_rows=False,
        _map=None,
    )


def _by_row(cells: Index, bucket: Index) -> Index:
    """Turn the (bucket, column) of each dropped cell into the (row, column) of all that it held."""
    dropped = np.zeros((bucket.max() + 1, cells[:, 1].max(initial=-1) + 1), dtype=bool)
    dropped[cells[:, 0], cells[:, 1]] = True
    return np.argwhere(dropped[bucket])
