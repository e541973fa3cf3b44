"""The kind and labels of an input, so that results can take the same form."""

import importlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stablemean._arrays import Mask, Vector
from stablemean._backends.blocks import host

FEW_COLUMNS = 20  # Up to here, an array's columns are taken for measurements in different units.
NAMES_SHOWN, VALUES_SHOWN = 5, 6
LIBRARIES = ("numpy", "pandas", "polars", "pyarrow", "scipy", "torch", "dask")


@dataclass(frozen=True)
class Layout:
    """The form of an input, without its cells."""

    kind: str  # "numpy", "pandas", "polars", "pyarrow", or the module of an array API.
    width: int
    labels: Sequence[Hashable] | None = None
    scalar: bool = False  # The input was one-dimensional.
    dtype: type[np.floating[Any]] = np.float64
    vectors: bool = False  # Every column of the table holds vectors.
    device: Any = None

    @property
    def default_scale(self) -> Literal["columns", "shared"]:
        own_units = self.width <= FEW_COLUMNS if self.labels is None else not self.vectors
        return "columns" if own_units else "shared"

    def name(self, column: int | np.integer[Any]) -> str:
        """Name a column in a message."""
        if self.labels is None:
            return f"column {column}"
        label = self.labels[int(column)]
        return repr(label.item() if isinstance(label, np.generic) else label)

    def names(self, columns: ArrayLike) -> str:
        """Name the columns that a mask marks."""
        return listing([self.name(j) for j in np.flatnonzero(columns)])

    def show(self, wrapped: Any, most: int = VALUES_SHOWN) -> str:
        """Spell out the first of some values per column."""
        values = [f"{value:.5g}" for value in unwrap(wrapped)[:most]]
        if self.labels is not None and not self.scalar:
            values = [f"{self.name(j)}: {value}" for j, value in enumerate(values)]
        return ", ".join(values + ["..."] * (self.width > most))

    def wrap(self, vector: Vector) -> Any:
        """Return one number per column in the input's kind."""
        with np.errstate(over="ignore"):
            return self._labelled(vector.astype(self.dtype))

    def wrap_counts(self, counts: Any) -> Any:
        """Return one whole number per column, or one for all of them, in the input's kind."""
        return self._labelled(np.full(self.width, counts, dtype=np.int64))

    def wrap_flags(self, flags: Mask) -> Any:
        """Return one bool per column in the input's kind."""
        return self._labelled(flags)

    def _labelled(self, vector: NDArray[Any]) -> Any:
        if self.device is not None:
            values = vector.reshape(()) if self.scalar else vector
            return importlib.import_module(self.kind).asarray(values, device=self.device)
        if self.scalar:
            return vector[0]
        if self.kind == "numpy" or self.labels is None:
            return vector
        library = importlib.import_module(self.kind)
        if self.kind == "pandas":
            return library.Series(vector, index=self.labels)
        if self.kind == "polars":
            return library.DataFrame(vector[None], schema=list(self.labels), orient="row")
        return library.table(list(vector[:, None]), names=list(self.labels))


def unwrap(values: Any) -> NDArray[Any]:
    """Undo `Layout.wrap`: return one value per column as a NumPy array."""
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
