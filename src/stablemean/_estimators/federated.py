"""`aggregate_updates`: the mean of federated clients' updates, some of which may be hostile."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stablemean._arrays import HUGE, Mask, Vector, middle, ratio
from stablemean._backends.array import precision
from stablemean._backends.layers import LayerRows
from stablemean._checks import Seed, check_number
from stablemean._data import Layout, listing
from stablemean._data.frames import as_frame
from stablemean._data.updates import Update, as_counts, sort_out
from stablemean._default.rule import INVALID_SCORE
from stablemean._errors import InputError
from stablemean._estimators.estimate import Task, estimate
from stablemean._estimators.mean import concern_of
from stablemean._estimators.options import Options
from stablemean._estimators.result import RobustMeanResult
from stablemean._estimators.running import running
from stablemean._linalg import StandardRows
from stablemean.methods._problem import Method

logger = logging.getLogger("stablemean")

COUNT_CAP = 4  # Times the median count. Honest clients differ by about this much; liars by any.
MOST_EFFORT = 10  # More examples mean more steps, each of which may add this little to the length.
CLIP = 1.5  # Times the median length. Chosen by the federated benchmark.
CONTAMINATION = 0.3  # So that one client in three or four can go.


@dataclass(frozen=True, eq=False, repr=False)
class AggregateResult:
    """The clients' mean, and what became of each.

    Attributes
    ----------
    mean
        Has the structure, types and devices of `reference`, or of a usual client's update.
    weights : numpy.ndarray
        One per client, summing to 1 unless every client was excluded.
    scores : numpy.ndarray
        One per client, higher is worse. Above 1 exactly for the excluded.
    outliers : numpy.ndarray
        Whether each client was excluded.
    reasons : dict[int, str]
        Why, by the client's position.
    clipped : numpy.ndarray
        Whether each client's update was shortened before it was averaged.
    notes : tuple[str, ...]
        Anything that needs a decision, such as a separate group that exceeds the budget.
    """

    mean: Any
    weights: Vector
    scores: Vector
    outliers: Mask
    reasons: dict[int, str]
    clipped: Mask
    notes: tuple[str, ...]

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """Return a table with each `client`'s `weight`, `score`, `clipped` and `reason`."""
        clients = range(len(self.weights))
        columns = {"client": list(clients), "weight": self.weights, "score": self.scores}
        columns |= {"clipped": self.clipped, "reason": [self.reasons.get(i) for i in clients]}
        return as_frame(columns, backend)

    def __repr__(self) -> str:
        n, excluded = len(self.weights), len(self.reasons)
        head = f"Mean of {n} updates: {excluded} excluded, {self.clipped.sum()} clipped"
        return "\n".join(
            [
                head,
                *(f"  client {i}: {why}" for i, why in sorted(self.reasons.items())),
                *self.notes,
            ]
        )


def aggregate_updates(
    updates: Sequence[Any],
    counts: ArrayLike | None = None,
    reference: Any = None,
    *,
    clip: float | None = CLIP,
    contamination: float = CONTAMINATION,
    method: str | Method = "auto",
    sigma: float | None = None,
    prefilter: bool | None = None,
    failure_probability: float | None = None,
    buckets: int | Literal["auto"] | None = None,
    rng: Seed = None,
) -> AggregateResult:
    """Average federated clients' models or updates, judging all their layers together.

    A client is excluded if its layers differ from the others' in keys or shapes, if it has a value
    that is not finite, or if it stands apart. Integer layers, such as counters, play no part in
    that, and get the kept clients' median.

    Parameters
    ----------
    updates : list
        For each client, a list or dict of NumPy or PyTorch arrays.
    counts : array_like, optional
        Each client's number of examples, by which it is weighted. No count is believed beyond
        four times the median. If all are 0, or all but a share `contamination`, the weights are
        equal.
    reference
        The global model that the clients started from. Clients are then judged by their
        difference from it, and if none is usable, the mean is this model.
    clip : float, optional
        With `reference`, differences longer than this many times the median length are
        shortened to that, and judged again. None turns this off.
    contamination : float
        The largest share of the clients that may be hostile.
    method, sigma, prefilter, failure_probability, buckets, rng
        As for `robust_mean`.

    Returns
    -------
    AggregateResult

    Examples
    --------
    >>> import numpy as np
    >>> from stablemean import aggregate_updates
    >>> updates = [[layer] for layer in np.random.default_rng(0).normal(size=(10, 50))]
    >>> updates[3] = [100 * updates[3][0]]
    >>> aggregate_updates(updates).outliers.nonzero()[0].tolist()
    [3]
    """
    checked = Options.among(locals())
    if clip is not None:
        check_number("clip", clip, least=1)
    if isinstance(updates, dict | str) or not len(updates):
        raise InputError(
            "updates must be a non-empty list, with one list or dict of arrays per client."
        )
    n = len(updates)
    template, usable, reasons = sort_out(updates, reference)
    claimed = as_counts(counts, n)
    for i in np.flatnonzero(np.isnan(claimed)).tolist():
        reasons.setdefault(i, "its count of examples is missing, negative or not finite")
    clients = np.array([i for i in usable if i not in reasons], dtype=np.intp)
    weights, scores, clipped = np.zeros(n), np.full(n, INVALID_SCORE), np.zeros(n, dtype=bool)
    scores[clients], notes = 0, list[str]()
    claimed[clients] = credible(claimed[clients], contamination)
    clients = clients[claimed[clients] > 0]  # One without examples has nothing to be judged on.

    layers = dict(template.layers)
    if len(clients):
        keys = [key for key, layer in layers.items() if layer.dtype.kind == "f"]
        rows = LayerRows(
            [[usable[i].layers[key].ravel() for key in keys] for i in clients],
            precision(np.result_type(*{layers[key].dtype for key in keys})),
            None if reference is None else [layers[key].ravel() for key in keys],
        )
        with running(progress=False):
            mean, weights[clients], scores[clients], clipped[clients] = _average(
                rows, claimed[clients], checked, None if reference is None else clip, notes
            )
        reasons |= dict.fromkeys(clients[scores[clients] > 1].tolist(), "its update stands apart")
        if weights.any():
            layers = _layers(template, keys, np.split(mean, rows.ends[:-1]), reference is not None)
            layers |= _counters(template, [usable[i] for i in np.flatnonzero(weights).tolist()])
    if reference is None and not weights.any():
        raise InputError(
            f"No update is usable: {listing([f'client {i}: {r}' for i, r in reasons.items()])}."
        )
    return AggregateResult(
        template.rebuilt(layers), weights, scores, scores > 1, reasons, clipped, tuple(notes)
    )


