"""The leading eigenpairs of a symmetric positive semidefinite matrix or operator."""

from collections.abc import Callable

import numpy as np

from stablemean._arrays import Matrix, Vector, ratio

EXACT_SIZE = 256  # Up to here, a full decomposition takes a few milliseconds.
KRYLOV_STEPS = 5  # Enough to single out an eigenvalue a fifth above the next ones.
SKETCH_VECTORS = 32  # Gives each score to about a quarter of itself, which ranks rows well.
SPARE_VECTORS = 4  # A block a little larger than needed speeds up its last vectors.


def of_matrix(matrix: Matrix, count: int) -> tuple[Vector, Matrix]:
    """Return the `count` largest eigenvalues, and their eigenvectors as rows."""
    if len(matrix) > max(EXACT_SIZE, 2 * KRYLOV_STEPS * (count + SPARE_VECTORS)):
        return of_operator(lambda block: block @ matrix, len(matrix), count)
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[::-1][:count], 0), vectors.T[::-1][:count]


def of_operator(apply: Callable[[Matrix], Matrix], size: int, count: int) -> tuple[Vector, Matrix]:
    """Approximate the same by block Krylov steps, from products with blocks of row vectors.

    This is the lecture's power method (Theorem 3.4), keeping every iterate. The start is fixed,
    so equal input gives equal output.
    """
    start = np.random.default_rng(0).standard_normal((min(count + SPARE_VECTORS, size), size))
    values, mixtures, basis = _ritz_pairs(apply, start)
    return values[:count], mixtures[:count] @ basis


def root_of_exponential(values: Vector, vectors: Matrix, rate: float) -> Matrix:
    """Scale eigenvectors by the square root of exp(rate * (value / largest - 1))."""
    return np.exp(rate / 2 * (ratio(values, values[0]) - 1))[:, None] * vectors


def sketch_exponential(apply: Callable[[Matrix], Matrix], size: int, rate: float) -> Matrix:
    """Approximate `root_of_exponential` by a few random vectors (Dong, Hopkins and Li, 2019).

    The Krylov space of those vectors holds their images under the exponential. It holds the
    leading eigenvectors too, so these are taken as they are, and only the rest is sketched.
    """
    start = np.random.default_rng(0).standard_normal((SKETCH_VECTORS, size))
    values, mixtures, basis = _ritz_pairs(apply, start)
    root = root_of_exponential(values, mixtures, rate)
    sketch = (start @ basis.T) @ mixtures[SKETCH_VECTORS:].T @ root[SKETCH_VECTORS:]
    return np.vstack([root[:SKETCH_VECTORS], sketch / np.sqrt(SKETCH_VECTORS)]) @ basis


def _ritz_pairs(apply: Callable[[Matrix], Matrix], block: Matrix) -> tuple[Vector, Matrix, Matrix]:
    """Return the eigenvalues within a Krylov space, their vectors in its basis, and that basis."""
    basis = images = np.empty((0, block.shape[1]))
    for _ in range(KRYLOV_STEPS):
        block = _new_directions(block, basis)
        if not len(block):
            break
        basis = np.vstack([basis, block])
        block = apply(block).astype(np.float64, copy=False)
        images = np.vstack([images, block])
    values, vectors = np.linalg.eigh(images @ basis.T)
    return np.maximum(values[::-1], 0), vectors.T[::-1], basis


def _new_directions(block: Matrix, basis: Matrix) -> Matrix:
    """Return an orthonormal basis of what `block` adds to `basis`, without the rounding noise."""
    for _ in range(2):  # One sweep leaves errors as large as the noise that it amplifies.
        size = np.abs(block).max(initial=np.finfo(float).tiny)
        block = (block - (block @ basis.T) @ basis) / size
        values, vectors = np.linalg.eigh(block @ block.T)
        real = values > np.finfo(float).eps * block.shape[1]
        block = (vectors[:, real] / np.sqrt(values[real])).T @ block
    return block
