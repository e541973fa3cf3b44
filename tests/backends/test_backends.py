"""Every back end and every geometry gives NumPy's answer."""

import ast
import os
import signal
from threading import get_ident

import array_api_strict
import dask.array as da
import dask.dataframe as dd
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from stablemean import _linalg, robust_mean
from stablemean._backends import dask as dask_rows
from stablemean._backends import rows as any_rows
from stablemean._data import arrays, files, unwrap
from stablemean._default import fit
from stablemean._linalg import products
from stablemean.datasets import corrupt, heavy_tailed
from stablemean.methods import _problem as problem


def saved(path, write):
    write(path)
    return path


def tensor(X, _):
    return pytest.importorskip("torch").tensor(X, requires_grad=True)


def restricted(X, device):
    return array_api_strict.asarray(X.astype(np.float32), device=array_api_strict.Device(device))


BACKENDS = {
    "fortran": lambda X, _: np.asfortranarray(X),
    "memmap": lambda X, tmp: np.load(saved(tmp / "x.npy", lambda p: np.save(p, X)), mmap_mode="r"),
    "npy": lambda X, tmp: str(saved(tmp / "x.npy", lambda p: np.save(p, X))),
    "parquet": lambda X, tmp: saved(
        tmp / "x.parquet",
        lambda p: pd.DataFrame(X).rename(columns=str).to_parquet(p, row_group_size=len(X) // 3),
    ),
    "parquet vectors": lambda X, tmp: saved(
        tmp / "x.parquet", lambda p: pq.write_table(pa.table({"v": list(X)}), p)
    ),
    "dask rows": lambda X, _: da.from_array(X, chunks=(len(X) // 3, -1)),
    "dask columns": lambda X, _: da.from_array(X, chunks=(len(X) // 2, X.shape[1] // 2)),
    "dask frame": lambda X, _: dd.from_pandas(pd.DataFrame(X), npartitions=2),
    "sparse": lambda X, _: sparse.csc_matrix(X),
    "array api": lambda X, _: array_api_strict.asarray(X),
    "torch": tensor,
    "jax": lambda X, _: jnp.asarray(X, dtype=jnp.float32),
    "no float64": lambda X, _: restricted(X, "no_float64"),
    "no 64 bits": lambda X, _: restricted(X, "no_x64"),
}
IN_FLOAT32 = ("jax", "no float64", "no 64 bits")
METHODS = {
    "default": {"scale": "shared"},
    "table": {"scale": "columns"},
    "filter": {"method": "filter", "sigma": 1, "contamination": 0.1},
    "universal": {"method": "universal_filter", "contamination": 0.1, "scale": "shared"},
    "que": {"method": "que", "contamination": 0.12, "scale": "shared"},
    "descent": {"method": "gradient_descent", "contamination": 0.1, "sigma": 1},
    "buckets": {"buckets": 20, "scale": "shared"},
}


@pytest.fixture
def nothing_is_small(monkeypatch):
    """Make the back ends treat these small inputs as they treat large ones."""
    for module in (products, dask_rows):
        monkeypatch.setattr(module, "MOST_COPIED_CELLS", 0)
    monkeypatch.setattr(arrays, "SMALL_CELLS", 0)
    monkeypatch.setattr(files, "MOST_LOADED_ROWS", 0)
    monkeypatch.setattr(files, "MOST_LOADED_CELLS", 0)
    monkeypatch.setattr(any_rows, "MOST_BLOCK_ROWS", 128)


@pytest.mark.filterwarnings("ignore::stablemean.StableMeanWarning")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_every_backend_and_method_agree(backend, method, tmp_path, request):
    X = corrupt(heavy_tailed(300, 8, "gaussian"), 0.08, distance=15).X
    X[3, 1], X[4, 2], X[5, 3], X[6] = np.nan, np.inf, -999, 0
    atol = 1e-4 if backend in IN_FLOAT32 else 1e-9
    expected = robust_mean(X, **METHODS[method])
    request.getfixturevalue("nothing_is_small")
    result = robust_mean(BACKENDS[backend](X, tmp_path), **METHODS[method])
    assert_allclose(unwrap(result.mean), expected.mean, atol=atol)
    assert_allclose(unwrap(result.plain_mean), expected.plain_mean, atol=atol)
    assert_allclose(unwrap(result.interval()[1]), expected.interval()[1], atol=atol)
    assert_array_equal(unwrap(result.missing), expected.missing)
    assert_allclose(result.weights, expected.weights, atol=atol)


@pytest.mark.usefixtures("nothing_is_small")
def test_only_the_calling_thread_parses_a_header(rng, tmp_path, monkeypatch):
    np.save(path := tmp_path / "x.npy", np.asfortranarray(X := rng.normal(size=(1000, 4))))
    threads, parse = set(), ast.literal_eval
    monkeypatch.setattr(ast, "literal_eval", lambda text: threads.add(get_ident()) or parse(text))
    assert_allclose(robust_mean(path).mean, X.mean(axis=0))
    assert threads == {get_ident()}


@pytest.mark.parametrize("shape", [(40_000, 30), (40, 40_000)], ids=["tall", "wide"])
@pytest.mark.parametrize(
    "backend",
    [
        "npy",
        "parquet vectors",
        "dask rows",
        "dask columns",
        "sparse",
        "array api",
        "torch",
        *IN_FLOAT32,
    ],
)
def test_large_inputs_give_the_clean_rows_mean(backend, shape, clustered, tmp_path):
    X = clustered(*shape, np.float32)
    X[-1, 5] = np.nan
    result = robust_mean(BACKENDS[backend](X, tmp_path))
    assert_array_equal(result.outliers, np.arange(len(X)) < len(X) // 10)
    assert_allclose(
        unwrap(result.mean), np.nanmean(X[len(X) // 10 :], axis=0, dtype=float), atol=1e-5
    )


@pytest.mark.parametrize("scale", ["shared", "columns"])
@pytest.mark.parametrize("pattern", ["cluster", "ladder", "scatter"])
@pytest.mark.parametrize("geometry", ["GramGeometry", "CovarianceGeometry", "KrylovGeometry"])
def test_every_geometry_finds_the_bad_rows(geometry, pattern, scale, monkeypatch):
    for module in (fit, problem):
        monkeypatch.setattr(module, "geometry_of", getattr(_linalg, geometry))
    sample = corrupt(heavy_tailed(300, 120, "gaussian"), 0.1, pattern, distance=25, directions=2)
    outliers = robust_mean(sample.X, scale=scale).outliers
    assert outliers[sample.bad].all()
    assert outliers[~sample.bad].sum() <= 1
    que = robust_mean(sample.X, method="que", contamination=0.1, sigma=1)
    assert np.linalg.norm(que.mean - sample.X[~sample.bad].mean(axis=0)) < 0.6


@pytest.mark.parametrize("where", [slice(0, 20), slice(-20, None)])
@pytest.mark.parametrize("d", [10, 32])
def test_a_far_group_that_the_sample_misses_is_found(d, where, rng):
    X = rng.standard_normal((1_000_000, d), dtype=np.float32)
    X[500_000:600_000] += 4
    X[where] -= 60 / np.sqrt(d)
    outliers = robust_mean(X).outliers
    assert outliers[where].all()
    assert outliers.sum() == pytest.approx(100_020, abs=5)


def test_sampling_costs_a_heavy_tail_nothing(rng):
    X = rng.lognormal(sigma=1.5, size=(300_000, 10))
    shift = (robust_mean(X).mean - X.mean(axis=0)) / (X.std(axis=0) / np.sqrt(len(X)))
    assert np.abs(shift).max() < 0.5


def test_rare_flags_that_the_sample_misses_stay(rng):
    X = np.c_[rng.standard_normal((200_000, 3)), rng.random((200_000, 15)) < 5e-5]
    X[7, -1] = 1e9
    assert np.flatnonzero(robust_mean(X).outliers).tolist() == [7]


def test_a_file_with_one_cluster_takes_few_passes(clustered, tmp_path, monkeypatch):
    X, reads = clustered(100_000, 12), []
    path = BACKENDS["parquet"](X, tmp_path)
    monkeypatch.setattr(files, "MOST_LOADED_CELLS", 0)
    batches = pq.ParquetFile.iter_batches
    monkeypatch.setattr(
        pq.ParquetFile,
        "iter_batches",
        lambda *a, **k: (reads.append(len(b)) or b for b in batches(*a, **k)),
    )
    assert robust_mean(path).outliers.sum() == 10_000
    assert len(X) < sum(reads) <= 2 * len(X)


def documents(rng, n, d, words=30):
    columns = (rng.zipf(1.3, (n, words)) - 1) % d
    columns[: n // 10] = d - 1 - np.arange(words)
    entries = rng.uniform(0.5, 1, n * words) / np.sqrt(words)
    return sparse.csr_array((entries, (np.repeat(np.arange(n), words), columns.ravel())), (n, d))


@pytest.mark.parametrize("options", [{}, {"method": "que", "contamination": 0.1}], ids=str)
def test_a_huge_sparse_matrix_is_never_made_dense(options, rng):
    X = documents(rng, 50_000, 100_000)  # 40 GB if dense.
    X.data[: X.indptr[5000]] *= 10
    result = robust_mean(X, **options)
    assert result.outliers[:5000].all()
    assert result.outliers.sum() < 5050


def test_stored_entries_describe_a_sparse_matrix_as_its_cells_do(rng, monkeypatch):
    X = documents(rng, 600, 300)
    X.data[: X.indptr[60]] *= 10
    expected = robust_mean(X.toarray())
    assert expected.outliers[:60].all()
    assert_allclose(robust_mean(X).mean, expected.mean, atol=1e-12)


def test_tensors_come_back_as_tensors(clustered):
    torch = pytest.importorskip("torch")
    X = torch.tensor(clustered(500, 30)).bfloat16().requires_grad_()
    result = robust_mean(X)
    assert result.mean.device == X.device
    torch.testing.assert_close(result.mean, X[50:].detach().float().mean(dim=0))
    assert "50 flagged" in repr(result)


def test_progress_is_reported_and_an_interrupt_stops_the_pass(clustered):
    X, seen = clustered(200_000, 30, np.float32), []

    def interrupt(task, share):
        seen.append((task, share))
        if task == "Judging rows" and share > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        robust_mean(X, progress=interrupt)
    assert 0.3 < seen[-1][1] < 0.6


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_cluster_that_loses_a_worker_gives_the_same_answer(tmp_path):
    killed = tmp_path / "killed"

    def block(block_id=None):
        if block_id[0] == 5 and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGTERM)
        rows = np.random.default_rng(block_id[0]).standard_normal((10_000, 24))
        rows[:1000] += 3
        return rows

    X = da.map_blocks(block, chunks=((10_000,) * 8, (24,)), meta=np.empty((0, 0)))
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(local_directory=tmp_path, **settings) as cluster, Client(cluster):
        result = robust_mean(X)
    assert killed.exists()
    assert result.outliers.sum() == 8000
    assert_allclose(result.mean, robust_mean(X.compute(scheduler="sync")).mean)
