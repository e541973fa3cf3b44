"""What one round of the default examines, in a shared space and in a table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Mask, Matrix, Vector
from stablemean._geometry import Geometry, geometry_of
from stablemean._methods.breach import Breach, Search
from stablemean._methods.columns import Columns, Far, describe_space, describe_table
from stablemean._methods.sketches import Profile
from stablemean._methods.tail import SPACE, TABLE, Manner
from stablemean._rows import KEPT, Cut, Frame, Rows, Rule, Screen


class Trace(NamedTuple):
    """What is remembered of a round."""

    cut: Cut | Vector
    frame: Frame  # In which the cut was made.
    profiles: dict[int, Profile]


class Findings(NamedTuple):
    """The strongest breach among the kept rows, if any. Far cells are found without a search."""

    breach: Breach | None
    frame: Frame
    search: Search | None = None

    @property
    def trace(self) -> Trace:
        assert self.breach
        return Trace(self.breach.cut, self.frame, self.breach.profiles)


@dataclass
class _Examiner:
    rows: Rows
    screen: Screen
    counts: Vector | None
    allowance: float  # The share of one column's cells that may be far.
    rng: np.random.Generator
    first_view: Matrix | None = None  # The rows on the top two directions, before any is cut along.
    _last: Search | None = None

    def _search(
        self, geometry: Geometry, columns: Columns, manner: Manner, kept: Mask, budget: float
    ) -> Findings:
        if (
            self._last
            and self._last.unfinished
            and self._last.geometry is geometry
            and (kept <= self._last.kept).all()
        ):
            self._last = self._last.narrowed(kept)
            if (breach := self._last.strongest(budget, sure=True)) and breach.affordable:
                return Findings(breach, columns.frame, self._last)
        self._last = search = Search(geometry, columns, manner, kept, self.counts)
        if self.first_view is None:
            self.first_view = search.projections[: min(2, len(search.spectrum.axes))]
        return Findings(search.strongest(budget), columns.frame, search)


class SpaceExaminer(_Examiner):
    """Rows are vectors in one space, so one frame and one geometry serve every round."""

    _view: tuple[Geometry, Columns] | None = None

    def __call__(self, kept: Mask, budget: float) -> Findings:
        if self._view is None:
            columns = describe_space(self.rows, self.screen, kept, self.rng)
            self._view = geometry_of(self.rows, columns.frame), columns
        return self._search(*self._view, SPACE, kept, budget)


class TableExaminer(_Examiner):
    """Each column has its own unit, measured afresh: bad rows inflate it, and hide the next ones.

    Far cells go first, with their rows. Only then are blends of columns examined.
    """

    _centre: Vector | None = None

    def __call__(self, kept: Mask, budget: float) -> Findings:
        first = self._centre is None
        columns, far = describe_table(
            self.rows, self.screen, kept, self.counts, self.allowance, self._centre
        )
        frame, self._centre = columns.frame, columns.frame.centre
        if np.isfinite(far.reach).any():
            lost = self._beyond(frame, far.reach) & kept
            if 0 < (lost.sum() if self.counts is None else self.counts @ lost) <= budget:
                return Findings(Breach(far.reach, lost, np.inf, True, False, far.profiles), frame)
            if first:  # Far cells are this table's nature, as in class probabilities.
                self.allowance = 0
                return self(kept, budget)
        found = self._search(geometry_of(self.rows, frame), columns, TABLE, kept, budget)
        if found.breach and (found.breach.affordable or found.breach.separate):
            return found
        return found._replace(breach=self._column_group(frame, far, kept) or found.breach)

    def _column_group(self, frame: Frame, far: Far, kept: Mask) -> Breach | None:
        """Return the smallest group that stands apart in one column but is too large to cut."""
        if not far.group_mass.any():
            return None
        column = np.where(far.group_mass > 0, far.group_mass, np.inf).argmin()
        reach = np.where(np.arange(len(far.reach)) == column, far.group_reach, np.inf)
        return Breach(
            Cut(1 / reach, threshold=1), self._beyond(frame, reach) & kept, np.inf, False, True, {}
        )

    def _beyond(self, frame: Frame, reach: Vector) -> Mask:
        return self.rows.scan(Rule(frame, len(reach), reach=reach)).verdict.reasons != KEPT
