"""Filter the replies for another strategy."""

import copy
from collections.abc import Iterable
from logging import INFO

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Strategy

from stablemean import AggregateResult
from stablemean.flower._filter import (
    Aggregated,
    ReplyFilter,
    refuse_privacy_wrappers,
)
from stablemean.flower._metrics import average_metrics, train_metrics, usual_records
from stablemean.flower._replies import answered, counts_of, decode, only, view


class Around(Strategy):
    """Another strategy, which sees only the replies that the filter keeps."""

    def __init__(self, strategy: Strategy, own: ReplyFilter) -> None:
        self.strategy, self._filter = strategy, own
        self._key = getattr(strategy, "weighted_by_key", "num-examples")
        self._model: ArrayRecord | None = None

    def summary(self) -> None:
        log(INFO, "\t├──> %s, filtered by StableMean", type(self.strategy).__name__)
        self.strategy.summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        refuse_privacy_wrappers()
        self._model = arrays
        return self.strategy.configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregated:
        messages, inner = answered(replies), self.strategy
        if not (result := self._filter.run(messages, self._model, self._key)):
            return self._model, None
        if not (kept := self._as_judged(messages, result)):
            return self._model, train_metrics(messages, result, self._key, None)
        if not isinstance(inner, FedAvg):
            arrays, metrics = inner.aggregate_train(server_round, kept)
            return arrays, MetricRecord(
                {**(metrics or {}), **train_metrics(messages, result, self._key, None)}
            )

        # The user's function must see the real counts, and only those.
        average = inner.train_metrics_aggr_fn
        metrics = train_metrics(messages, result, self._key, average)
        inner.train_metrics_aggr_fn = lambda *_: metrics
        try:
            arrays, _ = inner.aggregate_train(server_round, kept)
        finally:
            inner.train_metrics_aggr_fn = average
        for key in result.mean if arrays else ():
            assert arrays is not None
            if key not in result._averaged:  # An optimiser's step would turn infinity into NaN.
                arrays[key] = Array(result.mean[key])
            elif key in result._non_negative and ((layer := arrays[key].numpy()) < 0).any():
                arrays[key] = Array(np.where(layer < 0, result.mean[key], layer))
        return arrays, metrics

    def _as_judged(self, messages: list[Message], result: AggregateResult) -> list[Message]:
        """Return the kept replies, alike in form, and such that their weighted mean is ours."""
        model, kept = decode(self._model or ArrayRecord()), []
        chosen = np.flatnonzero(result.weights).tolist()
        total = float(counts_of(messages, self._key)[chosen].sum()) or 1.0
        records = [only(messages[i].content.metric_records) or {} for i in chosen]
        usual = records[usual_records(records)[0]] if chosen else {}
        for i, record in zip(chosen, records, strict=True):
            sent, factor = only(messages[i].content.array_records), float(result._factors[i])
            arrays = {}
            for key, mean in result.mean.items():
                layer = given = view(sent[key])
                if key not in result._averaged:
                    layer = mean
                elif factor < 1:
                    layer = factor * layer + (1 - factor) * model[key]
                if key in result._non_negative and (layer < 0).any():
                    layer = np.maximum(layer, 0)
                arrays[key] = sent[key] if layer is given else Array(np.asarray(layer))
            own = {name: record.get(name, value) for name, value in usual.items()}
            metrics = MetricRecord(own | {self._key: total * float(result.weights[i])})
            kept.append(copy.copy(messages[i]))
            kept[-1].content = RecordDict({"arrays": ArrayRecord(arrays), "metrics": metrics})
        return kept

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self.strategy.configure_evaluate(server_round, arrays, config, grid)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        inner = self.strategy
        if (
            isinstance(inner, FedAvg)
            and type(inner).aggregate_evaluate is FedAvg.aggregate_evaluate
        ):
            return average_metrics(answered(replies), self._key, inner.evaluate_metrics_aggr_fn)
        return inner.aggregate_evaluate(server_round, replies)
