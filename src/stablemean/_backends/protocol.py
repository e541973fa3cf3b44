"""The interface between the algorithms and the data."""

from collections.abc import Callable
from typing import Literal, Protocol, TypeVar

from stablemean._arrays import Index, Mask, Matrix, Vector
from stablemean._backends.frame import Frame
from stablemean._backends.rule import Rule
from stablemean._backends.scan import Scan

T = TypeVar("T")


class Rows(Protocol):
    """An n x d table, however it is stored. Each method costs one pass at most.

    Z stands for the rows as a `Frame` standardises them. Results are NumPy arrays on the host.
    """

    @property
    def shape(self) -> tuple[int, int]: ...

    def take(self, index: Index) -> "Rows":
        """Return the rows at these ascending positions."""

    def survey(self, describe: Callable[[Matrix, slice], T]) -> list[T]:
        """Apply `describe` to blocks of whole columns and their positions, from left to right."""

    def settle(self, frame: Frame) -> tuple["Rows", Frame]:
        """Return rows and a frame with the same Z, prepared for many products."""

    def scan(self, rule: Rule, weights: Vector | None = None, likely: Mask | None = None) -> Scan:
        """Judge every row by the rule, and sum the rows that it keeps.

        A back end that reads blocks of columns needs a second pass, unless `likely` is those rows.
        """

    def squared_norms(self, frame: Frame) -> Vector:
        """Return the squared length of each row of Z."""

    def project(self, frame: Frame, directions: Matrix) -> Matrix:
        """Return directions @ Z.T."""

    def combine(self, frame: Frame, weights: Matrix) -> Matrix:
        """Return weights @ Z."""

    def gram(self, frame: Frame, weights: Vector, side: Literal["rows", "columns"]) -> Matrix:
        """Return Y @ Y.T for "rows" or Y.T @ Y for "columns", where Y = diag(sqrt(weights)) @ Z."""
