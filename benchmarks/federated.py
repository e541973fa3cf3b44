"""Federated training under attack, beside Flower's own strategies.

python benchmarks/federated.py            # accuracy on handwritten digits, then speed
python benchmarks/federated.py --clip 1 1.5 3 0     # our strategy alone; 0 is no clipping
"""

import argparse
import logging
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg, FedMedian, FedTrimmedAvg, MultiKrum
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits
from timing import peak_bytes, print_table, seconds

from stablemean.flower import StableMean

CLIENTS, HOSTILE, ROUNDS, SEEDS = 25, 5, 40, 3
HIDDEN, LOCAL_STEPS, LEARNING_RATE = 32, 5, 0.3
SHAPES = [(64, HIDDEN), (HIDDEN,), (HIDDEN, 10), (10,)]
SPLITS = {"even": None, "uneven": 0.1}  # The concentration of a Dirichlet split by label.

STRATEGIES: dict[str, Callable[[], FedAvg]] = {
    "StableMean": StableMean,
    "FedAvg": FedAvg,
    "FedMedian": FedMedian,
    "FedTrimmedAvg": partial(FedTrimmedAvg, beta=HOSTILE / CLIENTS),
    "MultiKrum": partial(
        MultiKrum, num_malicious_nodes=HOSTILE, num_nodes_to_select=CLIENTS - HOSTILE
    ),
}

# Each maps the hostile clients' true updates, the honest ones and a strength to what is sent.
ATTACKS = {
    "none": (lambda own, honest, s, rng: own, [0]),
    "flipped signs": (lambda own, honest, s, rng: -s * own, [1, 10]),
    "noise": (
        lambda own, honest, s, rng: own + s * honest.std() * rng.standard_normal(own.shape),
        [1, 100],
    ),
    "scaled": (lambda own, honest, s, rng: s * own, [3, 100]),
    "a little is enough": (lambda own, honest, s, rng: honest.mean(0) - s * honest.std(0), [1, 20]),
    "inner product": (lambda own, honest, s, rng: -s * honest.mean(0), [1, 10]),
}


def layers(flat: np.ndarray) -> list[np.ndarray]:
    parts = np.split(flat, np.cumsum([np.prod(shape) for shape in SHAPES])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, SHAPES, strict=True)]


