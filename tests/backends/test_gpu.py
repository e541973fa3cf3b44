"""Arrays on a real GPU. These tests are skipped where there is none."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import aggregate_updates, compare_means, robust_mean, robust_mean_by
from stablemean._data import unwrap

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["torch", "cupy", "jax.numpy"])
def on_gpu(request):
    pytest.importorskip(request.param)
    library = importlib.import_module(request.param)
    return (lambda X: library.asarray(X, device="cuda")) if library is torch else library.asarray


@pytest.mark.parametrize("shape", [(1000, 30), (60_000, 40), (60, 30_000), (3000, 1500)], ids=str)
@pytest.mark.parametrize("cell", [0, np.nan, 1e30])
def test_the_gpu_agrees_with_the_host(on_gpu, shape, cell, clustered):
    X = clustered(*shape, np.float32)
    X[-1, 5] = cell
    result, expected = robust_mean(given := on_gpu(X)), robust_mean(X)
    assert result.mean.device == given.device
    assert_array_equal(result.outliers, expected.outliers)
    assert_allclose(unwrap(result.mean), expected.mean, atol=1e-5)
    assert_allclose(unwrap(result.interval()[0]), expected.interval()[0], atol=1e-5)


def test_a_named_method_and_the_results_helpers_run_on_the_gpu(on_gpu, clustered):
    X = on_gpu(clustered(1000, 30, np.float32))
    assert robust_mean(X, method="que", contamination=0.11).outliers[:100].all()
    result = robust_mean(X)
    assert result.clean(X).shape == (900, 30)
    assert len(result.explain(X).rows) == (result.score(X) > 1).sum() == 100


def test_keys_and_weights_may_be_on_the_gpu(on_gpu, clustered):
    X, keys = clustered(2000, 40, np.float32), np.arange(2000, dtype=np.int32) % 2
    weights = on_gpu(1 + keys.astype(np.float32))
    assert robust_mean_by(on_gpu(X), on_gpu(keys), sample_weight=weights).outliers.sum() == 200
    assert not unwrap(compare_means(on_gpu(X[:, 0]), on_gpu(keys), baseline=0)[1].significant)


def test_reduced_precision_products_do_not_reach_the_mean(clustered):
    X = 100 * clustered(20_000, 64, np.float32) + 1000
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cuda"):
            mean = robust_mean(torch.asarray(X, device="cuda")).mean
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_allclose(unwrap(mean), X[2000:].mean(axis=0, dtype=float), atol=2e-4)


def test_updates_on_the_gpu_give_a_model_there(clustered):
    X = torch.asarray(clustered(20, 5000, np.float32), device="cuda")
    mean = aggregate_updates([{"w": own} for own in X]).mean["w"]
    assert mean.device == X.device
    assert_allclose(unwrap(mean), unwrap(X[2:].mean(dim=0)), atol=0.3)
