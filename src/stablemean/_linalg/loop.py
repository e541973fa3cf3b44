"""The filtering loop. Each filter is a choice of what to examine, when to stop and how to cut."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from stablemean._arrays import Vector
from stablemean._status import Status


class Evidence(Protocol):
    @property
    def trace(self) -> Any:
        """The little that is worth remembering about a step."""


E = TypeVar("E", bound=Evidence)


class Step(NamedTuple):
    """The weight that one step removed, and the trace of its evidence."""

    removed: float
    trace: Any


class Run(NamedTuple, Generic[E]):
    """Where a filter ended, and how it got there."""

    weights: Vector
    status: Status
    evidence: E  # On the final weights.
    steps: list[Step]


def run_filter(
    weights: Vector,
    examine: Callable[[Vector], E],
    stop: Callable[[Vector, E], Status | None],
    cut: Callable[[Vector, E], Vector],
) -> Run[E]:
    """Examine the weighted rows and cut the worst, until the stopping rule gives a reason."""
    steps: list[Step] = []
    while True:
        evidence = examine(weights)
        if status := stop(weights, evidence):
            return Run(weights, status, evidence, steps)
        before, weights = weights, cut(weights, evidence)
        steps.append(Step(float((before - weights).sum()), evidence.trace))
