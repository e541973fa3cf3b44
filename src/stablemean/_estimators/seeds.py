"""The source of randomness of an estimate."""

import numpy as np

from stablemean._backends import Rows
from stablemean._checks import Seed, generator, generator_from

SEED_CELLS, SEED_ROWS = 2**12, 64  # Hashing more would show in the time, and in a file cost a pass.


def seeded(rng: Seed, rows: Rows) -> np.random.Generator:
    """Return the user's generator, or else one that the first rows decide.

    So equal input gives equal output on every back end, but no one sample serves all inputs.
    """
    if rng is not None:
        return generator(rng)
    n, d = rows.shape
    cells = rows.take(np.arange(min(n, SEED_ROWS, SEED_CELLS // d + 1))).to_numpy()
    with np.errstate(over="ignore"):
        # Adding 0 turns -0 into 0. NaN has many spellings too.
        return generator_from(np.nan_to_num(cells[:, :SEED_CELLS].astype(np.float32)) + 0)
