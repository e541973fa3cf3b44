"""`aggregate_updates`: the mean of federated clients' updates, some of which may be hostile."""

import logging
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stablemean._arrays import Mask, Vector, middle, ratio
from stablemean._checks import check_number
from stablemean._estimate.mean import concern_of, estimate
from stablemean._estimate.options import Options
from stablemean._estimate.running import running
from stablemean._inputs import Layout, listing
from stablemean._inputs.updates import Update
from stablemean._rows import Frame
from stablemean._rows.array import precision
from stablemean._rows.layers import LayerRows
from stablemean._rows.rule import IMPOSSIBLE_SCORE

logger = logging.getLogger("stablemean")

COUNT_CAP = 4  # Times the median count. Honest clients differ by about this much; liars by any.
CLIP = 1.5  # Times the median length. Chosen by the federated benchmark.
CONTAMINATION = 0.3  # So that one client in three or four can go.


@dataclass(frozen=True, eq=False, repr=False)
class AggregateResult:
    """The clients' mean, and what became of each.

    Attributes:
        mean: Has the structure, types and devices of `reference`, or of a usual client's update.
        weights: One per client, summing to 1 unless every client was excluded.
        scores: One per client, higher is worse. Above 1 exactly for the excluded.
        outliers: Whether each client was excluded.
        reasons: Why, by the client's position.
        clipped: Whether each client's update was shortened before it was averaged.
    """

    mean: Any
    weights: Vector
    scores: Vector
    outliers: Mask
    reasons: dict[int, str]
    clipped: Mask

    def __repr__(self) -> str:
        n, excluded = len(self.weights), len(self.reasons)
        head = f"Mean of {n} updates: {excluded} excluded, {self.clipped.sum()} clipped"
        return "\n".join(
            [head, *(f"  client {i}: {why}" for i, why in sorted(self.reasons.items()))]
        )


def aggregate_updates(
    updates: Sequence[Any],
    counts: ArrayLike | None = None,
    reference: Any = None,
    *,
    clip: float | None = CLIP,
    contamination: float = CONTAMINATION,
    **options: Any,
) -> AggregateResult:
    """Average federated clients' models or updates, judging all their layers together.

    A client is excluded if its layers differ from the others' in keys or shapes, if it has a value
    that is not finite, or if it stands apart. Integer layers, such as counters, play no part in
    that, and get the kept clients' median.

    Args:
        updates: For each client, a list or dict of NumPy or PyTorch arrays.
        counts: Each client's number of examples, by which it is weighted. No count is believed
            beyond four times the median. If all are 0, the weights are equal.
        reference: The global model that the clients started from. Clients are then judged by their
            difference from it, and if none is usable, the mean is this model.
        clip: With `reference`, differences longer than this many times the median length are
            shortened to that, and judged again. None turns this off.
        contamination: The largest share of the clients that may be hostile.
        **options: Other keywords of `robust_mean`, such as `method`.
    """
    checked = Options(contamination=contamination, scale="shared", **options)
    if clip is not None:
        check_number("clip", clip, least=1)
    if isinstance(updates, dict | str) or not len(updates):
        raise ValueError(
            "updates must be a non-empty list, with one list or dict of arrays per client."
        )
    n = len(updates)
    template, usable, reasons = _usable(updates, reference)
    claimed = _claimed(counts, n)
    for i in np.flatnonzero(~(np.isfinite(claimed) & (claimed >= 0))).tolist():
        reasons.setdefault(i, "its count of examples is missing, negative or not finite")
    clients = np.array([i for i in usable if i not in reasons], dtype=np.intp)

    weights, scores, clipped = np.zeros(n), np.full(n, IMPOSSIBLE_SCORE), np.zeros(n, dtype=bool)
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
                rows, claimed[clients], checked, None if reference is None else clip
            )
        reasons |= dict.fromkeys(clients[scores[clients] > 1].tolist(), "its update stands apart")
        if weights.any():
            layers = _layers(template, keys, np.split(mean, rows.ends[:-1]), reference is not None)
            layers |= _counters(template, [usable[i] for i in np.flatnonzero(weights).tolist()])
    if reference is None and not weights.any():
        raise ValueError(
            f"No update is usable: {listing([f'client {i}: {r}' for i, r in reasons.items()])}."
        )
    return AggregateResult(template.rebuilt(layers), weights, scores, scores > 1, reasons, clipped)


