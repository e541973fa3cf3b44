"""All that reads the clients' layers. Between these passes, each client is one short vector."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import HUGE, Matrix, Vector, middle, ratio
from stablemean._backends import Block
from stablemean._backends.array import precision
from stablemean._backends.layers import Layer, LayerRows
from stablemean._linalg.products import add_up
from stablemean._linalg.standardizer import SAFE

FEWEST_COLUMNS = 256  # Among this many, no direction rests on one, as none does in a model.


@np.errstate(over="ignore")
def as_points(rows: LayerRows) -> Matrix:
    """Return short vectors with the lengths and angles of the updates.

    Without a base, an update is a client's offset from the median. The vectors come from the inner
    products, so the layers are read once and judged all together.
    """
    n, d = rows.shape

    def updates(block: Block) -> Matrix:
        cells = block.cells
        return cells if rows.base is not None else np.subtract(cells, middle(cells.T), out=cells)

    if d <= max(n, FEWEST_COLUMNS):
        return np.hstack(rows.map_blocks("Reading", updates)).astype(float).clip(-HUGE, HUGE)
    largest = np.array([max(max(-own.low, own.high) for own in client) for client in rows.clients])
    units = np.where(largest > SAFE, largest, 1)[:, None].astype(rows.dtype)

    @np.errstate(over="ignore")
    def inner_products(block: Block) -> Matrix:
        cells = updates(block)
        if (units > 1).any():
            cells = np.clip(cells / units, -SAFE, SAFE, out=cells)
        return cells @ cells.T

    products = rows.map_blocks("Multiplying", inner_products, collect=add_up)
    lengths = np.sqrt(products.diagonal())
    values, vectors = np.linalg.eigh(ratio(products, np.outer(lengths, lengths)))
    roots = vectors * np.sqrt(values.clip(0)) @ vectors.T
    mixing = np.random.default_rng(0).standard_normal((max(n, FEWEST_COLUMNS), n))
    return np.minimum(lengths * units[:, 0], HUGE)[:, None] * (roots @ np.linalg.qr(mixing)[0].T)


def weighted_mean(rows: LayerRows, weights: Vector) -> list[Vector]:
    """Return each layer of base + weights @ rows. Any weight that is lacking is the base's."""
    used = np.union1d(np.flatnonzero(weights), heaviest := int(weights.argmax()))
    # Going by way of one client leaves a layer that all of them share exactly as it is.
    base = rows.clients[heaviest] if rows.base is None else rows.base
    rows, weights = replace(rows, base=base).take(used), weights[used].astype(rows.dtype)
    layers = np.split(_reduced(rows, lambda cells: np.dot(weights, cells)), rows.ends[:-1])
    for layer, own in zip(layers, base, strict=True):
        layer += own[:]
    return layers


def keep_non_negative(mean: Vector, sent: Sequence[Layer], weights: Vector) -> None:
    """Take negative values as zeros, wherever they would cost the mean over half of its size.

    Clamping the mean itself would let one client set a variance to 0.
    """
    lacking = np.zeros_like(mean)
    for layer, weight in zip(sent, weights.tolist(), strict=True):
        if weight and layer.low < 0:
            lacking -= weight * np.minimum(layer[:], 0, dtype=mean.dtype)
    np.add(mean, lacking, out=mean, where=mean < lacking)
    np.maximum(mean, 0, out=mean)  # Only rounding is left below it.


def median(sent: Sequence[Layer]) -> NDArray[Any]:
    """Return a layer's median, which is exact for counters and which no minority can move."""
    kinds = [layer.dtype for layer in sent]
    dtype = np.result_type(*set(kinds))
    rows = LayerRows([[layer] for layer in sent], dtype if dtype.kind != "f" else precision(dtype))
    return _reduced(rows, lambda cells: middle(cells.T)) if sent[0].size else np.empty(0)


def _reduced(rows: LayerRows, reduce: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
    result = np.empty(rows.shape[1], rows.dtype)

    def work(block: Block) -> None:
        result[block.columns] = reduce(block.cells)

    rows.map_blocks("Averaging", work)
    return result
