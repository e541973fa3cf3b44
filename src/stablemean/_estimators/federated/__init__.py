"""`aggregate_updates`: the mean of federated clients' updates, some of which may be hostile."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stablemean._arrays import Index, Mask, Vector
from stablemean._backends.array import precision
from stablemean._backends.layers import LayerRows
from stablemean._checks import Seed, check_number
from stablemean._data import listing
from stablemean._data.frames import as_frame
from stablemean._data.updates import Form, Update, as_counts, sort_out
from stablemean._default.rule import INVALID_SCORE
from stablemean._errors import InputError
from stablemean._estimators.federated import passes
from stablemean._estimators.federated.judging import Judgement, count_cap, judge
from stablemean._estimators.options import Options
from stablemean._estimators.running import running
from stablemean.methods._problem import Method

logger = logging.getLogger("stablemean")

CLIP = 1.5  # Times the median length. Chosen by the federated benchmark.
CONTAMINATION = 0.3  # So that one client in three or four can go.


@dataclass(frozen=True, eq=False, repr=False)
class AggregateResult:
    """The clients' mean, and what became of each.

    Attributes
    ----------
    mean
        Has the layers that most clients sent, in the structure, floating types and devices of
        `reference` if it has just those.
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
    capped : numpy.ndarray
        Whether each client's count was believed only in part.
    notes : tuple[str, ...]
        Anything that needs a decision, such as a separate group that exceeds the budget.
    """

    mean: Any
    weights: Vector
    scores: Vector
    outliers: Mask
    reasons: dict[int, str]
    clipped: Mask
    capped: Mask
    notes: tuple[str, ...]
    _factors: Vector  # By which each update was shortened.
    _averaged: list[Hashable]  # The keys of the layers that are means, and not medians.
    _non_negative: list[Hashable]

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """Return each `client`'s `weight`, `score`, `clipped`, `capped` and `reason`."""
        clients = range(len(self.weights))
        columns = {"client": list(clients), "weight": self.weights, "score": self.scores}
        columns |= {
            "clipped": self.clipped,
            "capped": self.capped,
            "reason": [self.reasons.get(i) for i in clients],
        }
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
    that is not finite, or if it stands apart. Integer counters and infinite buffers play no part in
    that, and get the kept clients' median. A layer that is non-negative in the model and in most
    clients stays so.

    Parameters
    ----------
    updates : list
        For each client, a list or dict of NumPy or PyTorch arrays.
    counts : array_like, optional
        Each client's number of examples, by which it is weighted. No count is believed beyond
        twice the median, nor so far that a share `contamination` of the clients holds half of the
        weight. If all are 0, or all but that share, the weights are equal.
    reference
        The global model that the clients started from. Clients are then judged by their
        difference from it, and if none is usable, the mean is this model.
    clip : float, optional
        With `reference`, differences longer than this many times the median length are
        shortened to that, and judged again. None turns this off.
    contamination : float
        The largest share of the clients that may be hostile.
    method, sigma, prefilter, failure_probability, buckets, rng
        As for `robust_mean`. A named method or `sigma` replaces the filter on directions.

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
    form, usable, reasons = sort_out(updates, reference)
    claimed = as_counts(counts, n)
    for i in np.flatnonzero(np.isnan(claimed)).tolist():
        reasons.setdefault(i, "its count of examples is missing, negative or not finite")
    clients = np.array([i for i in usable if i not in reasons], dtype=np.intp)
    weights, scores, factors = np.zeros(n), np.full(n, INVALID_SCORE), np.ones(n)
    scores[clients], capped, notes = 0, np.zeros(n, dtype=bool), list[str]()
    claimed[clients] = _credible(claimed[clients], contamination)
    clients = clients[claimed[clients] > 0]  # One without examples has nothing to be judged on.

    if len(clients):
        with running(progress=False):
            sent = [usable[i] for i in clients]
            layers, found = _average(form, sent, claimed[clients], checked, clip)
        weights[clients], scores[clients], factors[clients], notes = found
        for note in notes:
            logger.warning("Among the clients' updates: %s", note)
        reasons |= dict.fromkeys(clients[found.scores > 1].tolist(), "its update stands apart")
        cap = count_cap(claimed[clients], checked.share(len(clients)))
        capped[clients] = (claimed[clients] > cap) & (found.scores <= 1)
        notes += [_note_on_counts(np.flatnonzero(capped), cap)] if capped.any() else []
    elif reference is not None:
        model = Update.of(reference)
        layers = {key: own[:].copy() for key, own in model.layers.items()}
        form = Form.of([], n, model)
    else:
        faults = listing([f"client {i}: {reason}" for i, reason in reasons.items()])
        raise InputError(f"No update is usable: {faults}.")
    outliers = scores > 1
    clipped, kinds = (factors < 1) & ~outliers, (form.averaged, form.non_negative)
    mean = form.rebuilt(layers)
    return AggregateResult(
        mean, weights, scores, outliers, reasons, clipped, capped, tuple(notes), factors, *kinds
    )


def _credible(counts: Vector, contamination: float) -> Vector:
    """Return equal counts if so few clients claim any examples that all of those could be lying."""
    if len(counts) and np.mean(counts > 0) <= contamination:
        logger.warning("Too few clients reported any examples, so all have equal weights.")
        return np.ones(len(counts))
    return counts


def _note_on_counts(clients: Index, cap: float) -> str:
    return (
        f"No count is believed beyond {cap:,.0f}, so that a claim buys little. That caps the "
        f"weight of these clients: {listing(list(map(str, clients)))}."
    )


def _average(
    form: Form, sent: list[Update], counts: Vector, options: Options, clip: float | None
) -> tuple[dict[Hashable, NDArray[Any]], Judgement]:
    """Judge updates that all have this form, and return the flat layers of their mean."""
    keys, model = form.averaged, form.reference
    rows = LayerRows(
        [[own.layers[key] for key in keys] for own in sent],
        precision(np.result_type(np.float16, *{form.dtypes[key] for key in keys})),
        [model.layers[key] for key in keys] if model else None,
    )
    layers: dict[Hashable, NDArray[Any]]
    if not any(layer.size for layer in rows.clients[0]):
        layers = {key: np.empty(0) for key in keys}
        found = judge(np.zeros((len(sent), 1)), 1, counts, options, None)
    else:
        found = judge(
            passes.as_points(rows), rows.shape[1], counts, options, clip if model else None
        )
        layers = dict(
            zip(keys, passes.weighted_mean(rows, found.weights * found.factors), strict=True)
        )
    for key in form.non_negative:
        own = [update.layers[key] for update in sent]
        passes.keep_non_negative(layers[key], own, found.weights * found.factors)
    kept = [update for update, score in zip(sent, found.scores, strict=True) if score <= 1]
    for key in form.template.layers.keys() - layers.keys():
        layers[key] = passes.median([update.layers[key] for update in kept or sent])
    return layers, found
