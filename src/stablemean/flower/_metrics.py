"""Average clients' metrics by their real counts."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from flwr.app import Message, MetricRecord, RecordDict

from stablemean import AggregateResult
from stablemean.flower._replies import counts_of, node_ids, only

Average = Callable[[list[RecordDict], str], MetricRecord]


def train_metrics(
    messages: list[Message], result: AggregateResult, key: str, average: Average | None
) -> MetricRecord:
    """Return the kept clients' metrics, with who was excluded or capped."""
    metrics = average and average_metrics(list(compress(messages, ~result.outliers)), key, average)
    found = MetricRecord(dict(metrics or {}))
    found["excluded-clients"] = int(result.outliers.sum())
    found["excluded-node-ids"] = node_ids(messages, result.outliers)
    found["capped-node-ids"] = node_ids(messages, result.capped)
    return found


def average_metrics(messages: Sequence[Message], key: str, average: Average) -> MetricRecord | None:
    """Average the metrics of the usual form. A value that is not finite costs only itself."""
    contents, records = [], []
    for message, count in zip(messages, counts_of(messages, key).tolist(), strict=True):
        if (record := only(message.content.metric_records)) and not np.isnan(count):
            records.append(
                record if record.get(key) == count else MetricRecord({**record, key: count})
            )
            contents.append(
                RecordDict(
                    {**message.content, next(iter(message.content.metric_records)): records[-1]}
                )
            )

    def averaged(chosen: list[int]) -> MetricRecord | None:
        has_weight = any(records[i][key] for i in chosen)
        return average([contents[i] for i in chosen], key) if has_weight else None

    found = averaged(usual := usual_records(records))
    for name in [name for name, value in (found or {}).items() if not _is_finite(value)]:
        sources = [name] if name in records[usual[0]] else records[usual[0]]
        again = averaged([i for i in usual if all(_is_finite(records[i][own]) for own in sources)])
        if found and again and name in again:
            found[name] = again[name]
    return found


def usual_records(records: Sequence[Any]) -> list[int]:
    """Return the positions of the metric records that have the commonest keys and shapes."""
    forms = [frozenset((name, np.shape(value)) for name, value in own.items()) for own in records]
    usual = Counter(forms).most_common(1)
    return [i for i, form in enumerate(forms) if form == usual[0][0]]


def _is_finite(value: Any) -> bool:
    return bool(np.isfinite(np.asarray(value, dtype=float)).all())
