"""Weighted sums of standardised cells, from which every estimate is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stablemean._arrays import Matrix, Vector
from stablemean._backends import Block
from stablemean._backends.blocks import Cells


@dataclass(frozen=True)
class Moments:
    """Sums about a fixed centre, so those of different rows simply add up.

    The first axis runs over several weightings of the rows, the last over the columns, and one
    between them over any groups. A last axis of length 1 stands for all the columns.
    """

    weight: Matrix  # Of the cells that count.
    sum: Matrix
    squares: Matrix
    cubes: Matrix  # NaN if they were skipped.

    @classmethod
    def of(
        cls,
        block: Block,
        powers: tuple[Cells, Cells],
        weight: Matrix,
        weights: Sequence[Vector],
        skew: bool = True,
    ) -> "Moments":
        """Sum a block, given its standardised cells and their squares, which are 0 if absent.

        `weight` is that of the cells that count. The squares are used up.
        """
        z, squares = powers
        second, third = block.down(weights, squares), np.full_like(weight[..., :1], np.nan)
        if skew:
            squares *= z
            third = block.down(weights, squares)
        return cls(weight, block.down(weights, z), second, third)

    @np.errstate(invalid="ignore", divide="ignore")
    def mean(self) -> Matrix:
        """Return the standardised mean under the first weighting, or NaN if no cell counts."""
        return np.divide(self.sum[0], self.weight[0], dtype=np.float64)

    def over_groups(self) -> "Moments":
        """Return the sums of all the groups together."""
        if self.sum.ndim < 3:
            return self
        return Moments(*(array.sum(axis=1) for array in self._arrays()))

    def __add__(self, other: "Moments") -> "Moments":
        pairs = zip(self._arrays(), other._arrays(), strict=True)
        return Moments(*(np.add(own, more, dtype=np.float64) for own, more in pairs))

    def __mul__(self, factor: float) -> "Moments":
        return Moments(*(np.multiply(own, factor, dtype=np.float64) for own in self._arrays()))

    def __neg__(self) -> "Moments":
        return Moments(*(-array for array in self._arrays()))

    def __getitem__(self, index: Any) -> "Moments":
        return Moments(*(array[index] for array in self._arrays()))

    @staticmethod
    def side_by_side(parts: Sequence["Moments"]) -> "Moments":
        """Join the moments of consecutive blocks of columns."""
        fields = zip(*(part._arrays() for part in parts), strict=True)
        return Moments(*(join_columns(field, [part.sum for part in parts]) for field in fields))

    def _arrays(self) -> list[Matrix]:
        return list(vars(self).values())


def join_columns(parts: Sequence[Matrix], like: Sequence[Matrix]) -> Matrix:
    """Join sums over blocks of columns as wide as `like`. One number may stand for a block."""
    if all(part.shape[-1] == 1 < own.shape[-1] for part, own in zip(parts, like, strict=True)):
        return parts[0]
    shapes = [(*parts[0].shape[:-1], own.shape[-1]) for own in like]
    return np.concatenate(list(map(np.broadcast_to, parts, shapes)), axis=-1)
