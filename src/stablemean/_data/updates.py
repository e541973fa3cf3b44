"""Clients' updates, each a list or dict of NumPy or PyTorch arrays, and the form they share."""

import math
import sys
from collections import Counter, OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Vector
from stablemean._backends.layers import Layer
from stablemean._data.layout import library_of, listing
from stablemean._errors import InputError


@dataclass(frozen=True)
class Update:
    """An update's layers, by key or position. They share the original's memory."""

    original: Any
    layers: dict[Hashable, Layer]

    @classmethod
    def of(cls, original: Any) -> "Update":
        """Read an update, or raise ValueError with the reason why it is none."""
        return cls(original, {key: _as_layer(key, own) for key, own in _items(original).items()})

    @property
    def shapes(self) -> frozenset[tuple[Hashable, tuple[int, ...]]]:
        return frozenset((key, layer.shape) for key, layer in self.layers.items())

    @property
    def is_empty(self) -> bool:
        return not any(layer.size for layer in self.layers.values())

    def contradicts(self, model: "Update") -> bool:
        """Say whether a layer has another shape than the model's, unless that is empty."""
        pairs = ((layer, model.layers.get(key)) for key, layer in self.layers.items())
        return any(known and known.size and known.shape != own.shape for own, known in pairs)


@dataclass(frozen=True)
class Form:
    """The layers of the result, and how each is made."""

    template: Update  # Gives the keys, the shapes and the structure.
    dtypes: dict[Hashable, np.dtype[Any]]
    averaged: list[Hashable]  # The others, counters and infinite buffers, get their median.
    non_negative: list[Hashable]
    reference: Update | None  # The global model, if it has all the layers that are averaged.

    @classmethod
    def of(cls, updates: Sequence[Update], total: int, model: Update | None) -> "Form":
        """Take the form of most of the `total` clients, and else the model's."""
        counts = Counter(own.shapes for own in updates if not (model and own.contradicts(model)))
        shapes, count = counts.most_common(1)[0] if counts else (frozenset(), 0)
        if model and not model.is_empty and 2 * count <= total:
            shapes = model.shapes
        alike = [own for own in updates if own.shapes == shapes]
        alike = [model] if model and not alike else alike
        types = [tuple(own.layers[key].dtype for key in alike[0].layers) for own in alike]
        usual = alike[types.index(Counter(types).most_common(1)[0][0])]
        template = model if model and model.shapes == shapes else usual
        known = {
            key: own
            for key, own in (model.layers if model else {}).items()
            if (key, own.shape) in shapes
        }

        dtypes, averaged, non_negative = {}, [], []
        has_floats = any(own.size and own.dtype.kind == "f" for own in usual.layers.values())
        for key in template.layers:
            sent, before = [own.layers[key] for own in alike], known.get(key)
            is_counter = has_floats and usual.layers[key].dtype.kind != "f"
            dtypes[key] = (
                before if before and before.dtype.kind == "f" else usual.layers[key]
            ).dtype
            if not (is_counter or _is_an_infinite_buffer(sent, before)):
                averaged.append(key)
                dtypes[key] = dtypes[key] if dtypes[key].kind == "f" else np.dtype(float)
                if _is_non_negative(sent, before):
                    non_negative.append(key)
        reference = model if known.keys() >= set(averaged) else None
        return cls(template, dtypes, averaged, non_negative, reference)

    def fault(self, update: Update) -> str | None:
        """Say why an update cannot be averaged in this form, if it cannot."""
        expected = self.template.layers
        if missing := expected.keys() - update.layers.keys():
            return f"it lacks the layers {listing(sorted(map(repr, missing)))}"
        if extra := len(update.layers) - len(expected):
            return f"it has {extra} unexpected layers"
        for key, layer in update.layers.items():
            if layer.shape != expected[key].shape:
                return f"layer {key!r} has shape {layer.shape}, not {expected[key].shape}"
        for key in self.averaged:
            layer, most = update.layers[key], float(np.finfo(self.dtypes[key]).max)
            if not -most <= layer.low <= layer.high <= most:
                return f"layer {key!r} has a value that is not finite"
        return None

    def rebuilt(self, layers: Mapping[Hashable, NDArray[Any]]) -> Any:
        """Return flat layers in the template's structure and devices."""
        original, originals, new = self.template.original, _items(self.template.original), {}
        for key, own in self.template.layers.items():
            with np.errstate(invalid="ignore"):
                new[key] = layers[key].astype(self.dtypes[key], copy=False).reshape(own.shape)
            if library_of(tensor := originals[key]) == "torch":
                dtype = tensor.dtype if own.dtype == self.dtypes[key] else None
                new[key] = sys.modules["torch"].as_tensor(
                    new[key], dtype=dtype, device=tensor.device
                )
        if isinstance(original, Mapping):
            return OrderedDict(new) if isinstance(original, OrderedDict) else new
        if isinstance(original, list | tuple):
            return (tuple if isinstance(original, tuple) else list)(new.values())
        return new[0]


def _is_an_infinite_buffer(sent: list[Layer], before: Layer | None) -> bool:
    """Such as an attention mask. Only the model can show it, if there is one."""
    if before:
        return not (math.isfinite(before.low) and math.isfinite(before.high))
    return 2 * sum(math.isinf(own.low) or math.isinf(own.high) for own in sent) > len(sent)


def _is_non_negative(sent: list[Layer], before: Layer | None) -> bool:
    """Such as variances. Mere zeros show nothing: they may be rows that few clients touch."""
    agree = sum(own.low >= 0 and own.high > 0 for own in sent)
    return (before is None or before.low >= 0) and 2 * agree > len(sent)


def _items(update: Any) -> dict[Hashable, Any]:
    if isinstance(update, Mapping):
        return dict(update)
    if isinstance(update, list | tuple):
        return dict(enumerate(update))
    if library_of(update) in ("numpy", "torch"):
        return {0: update}
    raise InputError(f"it is a {type(update).__name__}, not a list or dict of arrays")


def _as_layer(key: Hashable, values: Any) -> Layer:
    try:
        return Layer(values if library_of(values) == "torch" else np.asarray(values))
    except (ValueError, TypeError, RuntimeError):
        raise InputError(f"layer {key!r} is not an array of real numbers") from None


def sort_out(
    updates: Sequence[Any], reference: Any
) -> tuple[Form, dict[int, Update], dict[int, str]]:
    """Return the form of the result, the updates that have it, and the others' faults."""
    try:
        model = None if reference is None else Update.of(reference)
    except ValueError as error:
        raise InputError(f"reference is not a model: {error}.") from None
    read, reasons = {}, {}
    for i, update in enumerate(updates):
        try:
            read[i] = Update.of(update)
        except ValueError as error:
            reasons[i] = str(error)
    reasons |= {i: "it has no values" for i, own in read.items() if own.is_empty}
    read = {i: own for i, own in read.items() if i not in reasons}
    if not (read or model):
        raise InputError(f"No update is usable. For the first, {reasons[0]}.")
    form = Form.of(list(read.values()), len(updates), model)
    reasons |= {i: fault for i, update in read.items() if (fault := form.fault(update))}
    return form, {i: update for i, update in read.items() if i not in reasons}, reasons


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
