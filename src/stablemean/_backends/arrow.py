"""Arrow columns as a block of floats. A column of equally long lists is a vector."""

from collections.abc import Sequence
from typing import Any, Literal, cast

import numpy as np
import pyarrow as pa

from stablemean._arrays import Index, Matrix


def is_vector(kind: Any) -> bool:
    """Say whether an Arrow type is a list of numbers."""
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return isinstance(kind, lists) and is_number(kind.value_type)


def is_number(kind: Any) -> bool:
    """Say whether an Arrow type holds real numbers, booleans, or nothing but nulls."""
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
    return pa.types.is_null(kind) or any(test(kind) for test in tests)


def precision_of(schema: Any) -> type[np.floating[Any]]:
    """Return the type to compute in: float32 if no column holds anything wider."""
    kinds = {kind.value_type if is_vector(kind) else kind for kind in schema.types}
    return np.float32 if kinds <= {pa.float16(), pa.float32()} else np.float64


def width_of(column: Any) -> int | None:
    """Return the length of a column's first vector, or None for plain numbers or no vector."""
    present = column.drop_null() if is_vector(column.type) else []
    return len(present[0]) if len(present) else None


def labels_of(names: Sequence[str], widths: Sequence[int | None]) -> list[str]:
    """Name each number in a row: a vector's are name[0], name[1] and so on."""
    return [
        label
        for name, width in zip(names, widths, strict=True)
        for label in ([name] if width is None else (f"{name}[{j}]" for j in range(width)))
    ]


def order_of(widths: Sequence[int | None]) -> Literal["C", "F"]:
    """Return the layout into which columns of these widths are copied fastest."""
    return "C" if any(widths) else "F"


def to_matrix(
    table: Any, widths: Sequence[int | None], index: Index | None = None, out: Matrix | None = None
) -> Matrix:
    """Copy a table or batch, or its rows at some positions, into floats with NaN for nulls."""
    sizes, table = [width or 1 for width in widths], table if index is None else table.take(index)
    if out is None:
        out = np.empty((len(table), sum(sizes)), precision_of(table.schema), order_of(widths))
    kind, start = pa.from_numpy_dtype(out.dtype), 0
    for name, column, width in zip(table.schema.names, table.columns, widths, strict=True):
        if width is not None:
            _copy_vectors(name, column, kind, out[:, start : start + width])
        elif column.type == kind:
            out[:, start] = column.to_numpy(zero_copy_only=False)
        else:
            out[:, start] = np.nan if is_vector(column.type) else column.cast(kind, safe=False)
        start += width or 1
    return out


def _copy_vectors(name: str, column: Any, kind: Any, out: Matrix) -> None:
    import pyarrow.compute as pc

    width, rows = out.shape[1], cast(Any, slice(None))
    lengths = pc.unique(pc.list_value_length(column).drop_null()).to_pylist()
    if odd := set(lengths) - {width}:
        raise ValueError(f"The vectors in {name!r} are ragged: lengths {width} and {odd.pop()}.")
    if column.null_count:
        out[:], rows = np.nan, np.asarray(column.is_valid())
    out[rows] = np.asarray(pc.list_flatten(column).cast(kind, safe=False)).reshape(-1, width)
