"""Turn what users pass into `Rows`, and results back into the same kind of thing."""

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Mask, Vector
from stablemean._rows import ArrayRows, Rows

FEW_COLUMNS = 20  # Up to here, an array's columns are taken for measurements in different units.
NAMES_SHOWN = 5
ACCEPTED = "a NumPy array, a nested list, or a pandas, Polars or Arrow table"


@dataclass(frozen=True)
class Layout:
    """The kind and labels of an input, without its cells."""

    kind: Literal["array", "pandas", "polars", "pyarrow"]
    width: int
    labels: Sequence[Hashable] | None = None
    scalar: bool = False  # The input was one-dimensional.
    dtype: type[np.floating[Any]] = np.float64

    @property
    def default_scale(self) -> Literal["columns", "shared"]:
        return "columns" if self.kind != "array" or self.width <= FEW_COLUMNS else "shared"

    def name(self, column: int) -> str:
        """Name a column in a message."""
        return f"column {column}" if self.labels is None else repr(self.labels[column])

    def wrap(self, vector: Vector) -> Any:
        """Return one number per column in the input's kind."""
        with np.errstate(over="ignore"):
            return self._labelled(vector.astype(self.dtype, copy=False))

    def wrap_counts(self, counts: Any) -> Any:
        """Return one whole number per column, or one for all of them, in the input's kind."""
        return self._labelled(np.broadcast_to(np.asarray(counts, dtype=np.int64), self.width))

    def wrap_flags(self, flags: Mask) -> Any:
        """Return one bool per column in the input's kind."""
        return self._labelled(flags)

    def _labelled(self, vector: NDArray[Any]) -> Any:
        if self.scalar:
            return vector[0]
        if self.kind == "array":
            return vector
        assert self.labels is not None
        if self.kind == "pandas":
            return sys.modules["pandas"].Series(vector, index=self.labels)
        import narwhals as nw

        cells = {str(label): vector[j : j + 1] for j, label in enumerate(self.labels)}
        return nw.from_dict(cells, backend=self.kind).to_native()


def as_rows(data: Any) -> tuple[Rows, Layout]:
    """Check the data and view it as rows, without changing it."""
    match library_of(data):
        case "pandas":
            values, layout = _from_pandas(data)
        case "polars" | "pyarrow":
            values, layout = _from_columnar(data)
        case _:
            values = _from_array(data)
            narrow = values.dtype.kind == "f" and values.itemsize <= 4
            layout = Layout(
                "array",
                width=values.shape[1] if values.ndim == 2 else 1,
                scalar=values.ndim == 1,
                dtype=np.float32 if narrow else np.float64,
            )
    if not values.size:
        lacking = "columns" if len(values) else "rows"
        raise ValueError(f"The data is empty: it has no {lacking} (shape {values.shape}).")
    values = values[:, None] if values.ndim == 1 else values
    hidden = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
    return ArrayRows(np.asarray(values), hidden), layout


