"""Say how unlike the fitted vectors a new one is, by a threshold set on held-out rows."""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Mask, Matrix, Vector, ratio
from stablemean._backends import Block, Rows

SHRINKAGE = 3  # Times the mean variance. With less, a few hundred rows mistake noise for shape.
FOLDS = 5
FALSE_ALARMS = 0.0125  # Safely under 2%, as a few hundred rows show a quantile only roughly.
FEWEST_ROWS, MOST_CELLS = 100, 2**21  # Fewer rows show no such quantile, and more add little.
ALIKE_LENGTHS = 1.02  # Embeddings are scaled to one length, but for rounding.


@np.errstate(over="ignore")
def have_one_length(cells: Matrix) -> bool:
    lengths = np.linalg.norm(np.nan_to_num(cells), axis=1)
    return bool(lengths.max() <= ALIKE_LENGTHS * lengths.min())


class Novelty(NamedTuple):
    """A Mahalanobis distance r, with shrinkage: r^2 = |x|^2 - |discounts @ x|^2 about the mean."""

    mean: Vector
    discounts: Matrix
    threshold: float = 1.0

    @classmethod
    def fitted(cls, rows: Rows, kept: Mask, rng: np.random.Generator) -> "Novelty | None":
        """Fit to the kept rows, so that a share `FALSE_ALARMS` of held-out ones scores above 1.

        Embeddings of one length lie on a sphere, where no gap parts them from strangers. Other
        vectors can have one, so their threshold passes every row that was kept.
        """
        index = rng.permutation(np.flatnonzero(kept))[
            : max(MOST_CELLS // rows.shape[1], FEWEST_ROWS)
        ]
        if len(index) < FEWEST_ROWS:
            return None
        cells = rows.gather(index).astype(np.float64)
        present = ~np.isnan(cells)
        cells = np.where(present, cells, ratio(np.nansum(cells, axis=0), present.sum(axis=0)))
        folds = [slice(fold, None, FOLDS) for fold in range(FOLDS)]
        held_out = [cls._of(np.delete(cells, own, axis=0)).distances(cells[own]) for own in folds]
        found, threshold = cls._of(cells), np.quantile(np.concatenate(held_out), 1 - FALSE_ALARMS)
        if not have_one_length(cells):
            threshold = max(threshold, np.nanmax(found.score(rows)[kept]) * (1 + 1e-6))
        return found._replace(threshold=float(threshold)) if threshold > 0 else None

    @classmethod
    def _of(cls, cells: Matrix) -> "Novelty":
        offsets = cells - (mean := cells.mean(axis=0))
        is_wide = len(offsets) < offsets.shape[1]
        squares, vectors = np.linalg.eigh(offsets @ offsets.T if is_wide else offsets.T @ offsets)
        squares = squares.clip(0)[:, None]
        axes = vectors.T @ offsets if is_wide else vectors.T * np.sqrt(squares)
        return cls(mean, ratio(axes, np.sqrt(squares + SHRINKAGE * squares.sum() / len(mean))))

    @np.errstate(all="ignore")
    def distances(self, cells: Matrix) -> Vector:
        """A row with missing cells is measured by the others, and one with none gets NaN."""
        present = ~np.isnan(cells)
        offsets = np.where(present, cells - self.mean, 0)
        along = offsets @ self.discounts.T
        squares = np.vecdot(offsets, offsets) - np.vecdot(along, along)
        return np.sqrt(squares.clip(0) / present.mean(axis=1))

    def score(self, rows: Rows) -> Vector:
        """Return each row's distance in thresholds."""

        def work(block: Block) -> Vector:
            return self.distances(block.dense())

        return np.concatenate(rows.densely().map_blocks("Scoring", work, 0)) / self.threshold
