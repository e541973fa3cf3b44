"""Federated training under attack, beside the state of the art.

python benchmarks/federated.py          # on the seeds that are reported
python benchmarks/federated.py 0 1 2 3  # on those by which the constants were chosen
"""

import logging
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from federated_attacks import ATTACKS, Round, squared_distances
from federated_tasks import TASKS, Task, images
from threadpoolctl import threadpool_limits
from timing import print_table

from stablemean import aggregate_updates

SEEDS = range(100, 106)

#: Maps the task, its model, and the clients' updates and counts to the server's step.
Rule = Callable[[Task, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def ours(task, model, updates, counts):
    sent = [task.layers(own) for own in model + updates]
    mean = aggregate_updates(sent, counts, task.layers(model)).mean
    return np.concatenate([layer.ravel() for layer in mean]) - model


def fedavg(task, model, updates, counts):
    return counts / counts.sum() @ updates


def median(task, model, updates, counts):
    return np.median(updates, axis=0)


def mixing(task, model, updates, counts):
    """Nearest-neighbour mixing, and then a trimmed mean (Allouah et al., 2023)."""
    n, f = len(updates), task.hostile
    is_near = squared_distances(updates, updates).argsort(axis=1).argsort(axis=1) < n - f
    mixed = is_near.astype(updates.dtype) @ updates / (n - f)
    return np.sort(mixed.T, axis=1)[:, f : n - f].mean(axis=1)


def caf(task, model, updates, counts):
    """The covariance-bound agnostic filter (Allouah et al., 2025), with exact eigenvectors."""
    n, offsets = len(updates), (updates - updates.mean(axis=0)).astype(float)
    gram, weights, steps = offsets @ offsets.T, np.ones(n), []
    while weights.sum() > n - 2 * task.hostile:
        shares = weights / weights.sum()
        centring = np.eye(n) - shares
        centred, roots = centring @ gram @ centring.T, np.sqrt(shares)
        values, vectors = np.linalg.eigh(roots[:, None] * centred * roots)
        steps.append((values[-1], shares))
        scores = np.square(centred @ (roots * vectors[:, -1])) * (weights > 0)
        weights = weights * (1 - scores / scores.max())
    return min(steps, key=lambda step: step[0])[1] @ updates


RULES: dict[str, Rule] = {
    "Ours": ours,
    "Exact CAF": caf,
    "Mixing": mixing,
    "Median": median,
    "FedAvg": fedavg,
}


def one_round(task: Task, rule: Rule, attack: str, model, data, rng) -> np.ndarray:
    updates, f = np.array([task.train(model, X, y, rng) for X, y in data]), task.hostile
    counts = np.array([len(y) for _, y in data])
    if attack == "false counts":
        counts[:f] = 10 * counts.max()

    def aggregate(sent: np.ndarray) -> np.ndarray:
        every = updates.copy()
        every[:f] = task.made_valid(model + sent) - model
        return rule(task, model, every, counts).astype(model.dtype)

    sent = ATTACKS[attack](Round(updates[:f], updates[f:], aggregate, rng))
    return task.made_valid(model + aggregate(sent))


@np.errstate(all="ignore")  # A broken model overflows.
def accuracy(job: tuple[Task, str, Rule, int]) -> float:
    task, attack, rule, seed = job
    rng, (X, y) = np.random.default_rng(seed), images(task.data)
    owned, held_out = task.deal(rng)
    flipped = task.hostile * (attack == "label flipping")
    data = [
        (X[rows], y.max() - y[rows] if i < flipped else y[rows]) for i, rows in enumerate(owned)
    ]
    model = task.first_model(rng)
    for _ in range(task.rounds):
        model = one_round(task, rule, attack, model, data, rng)
        if not np.abs(model).max() < 1e6:
            break
    return task.accuracy(model, X[held_out], y[held_out])


def accuracies(task: Task, attacks: Iterable[str], rules: Iterable[Rule], seeds) -> np.ndarray:
    """Return the mean accuracy for each attack and then each rule, in one flat array."""
    images(task.data)
    with threadpool_limits(1), ProcessPoolExecutor() as pool:
        found = list(pool.map(accuracy, product([task], attacks, rules, seeds)))
    return np.reshape(found, (-1, len(seeds))).mean(axis=1)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    seeds = list(map(int, sys.argv[1:])) or SEEDS
    for name, task in TASKS.items():
        table = accuracies(task, ATTACKS, RULES.values(), seeds).reshape(len(ATTACKS), -1)
        rows = dict(zip(ATTACKS, table, strict=True))
        rows |= {"**mean of the attacks**": table[1:].mean(axis=0), "**worst**": table.min(axis=0)}
        print_table(
            [
                {name: attack} | {rule: f"{a:.1f}" for rule, a in zip(RULES, row, strict=True)}
                for attack, row in rows.items()
            ]
        )
