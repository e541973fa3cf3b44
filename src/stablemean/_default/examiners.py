"""What one round of the default examines, in a shared space and in a table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Mask, Matrix, Vector
from stablemean._backends import KEPT, Cut, Frame, Rows, Rule, Screen
from stablemean._default.breach import Breach, strongest
from stablemean._default.columns import Columns, Far, describe_space, describe_table
from stablemean._default.sketches import Profile
from stablemean._default.tail import SPACE, TABLE, Manner
from stablemean._default.view import View
from stablemean._linalg import Geometry, geometry_of


class Trace(NamedTuple):
    """What is remembered of a round."""

    cut: Cut | Vector
    frame: Frame  # In which the cut was made.
    profiles: dict[int, Profile]


class Findings(NamedTuple):
    """The strongest breach among the kept rows, if any. Far cells are found without a view."""

    breach: Breach | None
    frame: Frame
    view: View | None = None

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
    first_points: Matrix | None = (
        None  # The rows on the top two directions, before any is cut along.
    )
    _unfinished: View | None = None  # The last view, if it has more to show.

    def _search(
        self, geometry: Geometry, columns: Columns, manner: Manner, kept: Mask, budget: float
    ) -> Findings:
        view = self._unfinished
        breach = None
        if view and view.geometry is geometry and (kept <= view.kept).all():
            breach = strongest(view := view.narrowed(kept), manner, budget, sure=True)
        if not (view and breach and breach.affordable):
            breach = strongest(view := View(geometry, columns, kept, self.counts), manner, budget)
        self._unfinished = view if breach and breach.unfinished else None
        if self.first_points is None:
            self.first_points = view.projections[: min(2, len(view.spectrum.axes))]
        return Findings(breach, columns.frame, view)


class SpaceExaminer(_Examiner):
    """Rows are vectors in one space, so one frame and one geometry serve every round."""

    _space: tuple[Geometry, Columns] | None = None

    def __call__(self, kept: Mask, budget: float) -> Findings:
        if self._space is None:
            columns = describe_space(self.rows, self.screen, kept, self.rng)
            self._space = geometry_of(self.rows, columns.frame), columns
        return self._search(*self._space, SPACE, kept, budget)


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
