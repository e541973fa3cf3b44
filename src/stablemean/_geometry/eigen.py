"""The leading eigenpairs of a symmetric positive semidefinite matrix or operator."""

from collections.abc import Callable

import numpy as np

from stablemean._arrays import Matrix, Vector

EXACT_SIZE = 256  # Up to here, a full decomposition takes a few milliseconds.
KRYLOV_STEPS = 5  # Enough to single out an eigenvalue a fifth above the next ones.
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
    block = np.random.default_rng(0).standard_normal((min(count + SPARE_VECTORS, size), size))
    basis, images = np.empty((0, size)), np.empty((0, size))
    for _ in range(KRYLOV_STEPS):
        block = _new_directions(block, basis)
        if not len(block):
            break
        basis = np.vstack([basis, block])
        block = apply(block)
        images = np.vstack([images, block])
    values, vectors = np.linalg.eigh(images @ basis.T)
    return np.maximum(values[::-1][:count], 0), vectors.T[::-1][:count] @ basis


def _new_directions(block: Matrix, basis: Matrix) -> Matrix:
    """Return an orthonormal basis of what `block` adds to `basis`, without the rounding noise."""
    for _ in range(2):  # One sweep leaves errors as large as the noise that it amplifies.
        size = np.abs(block).max(initial=np.finfo(float).tiny)
        block = (block - (block @ basis.T) @ basis) / size
        values, vectors = np.linalg.eigh(block @ block.T)
        real = values > np.finfo(float).eps * block.shape[1]
        block = (vectors[:, real] / np.sqrt(values[real])).T @ block
    return block
