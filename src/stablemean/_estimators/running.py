"""What surrounds every estimate: the cores that it uses, and the display of its progress."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from stablemean._backends import cores
from stablemean._backends.progress import Listener, listening

QUIET_SECONDS = 0.5  # Shorter work shows no progress.


@contextmanager
def running(progress: bool | Listener) -> Iterator[None]:
    """Run an estimate. With `progress=True`, draw a bar on standard error."""
    with ExitStack() as stack:
        if progress is True:
            progress = stack.enter_context(_bar())
        if progress:
            stack.enter_context(listening(progress))
        stack.enter_context(cores)
        yield


@contextmanager
def _bar() -> Iterator[Listener]:
    from rich.console import Console
    from rich.progress import Progress

    bar, start = Progress(console=Console(stderr=True), transient=True), time.monotonic()
    task = bar.add_task("", total=1)

    def listener(doing: str, share: float) -> None:
        if time.monotonic() - start > QUIET_SECONDS:
            bar.start()
            bar.update(task, description=doing, completed=share)

    try:
        yield listener
    finally:
        if bar.live.is_started:
            bar.stop()
