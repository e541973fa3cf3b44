"""The operations of `Rows`, for any dense back end that can hand over blocks of its cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial, reduce
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._backends.blocks import Cells, host, like, namespace, product
from stablemean._backends.frame import Frame
from stablemean._backends.progress import report
from stablemean._backends.protocol import Rows
from stablemean._backends.rule import KEPT, Measures, Rule
from stablemean._backends.scan import SKEW_CELLS, Scan, Totals, dropped_cells, join, line_up, total
from stablemean._backends.threads import mapped

T = TypeVar("T")
Tile: TypeAlias = tuple[slice, slice]
Work: TypeAlias = Callable[[Cells, Tile], T]
Collect: TypeAlias = Callable[[Iterator[Any]], Any]

BLOCK_CELLS = 2**20  # Stays in cache, and outlasts the interpreter's cost for a block.
MOST_BLOCK_ROWS = 2**15  # Bounds the per-row temporaries, and the error of a float32 sum.
SETTLED_CELLS = 2**24  # Up to here, one standardised copy beats standardising in every product.


def split(
    shape: tuple[int, int], axis: int, least: int = 1, cells: int = BLOCK_CELLS
) -> list[Tile]:
    """Split a table along an axis into tiles of about `cells`, each `least` long or more."""
    length, breadth = shape[axis], shape[1 - axis]
    step = max(least, min(cells // breadth, MOST_BLOCK_ROWS * cells // BLOCK_CELLS))
    parts = (slice(start, min(start + step, length)) for start in range(0, length, step))
    return [(part, slice(0, breadth)) if axis == 0 else (slice(0, breadth), part) for part in parts]


def in_threads(work: Work[T], read: Callable[[Tile], Cells], tiles: list[Tile]) -> Iterator[T]:
    """Read and work on each tile, on all cores."""
    return mapped(lambda tile: work(read(tile), tile), tiles)


class TiledRows(ABC):
    """A back end supplies `shape`, `take` and `_map`. The input is never copied whole.

    What is passed to `_map` never refers to the back end, so it can be sent to another machine.
    """

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def take(self, index: Index) -> Rows: ...

    @abstractmethod
    def _map(self, work: Work[T], axis: int, least: int) -> Iterator[T]:
        """Apply `work` to float blocks of whole rows (axis 0) or whole columns, in order."""

    @property
    def _long_axis(self) -> int:
        return int(self.shape[1] > self.shape[0])

    def survey(self, describe: Callable[[Matrix, slice], T]) -> list[T]:
        return self._pass("Describing columns", lambda cells, at: describe(host(cells), at[1]), 1)

    def settle(self, frame: Frame) -> tuple[Rows, Frame]:
        from stablemean._backends.array import ArrayRows

        if self.shape[0] * self.shape[1] > SETTLED_CELLS:
            return self, frame
        blocks = self._pass("Centring", lambda cells, at: frame.standardize(cells, at[1]).z)
        whole = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=self._long_axis)
        return ArrayRows(whole), Frame()

    def squared_norms(self, frame: Frame) -> Vector:
        return self._gather(frame, lambda z, _: host(namespace(z).vecdot(z, z)), axis=0)

    def project(self, frame: Frame, directions: Matrix) -> Matrix:
        return self._gather(frame, lambda z, at: product(directions[:, at[1]], z.T), axis=0)

    def combine(self, frame: Frame, weights: Matrix) -> Matrix:
        return self._gather(frame, lambda z, at: product(weights[:, at[0]], z), axis=1)

    def gram(self, frame: Frame, weights: Vector, side: Literal["rows", "columns"]) -> Matrix:
        roots = None if (weights == 1).all() else np.sqrt(weights)[:, None]

        def square(cells: Cells, at: Tile) -> Matrix:
            y = frame.standardize(cells, at[1]).z
            y = y if roots is None else y * like(roots[at[0]], y)
            return host(y @ y.T if side == "rows" else y.T @ y)  # One operand twice reaches syrk.

        axis = int(side == "rows")
        return self._pass("Multiplying", square, axis, 4 * self.shape[1 - axis], _add_up)

    def scan(self, rule: Rule, weights: Vector | None = None, likely: Mask | None = None) -> Scan:
        n, d = self.shape
        presumed = None
        if self._long_axis == 1 and n * d > BLOCK_CELLS:
            presumed = np.ones(n, dtype=bool) if likely is None else likely
        work = partial(_scan_tile, rule, weights, presumed, n * d <= SKEW_CELLS)
        parts = self._pass("Judging rows", work, int(presumed is not None))
        findings, sums, dropped = zip(*parts, strict=True)
        if presumed is None:
            return Scan(join(findings), reduce(Totals.plus, sums), np.concatenate(dropped))
        verdict = rule.judge(reduce(Measures.merge, findings))
        if not np.array_equal(verdict.reasons == KEPT, presumed):
            return self.scan(rule, weights, verdict.reasons == KEPT)
        return Scan(verdict, line_up(sums), np.concatenate(dropped))

    def _gather(self, frame: Frame, multiply: Work[Matrix], axis: int) -> Matrix:
        """Assemble a product of Z whose last index runs along `axis` of the table."""

        def work(cells: Cells, at: Tile) -> Matrix:
            return multiply(frame.standardize(cells, at[1]).z, at)

        collect = _side_by_side if axis == self._long_axis else _add_up
        return self._pass("Multiplying", work, collect=collect)

    def _pass(
        self,
        task: str,
        work: Work[Any],
        axis: int | None = None,
        least: int = 1,
        collect: Collect = list,
    ) -> Any:
        """Make one pass, by default along the longer axis, and collect its results as they come."""
        along = self._long_axis if axis is None else axis

        def announced(results: Iterable[tuple[Any, int]]) -> Iterator[Any]:
            for result, end in results:
                report(task, end / self.shape[along])
                yield result

        results = self._map(lambda cells, at: (work(cells, at), at[along].stop), along, least)
        with closing(results):  # type: ignore[type-var]
            return collect(announced(results))


def _scan_tile(
    rule: Rule, weights: Vector | None, presumed: Mask | None, skew: bool, cells: Cells, at: Tile
) -> tuple[Any, Totals, Index]:
    """Measure and sum a tile. Whole rows are judged at once; parts of rows are `presumed` kept."""
    rows, columns = at
    block = rule.frame.standardize(cells, columns)
    squares = block.z * block.z
    found: Any = rule.measure(cells, block, squares, columns)
    found = rule.judge(found) if presumed is None else found
    kept = found.reasons == KEPT if presumed is None else presumed
    every = np.ones(len(kept)) if weights is None else weights[rows]
    sums = total(rule.frame, cells, block, squares, columns, (every * kept, every), skew)
    return found, sums, dropped_cells(block, kept, rows, columns)


def _add_up(parts: Iterator[Matrix]) -> Matrix:
    return reduce(np.ndarray.__iadd__, parts, next(parts).astype(np.float64))


def _side_by_side(parts: Iterator[Matrix]) -> Matrix:
    pieces = list(parts)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=-1)
