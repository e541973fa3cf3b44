"""Read clients' replies, which may be malformed in any way."""

import io
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress
from logging import INFO, WARNING
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, Message
from flwr.common import log

from stablemean._arrays import Vector
from stablemean._data.updates import as_counts

PREAMBLE_BYTES, HEADER_BYTES = 12, 2**14  # NumPy refuses a longer header.


def answered(replies: Iterable[Message]) -> list[Message]:
    """Log the failures, and return the others unchecked: FedAvg lets one abort the run."""
    messages = list(replies)
    for failed in filter(Message.has_error, messages):
        log(INFO, "\t> Node %d failed: %.200r", failed.metadata.src_node_id, failed.error.reason)
    return [message for message in messages if not message.has_error()]


def node_ids(messages: Sequence[Message], marks: Iterable[bool]) -> list[int]:
    return sorted(own.metadata.src_node_id for own in compress(messages, marks))


def counts_of(messages: Sequence[Message], key: str) -> Vector:
    """Return each reply's count or NaN; or equal counts, if all are 0 or absent."""
    claims = [(only(own.content.metric_records) or {}).get(key) for own in messages]
    counts = as_counts(claims, len(claims))
    if len(counts) and not (counts > 0).any():
        log(WARNING, "No client reported any %r, so all have equal weights.", key)
        return np.ones(len(counts))
    return counts


def only(records: Any) -> Any:
    return next(iter(records.values())) if len(records) == 1 else None


def decode(record: ArrayRecord) -> dict[str, Any]:
    return {key: view(array) for key, array in record.items()}


def view(array: Array) -> Any:
    """View a layer's bytes, which `Array.numpy()` would copy. Return None if they are no array."""
    try:
        # The header ends with the first line feed after its magic, version and length.
        start = array.data.index(b"\n", PREAMBLE_BYTES, HEADER_BYTES) + 1
        shape, fortran, dtype = _header(bytes(array.data[:start]))
        flat = np.frombuffer(array.data, dtype, offset=start)
        return flat.reshape(shape, order="F" if fortran else "C")
    except Exception:  # The bytes are a stranger's, and NumPy's parser fails in many ways.
        return None


@lru_cache(maxsize=2**10)  # All the clients send the same few.
def _header(data: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy, file = np.lib.format, io.BytesIO(data)
    is_first_version = npy.read_magic(file) == (1, 0)
    return npy.read_array_header_1_0(file) if is_first_version else npy.read_array_header_2_0(file)
