"""Helpers for measuring time and memory, and for running a script's parts."""

import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable

# Runs go on until there are this many or they took this long. A first run pays for fresh memory.
REPEATS, PATIENCE, LEAST = 5, 8.0, 0.2


def seconds(call: Callable[[], object], patience: float = PATIENCE) -> float:
    """Return the shortest wall time of a few runs."""
    times: list[float] = []
    while sum(times) < (patience if len(times) < REPEATS else LEAST):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def milliseconds(time: float) -> str:
    """Format a time to two or three digits."""
    return f"{time:.1f} s" if time >= 1 else f"{time * 1e3:.{int(time < 0.01)}f} ms"


def peak_bytes(call: Callable[[], object]) -> int:
    """Return the most memory that a call holds at once, its result included."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_table(rows: list[dict[str, object]]) -> None:
    """Print records as a Markdown table."""
    print("\n| " + " | ".join(rows[0]) + " |\n|" + "---|" * len(rows[0]))
    for row in rows:
        print("| " + " | ".join(map(str, row.values())) + " |", flush=True)


def run_parts(*parts: Callable[[], None]) -> None:
    """Run the parts that the command line names, or all of them."""
    warnings.simplefilter("ignore")
    named = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or named:
        named[name]()
