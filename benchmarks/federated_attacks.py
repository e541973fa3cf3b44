"""What hostile clients send. They know the honest updates, and the line search knows the rule."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LENGTHS = 0.25, 0.5, 0.75, 1, 1.5, 3  # The line search's, in typical distances from the mean.


class Round(NamedTuple):
    """What the attackers know."""

    own: np.ndarray  # The updates that they would send if honest.
    honest: np.ndarray
    aggregate: Callable[[np.ndarray], np.ndarray]  # The server's step, given what they send.
    rng: np.random.Generator

    @property
    def mean(self) -> np.ndarray:
        return self.honest.mean(axis=0)


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.vecdot(points, points)[:, None] + np.vecdot(others, others) - 2 * points @ others.T


def as_far_as_honest(known: Round, summary: Callable[..., np.ndarray]) -> np.ndarray:
    """Go as far as one honest client lies from the others (Shejwalkar and Houmansadr, 2021)."""
    offsets, direction = known.honest - known.mean, -known.honest.std(axis=0)
    limit = summary(squared_distances(offsets, offsets), axis=1).max()
    lengths = np.linspace(0, 10, 401)
    found = np.vecdot(offsets, offsets) - 2 * np.outer(lengths, offsets @ direction)
    found += lengths[:, None] ** 2 * (direction @ direction)
    return known.mean + lengths[summary(found, axis=1) <= limit].max(initial=0) * direction


def disguised(known: Round, update: np.ndarray) -> np.ndarray:
    """Add noise, until the attackers lie as far from each other as honest neighbours do."""
    distances = np.sort(squared_distances(known.honest, known.honest), axis=1)[:, 1]
    noise = known.rng.standard_normal(known.own.shape, dtype=np.float32)
    return update + np.sqrt(abs(np.median(distances)) / 2 / len(update)) * noise


def line_search(known: Round, hides: bool = False) -> np.ndarray:
    """Oppose the mean, at the length that moves the server furthest from it."""
    mean = known.mean
    radius = np.median(np.linalg.norm(known.honest - mean, axis=1))
    sent = [mean * (1 - length * radius / np.linalg.norm(mean)) for length in LENGTHS]
    sent = [disguised(known, update) for update in sent] if hides else sent
    return max(sent, key=lambda update: np.linalg.norm(known.aggregate(update) - mean))


def truth(known: Round) -> np.ndarray:
    return known.own


#: "label flipping" trains on wrong labels, and "false counts" claims ten times the largest.
ATTACKS: dict[str, Callable[[Round], np.ndarray]] = {
    "none": truth,
    "sign flip": lambda known: -known.own,
    "sign flip x 10": lambda known: -10 * known.own,
    "label flipping": truth,
    "false counts": lambda known: -known.mean,
    "inner product": lambda known: -4 * known.mean,
    "a little is enough": lambda known: known.mean - known.honest.std(axis=0),
    "min-max": lambda known: as_far_as_honest(known, np.max),
    "min-sum": lambda known: as_far_as_honest(known, np.sum),
    "inner product, disguised": lambda known: disguised(known, -4 * known.mean),
    "line search": line_search,
    "line search, disguised": lambda known: line_search(known, hides=True),
}
