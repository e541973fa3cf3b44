"""Flower strategies that exclude hostile and broken clients. They need the extra `flower`."""

from collections.abc import Iterable
from typing import Any

from stablemean._extras import require

require("flwr", "flower")

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, FedXgbBagging, FedXgbCyclic, Strategy

from stablemean import InputError
from stablemean._estimators.federated import CLIP, CONTAMINATION
from stablemean.flower._around import Around
from stablemean.flower._filter import (
    LEAK,
    PRIVACY_WRAPPERS,
    Aggregated,
    ReplyFilter,
    refuse_privacy_wrappers,
)
from stablemean.flower._metrics import average_metrics, train_metrics
from stablemean.flower._replies import answered

__all__ = ["StableMean"]


class StableMean(FedAvg):
    """FedAvg that excludes hostile and broken clients, by `stablemean.aggregate_updates`.

    Each training round's metrics gain "excluded-clients", their number, "excluded-node-ids" and
    "capped-node-ids". A round with no usable reply leaves the model as it was. It refuses to run
    within a differential-privacy wrapper.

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
        ReplyFilter(contamination, clip, method)  # Fail now, not after the first round.
        self.contamination, self.clip, self.method = contamination, clip, method
        self._model: ArrayRecord | None = None

    def __init_subclass__(cls) -> None:
        for other in cls.__mro__[cls.__mro__.index(StableMean) + 1 : cls.__mro__.index(FedAvg)]:
            if "aggregate_train" in vars(other):
                name = other.__name__
                raise TypeError(
                    f"This would skip {name}'s step. Use StableMean.around({name}(...))."
                )

    @staticmethod
    def around(
        strategy: Strategy,
        *,
        contamination: float = CONTAMINATION,
        clip: float | None = CLIP,
        method: str = "auto",
    ) -> Strategy:
        """Filter the replies for another strategy, such as FedAdam, which then aggregates them.

        It gets the kept clients' replies, clipped, and with our weights in place of their counts.

        Parameters
        ----------
        strategy : Strategy
            It configures the rounds as it would alone.
        contamination, clip, method
            As for `StableMean`.

        Returns
        -------
        Strategy
        """
        inner: Any = strategy
        if not isinstance(strategy, Strategy):
            raise TypeError(f"around needs a strategy, such as FedAdam(), got {strategy!r}.")
        while inner is not None:
            if isinstance(inner, PRIVACY_WRAPPERS):
                raise InputError(LEAK)
            if isinstance(inner, FedXgbBagging | FedXgbCyclic):
                raise InputError(
                    f"{type(inner).__name__} sends trees, which have no mean to judge by."
                )
            inner = getattr(inner, "strategy", None)
        return Around(strategy, ReplyFilter(contamination, clip, method))

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Remember the global model, by which the replies are judged."""
        refuse_privacy_wrappers()
        self._model = arrays
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregated:
        """Average the models of the clients that are not excluded, and their metrics."""
        messages, own = answered(replies), ReplyFilter(self.contamination, self.clip, self.method)
        if not (result := own.run(messages, self._model, self.weighted_by_key)):
            return self._model, None
        metrics = train_metrics(messages, result, self.weighted_by_key, self.train_metrics_aggr_fn)
        return ArrayRecord({key: Array(layer) for key, layer in result.mean.items()}), metrics

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """Average the metrics as FedAvg does, but survive malformed replies and zero counts."""
        return average_metrics(
            answered(replies), self.weighted_by_key, self.evaluate_metrics_aggr_fn
        )
