"""A block of cells, which may live on another device, and the few things that are done with it.

The work on blocks is written once, in the array API. NumPy speaks that natively.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Index, Mask, Matrix, Vector

Cells: TypeAlias = Any  # An array of any library.
Side: TypeAlias = Literal["rows", "columns"]

FEW_GROUPS = 4  # Up to here, a dense product sums by group faster than a sparse one.
FEW_VECTORS = 3  # Up to here, BLAS multiplies them faster one at a time.


def namespace(cells: Cells) -> Any:
    """Return the array API of the library that holds these cells."""
    if isinstance(cells, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(cells)


def like(values: Any, cells: Cells) -> Cells:
    """Put host values on the cells' device, in their precision."""
    if isinstance(cells, np.ndarray):
        return np.asarray(values, dtype=cells.dtype, order="C")
    xp = namespace(cells)
    if type(values) is type(cells):
        return xp.astype(values, cells.dtype, copy=False)
    with np.errstate(over="ignore"):  # The device may have no float64 to convert from.
        own = np.array(values, dtype=np.float32 if cells.dtype == xp.float32 else np.float64)
    return xp.asarray(own, device=cells.device)


def host(values: Cells) -> NDArray[Any]:
    """Return values from any device as a NumPy array, which must not be changed."""
    if isinstance(values, np.ndarray | np.generic):
        return values  # type: ignore[return-value]
    return (
        np.from_dlpack(values.cpu())
        if hasattr(values, "cpu")
        else np.from_dlpack(values, device="cpu")
    )


def product(vectors: Sequence[Vector] | Matrix, cells: Cells) -> Matrix:
    """Return vectors @ cells on the host, computed in the cells' precision."""
    if not len(vectors):
        return np.empty((0, cells.shape[1]), dtype=np.float32)
    if not isinstance(cells, np.ndarray):
        return host(like(vectors, cells) @ cells)
    # Unlike the operator, np.dot lets other threads run even when the result is small.
    if len(cells) == 1:
        return like(vectors, cells) * cells
    if cells.shape[1] == 1:
        return np.array([[np.dot(like(vector, cells), cells[:, 0])] for vector in vectors])
    if len(vectors) > FEW_VECTORS:
        if cells.flags.f_contiguous:  # BLAS packs this way round faster.
            return np.dot(cells.T, like(np.transpose(vectors), cells)).T
        return np.dot(like(vectors, cells), cells)
    result = np.empty((len(vectors), cells.shape[1]), dtype=cells.dtype)
    for vector, row in zip(vectors, result, strict=True):
        np.dot(like(vector, cells), cells, out=row)
    return result


def zeroed(values: Cells, mask: Cells) -> Cells:
    """Return the values with zeros where a mask marks them. They may be changed in place."""
    if not isinstance(values, np.ndarray):
        return namespace(values).where(mask, like(0, values), values)
    np.copyto(values, 0, where=mask)
    return values


class CellList(NamedTuple):
    """Some single cells, by their places in the whole table."""

    rows: Index
    columns: Index
    values: Vector

    @classmethod
    def joined(cls, lists: Sequence["CellList"]) -> "CellList":
        """Return the cells of several lists."""
        return cls(*map(np.concatenate, zip(*lists, strict=True)))

    def where(self, chosen: Any) -> "CellList":
        """Return the cells that a mask or an index picks."""
        return CellList(*(field[chosen] for field in self))

    def touched(self, n: int) -> Mask:
        """Mark the rows, of n, that hold any of the cells."""
        marks = np.zeros(n, dtype=bool)
        marks[self.rows] = True
        return marks


NO_CELLS = CellList(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32))


