"""Run the blocks of a pass on all cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

AHEAD = 3  # Blocks queued for each thread, so that none waits for the next to be handed out.
KEPT_BYTES = 2**24  # Half of what the blocks in hand may take.
THREAD_NAME = "stablemean"
MOST_THREADS = 8  # Past this, memory bandwidth and the interpreter lock are the limits.


class _Cores:
    """Holds BLAS to one thread while any pass runs, and remembers how many it was allowed.

    The limit is global, so overlapping holders share it and the last one out restores it.
    """

    def __init__(self) -> None:
        self._lock, self._holders, self._count = threading.Lock(), 0, 1
        self._limits = ExitStack()

    def __enter__(self) -> int:
        with self._lock:
            if not self._holders:
                _keep_temporaries()
                # Whatever limits NumPy's threads limits ours.
                allowed = [library.num_threads for library in _blas().lib_controllers]
                self._count = min(MOST_THREADS, max(allowed, default=0) or os.cpu_count() or 1)
                self._limits.enter_context(_blas().limit(limits=1))
            self._holders += 1
            return self._count

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limits.close()


#: Enter this around several passes too: an idle BLAS thread spins, and takes a core from ours.
cores = _Cores()


def mapped(work: Callable[[T], R], blocks: Iterable[T]) -> Iterator[R]:
    """Yield the results of `work` in the order of `blocks`, of which few are in hand at a time."""
    is_nested = threading.current_thread().name.startswith(THREAD_NAME)
    if is_nested or (isinstance(blocks, list) and len(blocks) == 1):
        yield from map(work, blocks)
        return
    with cores as count:
        pool, running = _pool(count, os.getpid()), deque[Future[R]]()
        try:
            for block in blocks:
                running.append(pool.submit(work, block))
                if len(running) > AHEAD * count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            wait([future for future in running if not future.cancel()])


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Keep the threads between passes. A forked process has none of its parent's."""
    return ThreadPoolExecutor(count, THREAD_NAME)


@cache
def _keep_temporaries() -> None:
    """Stop glibc from returning each block's temporaries to the system, which can double a pass.

    It holds on to twice the largest allocation that was ever freed, so free a large one.
    """
    np.empty(KEPT_BYTES, dtype=np.uint8)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
