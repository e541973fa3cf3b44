"""A client's update: a list or dict of NumPy or PyTorch arrays."""

import sys
from collections import Counter, OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Vector
from stablemean._data.layout import library_of, listing
from stablemean._errors import InputError

Signature = frozenset[tuple[Hashable, tuple[int, ...], bool]]  # Key, shape, and whether floating.


@dataclass(frozen=True)
class Update:
    """An update's layers as NumPy arrays, by key or position. They share the original's memory."""

    original: Any
    layers: dict[Hashable, NDArray[Any]]

    @classmethod
    def of(cls, original: Any) -> "Update":
        """Read an update, or raise ValueError with the reason why it is none."""
        layers = {key: _as_array(key, layer) for key, layer in _items(original).items()}
        if not any(layer.size and layer.dtype.kind == "f" for layer in layers.values()):
            raise InputError("it has no floating-point values")
        return cls(original, layers)

    @property
    def signature(self) -> Signature:
        return frozenset((k, v.shape, v.dtype.kind == "f") for k, v in self.layers.items())

    def fault(self, template: "Update") -> str | None:
        """Say why this update cannot be averaged with those like the template, if it cannot."""
        if missing := template.layers.keys() - self.layers.keys():
            return f"it lacks the layers {listing(sorted(map(repr, missing)))}"
        if extra := len(self.layers) - len(template.layers):
            return f"it has {extra} unexpected layers"
        for key, expected in template.layers.items():
            layer = self.layers[key]
            if layer.shape != expected.shape:
                return f"layer {key!r} has shape {layer.shape}, not {expected.shape}"
            if (layer.dtype.kind == "f") != (expected.dtype.kind == "f"):
                return f"layer {key!r} holds {layer.dtype}, not {expected.dtype}"
            if expected.dtype.kind == "f" and not _fits(layer, expected.dtype):
                return f"layer {key!r} has a value that is not finite"
        return None

    def rebuilt(self, layers: Mapping[Hashable, NDArray[Any]]) -> Any:
        """Return these layers in the original's structure, types and devices."""
        originals = _items(self.original)
        new = {
            key: _like(layers[key].reshape(own.shape), own, originals[key])
            for key, own in self.layers.items()
        }
        if isinstance(self.original, Mapping):
            return OrderedDict(new) if isinstance(self.original, OrderedDict) else new
        if isinstance(self.original, list | tuple):
            return (tuple if isinstance(self.original, tuple) else list)(new.values())
        return new[0]


def _items(update: Any) -> dict[Hashable, Any]:
    if isinstance(update, Mapping):
        return dict(update)
    if isinstance(update, list | tuple):
        return dict(enumerate(update))
    if library_of(update) in ("numpy", "torch"):
        return {0: update}
    raise InputError(f"it is a {type(update).__name__}, not a list or dict of arrays")


def _as_array(key: Hashable, layer: Any) -> NDArray[Any]:
    try:
        if library_of(layer) == "torch":
            layer = layer.detach().cpu()
            layer = layer.float() if "bfloat" in str(layer.dtype) else layer
        array = np.asarray(layer)
    except (ValueError, TypeError, RuntimeError):
        array = np.empty(0, dtype=object)
    if array.dtype.kind not in "biuf":
        raise InputError(f"layer {key!r} is not an array of real numbers")
    return array


def _fits(layer: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    """Say whether every value is finite, and would be in the expected precision."""
    most = np.finfo(dtype).max
    return bool(layer.max(initial=0) <= most and layer.min(initial=0) >= -most)


def _like(values: NDArray[Any], own: NDArray[Any], original: Any) -> Any:
    values = values.astype(own.dtype)
    return original.new_tensor(values) if library_of(original) == "torch" else values


def sort_out(
    updates: Sequence[Any], reference: Any
) -> tuple[Update, dict[int, Update], dict[int, str]]:
    """Return the update that sets the structure, those that have it, and the others' faults."""
    read, reasons = {}, {}
    for i, update in enumerate(updates):
        try:
            read[i] = Update.of(update)
        except ValueError as error:
            reasons[i] = str(error)
    if reference is not None:
        try:
            template = Update.of(reference)
        except ValueError as error:
            raise InputError(f"reference is not a model: {error}.") from None
        if fault := template.fault(template):
            raise InputError(f"reference is not a model: {fault}.")
    elif read:
        forms = {
            i: (u.signature, frozenset(v.dtype for v in u.layers.values())) for i, u in read.items()
        }
        shapes, types = Counter(form[0] for form in forms.values()), Counter(forms.values())
        template = read[max(read, key=lambda i: (shapes[forms[i][0]], types[forms[i]]))]
    else:
        raise InputError(f"No update is usable. For the first, {reasons[0]}.")
    reasons |= {i: fault for i, update in read.items() if (fault := update.fault(template))}
    return template, {i: update for i, update in read.items() if i not in reasons}, reasons


def as_counts(counts: Any, n: int) -> Vector:
    """Return each client's claimed number of examples, or NaN where that is no possible count."""
    if counts is None:
        return np.ones(n)
    if not hasattr(counts, "__len__") or len(counts) != n:
        raise InputError(f"counts needs one number for each of the {n} clients.")
    claims = [claim.item() if getattr(claim, "shape", None) == () else claim for claim in counts]
    possible = [isinstance(c, int | float) and 0 <= c <= sys.float_info.max for c in claims]
    return np.array(
        [float(c) if fine else np.nan for c, fine in zip(claims, possible, strict=True)]
    )