def believed(counts: Vector) -> Vector:
    """Cap the counts, so that no client gains without bound by lying about its own."""
    if not counts.any():
        logger.warning("No client reported any examples, so all have equal weights.")
        return np.ones(len(counts))
    lower_median = -middle(-counts)
    capped = np.minimum(counts / (lower_median or counts[counts > 0].min()), COUNT_CAP)
    return capped if lower_median else np.maximum(capped, 1)  # Most said 0, which says nothing.


def _usable(
    updates: Sequence[Any], reference: Any
) -> tuple[Update, dict[int, Update], dict[int, str]]:
    """Return the update that sets the structure, those that have it, and the others' faults."""
    read, reasons = {}, {}
    for i, update in enumerate(updates):
        try:
            read[i] = Update.of(update)
        except ValueError as error:
            reasons[i] = str(error)
    if reference is not None:
        try:
            template = Update.of(reference)
        except ValueError as error:
            raise ValueError(f"reference is not a model: {error}.") from None
        if fault := template.fault(template):
            raise ValueError(f"reference is not a model: {fault}.")
    elif read:
        forms = {
            i: (u.signature, frozenset(v.dtype for v in u.layers.values())) for i, u in read.items()
        }
        shapes, types = Counter(form[0] for form in forms.values()), Counter(forms.values())
        template = read[max(read, key=lambda i: (shapes[forms[i][0]], types[forms[i]]))]
    else:
        raise ValueError(f"No update is usable. For the first, {reasons[0]}.")
    reasons |= {i: fault for i, update in read.items() if (fault := update.fault(template))}
    return template, {i: update for i, update in read.items() if i not in reasons}, reasons


def _claimed(counts: ArrayLike | None, n: int) -> Vector:
    claimed = np.ones(n) if counts is None else np.asarray(counts, dtype=np.float64)
    if claimed.shape != (n,):
        raise ValueError(
            f"counts needs one number for each of the {n} clients, got shape {claimed.shape}."
        )
    return claimed


def _average(
    rows: LayerRows, counts: Vector, options: Options, clip: float | None
) -> tuple[Vector, Vector, Vector, Mask]:
    """Filter the updates as they are, then clip the rest and filter again.

    Clipping bounds what any one client can do, but alone it would hide those that lie far out.
    """
    n, d = rows.shape
    layout, masses = Layout("numpy", d), believed(counts)
    result = estimate(rows, layout, options, masses)
    weights, scores, factors = result.weights, result.scores, np.ones(n)
    kept = np.flatnonzero(~result.outliers)
    if clip is not None:
        lengths = np.sqrt(rows.squared_norms(Frame(np.zeros(d, dtype=rows.dtype))))
        longest = clip * -middle(-lengths)
        factors[kept] = np.where(lengths > longest, ratio(longest, lengths), 1)[kept]
    if len(kept) and ((factors < 1).any() or not weights.any()):
        spare = max(options.share(n) * n - (n - len(kept)), 0) / len(kept)
        rest = replace(rows, factors=factors).take(kept)
        result = estimate(
            rest, layout, replace(options, contamination=spare), believed(counts[kept])
        )
        weights[kept], scores[kept] = result.weights, result.scores
    if concern := concern_of(result):
        logger.warning("Among the clients' updates: %s", concern)
    return result.mean, weights, scores, (factors < 1) & (scores <= 1)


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