class Block:
    """A dense rectangle of the table. `values` below are arrays in the form of `cells`."""

    def __init__(
        self, cells: Cells, rows: slice, columns: slice, spare: dict[Any, Cells] | None = None
    ) -> None:
        self.cells, self.rows, self.columns, self.spare = cells, rows, columns, spare

    def widened(self) -> "Block":
        """Return the block in float64, and on the host, since not every device has that."""
        block = copy.copy(self)
        block.cells = host(self.cells).astype(np.float64)
        return block

    def minus(self, centre: Cells, narrow: bool = False) -> Cells:
        """Return the cells less a centre. If `narrow`, that may be rounded to float32."""
        if not isinstance(self.cells, np.ndarray):
            return self.cells - centre
        out = self._room("z", np.float32 if narrow else self.cells.dtype)
        return np.subtract(self.cells, centre, out=out)

    def squared(self, values: Cells) -> Cells:
        """Return the squares of the values."""
        if not isinstance(values, np.ndarray):
            return values * values
        return np.square(values, out=self._room("squares", values.dtype))

    def _room(self, use: str, dtype: Any) -> Cells:
        """Return an empty array like the cells: the last block's, if that was left to this one."""
        key, spare = (use, self.cells.shape, dtype), {} if self.spare is None else self.spare
        if key not in spare:
            spare[key] = np.empty_like(self.cells, dtype=dtype)
        return spare[key]

    def as_floats(self, mask: Cells) -> Cells:
        """Return a mask as ones and zeros in the cells' precision."""
        return namespace(mask).astype(mask, self.cells.dtype)

    def dense(self) -> Matrix:
        """Return the cells as a NumPy matrix."""
        return host(self.cells)

    def with_zeros(self, is_needed: Callable[[], Mask]) -> "Block":
        """Return a block in which `cells` holds every zero of the columns that need it."""
        return self

    def per_column(self, vector: Vector) -> Cells:
        """Put one number for each column of the table into a form that broadcasts to the cells."""
        return like(vector[self.columns], self.cells)

    def across(self, vectors: Sequence[Vector] | Matrix, values: Cells) -> Matrix:
        """Return the inner product of each row with each vector over the table's columns."""
        return product([vector[self.columns] for vector in vectors], values.T)

    def down(self, weights: Sequence[Vector] | Matrix, values: Cells) -> Matrix:
        """Sum each column, under each of several weights for the block's rows."""
        return product(weights, values)

    def count(self, weights: Sequence[Vector], absent: Cells | None) -> Matrix:
        """Sum the weights of each column's cells, but for those that a mask marks."""
        if absent is None:
            return np.array([[np.einsum("i->", own)] for own in weights], dtype=np.float64)
        return self.down(weights, self.as_floats(~absent))

    @np.errstate(over="ignore")
    def squared_norms(self, values: Cells) -> Vector:
        """Return each row's sum of squares."""
        return host(namespace(values).vecdot(values, values))

    def gram(self, values: Cells, weights: Vector | None, side: Side) -> Matrix:
        """Return Y @ Y.T for "rows" or Y.T @ Y for "columns", where Y = sqrt(weights) * values."""
        y = values if weights is None else values * like(np.sqrt(weights)[:, None], values)
        return host(y @ y.T if side == "rows" else y.T @ y)  # One operand twice reaches syrk.

    def zero_rows(self) -> Mask:
        """Mark the rows that hold only zeros. In dense data, the first column clears nearly all."""
        found = np.array(host(self.cells[:, 0] == 0))
        if found.any():
            found[found] = ~self.dense()[found].any(axis=1)
        return found

    def find(self, mask: Cells) -> CellList:
        """List the cells that a mask marks."""
        marks = host(mask)
        if marks.flags.c_contiguous:  # NumPy searches one dimension far faster than two.
            rows, columns = np.divmod(np.flatnonzero(marks), marks.shape[1])
        else:
            columns, rows = np.divmod(np.flatnonzero(marks.T), marks.shape[0])
        on_host = isinstance(self.cells, np.ndarray)
        values = self.cells[rows, columns] if on_host else host(self.cells[mask])
        return CellList(rows + self.rows.start, columns + self.columns.start, values)

    def groups_of(self, cells: CellList) -> Index | None:
        """Return the group of each listed cell, if the rows have groups."""
        return None

    def tally(self, cells: CellList, terms: Vector) -> Matrix:
        """Sum one term for each listed cell, into the shape in which `down` gives a sum."""
        start, stop = self.columns.start, self.columns.stop
        return np.asarray(np.bincount(cells.columns - start, terms, stop - start), dtype=float)


class GroupedBlock(Block):
    """A block whose rows belong to groups. Numbers per column become numbers per group too."""

    def __init__(self, block: Block, groups: Index, group_count: int) -> None:
        # A sparse product, which sums many groups, wants whole rows together.
        cells = block.dense() if group_count <= FEW_GROUPS else np.ascontiguousarray(block.dense())
        super().__init__(cells, block.rows, block.columns)
        self._groups, self._shape = groups[block.rows], (group_count, self.cells.shape[1])

    @cached_property
    def _members(self) -> Mask:
        return self._groups == np.arange(self._shape[0])[:, None]

    def per_column(self, vector: Vector) -> Cells:
        own = like(vector[..., self.columns], self.cells)
        if own.ndim == 1:
            return own
        is_by_rows = self.cells.flags.c_contiguous
        return own.take(self._groups, axis=0) if is_by_rows else own.T.take(self._groups, axis=1).T

    def down(self, weights: Sequence[Vector] | Matrix, values: Cells) -> Matrix:
        if self._shape[0] <= FEW_GROUPS:
            return np.array([product(self._members * own, values) for own in weights], float)
        from scipy.sparse import csc_array

        n, members = len(self._groups), self._groups
        spread = (
            csc_array((own, members, np.arange(n + 1)), (self._shape[0], n)) for own in weights
        )
        return np.array([matrix @ values for matrix in spread])

    def count(self, weights: Sequence[Vector], absent: Cells | None) -> Matrix:
        size = self._shape[0]
        if size <= FEW_GROUPS:
            counted = np.ones((len(self._groups), 1)) if absent is None else 1.0 * ~absent
            return self.down(weights, counted)
        total = np.array([np.bincount(self._groups, own, size) for own in weights], float)[
            ..., None
        ]
        if absent is None:
            return total
        cells = self.find(absent)
        lost = [self.tally(cells, own[cells.rows - self.rows.start]) for own in weights]
        return total - lost  # Both add the same terms in the same order, so nothing leaves 0.

    def groups_of(self, cells: CellList) -> Index:
        return self._groups[cells.rows - self.rows.start]

    def tally(self, cells: CellList, terms: Vector) -> Matrix:
        places = self.groups_of(cells) * self._shape[1] + cells.columns - self.columns.start
        return (
            np.bincount(places, terms, np.prod(self._shape))
            .reshape(self._shape)
            .astype(float, copy=False)
        )
