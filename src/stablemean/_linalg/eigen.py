"""The leading eigenpairs of a symmetric positive semidefinite matrix or operator."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stablemean._arrays import Matrix, Vector, ratio

Operator = Callable[[Matrix], Matrix]

EXACT_SIZE = 256  # Up to here, a full decomposition takes a few milliseconds.
KRYLOV_STEPS = 5  # Enough to single out an eigenvalue a fifth above the next ones.
SKETCH_VECTORS = 32  # Gives each score to about a quarter of itself, which ranks rows well.
SPARE_VECTORS = 4  # A block a little larger than needed speeds up its last vectors.
SIZE_PER_SPECTRUM = 170  # Forming a matrix costs one rough spectrum for this much of its size.
ROUGH_EXACT_SIZE = 96  # Up to here, a full decomposition costs no more than rough steps.
ROUGH_VECTORS, ROUGH_STEPS = 8, 4  # Enough for a direction that stands well above the rest.
WARM_STEPS = 2  # From the last round's vectors, these do as well,
RESOLVED = 1e-4  # unless a far larger eigenvalue had left them mere rounding noise.
SHORTFALL, FAILURE = 0.04, 1e-6  # A proof allows the steps to miss by this share, with this chance.
PROOF_VECTORS = 4  # Each is another independent try, and more would take much memory.


@dataclass
class Solver:
    """Finds leading eigenpairs closely, each time from the start that `seed` gives."""

    seed: int = 0
    exact_size = EXACT_SIZE

    def is_worth_a_matrix(self, size: int, spectra: int) -> bool:
        """Say whether to form a matrix of this size, now that so many spectra are wanted."""
        return True

    def leading(self, apply: Operator, size: int, count: int) -> tuple[Vector, Matrix]:
        """Return the `count` largest eigenvalues of a formed matrix, and their vectors as rows."""
        if size > max(self.exact_size, KRYLOV_STEPS * (count + SPARE_VECTORS)):
            return self.approximate(apply, size, count)
        values, vectors = np.linalg.eigh(apply(np.eye(size)))
        return np.maximum(values[::-1][:count], 0), vectors.T[::-1][:count]

    def approximate(self, apply: Operator, size: int, count: int) -> tuple[Vector, Matrix]:
        """Approximate the same by block Krylov steps, from products with blocks of row vectors.

        This is the lecture's power method (Theorem 3.4), keeping every iterate.
        """
        values, mixtures, basis = _ritz_pairs(
            apply, self.start(min(count + SPARE_VECTORS, size), size)
        )
        return values[:count], mixtures[:count] @ basis

    def start(self, count: int, size: int) -> Matrix:
        return np.random.default_rng(self.seed).standard_normal((count, size))


class RoughSolver(Solver):
    """Finds directions that are good enough to cut along, starting from the last ones found."""

    exact_size = ROUGH_EXACT_SIZE
    _last: Matrix | None = None

    def is_worth_a_matrix(self, size: int, spectra: int) -> bool:
        # Two spectra are usual. Past that, use the operator until it has cost what the matrix does.
        return size < SIZE_PER_SPECTRUM * max(2, spectra)

    def approximate(self, apply: Operator, size: int, count: int) -> tuple[Vector, Matrix]:
        start, steps = self.start(ROUGH_VECTORS, size), ROUGH_STEPS
        if self._last is not None:
            # Blends keep all the last vectors in play, and the noise brings in what they lacked.
            start = start[:, : len(self._last)] @ self._last + start / np.sqrt(size)
            steps = WARM_STEPS
        values, mixtures, basis = _ritz_pairs(apply, start, steps)
        values, vectors = values[:count], mixtures[:count] @ basis
        self._last = vectors if values[-1] > RESOLVED * values[0] else None
        return values, vectors


def exact_top(matrix: Matrix) -> tuple[float, Matrix]:
    """Return the largest eigenvalue of a formed matrix, and its vector as a row."""
    from scipy.linalg import eigh

    values, vectors = eigh(matrix, subset_by_index=[len(matrix) - 1] * 2)
    if not len(values):  # LAPACK can find none where they all tie.
        values, vectors = eigh(matrix)
    return max(float(values[-1]), 0), vectors.T[-1:]


def probable_top(apply: Operator, size: int, rng: np.random.Generator) -> tuple[float, Matrix]:
    """Return a bound on the largest eigenvalue that fails with chance `FAILURE`, and a vector.

    From a random start, q Lanczos steps fall short by a share e with a chance of at most
    1.648 sqrt(size) exp(-sqrt(e) (2q - 1)) (Kuczyński and Woźniakowski, 1992).
    """
    odds = math.log(1.648 * size**0.5) - math.log(FAILURE) / PROOF_VECTORS
    steps = math.ceil((odds / SHORTFALL**0.5 + 1) / 2)
    values, mixtures, basis = _ritz_pairs(apply, rng.standard_normal((PROOF_VECTORS, size)), steps)
    return float(values[0]) / (1 - SHORTFALL), mixtures[:1] @ basis


def root_of_exponential(values: Vector, vectors: Matrix, rate: float) -> Matrix:
    """Scale eigenvectors by the square root of exp(rate * (value / largest - 1))."""
    return np.exp(rate / 2 * (ratio(values, values[0]) - 1))[:, None] * vectors


def sketch_exponential(apply: Operator, size: int, rate: float, solver: Solver) -> Matrix:
    """Approximate `root_of_exponential` by a few random vectors (Dong, Hopkins and Li, 2019).

    The Krylov space of those vectors holds their images under the exponential. It holds the
    leading eigenvectors too, so these are taken as they are, and only the rest is sketched.
    """
    start = solver.start(SKETCH_VECTORS, size)
    values, mixtures, basis = _ritz_pairs(apply, start)
    root = root_of_exponential(values, mixtures, rate)
    sketch = (start @ basis.T) @ mixtures[SKETCH_VECTORS:].T @ root[SKETCH_VECTORS:]
    return np.vstack([root[:SKETCH_VECTORS], sketch / np.sqrt(SKETCH_VECTORS)]) @ basis


def _ritz_pairs(
    apply: Operator, block: Matrix, steps: int = KRYLOV_STEPS
) -> tuple[Vector, Matrix, Matrix]:
    """Return the eigenvalues within a Krylov space, their vectors in its basis, and that basis."""
    basis = images = np.empty((0, block.shape[1]))
    for _ in range(steps):
        block = _new_directions(block, basis, is_long=steps > KRYLOV_STEPS)
        if not len(block):
            break
        basis = np.vstack([basis, block])
        block = apply(block).astype(np.float64, copy=False)
        images = np.vstack([images, block])
    values, vectors = np.linalg.eigh(images @ basis.T)
    return np.maximum(values[::-1], 0), vectors.T[::-1], basis


def _new_directions(block: Matrix, basis: Matrix, is_long: bool) -> Matrix:
    """Return an orthonormal basis of what `block` adds to `basis`, without the rounding noise."""
    # One sweep amplifies the noise, which calls for another if little is new or the steps are many.
    for _ in range(2):
        size = np.abs(block).max(initial=np.finfo(float).tiny)
        block = (block - (block @ basis.T) @ basis) / size
        values, vectors = np.linalg.eigh(block @ block.T)
        real = values > np.finfo(float).eps * block.shape[1]
        block = (vectors[:, real] / np.sqrt(values[real])).T @ block
        if not is_long and values.min(initial=1) > RESOLVED**2 * block.shape[1]:
            break
    return block
