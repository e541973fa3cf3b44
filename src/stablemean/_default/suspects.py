"""A cheap bound that proves, for most clean series, that the tail test can find no cut."""

import numpy as np

from stablemean._arrays import Index, Mask, Matrix, ratio
from stablemean._default.tail_test import (
    BACKSTOP,
    CLEARANCE,
    COLUMN_MARGIN,
    DEPTH,
    GAUSSIAN_TAIL,
    TAIL_LIKE,
    Criteria,
    discount_at,
    margin_at,
)
from stablemean._default.tails import Tails, block_edges


@np.errstate(all="ignore")
def suspects(tails: Tails, criteria: Criteria) -> Index:
    """Return the series in which the test might find anything, with this focus or more."""
    if tails.distances.shape[1] < 3:
        return np.empty(0, dtype=np.intp)
    blocks = _Blocks(tails, criteria)
    some = np.flatnonzero(blocks.are_far_enough(blocks.root_mean_square).any(axis=1))
    if not len(some):
        return some
    if len(some) < len(tails.distances):
        own = Criteria._make(x[some] if np.ndim(x) == 2 else x for x in criteria)  # type: ignore[index,arg-type]
        blocks = _Blocks(tails.select(some), own)
    return some[(blocks.might_be_cut() | blocks.might_hit_the_backstop()).any(axis=1)]


class _Blocks:
    """For each block of cut sizes, the most favourable figures that any cut in it can have.

    A cut's means only fall as it deepens, so those of the blocks before it bound them.
    """

    def __init__(self, tails: Tails, criteria: Criteria) -> None:
        length = tails.distances.shape[1]
        self.counts, self.criteria = tails.counts, criteria
        self.margin = margin_at(criteria.focus) / criteria.hump_gain
        self.edges = edges = block_edges((length - 1) // 2 if tails.counts is None else length - 1)
        self.t, rows = ratio(tails.distances, tails.distances[:, :1]), tails.rows_in(edges)
        self.nearest, self.next = self.t[:, edges[:-1]], self.t[:, edges[1:]]
        self.fewest, self.most = rows[..., :-1], rows[..., 1:]
        self.is_affordable = (
            (self.fewest > 0) & (self.fewest < criteria.budget) & (self.nearest > 0)
        )

        self.squares = np.square(self.t)
        mean_square, self.rest_squares = self._means_and_rests(self.squares)
        self.root_mean_square = np.where(self.is_affordable, np.sqrt(mean_square), self.nearest)
        rest_rows = np.maximum(tails.rows_in(tails.untied()) - self.most, 1)
        self.deviation = np.sqrt(self.rest_squares / rest_rows)

    def are_far_enough(self, typical: Matrix) -> Mask:
        """Every cut lies a margin of Gaussian tail scales out. This clears light tails."""
        return typical > self.margin * GAUSSIAN_TAIL * self.deviation

    def might_hit_the_backstop(self) -> Mask:
        return self.root_mean_square > BACKSTOP * self.next

    def might_be_cut(self) -> Mask:
        """Bound each condition of the test. This clears most heavy tails too."""
        focus, margin, share = self.criteria.focus, self.margin, self.fewest / self.criteria.rows
        logs = np.log(self.t[:, : self.edges[-1] + 1])
        mean_log, mean_squared_log = (self._means_and_rests(own)[0] for own in (logs, logs**2))
        typical = np.where(self.is_affordable, np.exp(mean_log), self.nearest)
        rest_fourths = self._means_and_rests(np.square(self.squares))[1]
        tail = np.fmax(np.sqrt(rest_fourths / self.rest_squares), GAUSSIAN_TAIL * self.deviation)

        is_apart = self.nearest > margin * tail
        is_smeared = typical > COLUMN_MARGIN * np.exp(DEPTH * share) * tail
        spread = np.sqrt(np.fmax(mean_squared_log - mean_log**2, 0) * self.fewest / self.most)
        tightness = 1 - (ratio(spread, np.log(typical / self.next)) + focus * share) / (
            TAIL_LIKE + self.criteria.hump_slack
        )
        is_clustered = tightness * typical > CLEARANCE * margin * self.deviation
        outweighs = self.most * np.square(np.square(typical / discount_at(focus))) > rest_fourths
        matters = outweighs | (self.nearest > margin**2 * tail)
        return self.are_far_enough(typical) & matters & (is_apart | is_smeared | is_clustered)

    def _means_and_rests(self, terms: Matrix) -> tuple[Matrix, Matrix]:
        """Return the terms' mean before each block, and their sum after it."""
        counted = terms if self.counts is None else terms * self.counts[:, : terms.shape[1]]
        sums = np.add.reduceat(counted, self.edges, axis=1)
        before = np.zeros_like(sums[:, 1:])
        np.cumsum(sums[:, :-2], axis=1, out=before[:, 1:])
        return before / self.fewest, sums[:, :0:-1].cumsum(axis=1)[:, ::-1]
