"""A copy of an input, of its own kind, with some cells blank and some rows gone."""

from typing import Any

import numpy as np

from stablemean._arrays import Mask
from stablemean._backends import CellList
from stablemean._data import Dataset, frames, lazy, library_of
from stablemean._data.files import ParquetColumns


def cleaned(X: Any, data: Dataset, kept: Mask, blank: CellList) -> Any:
    """Clean `X`, which `data` views. Files and Dask collections are loaded."""
    layout, library = data.layout, library_of(X)
    if library == "dask" and layout.labels is not None:
        return cleaned(lazy.in_fixed_order(X).compute(), data, kept, blank)
    if stored := ParquetColumns.of(X):
        return cleaned(stored.source.read(), data, kept, blank)
    if library in ("pandas", "polars", "pyarrow"):
        assert layout.labels is not None
        return frames.without(X, layout.labels, kept, blank)
    if library == "scipy":
        matrix = data.rows.values.tolil() if len(blank.rows) else data.rows.values  # type: ignore[attr-defined]
        matrix[blank.rows, blank.columns] = np.nan
        return type(X)(matrix[kept].reshape(-1) if layout.scalar else matrix[kept])
    values = data.rows.to_numpy()
    values[blank.rows, blank.columns] = np.nan
    return layout.on_device(values[kept, 0] if layout.scalar else values[kept])
