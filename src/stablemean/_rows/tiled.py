"""Dense rows, processed in cache-sized blocks so that the input is never copied whole."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._rows.frame import Frame, product
from stablemean._rows.rule import KEPT, Measures, Rule
from stablemean._rows.scan import SKEW_CELLS, Scan, Totals, dropped_cells, join, line_up, total
from stablemean._rows.threads import mapped

T = TypeVar("T")
Tile = tuple[slice, slice]

BLOCK_CELLS = 2**20  # Fits a core's cache, and outlasts the interpreter's cost for a block.
MOST_BLOCK_ROWS = 2**15  # Bounds the per-row temporaries, and the error of a float32 sum.
SETTLED_CELLS = 2**24  # Up to here, one standardised copy beats standardising in every product.


@dataclass(frozen=True)
class ArrayRows:
    """The `Rows` of a two-dimensional NumPy array, with `hidden` cells counted as missing."""

    values: NDArray[Any]
    hidden: NDArray[np.bool_] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape  # type: ignore[return-value]

    def take(self, index: Index) -> "ArrayRows":
        return ArrayRows(self.values[index], None if self.hidden is None else self.hidden[index])

    def survey(self, describe: Callable[[Matrix, slice], T]) -> list[T]:
        with mapped(lambda tile: describe(self._read(tile), tile[1]), self._tiles(1)) as results:
            return list(results)

    def settle(self, frame: Frame) -> tuple["ArrayRows", Frame]:
        if self.values.size > SETTLED_CELLS:
            return self, frame
        with mapped(lambda tile: self._standard(frame, tile), self._tiles()) as blocks:
            return ArrayRows(np.concatenate(list(blocks), axis=self._long_axis)), Frame()

    def squared_norms(self, frame: Frame) -> Vector:
        return self._gather(frame, lambda z, tile: np.vecdot(z, z), axis=0)

    def project(self, frame: Frame, directions: Matrix) -> Matrix:
        return self._gather(frame, lambda z, tile: product(directions[:, tile[1]], z.T), axis=0)

    def combine(self, frame: Frame, weights: Matrix) -> Matrix:
        return self._gather(frame, lambda z, tile: product(weights[:, tile[0]], z), axis=1)

    def gram(self, frame: Frame, weights: Vector, side: Literal["rows", "columns"]) -> Matrix:
        roots = np.sqrt(weights)[:, None]
        uniform = bool((weights == 1).all())

        def square(tile: Tile) -> Matrix:
            z = self._standard(frame, tile)
            y = z if uniform else z * roots[tile[0]].astype(z.dtype)
            return y @ y.T if side == "rows" else y.T @ y  # One operand twice reaches syrk.

        size = self.shape[side == "columns"]
        with mapped(square, self._tiles(int(side == "rows"), least=4 * size)) as products:
            return reduce(np.ndarray.__iadd__, products, np.zeros((size, size)))

    def scan(self, rule: Rule, weights: Vector | None = None, likely: Mask | None = None) -> Scan:
        n, d = self.shape
        tiles = self._tiles()
        whole_rows = self._long_axis == 0 or len(tiles) == 1
        weights = np.broadcast_to(1.0, n) if weights is None else weights
        presumed = np.ones(n, dtype=bool) if likely is None else likely

        def work(tile: Tile) -> tuple[Any, Totals, Index]:
            (rows, columns), cells = tile, self._read(tile)
            block = rule.frame.standardize(cells, columns)
            squares = np.square(block.z)
            found: Any = rule.measure(cells, block, squares, columns)
            found = rule.judge(found) if whole_rows else found
            kept = found.reasons == KEPT if whole_rows else presumed
            both = weights[rows] * kept, weights[rows]
            sums = total(rule.frame, cells, block, squares, columns, both, n * d <= SKEW_CELLS)
            return found, sums, dropped_cells(block, kept, rows, columns)

        with mapped(work, tiles) as results:
            findings, sums, dropped = zip(*results, strict=True)
        if whole_rows:
            return Scan(join(findings), reduce(Totals.plus, sums), np.concatenate(dropped))
        verdict = rule.judge(reduce(Measures.merge, findings))
        if not np.array_equal(verdict.reasons == KEPT, presumed):
            return self.scan(rule, weights, verdict.reasons == KEPT)
        return Scan(verdict, line_up(sums), np.concatenate(dropped))

    def _gather(self, frame: Frame, work: Callable[[Matrix, Tile], Matrix], axis: int) -> Matrix:
        """Assemble a product whose last index runs along `axis` of the table."""
        with mapped(lambda tile: work(self._standard(frame, tile), tile), self._tiles()) as parts:
            if axis == self._long_axis:
                return np.concatenate(list(parts), axis=-1)
            return reduce(np.add, parts, np.zeros(1))

    def _standard(self, frame: Frame, tile: Tile) -> Matrix:
        return frame.standardize(self._read(tile), tile[1]).z

    def _read(self, tile: Tile) -> Matrix:
        """Return a block as floats: float32 for float32 and float16, else float64."""
        narrow = self.values.dtype.kind == "f" and self.values.itemsize <= 4
        cells = self.values[tile].astype(np.float32 if narrow else np.float64, copy=False)
        return cells if self.hidden is None else np.where(self.hidden[tile], np.nan, cells)

    @property
    def _long_axis(self) -> int:
        return int(self.shape[1] > self.shape[0])

    def _tiles(self, axis: int | None = None, least: int = 1) -> list[Tile]:
        """Split the table along an axis, by default the longer one."""
        axis = self._long_axis if axis is None else axis
        length, breadth = self.shape[axis], self.shape[1 - axis]
        step = max(least, min(BLOCK_CELLS // breadth, MOST_BLOCK_ROWS))
        whole, parts = slice(0, breadth), (slice(i, i + step) for i in range(0, length, step))
        return [(part, whole) if axis == 0 else (whole, part) for part in parts]
