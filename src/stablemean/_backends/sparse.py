"""SciPy sparse matrices, which are never made dense.

A column whose median is not zero is at least half full. So storing those columns whole at most
doubles the entries, and then the centred matrix is sparse too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from scipy import sparse

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._backends.array import as_floats
from stablemean._backends.frame import Block, Frame
from stablemean._backends.rule import KEPT, Measures, Rule
from stablemean._backends.scan import Scan, Totals
from stablemean._backends.tiled import in_threads, split

T = TypeVar("T")


@dataclass(frozen=True)
class SparseRows:
    """The rows of a float64 CSR array without duplicate entries."""

    values: Any

    @classmethod
    def of(cls, matrix: Any) -> "SparseRows":
        values = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        values.sum_duplicates()
        values.eliminate_zeros()
        return cls(values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def take(self, index: Index) -> "SparseRows":
        return SparseRows(self.values[index])

    def survey(self, describe: Callable[[Matrix, slice], T]) -> list[T]:
        columns = self.values.tocsc()
        return list(
            in_threads(
                lambda cells, at: describe(cells, at[1]),
                lambda at: as_floats(columns[:, at[1]].toarray()),
                split(self.shape, 1),
            )
        )

    def settle(self, frame: Frame) -> tuple["SparseRows", Frame]:
        return SparseRows(self._standard(frame)), Frame()

    def squared_norms(self, frame: Frame) -> Vector:
        return self._standard(frame).power(2).sum(axis=1)

    def project(self, frame: Frame, directions: Matrix) -> Matrix:
        return (self._standard(frame) @ directions.T).T

    def combine(self, frame: Frame, weights: Matrix) -> Matrix:
        return weights @ self._standard(frame)

    def gram(self, frame: Frame, weights: Vector, side: Literal["rows", "columns"]) -> Matrix:
        y = sparse.diags_array(np.sqrt(weights)) @ self._standard(frame)
        return (y @ y.T if side == "rows" else y.T @ y).toarray()

    def scan(self, rule: Rule, weights: Vector | None = None, likely: Mask | None = None) -> Scan:
        (n, d), frame = self.shape, rule.frame
        stored, block = self._stored(frame)
        raw, z, columns = stored.data, block.z[0], stored.indices
        rows = np.repeat(np.arange(n), np.diff(stored.indptr))
        missing, impossible = (
            np.zeros(len(z), dtype=bool) if mask is None else mask[0]
            for mask in (block.missing, block.impossible)
        )

        counts = np.bincount(rows[impossible], minlength=n)
        if frame.screen.row_limit is not None:
            counts[rows[np.abs(raw) > frame.screen.row_limit[columns]]] = d
        excess, blamed = np.zeros(n), np.zeros(n, dtype=np.int32)
        if rule.reach is not None:
            ratios = _refilled(stored, np.abs(z) / rule.reach[columns])
            excess, blamed = ratios.max(axis=1).toarray().ravel(), ratios.argmax(axis=1)
        metrics, directions = (
            np.reshape(vectors, (-1, d)).T for vectors in rule.probes(slice(0, d))
        )
        squares, projections = _refilled(stored, z * z) @ metrics, _refilled(stored, z) @ directions
        verdict = rule.judge(Measures(squares.T, projections.T, counts, excess, blamed))

        def summed(terms: Vector | Mask, row_weights: Vector) -> Vector:
            return row_weights @ _refilled(stored, terms.astype(np.float64, copy=False))

        every = np.ones(n) if weights is None else weights
        kept = every * (verdict.reasons == KEPT)
        totals = Totals(
            _remaining(kept.sum(), summed(missing | impossible, kept)),
            summed(z, kept),
            summed(z * z, kept),
            summed(z * z * z, kept),
            _remaining(every.sum(), summed(missing, every)),
            summed(np.where(missing | (every == 0)[rows], 0, raw), every),
            summed(missing, np.ones(n)),
        )
        dropped = impossible & (verdict.reasons == KEPT)[rows]
        return Scan(verdict, totals, np.c_[rows[dropped], columns[dropped]])

    def _standard(self, frame: Frame) -> Any:
        if frame.centre is None:
            return self.values
        stored, block = self._stored(frame)
        return _refilled(stored, block.z[0])

    def _stored(self, frame: Frame) -> tuple[Any, Block]:
        """Return the matrix with off-centre columns stored whole, and its entries standardised."""
        assert frame.centre is not None
        stored, n = self.values, self.shape[0]
        full = np.union1d(np.flatnonzero(frame.centre), [0] * (not stored.nnz)).astype(np.intp)
        if len(full):
            entries = stored.tocoo()
            rows = np.r_[entries.row, np.repeat(np.arange(n), len(full))]
            columns = np.r_[entries.col, np.tile(full, n)]
            data = np.r_[entries.data, np.zeros(n * len(full))]
            stored = sparse.csr_array((data, (rows, columns)), shape=self.shape)
        return stored, frame.standardize(stored.data[None], stored.indices)


def _refilled(stored: Any, data: Vector) -> Any:
    return sparse.csr_array((data, stored.indices, stored.indptr), shape=stored.shape)


def _remaining(total: float, absent: Vector) -> Vector:
    """Subtract, leaving exactly 0 where only rounding error would remain."""
    return np.where(np.isclose(absent, total, rtol=1e-12, atol=0), 0, total - absent)
