"""Arrow columns as a block of floats. A column of equally long lists is a vector."""

from collections.abc import Sequence
from typing import Any, Literal, cast

import numpy as np
import pyarrow as pa

from stablemean._arrays import Index, Matrix
from stablemean._errors import InputError


def is_vector(kind: Any) -> bool:
    """Say whether an Arrow type is a list of numbers."""
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return isinstance(kind, lists) and is_number(kind.value_type)


def is_number(kind: Any) -> bool:
    """Say whether an Arrow type holds real numbers, booleans, or nothing but nulls."""
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
    return pa.types.is_null(kind) or any(test(kind) for test in tests)


def can_be_averaged(kind: Any) -> bool:
    """Say whether an Arrow type holds numbers, vectors or durations."""
    return is_number(kind) or is_vector(kind) or pa.types.is_duration(kind)


def plain_type(kind: Any) -> Any:
    """Return the type with the same values that all of Arrow's functions can handle."""
    if isinstance(kind, pa.BaseExtensionType):  # Such as a tensor, which is stored as a list.
        return plain_type(kind.storage_type)
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return pa.dictionary(kind.index_type, pa.large_string())
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return views.get(kind, kind)


def plain(table: Any) -> Any:
    """Return a table with only such types."""
    fields = [field.with_type(plain_type(field.type)) for field in table.schema]
    schema = pa.schema(fields, table.schema.metadata)
    return table if schema == table.schema else table.cast(schema)


def encoded(values: Any, nulls: str = "mask") -> Any:
    """Return a column of any library as one array of codes, with its different values."""
    if isinstance(values, pa.DictionaryArray):  # Whole numbers are far faster to encode than text.
        used = values.indices.dictionary_encode(null_encoding=nulls)
        return pa.DictionaryArray.from_arrays(used.indices, values.dictionary.take(used.dictionary))
    column = pa.chunked_array([values] if isinstance(values, pa.Array) else values)
    column = column.cast(plain_type(column.type))
    if pa.types.is_dictionary(column.type):  # Its chunks may differ, and hold unused values.
        column = column.cast(column.type.value_type)
    return column.dictionary_encode(null_encoding=nulls).combine_chunks()


def are_blank(values: Any) -> Any:
    """Mark nulls, NaN and empty text."""
    import pyarrow.compute as pc

    is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    return np.asarray(
        pc.equal(values.fill_null(""), "") if is_text else values.is_null(nan_is_null=True)
    )


def saved_index(schema: Any) -> list[str]:
    """Name the columns that hold the index of a pandas frame."""
    try:
        names = (schema.pandas_metadata or {}).get("index_columns", [])
    except ValueError:
        raise InputError("The table's record of its pandas index is damaged.") from None
    return [name for name in names if isinstance(name, str)]


def durations_of(kinds: Sequence[Any], widths: Sequence[int | None]) -> list[int]:
    """Return where the durations lie among the numbers of a row."""
    starts = np.cumsum([0, *(width or 1 for width in widths)]).tolist()
    return [starts[j] for j, kind in enumerate(kinds) if pa.types.is_duration(kind)]


def lengths_of(column: Any) -> set[int]:
    """Return the different lengths of a column's vectors."""
    import pyarrow.compute as pc

    return set(pc.unique(pc.list_value_length(column).drop_null()).to_pylist())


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
        elif pa.types.is_duration(column.type):
            out[:, start] = np.asarray(column) / np.timedelta64(1, "s")
        else:
            out[:, start] = np.nan if is_vector(column.type) else column.cast(kind, safe=False)
        start += width or 1
    return out


def _copy_vectors(name: str, column: Any, kind: Any, out: Matrix) -> None:
    import pyarrow.compute as pc

    width, rows = out.shape[1], cast(Any, slice(None))
    if odd := lengths_of(column) - {width}:
        raise InputError(f"The vectors in {name!r} are ragged: lengths {width} and {odd.pop()}.")
    if column.null_count:
        out[:], rows = np.nan, np.asarray(column.is_valid())
    out[rows] = np.asarray(pc.list_flatten(column).cast(kind, safe=False)).reshape(-1, width)
