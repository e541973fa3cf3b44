"""The command, files larger than memory, and a Dask cluster. It writes 8 GB of temporary files.

python benchmarks/files.py            # everything
python benchmarks/files.py command    # some of: command groups streaming cluster
"""

import pickle
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from speed import clustered
from timing import milliseconds, print_table, seconds

from stablemean import robust_mean, robust_mean_by

COMMAND = [sys.executable, "-m", "stablemean"]
PART_ROWS, PARTS, WIDTH = 500_000, 16, 128  # 4.1 GB of float32.


def run(*arguments: object) -> None:
    subprocess.run(list(map(str, arguments)), check=True, capture_output=True)


def command(folder: Path) -> None:
    table = pd.DataFrame(clustered(1_000_000, 20)[0]).add_prefix("x").astype(float).round(5)
    print(f"--help: {milliseconds(seconds(partial(run, *COMMAND, '--help')))}")
    rows, path = [], folder / "table.csv"
    for name, style in [("commas", {}), ("decimal commas", {"sep": ";", "decimal": ","})]:
        table.to_csv(path, index=False, **style)
        script = f"import pandas as pd; pd.read_csv({str(path)!r}, **{style}).median()"
        ours, whole = (
            seconds(partial(run, *call))
            for call in ([*COMMAND, path], [sys.executable, "-c", script])
        )
        call = seconds(lambda style=style: pd.read_csv(path, **style).median())
        rows.append(
            {
                "1,000,000 x 20 CSV": name,
                "The command": milliseconds(ours),
                "Time / a pandas script's": f"{ours / whole:.1f}x",
                "Time / that call's alone": f"{ours / call:.1f}x",
            }
        )
    print_table(rows)


def groups(_: Path) -> None:
    rows = []
    for count in (100, 1000, 10_000):
        X, keys = clustered(20 * count, 5)[0], np.arange(20 * count) % count
        time = seconds(partial(robust_mean_by, X, keys))
        rows.append(
            {
                "Groups of 20 x 5": f"{count:,}",
                "Time": milliseconds(time),
                "Per group": milliseconds(time / count),
            }
        )
    print_table(rows)


def part(number: int) -> np.ndarray:
    """Return one part of a sorted file, whose first tenth is a cluster."""
    rows = np.random.default_rng(number).standard_normal((PART_ROWS, WIDTH), dtype=np.float32)
    rows[: max(PARTS * PART_ROWS // 10 - number * PART_ROWS, 0)] += 1.5
    return rows


def watched(*arguments: object) -> tuple[float, int]:
    """Run a process. Return its time and its largest resident memory."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    assert not process.returncode
    return time.perf_counter() - start, peak


def streaming(folder: Path) -> None:
    paths = folder / "large.npy", folder / "large.parquet"
    array = np.lib.format.open_memmap(paths[0], "w+", np.float32, (PARTS * PART_ROWS, WIDTH))
    schema = pa.schema((f"x{j}", pa.float32()) for j in range(WIDTH))
    with pq.ParquetWriter(paths[1], schema, use_dictionary=False) as writer:
        for number in range(PARTS):
            array[number * PART_ROWS : (number + 1) * PART_ROWS] = rows = part(number)
            writer.write_table(pa.table(list(rows.T), schema=schema))
    array.flush()
    records = []
    for path in paths:
        script = f"import stablemean as s; assert s.robust_mean({str(path)!r}).outliers[0]"
        for name, call in [
            ("library", [sys.executable, "-c", script]),
            ("command", [*COMMAND, path]),
        ]:
            took, peak = watched(*call)
            records.append(
                {
                    "8,000,000 x 128 (4.1 GB)": f"{path.suffix}, {name}",
                    "Time": milliseconds(took),
                    "Peak memory": f"{peak / 1e6:.0f} MB",
                }
            )
    print_table(records)


def cluster(_: Path) -> None:
    import dask.array as da
    from dask import delayed
    from dask.callbacks import Callback
    from distributed import Client, LocalCluster, wait

    X = da.concatenate(
        [da.from_delayed(delayed(part)(i), (PART_ROWS, WIDTH), np.float32) for i in range(PARTS)]
    )
    made, returned = [], []

    def count(key, result, *_):
        made.append(getattr(result, "shape", None) == (PART_ROWS, WIDTH) and "part" in str(key))
        if "work_on_chunk" in str(key):
            returned.append(len(pickle.dumps(result)))

    with Callback(posttask=count):  # Only the local scheduler has such hooks.
        robust_mean(X)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as local,
        Client(local),
    ):
        wait(held := X.persist())
        plain, ours = seconds(held.mean(axis=0).compute), seconds(partial(robust_mean, held))
    print_table(
        [
            {
                "Dask, 8,000,000 x 128": "2 worker processes",
                "Passes": f"{sum(made) / PARTS:g}",
                "Bytes returned per row": f"{sum(returned) / len(X):.1f}",
                "Time": milliseconds(ours),
                "Time / Dask's mean": f"{ours / plain:.1f}x",
            }
        ]
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (command, groups, streaming, cluster)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](Path(temporary))
