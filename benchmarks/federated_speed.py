"""The time and memory of one round, beside Flower's own strategies.

python benchmarks/federated_speed.py
"""

import logging

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg, FedMedian
from timing import milliseconds, peak_bytes, print_table, seconds

from stablemean.flower import StableMean


def reply(node: int, arrays: dict) -> Message:
    metrics = MetricRecord({"num-examples": 100})
    content = RecordDict({"arrays": ArrayRecord(arrays), "metrics": metrics})
    return Message(content, metadata=Metadata(1, str(node), node, 0, "", "", 0, 3600, "train"))


def one_round(clients: int, size: int, layers: int) -> dict[str, object]:
    rng = np.random.default_rng(0)
    model = np.split(rng.standard_normal(size, dtype=np.float32), layers)
    shifts = np.float32(0.02) * (np.arange(clients) < clients // 5)
    sent = [
        ArrayRecord([w + shift + 0.01 * rng.standard_normal(len(w), dtype="f4") for w in model])
        for shift in shifts
    ]

    def aggregating(strategy: FedAvg):
        # With no share of nodes to train, a strategy needs no grid.
        strategy.configure_train(1, ArrayRecord(model), ConfigRecord(), None)
        # FedMedian empties the records that it is given, so each call gets its own.
        return lambda: strategy.aggregate_train(
            1, [reply(i, dict(own)) for i, own in enumerate(sent)]
        )

    ours, median, mean = (
        aggregating(own(fraction_train=0.0)) for own in (StableMean, FedMedian, FedAvg)
    )
    time = seconds(ours)
    return {
        "Clients x values (layers)": f"{clients:,} x {size:,} ({layers})",
        "Time": milliseconds(time),
        "Faster than FedMedian": f"{seconds(median) / time:.1f}x",
        "Time / FedAvg's": f"{time / seconds(mean):.1f}",
        "Extra memory, in models": f"{peak_bytes(ours) / (4 * size):.1f}",
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    cases = [
        (50, 1_000_000, 10),
        (5, 4_000_000, 1),
        (10, 11_000_000, 100),
        (500, 100_000, 10),
        (20, 50_000, 10),
    ]
    print_table([one_round(*case) for case in cases])
