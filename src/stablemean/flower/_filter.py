"""Judge a round's replies."""

import inspect
from dataclasses import dataclass
from logging import INFO, WARNING

from flwr.app import ArrayRecord, Message, MetricRecord
from flwr.common import log
from flwr.serverapp import strategy as strategies

from stablemean import AggregateResult, InputError, aggregate_updates
from stablemean._checks import check_number
from stablemean._estimators.options import Options
from stablemean.flower._replies import counts_of, decode, node_ids, only

PRIVACY_WRAPPERS = tuple(
    getattr(strategies, name)
    for name in strategies.__all__
    if name.startswith("DifferentialPrivacy")
)
LEAK = (
    "StableMean cannot be combined with Flower's differential-privacy wrappers. Their noise is "
    "sized for a mean that one client moves by 2C/n at most, but one client can decide which "
    "others are excluded, and so move ours much further. Use the wrapper with FedAvg, or add the "
    "noise on the clients."
)
Aggregated = tuple[ArrayRecord | None, MetricRecord | None]


@dataclass(frozen=True)
class ReplyFilter:
    contamination: float
    clip: float | None
    method: str

    def __post_init__(self) -> None:
        Options(contamination=self.contamination, method=self.method)
        if self.clip is not None:
            check_number("clip", self.clip, least=1)

    def run(
        self, messages: list[Message], model: ArrayRecord | None, key: str
    ) -> AggregateResult | None:
        """Judge the replies, and log who was excluded or capped."""
        refuse_privacy_wrappers()
        if not messages:
            return None
        records = [only(message.content.array_records) for message in messages]
        try:
            result = aggregate_updates(
                [record and decode(record) for record in records],
                counts_of(messages, key),
                None if model is None else decode(model),
                contamination=self.contamination,
                clip=self.clip,
                method=self.method,
            )
        except InputError as error:
            if model is not None:
                raise
            log(WARNING, "StableMean: %s", error)
            return None
        for i, reason in result.reasons.items():
            log(INFO, "\t> Excluded node %d: %s", messages[i].metadata.src_node_id, reason)
        if result.capped.any():
            log(INFO, "\t> Capped the weight of nodes %s", node_ids(messages, result.capped))
        return result


def refuse_privacy_wrappers() -> None:
    """A server-side wrapper leaves no mark on what it passes, so look at who is calling."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name.endswith("_train") and isinstance(
            frame.f_locals.get("self"), PRIVACY_WRAPPERS
        ):
            raise InputError(LEAK)
