"""Workbooks, Parquet and NumPy files: one odd part never costs the others."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from openpyxl.chart import BarChart
from scipy import sparse

from stablemean import InputError, robust_mean, robust_mean_by

ROWS = 200


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.normal(5, 1, (ROWS, 2)), columns=["a", "b"])


def workbook(path, rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(path)
    return path


def test_a_merged_label_holds_for_each_row_but_a_merged_amount_once(tmp_path, means):
    def merge(book):
        for cells in ("A2:A4", "A5:A6", "C2:C4", "C5:C6"):
            book.active.merge_cells(cells)

    rows = [["site", "x", "fee"], [7, 1, 10], [None, 2], [None, 6], [9, 4, 30], [None, 8]]
    path = workbook(tmp_path / "m.xlsx", rows, merge)
    assert means(path, "--by", "site", "--columns", "x")["mean"].tolist() == [3, 6]
    assert means(path, "--columns", "fee")["mean"].tolist() == [20]


@pytest.mark.parametrize("name", ["book.xlsx", "book.xls", "book.csv", "book"])
def test_charts_stray_cells_and_the_suffix_do_not_matter(name, tmp_path, means):
    def clutter(book):
        book.create_chartsheet("Chart", 0).add_chart(BarChart())
        book["Sheet"]["Z30000"] = 7

    found = means(workbook(tmp_path / name, [["a"], [1.5], [2.5], [5]], clutter))
    assert found["mean"].to_dict() == {"a": 3}
    assert not found.missing.any()


def test_a_sheets_typed_commas_are_written_back_as_numbers(tmp_path, means):
    path = workbook(
        tmp_path / "x.xlsx", [["s", "v"], ["a", "1.205,5"], ["b", 1100.125], ["c", "1.300"]]
    )
    before = means(path, "--kept", tmp_path / "kept.csv")["mean"]
    assert before.to_dict() == means(tmp_path / "kept.csv")["mean"].to_dict() == {"v": 1201.875}


ODD_COLUMNS = {
    "null lists": pa.nulls(ROWS, pa.list_(pa.int32())),
    "ragged at the end": pa.array([[1.0, 2.0]] * (ROWS - 1) + [[1.0]]),
    "string views": pa.array(["s"] * ROWS, pa.string_view()),
    "structs": pa.array([{"x": 1}] * ROWS),
    "lists of lists": pa.array([[[1], [2]]] * ROWS),
    "durations": pa.array(range(ROWS), pa.duration("s")),
    "bytes": pa.array([b"\xff"] * ROWS),
}


@pytest.mark.parametrize("odd", ODD_COLUMNS)
def test_an_odd_column_costs_no_other(odd, table, tmp_path, means):
    if odd == "string views":
        pytest.importorskip("pyarrow", "21", reason="Older versions cannot write them.")
    whole = pa.table(table).append_column("x", ODD_COLUMNS[odd])
    pq.write_table(whole, tmp_path / "x.parquet", row_group_size=50)
    found = means(tmp_path / "x.parquet", "--kept", tmp_path / "kept.csv")
    assert_allclose(found["mean"], table.mean())
    assert len(pd.read_csv(tmp_path / "kept.csv")) == ROWS


def test_tensors_are_vectors_and_repeated_names_are_numbered(rng, tmp_path, means):
    images = rng.normal(size=(ROWS, 2, 3))
    tensors = pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(images)})
    pq.write_table(tensors, tmp_path / "t.parquet")
    assert_allclose(means(tmp_path / "t.parquet")["mean"], images.mean(axis=0).ravel())
    assert robust_mean(tensors).mean.num_columns == 6
    pq.write_table(pa.table([[1.5, 2.5], [5.5, 6.5]], names=["a", "a"]), tmp_path / "r.parquet")
    assert means(tmp_path / "r.parquet")["mean"].to_dict() == {"a": 2, "a (2)": 6}


def test_the_footers_row_count_is_not_believed(tmp_path, means):
    path = tmp_path / "x.parquet"
    pq.write_table(pa.table({"a": np.linspace(0.5, 1.5, 51)}), path, row_group_size=30)
    count = bytes([0x16, 2 * 51, 0x19])  # In Thrift: the count, and then the list of row groups.
    head, found, tail = path.read_bytes().rpartition(count)
    path.write_bytes(head + bytes([0x16, 0, 0x19]) + tail)
    assert found
    assert pq.read_metadata(path).num_rows == 0
    assert means(path)["mean"].tolist() == pytest.approx([1])


def test_a_flipped_bit_fails_its_pages_checksum(table, tmp_path):
    path, plain = tmp_path / "x.parquet", {"compression": "none", "use_dictionary": False}
    pq.write_table(pa.table(table), path, write_page_checksum=True, **plain)
    data = bytearray(path.read_bytes())
    data[data.find(table.a.to_numpy()[10].tobytes()) + 6] ^= 2
    path.write_bytes(data)
    with pytest.raises(InputError, match="checksum"):
        robust_mean(path)


def test_a_folder_is_its_parts_in_order(tmp_path):
    for part in range(12):
        own = pd.DataFrame({"a": [1e9 if part == 10 else 5.0, 6.0]}, dtype="f4" if part else "f8")
        own.assign(**{"b": 1.5} if part > 5 else {}).to_parquet(tmp_path / f"part.{part}.parquet")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part.0.parquet.crc").write_text("x")
    result = robust_mean(tmp_path)
    assert np.flatnonzero(result.outliers).tolist() == [20]
    assert result.missing.to_pylist() == [{"a": 0, "b": 12}]


def test_partitions_are_keys_and_no_measurements(table, tmp_path, means, command):
    keys, folder = np.resize(["2020", "São Paulo"], ROWS), tmp_path / "sales"
    table.assign(g=keys).to_parquet(folder, partition_cols=["g"])
    expected = table.groupby(keys).mean().to_numpy().ravel()
    assert_allclose(means(folder, "--by", "g")["mean"], expected)
    assert_allclose(robust_mean_by(folder, "g").to_frame()["mean"], expected)
    assert robust_mean(folder).mean.column_names == ["a", "b"]
    assert "part of the input" in command(folder, "--kept", folder / "kept.parquet").stderr


def test_a_saved_sparse_matrix_is_read_as_a_matrix(tmp_path, means):
    matrix = sparse.random_array((300, 40), density=0.2, rng=0).tocsc()
    sparse.save_npz(tmp_path / "s.npz", matrix)
    assert_allclose(means(tmp_path / "s.npz")["mean"], matrix.mean(axis=0))


def test_odd_arrays_cost_an_archive_no_other(table, tmp_path, means):
    odd = {
        "months": np.arange(ROWS).astype("M8[M]"),
        "objects": np.array([{}] * ROWS),
        "complex": np.ones(ROWS, complex),
        "bytes": np.array([b"\xff"] * ROWS),
        "cube": np.ones((ROWS, 2, 2)),
    }
    np.savez(tmp_path / "x.npz", x=table.to_numpy(), **odd)
    assert_allclose(means(tmp_path / "x.npz")["mean"], table.mean())
