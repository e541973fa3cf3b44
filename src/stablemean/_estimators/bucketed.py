"""Median-of-means around any estimate, with the result told in terms of the rows."""

import math
from dataclasses import replace

import numpy as np

from stablemean._backends import ArrayRows, CellList
from stablemean._checks import generator
from stablemean._default.rule import Labels, keeping_rows
from stablemean._errors import InputError
from stablemean._estimators.estimate import Estimate, Separate, Task, estimate, proven_variance
from stablemean._linalg import InvalidValues
from stablemean._stats.interval import Sums, Uncertainty
from stablemean.methods._buckets import bucket_count, bucket_means, bucket_share


def median_of_means(task: Task) -> Estimate:
    """Estimate from the means of random buckets, and hand each bucket's fate to its rows."""
    (rows, options, settings, weights, *_), rng = task, generator(task.rng)
    n, stated, count = rows.shape[0], options.contamination or 0, options.buckets
    if count == "auto":
        count = bucket_count(n, stated, options.failure_probability)
    assert isinstance(count, int | np.integer)
    if count > n:
        raise InputError(f"buckets must be at most the {n:,} rows, got {count:,}.")
    if (share := bucket_share(n, count, stated)) >= 0.5:
        raise InputError(
            f"{stated * n:,.0f} bad rows could spoil half of {count:,} buckets. "
            f"Pass buckets='auto', or more than {2 * stated * n:,.0f}."
        )
    options = replace(
        options,
        contamination=None if options.contamination is None else share,
        sigma=options.sigma and options.sigma / (n // count) ** 0.5,
        failure_probability=None,
        buckets=None,
    )
    own = replace(settings, contamination=options.share(count))
    if count == n:
        found = estimate(task._replace(options=options, settings=own))
        return replace(found, buckets=found)

    means, bucket = bucket_means(rows, count, rng, weights, settings.invalid)
    masses = np.ones(n) if weights is None else weights
    sizes = np.bincount(bucket, masses).astype(np.float64)
    own = replace(own, invalid=InvalidValues())
    found = estimate(
        Task(ArrayRows(means), options, own, None if weights is None else sizes, rng=rng)
    )
    if not found.proven:  # The buckets are not kept for a later proof.
        found = replace(found, proven=proven_variance(ArrayRows(means), found))

    everything = replace(found.fit.rule.standardizer, invalid=settings.invalid, cutoffs=None)
    whole = task.scan(replace(keeping_rows(found.fit.rule), standardizer=everything))
    separate, weighing = found.separate, found.weighing
    if separate:
        needed = math.ceil(1000 * separate.contamination * count / n) / 1000  # A bad row for each.
        separate = Separate(separate.rows[bucket], separate.mean_without, needed)
    if weighing:
        weighing = weighing._replace(
            weights=weighing.weights[bucket], scores=weighing.scores[bucket]
        )
    scores = found.labels.all_scores(found.fit.rule.flags_cells)[bucket]
    dropped = np.zeros(means.shape, dtype=bool)
    dropped[found.labels.dropped[:2]] = True
    places, columns = np.nonzero(dropped[bucket])
    cells = CellList(places, columns, means[bucket[places], columns])
    return replace(
        found,
        labels=Labels(scores, found.labels.reasons[bucket], cells, scores[places]),
        sample_weights=1 / sizes[bucket] if weights is None else weights,
        plain=whole.plain._replace(codes=0 * found.plain.codes),
        plain_uncertainty=Uncertainty(
            whole.plain.mean(), Sums(everything.units, task.counted(whole.moments))
        ),
        separate=separate,
        is_complete=bool((whole.plain.present == n).all()),
        doubtful=np.flatnonzero(np.isin(bucket, found.doubtful)),
        weighing=weighing,
        buckets=found,
    )