def credible(counts: Vector, contamination: float) -> Vector:
    """Return equal counts if so few clients claim any examples that all of those could be lying."""
    if len(counts) and np.mean(counts > 0) <= contamination:
        logger.warning("Too few clients reported any examples, so all have equal weights.")
        return np.ones(len(counts))
    return counts


def capped(counts: Vector) -> Vector:
    """Cap the counts, so that no client gains without bound by lying about its own."""
    return np.minimum(ratio(counts, _lower_median(counts[counts > 0])), COUNT_CAP)


def _lower_median(values: Vector) -> Vector:
    return -middle(-values)


def _average(
    rows: LayerRows, counts: Vector, options: Options, clip: float | None, notes: list[str]
) -> tuple[Vector, Vector, Vector, Mask]:
    """Filter the updates, then clip the rest and filter again.

    Clipping bounds what any one client can do, but done first it would hide those that lie far
    out. Only an update whose count explains its length is shortened before it is judged.
    """
    n, d = rows.shape
    layout, early, late = Layout("numpy", d, scale="shared"), np.ones(n), np.ones(n)

    def average(rows: LayerRows, options: Options, counts: Vector) -> RobustMeanResult:
        settings = replace(options.settings(layout, len(counts)), finds_codes=False)
        return RobustMeanResult(estimate(Task(rows, options, settings, counts)), layout)

    if clip is not None:
        lengths = np.sqrt(StandardRows(rows, None).squared_norms(), dtype=float).clip(max=HUGE)
        usual, effort = _lower_median(lengths), ratio(counts, _lower_median(counts))
        long, excess = lengths > clip * usual, ratio(lengths, usual)
        explained = long & (excess / clip <= effort) & (effort <= MOST_EFFORT * excess)
        early = np.where(explained, ratio(usual, lengths), 1)
        late = np.where(long & ~explained, ratio(clip * usual, lengths) * (lengths < HUGE), early)

    first = replace(rows, factors=early) if (early < 1).any() else rows
    result = average(first, options, capped(counts))
    weights, scores, kept = result.weights, result.scores, np.flatnonzero(~result.outliers)
    if (late < early)[kept].any():
        spare = max(options.share(n) * n - (n - len(kept)), 0) / len(kept)
        rest, rest_options = (
            replace(rows, factors=late).take(kept),
            replace(options, contamination=spare),
        )
        result = average(rest, rest_options, capped(counts)[kept])
        weights[kept], scores[kept] = result.weights, result.scores
    if concern := concern_of(result._estimate, layout):
        logger.warning("Among the clients' updates: %s", concern)
        notes.append(concern)
    return result.mean, weights, scores, (late < 1) & (scores <= 1)


def _layers(
    template: Update, keys: list[Hashable], means: list[Vector], relative: bool
) -> dict[Hashable, NDArray[Any]]:
    pairs = zip(keys, means, strict=True)
    return {key: mean + template.layers[key].ravel() if relative else mean for key, mean in pairs}


def _counters(template: Update, kept: list[Update]) -> dict[Hashable, NDArray[Any]]:
    """Return the median of each integer layer, which is exact and which no minority can move."""
    return {
        key: np.sort([update.layers[key].astype(layer.dtype) for update in kept], axis=0)[
            [len(kept) // 2]
        ]
        for key, layer in template.layers.items()
        if layer.dtype.kind != "f"
    }
