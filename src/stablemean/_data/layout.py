"""The kind and labels of an input, so that results can take the same form."""

import importlib
import re
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stablemean._arrays import Vector
from stablemean._backends.blocks import host
from stablemean._data.durations import as_durations
from stablemean._errors import InputError

NAMES_SHOWN, VALUES_SHOWN, COLUMNS_SHOWN = 5, 6, 30
LIBRARIES = ("numpy", "pandas", "polars", "pyarrow", "scipy", "torch", "cupy", "dask")


@dataclass(frozen=True)
class Layout:
    """The form of an input, without its cells."""

    kind: str  # "numpy", "pandas", "polars", "pyarrow", or the module of an array API.
    width: int
    labels: Sequence[Hashable] | None = None
    scalar: bool = False  # The input was one-dimensional.
    dtype: type[np.floating[Any]] = np.float64
    scale: Literal["columns", "shared"] | None = None  # As far as the kind of input shows it.
    device: Any = None
    durations: Sequence[int] = ()  # The columns of durations, whose cells are in seconds.

    @property
    def columns(self) -> Sequence[Hashable]:
        """The labels or, for an array, the positions."""
        return range(self.width) if self.labels is None else self.labels

    def position(self, column: Hashable, keyword: str) -> int:
        """Return where the column lies that a keyword names. An array's are named by position."""
        return find_column(column, self.columns, keyword)

    def name(self, column: int | np.integer[Any]) -> str:
        """Name a column in a message."""
        if self.labels is None:
            return f"column {column}"
        label = self.labels[int(column)]
        return repr(label.item() if isinstance(label, np.generic) else label)

    def names(self, columns: ArrayLike) -> str:
        """Name the columns that a mask marks."""
        return listing([self.name(j) for j in np.flatnonzero(columns)])

    def show(self, vector: Vector, most: int = VALUES_SHOWN) -> str:
        """Spell out the first of some values per column."""
        return self._labelled([f"{value:.5g}" for value in vector[:most]])

    def show_limits(self, low: Vector, high: Vector) -> str:
        """Spell out the first of some intervals per column."""
        pairs = zip(low[:VALUES_SHOWN], high[:VALUES_SHOWN], strict=True)
        return self._labelled(["-" if np.isnan(a) else f"{a:.5g} to {b:.5g}" for a, b in pairs])

    def _labelled(self, values: list[str]) -> str:
        if self.labels is not None and not self.scalar:
            values = [f"{self.name(j)}: {value}" for j, value in enumerate(values)]
        return ", ".join(values + ["..."] * (self.width > len(values)))

    @property
    def frame_library(self) -> str:
        """The library in which to make a table of results."""
        return self.kind if self.kind in ("polars", "pyarrow") else "pandas"

    def wrap_square(self, matrix: NDArray[Any]) -> Any:
        """Return a value for each pair of columns, in the input's kind and precision."""
        with np.errstate(over="ignore"):
            matrix = matrix.astype(self.dtype)
        if self.device is not None or self.kind == "numpy" or self.labels is None:
            return self.on_device(matrix)
        library = importlib.import_module(self.kind)
        if self.kind == "pandas":
            return library.DataFrame(matrix, index=self.labels, columns=self.labels)
        if self.kind == "polars":
            return library.DataFrame(matrix, schema=list(self.labels), orient="row")
        return library.table(list(matrix.T), names=list(self.labels))

    def without_units(self) -> "Layout":
        """Return the layout for figures that are never durations, such as shares."""
        return replace(self, durations=())

    def wrap(self, vector: NDArray[Any]) -> Any:
        """Return one value per column in the input's kind, and floats in its precision."""
        if vector.dtype.kind == "f" and len(self.durations) == self.width:
            vector = as_durations(vector)
        elif vector.dtype.kind == "f" and self.durations:
            return self._wrap_mixed(vector)
        elif vector.dtype.kind == "f":
            with np.errstate(over="ignore"):
                vector = vector.astype(self.dtype)
        if self.device is not None:
            return self.on_device(vector.reshape(()) if self.scalar else vector)
        if self.scalar:
            is_timedelta = self.kind == "pandas" and vector.dtype.kind == "m"
            return (
                importlib.import_module("pandas").Timedelta(vector[0])
                if is_timedelta
                else vector[0]
            )
        if self.kind == "numpy" or self.labels is None:
            return vector
        library = importlib.import_module(self.kind)
        if self.kind == "pandas":
            return library.Series(vector, index=self.labels)
        if self.kind == "polars":
            return library.DataFrame(vector[None], schema=list(self.labels), orient="row")
        return library.table(list(vector[:, None]), names=list(self.labels))

    def _wrap_mixed(self, vector: Vector) -> Any:
        """Wrap the values of a frame that has both numbers and durations."""
        assert self.labels is not None
        library, labels = importlib.import_module(self.kind), list(self.labels)
        columns = [
            as_durations(own) if j in self.durations else own
            for j, own in enumerate(vector[:, None])
        ]
        if self.kind == "pandas":
            cells = [library.Series(own).iloc[0] for own in columns]
            return library.Series(cells, index=labels, dtype=object)
        if self.kind == "polars":
            return library.DataFrame(columns, schema=labels)
        return library.table(columns, names=labels)

    def on_device(self, values: NDArray[Any]) -> Any:
        """Put values where the input was."""
        if self.device is None:
            return values
        xp = importlib.import_module(self.kind)
        if values.dtype.name not in xp.__array_namespace_info__().dtypes(device=self.device):
            values = values.astype(f"{values.dtype.kind}4")  # The device has no 64-bit types.
        return xp.asarray(values, device=self.device)


def find_column(wanted: Hashable, names: Sequence[Hashable], keyword: str) -> int:
    """Return the position of the column that the user means, whatever its case and spacing."""

    def plain(name: Hashable) -> str:
        return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name)).casefold()).strip()

    matches = [j for j, name in enumerate(names) if name == wanted]
    matches = matches or [j for j, name in enumerate(names) if plain(name) == plain(wanted)]
    if len(matches) != 1:
        known = listing([repr(name) for name in names], COLUMNS_SHOWN)
        why = "names several columns" if matches else "is not a column"
        if keyword.startswith("--") and not matches:
            raise InputError(f"{keyword}: there is no column {wanted!r}. The columns are {known}.")
        raise InputError(f"{keyword}: {wanted!r} {why}. The columns are {known}.")
    return matches[0]


def unwrap(values: Any) -> NDArray[Any]:
    """Undo `Layout.wrap` for numbers: return one value per column as a NumPy array."""
    on_device = hasattr(values, "device") and hasattr(values, "__dlpack__")
    return np.ravel(host(values) if on_device else np.asarray(values))


def library_of(data: object) -> str:
    """Name the library of an object's class or nearest known base, without importing any."""
    names = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((name for name in names if name in LIBRARIES), "")


def listing(names: Sequence[str], shown: int = NAMES_SHOWN) -> str:
    """Join the first few names, and count the others."""
    more = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {more:,} more" if more > 0 else "")


def unsupported(data: object, way_out: str) -> TypeError:
    """Return the error for a kind of input that is not understood."""
    name = f"{type(data).__module__.partition('.')[0]}.{type(data).__name__}"
    return TypeError(f"{name.removeprefix('builtins.')} is not supported. {way_out}")