def train(model: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Take a few gradient steps on a one-hidden-layer network, and return the update."""
    local = model.copy()
    first, first_bias, second, second_bias = own = layers(local)
    for _ in range(LOCAL_STEPS):
        hidden = np.maximum(X @ first + first_bias, 0)
        logits = hidden @ second + second_bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        error = (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[y]) / len(y)
        back = error @ second.T * (hidden > 0)
        for layer, gradient in zip(
            own, [X.T @ back, back.sum(0), hidden.T @ error, error.sum(0)], strict=True
        ):
            layer -= LEARNING_RATE * gradient
    return local - model


def deal(y: np.ndarray, concentration: float | None, rng: np.random.Generator) -> list[np.ndarray]:
    """Deal the rows to the clients, each of which gets at least one."""
    owner = np.arange(len(y)) % CLIENTS
    if concentration:
        shares = rng.dirichlet(np.full(CLIENTS, concentration), 10)
        owner[CLIENTS:] = [rng.choice(CLIENTS, p=shares[label]) for label in y[CLIENTS:]]
    return [np.flatnonzero(owner == client) for client in range(CLIENTS)]


def reply(node: int, arrays: list | dict, count: int) -> Message:
    content = RecordDict(
        {"arrays": ArrayRecord(arrays), "metrics": MetricRecord({"num-examples": count})}
    )
    return Message(content, metadata=Metadata(1, str(node), node, 0, "", "", 0, 3600, "train"))


def start_round(strategy: FedAvg, arrays: list[np.ndarray]) -> None:
    """Show the strategy the global model. With no share of nodes to train, it needs no grid."""
    strategy.fraction_train = 0.0
    strategy.configure_train(1, ArrayRecord(arrays), ConfigRecord(), None)


@np.errstate(all="ignore")  # A broken model overflows.
@threadpool_limits.wrap(limits=1)
def accuracy(job: tuple[Callable[[], FedAvg], str, str, float, int]) -> float:
    make, split, attack, strength, seed = job
    rng, strategy = np.random.default_rng(seed), make()
    X, y = load_digits(return_X_y=True)
    order = rng.permutation(len(y))
    X, y, held_out = X[order] / 16, y[order], slice(1400, None)
    owned = deal(y[:1400], SPLITS[split], rng)
    model = 0.1 * rng.standard_normal(sum(np.prod(shape) for shape in SHAPES))
    for _ in range(ROUNDS):
        updates = np.array([train(model, X[rows], y[rows]) for rows in owned])
        updates[:HOSTILE] = ATTACKS[attack][0](updates[:HOSTILE], updates[HOSTILE:], strength, rng)
        start_round(strategy, layers(model))
        replies = [reply(i, layers(model + u), len(owned[i])) for i, u in enumerate(updates)]
        arrays, _ = strategy.aggregate_train(1, replies)
        model = np.concatenate([layer.ravel() for layer in arrays.to_numpy_ndarrays()])
    first, first_bias, second, second_bias = layers(model)
    logits = np.maximum(X[held_out] @ first + first_bias, 0) @ second + second_bias
    return 100 * np.mean(logits.argmax(axis=1) == y[held_out])


def accuracy_tables(strategies: dict[str, Callable[[], FedAvg]]) -> None:
    cases = [(name, s) for name, (_, strengths) in ATTACKS.items() for s in strengths]
    for split in SPLITS:
        jobs = [
            (m, split, *c, seed)
            for c in cases
            for m in strategies.values()
            for seed in range(SEEDS)
        ]
        with ProcessPoolExecutor() as pool:
            table = np.reshape(list(pool.map(accuracy, jobs)), (len(cases), -1, SEEDS)).mean(axis=2)
        names = [f"{name} x {s}" if s else name for name, s in cases] + ["**worst**"]
        print_table(
            [
                {f"Attack, {split} split": name}
                | {s: f"{a:.1f}" for s, a in zip(strategies, row, strict=True)}
                for name, row in zip(names, [*table, table.min(axis=0)], strict=True)
            ]
        )


def speed_table(clients: int = 50, size: int = 1_000_000) -> None:
    rng = np.random.default_rng(0)
    model = np.split(rng.standard_normal(size, dtype=np.float32), 10)
    shifts = np.float32(0.02) * (np.arange(clients) < clients // 10)
    sent = [
        ArrayRecord([w + shift + 0.01 * rng.standard_normal(len(w), dtype="f4") for w in model])
        for shift in shifts
    ]

    def aggregate(strategy: FedAvg) -> None:
        # FedMedian empties the records that it is given, so each call gets its own.
        replies = [reply(i, dict(record), 100) for i, record in enumerate(sent)]
        strategy.aggregate_train(1, replies)

    records = []
    for name in ("FedMedian", "FedAvg", "StableMean"):
        start_round(strategy := STRATEGIES[name](), model)
        call = partial(aggregate, strategy)
        records.append((name, seconds(call), peak_bytes(call) / (4 * clients * size)))
    print_table(
        [
            {
                f"{clients} x {size:,}": name,
                "Time": f"{t * 1e3:.0f} ms",
                "Faster than FedMedian": f"{records[0][1] / t:.1f}x",
                "Extra memory, in stacked copies": f"{memory:.2f}",
            }
            for name, t, memory in records
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clip", type=float, nargs="+")
    clips = parser.parse_args().clip
    logging.disable(logging.WARNING)
    if clips:
        accuracy_tables({f"clip={c or None}": partial(StableMean, clip=c or None) for c in clips})
    else:
        accuracy_tables(STRATEGIES)
        speed_table()