def listing(names: Sequence[str]) -> str:
    """Join the first few names, and count the others."""
    more = len(names) - NAMES_SHOWN
    return ", ".join(names[:NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def library_of(data: object) -> str:
    """Name the library of an object's class or nearest known base, without importing any."""
    names = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((name for name in names if name in ("pandas", "polars", "pyarrow")), "")


def _from_array(data: Any) -> NDArray[Any]:
    if isinstance(data, str | bytes):
        raise TypeError(f"The data is text, not numbers. Pass {ACCEPTED}.")
    if isinstance(data, Real | np.generic) or getattr(data, "shape", None) == ():
        raise ValueError("The data is a single number. Pass a list of them, or rows of them.")
    if not isinstance(data, np.ndarray | list | tuple | range):
        raise TypeError(f"{_type_name(data)} is not supported. Pass {ACCEPTED}.")
    values = data if isinstance(data, np.ndarray) else _from_sequence(data)
    if values.ndim > 2:
        raise ValueError(
            f"The data has {values.ndim} dimensions (shape {values.shape}), but rows and columns "
            "make two. To flatten each row, pass X.reshape(len(X), -1)."
        )
    if values.dtype == object:
        return _from_objects(values)
    if values.dtype.kind not in "biuf" or values.itemsize > 8:
        raise TypeError(f"The data holds {_describe(values.dtype)}.")
    return values


def _from_sequence(data: Sequence[Any]) -> NDArray[Any]:
    kinds = set(map(type, data))
    for kind in kinds:
        if hasattr(kind, "shape") and not issubclass(kind, np.ndarray | np.generic):
            raise TypeError(f"A list of {kind.__name__} is not supported. Stack it into one table.")
    try:
        masked = any(issubclass(kind, np.ma.MaskedArray) for kind in kinds)
        return np.ma.stack(data) if masked else np.array(data)
    except ValueError:
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in data]
        odd = next((i for i, length in enumerate(lengths) if length != lengths[0]), None)
        where = "" if odd is None else f": row 0 has length {lengths[0]}, row {odd} {lengths[odd]}"
        raise ValueError(f"The rows are ragged{where}. Pad missing cells with NaN.") from None


def _from_objects(values: NDArray[Any]) -> NDArray[Any]:
    """Convert Python numbers, with None for a missing cell. Text that spells a number is text."""
    cells = np.where(np.ma.getmaskarray(values), None, np.asarray(values))  # type: ignore[call-overload]
    for kind in set(map(type, cells.flat)) - {type(None)}:
        if not issubclass(kind, Real | Decimal | np.bool_):
            example = next(cell for cell in cells.flat if type(cell) is kind)
            what = "text" if issubclass(kind, str) else f"a {kind.__name__}"
            if issubclass(kind, list | tuple | np.ndarray):
                what = "ragged or nested rows"
            raise TypeError(f"The data holds {what}, such as {example!r:.40}, not a real number.")
    return cells.astype(np.float64)


def _from_pandas(data: Any) -> tuple[NDArray[Any], Layout]:
    pd = sys.modules["pandas"]
    scalar = isinstance(data, pd.Series)
    if not scalar and not isinstance(data, pd.DataFrame):
        raise TypeError(f"{_type_name(data)} is not supported. Pass a DataFrame or a Series.")
    table = data.to_frame() if scalar else data
    kinds = set(table.dtypes)
    usable = {
        kind: pd.api.types.is_numeric_dtype(kind) and kind.kind != "c" or kind.kind == "b"
        for kind in kinds
    }
    if not all(usable.values()):
        numeric = {"empty", "boolean", "integer", "floating", "mixed-integer-float", "decimal"}
        _refuse_columns(
            [
                f"{name!r} ({'text' if seen == 'string' else seen})"
                for name, column in table.items()
                if not usable[column.dtype]
                and (seen := pd.api.types.infer_dtype(column, skipna=True)) not in numeric
            ],
            "select_dtypes(['number', 'bool'])",
        )
        table = table.astype("Float64")
    if len(kinds) == 1 and all(usable.values()) and isinstance(kinds.pop(), np.dtype):
        values = table.to_numpy()  # A view, where pandas holds the columns together.
    else:
        values = table.to_numpy(dtype=np.float64, na_value=np.nan)
    return values, Layout("pandas", table.shape[1], table.columns, scalar)


def _from_columnar(data: Any) -> tuple[NDArray[Any], Layout]:
    import narwhals as nw

    library = library_of(data)
    if library == "pyarrow":
        pa = sys.modules["pyarrow"]
        data = pa.chunked_array([data]) if isinstance(data, pa.Array) else data
        data = pa.table(data) if isinstance(data, pa.RecordBatch) else data
    table = nw.from_native(data, allow_series=True, pass_through=True)
    if not isinstance(table, nw.DataFrame | nw.Series):
        raise TypeError(f"{_type_name(data)} is not supported. Collect it into a table first.")
    frame = table.to_frame() if isinstance(table, nw.Series) else table
    _refuse_columns(
        [
            f"{name!r} ({'text' if kind == nw.String else kind})"
            for name, kind in frame.schema.items()
            if not (kind.is_numeric() or kind == nw.Boolean)
            and frame[name].null_count() < len(frame)
        ],
        "the numeric columns",
    )
    narrow = all(kind == nw.Float32 for kind in frame.schema.values())
    values = np.empty(frame.shape, dtype=np.float32 if narrow else np.float64, order="F")
    for j, column in enumerate(frame.iter_columns()):
        values[:, j] = (column if narrow else column.cast(nw.Float64)).to_numpy()
    kind: Any = library
    return values, Layout(kind, frame.shape[1], frame.columns, isinstance(table, nw.Series))


def _refuse_columns(names: list[str], way_out: str) -> None:
    if names:
        raise TypeError(
            f"These columns are not real numbers: {listing(names)}. Pass only {way_out}."
        )


def _describe(dtype: np.dtype[Any]) -> str:
    match dtype.kind:
        case "c":
            return "complex numbers. Pass their real and imaginary parts as separate columns"
        case "U" | "S" | "T":
            return "text, not numbers. Convert it, or leave those columns out"
        case "M" | "m":
            return "dates or durations. Convert them to a number of days or seconds"
        case "V":
            return "records with named fields. Pass pandas.DataFrame(X)"
    return f"{dtype} values, which would lose precision. Pass X.astype(float)"


def _type_name(data: object) -> str:
    kind = type(data)
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")
