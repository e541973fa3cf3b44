"""Arrow columns as a block of floats. A column of equally long lists is a vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stablemean._arrays import Matrix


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


def to_matrix(table: Any, widths: Sequence[int | None]) -> Matrix:
    """Copy a table or batch into floats, with NaN for nulls."""
    import pyarrow.compute as pc

    dtype, sizes = precision_of(table.schema), [width or 1 for width in widths]
    order: Any = "C" if any(widths) else "F"
    matrix = np.empty((len(table), sum(sizes)), dtype=dtype, order=order)
    ends = np.cumsum(sizes)
    for name, column, width, end in zip(
        table.schema.names, table.columns, widths, ends, strict=True
    ):
        rows: Any = slice(None)
        if width is not None:
            lengths = pc.unique(pc.list_value_length(column).drop_null()).to_pylist()
            if odd := set(lengths) - {width}:
                raise ValueError(
                    f"The vectors in {name!r} are ragged: lengths {width} and {odd.pop()}."
                )
            if column.null_count:
                matrix[:, end - width : end], rows = np.nan, np.asarray(column.is_valid())
            column = pc.list_flatten(column)
        elif is_vector(column.type):
            column = pa.nulls(len(column))
        values = np.asarray(column.cast(pa.from_numpy_dtype(dtype), safe=False))
        matrix[rows, end - (width or 1) : end] = values.reshape(-1, width or 1)
    return matrix
