"""The command, files larger than memory, and a Dask cluster. It writes 8 GB of temporary files.

python benchmarks/files.py            # everything
python benchmarks/files.py command    # some of: command text_size streaming parquet cluster
"""

import os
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
from inputs import clustered
from timing import milliseconds, print_table, seconds

from stablemean import robust_mean

COMMAND = [sys.executable, "-m", "stablemean"]
PART_ROWS, PARTS, WIDTH = 500_000, 16, 128  # 4.1 GB of float32.


def run(*arguments: object) -> bytes:
    return subprocess.run(list(map(str, arguments)), check=True, capture_output=True).stdout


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


def text_size(folder: Path) -> None:
    rng, path, rows = np.random.default_rng(0), folder / "table.csv", []
    tables = {
        "1,000,000 x 20 decimals": rng.normal(50, 10, (1_000_000, 20)).round(3),
        "1,000,000 x 50 digits": rng.integers(0, 9, (1_000_000, 50)),
        "100 x 5,000 decimals": rng.normal(50, 10, (100, 5000)).round(3),
        "100 x 20,000 decimals": rng.normal(50, 10, (100, 20_000)).round(3),
    }
    for name, cells in tables.items():
        pd.DataFrame(cells).add_prefix("x").to_csv(path, index=False)
        took, peak = watched(*COMMAND, path)
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        rows.append(
            {
                "CSV": name,
                "Size": size,
                "Time": milliseconds(took),
                "Peak memory": f"{peak / 1e6:.0f} MB",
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
    os.sync()  # Or writing them out would compete with the runs.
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


def parquet(folder: Path) -> None:
    """Compare with PyArrow's read. That is far faster once it has memory to reuse, so time both."""
    rows, path, table = [], folder / "x.parquet", pd.DataFrame(clustered(2_000_000, 64)[0])
    for name, own, codec in [
        ("floats", table, "snappy"),
        ("three decimals", table.astype(float).round(3), "zstd"),
    ]:
        own.add_prefix("x").to_parquet(path, compression=codec)
        os.sync()
        calls = "pyarrow.parquet.read_table", "stablemean.robust_mean"
        setup = "import pyarrow.parquet, stablemean, time; t = time.perf_counter()"
        scripts = [
            f"{setup}; {call}({str(path)!r}); print(time.perf_counter() - t)" for call in calls
        ]
        first = [
            min(float(run(sys.executable, "-c", script)) for _ in range(3)) for script in scripts
        ]
        later = [seconds(partial(call, path)) for call in (pq.read_table, robust_mean)]
        rows.append(
            {
                "2,000,000 x 64 Parquet": f"{name}, {codec}",
                "Our time": milliseconds(later[1]),
                "Time / PyArrow's read, in a new process": f"{first[1] / first[0]:.1f}x",
                "When both are repeated": f"{later[1] / later[0]:.1f}x",
            }
        )
    print_table(rows)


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
    print(f"Passes: {sum(made) / PARTS:g}. Bytes returned per row: {sum(returned) / len(X):.1f}.")

    def compare(scheduler: str, held) -> dict[str, str]:
        plain, ours = seconds(held.mean(axis=0).compute), seconds(partial(robust_mean, held))
        ratio = f"{ours / plain:.1f}x"
        return {
            "8,000,000 x 128": scheduler,
            "Time": milliseconds(ours),
            "Time / Dask's mean": ratio,
        }

    rows = [compare("2 threads", X.persist())]
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as local, Client(local):
        wait(held := X.persist())
        rows.append(compare("2 worker processes", held))
    print_table(rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (command, text_size, streaming, parquet, cluster)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](Path(temporary))
