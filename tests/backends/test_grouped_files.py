"""Groups of a Parquet file or a Dask frame, which are never loaded whole."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import robust_mean, robust_mean_by
from stablemean._backends.dask import DaskRows
from stablemean._backends.parquet import ParquetRows
from stablemean._data import arrays, files
from stablemean._default import groups

ROWS = 40_000


def as_parquet(table, folder):
    table.to_parquet(folder / "x.parquet", row_group_size=9000)
    return folder / "x.parquet"


@pytest.fixture
def held(monkeypatch):
    """Treat small inputs as large ones, and record how many rows are held at a time."""
    monkeypatch.setattr(files, "MOST_LOADED_CELLS", 0)
    monkeypatch.setattr(arrays, "SMALL_CELLS", 0)
    monkeypatch.setattr(groups, "MOST_COPIED_CELLS", ROWS // 2)
    counts = []
    for kind in (ParquetRows, DaskRows):

        def take(rows, index, original=kind.take):
            counts.append(len(index))
            return original(rows, index)

        monkeypatch.setattr(kind, "take", take)
    return counts


@pytest.mark.parametrize(("count", "scale"), [(5, None), (2000, None), (20, "shared")])
@pytest.mark.parametrize("stored", [as_parquet, lambda table, _: dd.from_pandas(table, 3)])
def test_groups_named_by_a_column_are_read_in_parts(stored, count, scale, held, tmp_path, rng):
    keys = rng.integers(0, count, ROWS)
    table = pd.DataFrame(rng.normal(keys[:, None], 1, (ROWS, 3)), columns=list("abc"))
    table.loc[::100, "b"] += 1e6
    table["shop"], table["visits"] = keys, rng.integers(1, 4, ROWS)
    expected = robust_mean_by(table, "shop", sample_weight="visits", scale=scale)

    data = stored(table, tmp_path)
    result = robust_mean_by(data, "Shop", sample_weight="visits", scale=scale)
    assert 0 < max(held) < ROWS / 3
    assert_array_equal(result.outliers, np.arange(ROWS) % 100 == 0)
    means = result.to_frame(backend="pandas")["mean"]
    assert_allclose(means, expected.to_frame()["mean"], atol=1e-9)
    assert_array_equal(result.explain(data).columns, 1)


def test_a_column_that_a_file_lacks_is_named(tmp_path):
    path = as_parquet(pd.DataFrame({"a": [1.0, 2.0], "shop": [1, 2]}), tmp_path)
    with pytest.raises(ValueError, match="'store'"):
        robust_mean_by(path, "store")


def test_a_grouped_dask_frame_is_explained_by_its_own_columns(rng):
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=list("abc")).assign(
        key=np.arange(600) // 2
    )
    table.loc[0, "b"] = 1e9
    lazy = dd.from_pandas(table, npartitions=3).groupby("key").sum(split_out=2)
    assert robust_mean(lazy.compute()[["c", "b"]]).explain(lazy, range(300)).values.max() > 1e8
