"""A Flower strategy that replaces FedAvg. It needs the extra `flower`."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from logging import INFO, WARNING
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stablemean._extras import require

require("flwr", "flower")

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg

from stablemean._arrays import Vector
from stablemean._data.updates import as_counts
from stablemean._estimators.federated import (
    CLIP,
    CONTAMINATION,
    aggregate_updates,
    capped,
    credible,
)
from stablemean._estimators.options import Options

__all__ = ["StableMean"]

HEADER_BYTES = 2**14  # NumPy refuses a longer header.


class StableMean(FedAvg):
    """FedAvg that excludes hostile and broken clients, by `stablemean.aggregate_updates`.

    Each training round's metrics gain "excluded-clients", their number, and "excluded-node-ids".
    A round with no usable reply leaves the model as it was.

    Parameters
    ----------
    *args
        As for FedAvg.
    contamination : float
        The largest share of a round's clients that may be hostile.
    clip : float, optional
        Updates longer than this many times the median length are shortened to that.
    method : str
        As for `robust_mean`.
    **kwargs
        As for FedAvg.
    """

    def __init__(
        self,
        *args: Any,
        contamination: float = CONTAMINATION,
        clip: float | None = CLIP,
        method: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        Options(contamination=contamination, method=method)  # Fail now, not after the first round.
        self.contamination, self.clip, self.method = contamination, clip, method
        self._model: ArrayRecord | None = None

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Remember the global model, by which the replies are judged."""
        self._model = arrays
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Average the models of the clients that are not excluded, and their metrics."""
        # FedAvg's validation would let one malformed reply abort the whole run.
        messages, _ = self._check_and_log_replies(list(replies), is_train=True, validate=False)
        if not messages:
            return self._model, None
        contents = [message.content for message in messages]
        models = [_only(content.array_records) for content in contents]
        reference = None if self._model is None else _decode(self._model)
        try:
            result = aggregate_updates(
                [model and _decode(model) for model in models],
                self._counts(contents),
                reference,
                contamination=self.contamination,
                clip=self.clip,
                method=self.method,
            )
        except ValueError as error:
            if reference is not None:
                raise
            log(WARNING, "StableMean: %s", error)
            return None, None

        nodes = [messages[i].metadata.src_node_id for i in result.reasons]
        for node, reason in zip(nodes, result.reasons.values(), strict=True):
            log(INFO, "\t> Excluded node %d: %s", node, reason)
        kept = [content for content, out in zip(contents, result.outliers, strict=True) if not out]
        metrics = self._average_metrics(kept, self.train_metrics_aggr_fn) or MetricRecord()
        metrics["excluded-clients"], metrics["excluded-node-ids"] = len(nodes), sorted(nodes)
        return ArrayRecord({key: Array(layer) for key, layer in result.mean.items()}), metrics

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """Average the metrics as FedAvg does, but survive malformed replies and zero counts."""
        messages, _ = self._check_and_log_replies(list(replies), is_train=False, validate=False)
        return self._average_metrics([m.content for m in messages], self.evaluate_metrics_aggr_fn)

    def _counts(self, contents: Sequence[RecordDict]) -> Vector:
        """Return each reply's count or NaN; or equal counts, if all are 0 or absent."""
        claims = [(_only(c.metric_records) or {}).get(self.weighted_by_key) for c in contents]
        counts = as_counts(claims, len(claims))
        if len(counts) and not (counts > 0).any():
            log(
                WARNING,
                "No client reported any %r, so all have equal weights.",
                self.weighted_by_key,
            )
            return np.ones(len(counts))
        return counts

    def _average_metrics(
        self,
        contents: Sequence[RecordDict],
        average: Callable[[list[RecordDict], str], MetricRecord],
    ) -> MetricRecord | None:
        """Average the finite metrics of the usual form, by counts that are capped."""
        usable = [
            (content, record, count)
            for content, count in zip(contents, self._counts(contents), strict=True)
            if (record := _only(content.metric_records)) and not np.isnan(count)
            if all(np.isfinite(np.asarray(value, dtype=float)).all() for value in record.values())
        ]
        forms = [frozenset((k, np.shape(v)) for k, v in record.items()) for _, record, _ in usable]
        if not forms:
            return None
        usual = Counter(forms).most_common(1)[0][0]
        usable = [reply for reply, form in zip(usable, forms, strict=True) if form == usual]
        weights = capped(credible(np.array([count for _, _, count in usable]), self.contamination))
        records = []
        for (content, record, _), weight in zip(usable, weights.tolist(), strict=True):
            reweighted = MetricRecord({**record, self.weighted_by_key: weight})
            records.append(RecordDict({**content, next(iter(content.metric_records)): reweighted}))
        return average(records, self.weighted_by_key)


def _only(records: Any) -> Any:
    return next(iter(records.values())) if len(records) == 1 else None


def _decode(record: ArrayRecord) -> dict[str, NDArray[Any] | None]:
    return {key: _view(array) for key, array in record.items()}


def _view(array: Array) -> NDArray[Any] | None:
    """View a layer's bytes, which `Array.numpy()` would copy. Return None if they are no array."""
    npy, head = np.lib.format, io.BytesIO(array.data[:HEADER_BYTES])
    try:
        read = (
            npy.read_array_header_1_0
            if npy.read_magic(head) == (1, 0)
            else npy.read_array_header_2_0
        )
        shape, fortran, dtype = read(head)
        flat = np.frombuffer(array.data, dtype, offset=head.tell())
        return flat.reshape(shape, order="F" if fortran else "C")
    except Exception:  # The bytes are a stranger's, and NumPy's parser fails in many ways.
        return None
