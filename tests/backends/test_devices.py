"""Arrays on other devices, with the limits that those devices have."""

import array_api_strict as strict
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import robust_mean
from stablemean._data import unwrap

DEVICES = {
    "jax": jnp.asarray,
    "no float64": lambda X: strict.asarray(X, device=strict.Device("no_float64")),
    "no 64 bits": lambda X: strict.asarray(X, device=strict.Device("no_x64")),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("cell", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("options", [{}, {"method": "que", "contamination": 0.11}], ids=str)
def test_an_odd_cell_changes_no_more_than_on_the_host(device, cell, options, clustered):
    X = clustered(1000, 30, np.float32)
    X[500, 5] = cell
    result, expected = robust_mean(DEVICES[device](X), **options), robust_mean(X, **options)
    assert result.outliers[:100].all()
    assert_array_equal(result.outliers, expected.outliers)
    assert_allclose(unwrap(result.mean), expected.mean, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_whole_numbers_need_no_float64_on_the_device(device):
    values = np.array([10, 12, 11, 9, 13, 11, 9_000_000], dtype=np.int32)
    assert unwrap(robust_mean(DEVICES[device](values)).mean) == [11]


def test_autocast_does_not_reach_our_products(clustered):
    torch = pytest.importorskip("torch")
    X = torch.tensor(100 * clustered(2000, 30, np.float32))
    with torch.autocast("cpu", dtype=torch.float16):
        assert robust_mean(X).outliers.sum() == 200
        assert torch.is_autocast_enabled("cpu")


def test_an_array_is_asked_to_come_to_the_host(clustered, monkeypatch):
    def export(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device is None:
            raise BufferError("the data is on another device")
        return self._array.__dlpack__(max_version=max_version)

    X = strict.asarray(clustered(500, 10), device=strict.Device("device1"))
    monkeypatch.setattr(type(X), "__dlpack__", export)
    assert robust_mean(X).outliers.sum() == 50
