"""Time tensors on a GPU, beside that library's median and a copy to the host.

python benchmarks/devices.py
"""

import numpy as np
import torch
from timing import milliseconds, print_table, seconds

from stablemean import aggregate_updates, robust_mean, robust_mean_by

SHAPES = [(10_000, 768), (100_000, 768), (1_000_000, 128), (10_000_000, 128), (100, 10_000_000)]


def clustered(n: int, d: int) -> torch.Tensor:
    """Return Gaussian rows on the GPU, whose first tenth is a bad cluster."""
    X = torch.randn(n, d, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    X[: n // 10] = 0.1 * X[: n // 10] + max(1.5, 14 / np.sqrt(d))
    return X


def finished(call) -> float:
    return seconds(lambda: (call(), torch.cuda.synchronize()), patience=3)


def row(name: str, ours, through_the_host, median) -> dict[str, object]:
    time = finished(ours)
    return {
        "Input": name,
        "On the GPU": milliseconds(time),
        "Times faster than through the host": f"{finished(through_the_host) / time:.1f}",
        "Times faster than `torch.median`": f"{finished(median) / time:.2f}",
    }


def means(n: int, d: int) -> dict[str, object]:
    X = clustered(n, d)
    assert robust_mean(X).outliers[: n // 10].all()
    calls = lambda: robust_mean(X), lambda: robust_mean(X.cpu().numpy()), lambda: X.median(dim=0)
    return row(f"{n:,} x {d:,}", *calls)


def classes(n: int, d: int, count: int) -> dict[str, object]:
    X, keys = clustered(n, d), np.arange(n) % count
    return row(
        f"{n:,} x {d:,} in {count} classes",
        lambda: robust_mean_by(X, keys),
        lambda: robust_mean_by(X.cpu().numpy(), keys),
        lambda: [X[key::count].median(dim=0) for key in range(count)],
    )


def updates(n: int, d: int) -> dict[str, object]:
    X = clustered(n, d)
    return row(
        f"{n} updates of {d:,}",
        lambda: aggregate_updates([[own] for own in X]),
        lambda: aggregate_updates([[own] for own in X.cpu().numpy()]),
        lambda: X.median(dim=0),
    )


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    found = [means(*shape) for shape in SHAPES]
    print_table([*found, classes(100_000, 768, 10), updates(20, 10_000_000)])
