"""A fitted rule: a value that judges any row, from the data that it was fitted to or not."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from stablemean._arrays import HUGE, Index, Mask, Matrix, Vector
from stablemean._backends import CellList, Rows
from stablemean._backends.blocks import NO_CELLS, Cells
from stablemean._data import rows_like
from stablemean._default.settings import Scale
from stablemean._linalg import StandardRows
from stablemean._linalg.standardizer import Standardized, Standardizer, narrowed

DropRow = Literal["always", "empty", "never"]

# Why a row goes whole. After these come the cuts, and then the columns whose far cell took it.
KEPT, INVALID, ALONE, IN_BAD_UNIT, OFF_SHAPE, FIRST_CUT = range(6)
INVALID_SCORE = 1e12  # Finite, for the tools that rank scores; no other row gets more.
JUST_OVER_ONE = np.nextafter(np.float32(1), 2)


class Cut(NamedTuple):
    """Remove the rows z for which |z @ direction - offset|, or else |z|, exceeds `threshold`."""

    threshold: float
    direction: Vector | None = None
    offset: float = 0.0


class Ranking(NamedTuple):
    """The length r by which kept rows are ranked: r^2 = z^2 @ metric - |discounts @ z|^2."""

    typical: float = 1.0  # The length that scores 1/2.
    metric: Vector | None = None  # None stands for ones.
    discounts: Matrix = np.empty((0, 0))
    limit: float = np.inf  # A row that is longer than this goes, though no cut takes it.


class Measures(NamedTuple):
    """What a block contributes to the judgement of its rows."""

    squares: Matrix  # Sums of squares: for the ranking first, and for the radius last.
    projections: Matrix  # On the direction of each cut that has one, then on each discount.
    bad: CellList
    excess: Vector  # How many times its cutoff each bad cell lies out.
    missing: Any  # How many cells each row lacks. Counted only in rows with bad cells.
    is_zero: Any = False  # Whether each row is all zeros, if the rule asks.

    def __add__(self, other: Any) -> "Measures":
        """Combine the measures of the same rows in two blocks of columns."""
        return Measures(
            np.add(self.squares, other.squares, dtype=np.float64),
            np.add(self.projections, other.projections, dtype=np.float64),
            CellList.joined([self.bad, other.bad]),
            np.concatenate([self.excess, other.excess]),
            self.missing + other.missing,
            self.is_zero & other.is_zero,
        )


class Labels(NamedTuple):
    """Which rows go whole, and which cells go without their rows."""

    scores: Vector  # Above 1 exactly where the reason is not `KEPT`.
    reasons: Index
    dropped: CellList = NO_CELLS
    excess: Vector = np.empty(0, np.float32)  # The score of each dropped cell.

    def all_scores(self, with_cells: bool = True) -> Vector:
        """Return the scores, with each row's raised to that of its worst dropped cell."""
        scores = self.scores.astype(np.float64)
        if with_cells:
            np.maximum.at(scores, self.dropped.rows, self.excess.astype(np.float64))
        return scores


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """All that judges a row or a cell: each column's codes and cutoffs, and the cuts of rows.

    Get one from a result's `rule` or from `Rule.load`, and apply it with `score`, or with
    `robust_mean(X, rule=rule)`.

    Attributes
    ----------
    columns : sequence or None
        The names of the columns that it was fitted to, if they had any.
    scale : {"columns", "shared"}
        Whether each column has its own unit, or all have one.
    contamination : float
        The largest share of bad values that the fit allowed for.

    Examples
    --------
    >>> from stablemean import robust_mean
    >>> rule = robust_mean([9.8, 10.1, 10.0, 9.9, 10.3, 10.2, 9.7]).rule
    >>> (rule.score([10.4, 1000]) > 1).tolist()
    [False, True]
    """

    standardizer: Standardizer
    scale: Scale
    contamination: float
    columns: Sequence[Hashable] | None = None
    trusted: Mask | None = None  # The columns that play no part in any judgement.
    cuts: tuple[Cut, ...] = ()
    ranking: Ranking = field(default_factory=Ranking)
    takes_row: Mask | None = None  # The columns whose far cells take their rows along.
    drop_row: DropRow = "empty"  # When any other bad cell does: "empty" is if no cell is left.
    flags_cells: bool = True  # Whether a row that loses a cell is an outlier.
    flags_zeros: bool = False  # Whether a row of zeros is invalid, as from a failed embedding call.

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.standardizer.centre.shape[-1]

    def score(self, X: Any) -> Vector:
        """Score rows.

        Parameters
        ----------
        X : array, table or path
            Any input of `robust_mean`. A table's columns are matched by their names.

        Returns
        -------
        numpy.ndarray
            One score for each row, above 1 for an outlier.
        """
        from stablemean._default.scan import label

        rows = rows_like(X, self.columns, self.width).rows
        return label(rows, self).all_scores(self.flags_cells)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rule to a JSON file.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced only once the new one is complete.
        """
        from stablemean._default.rule_file import save

        save(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Rule":
        """Read a rule that `save` wrote. This runs no code from the file.

        Parameters
        ----------
        path : str or path-like
            The file.

        Returns
        -------
        Rule
        """
        from stablemean._default.rule_file import load

        return load(path)

    def __repr__(self) -> str:
        return f"Rule(width={self.width}, scale={self.scale!r}, cuts={len(self.cuts)})"


def of_group(rule: Rule, group: int) -> Rule:
    """Return one group's rule, from a rule that may have a centre and a unit for each."""
    own = rule.standardizer
    if own.centre.ndim == 1:
        return rule
    return replace(rule, standardizer=replace(own, centre=own.centre[group], unit=own.units[group]))


def with_cutoffs(rule: Rule, cutoffs: Vector | None) -> Rule:
    """Return the rule with other cutoffs for its cells."""
    return replace(rule, standardizer=replace(rule.standardizer, cutoffs=cutoffs))


def as_judged(rows: Rows, rule: Rule) -> StandardRows:
    """Return the standardised rows, with zeros in the trusted columns."""
    if rule.trusted is not None:  # No cell lies within a negative cutoff.
        cutoffs = HUGE if rule.standardizer.cutoffs is None else rule.standardizer.cutoffs
        rule = with_cutoffs(rule, np.where(rule.trusted, -1, cutoffs))
    return StandardRows(rows, rule.standardizer)


def keeping_rows(rule: Rule) -> Rule:
    """Return the rule without anything that removes a whole row."""
    return replace(
        rule, cuts=(), ranking=Ranking(), takes_row=None, drop_row="never", flags_zeros=False
    )


def measure(rule: Rule, standard: Standardized, squares: Cells) -> Measures:
    """Measure the rows of a standardised block, given also the squares of its cells."""
    block, z, missing, bad = standard
    radius = np.broadcast_to(1.0, rule.width) if rule.trusted is None else ~rule.trusted
    metrics: list[Any] = [radius] if rule.ranking.metric is None else [rule.ranking.metric, radius]
    directions = [cut.direction for cut in rule.cuts if cut.direction is not None]
    cells, excess, lacking = NO_CELLS, np.empty(0, np.float32), 0
    if bad is not None:
        cells = block.find(bad)
        excess = _excess(rule.standardizer, cells, block.groups_of(cells))
        if missing is not None:
            lacking = block.across([np.ones(rule.width)], block.as_floats(missing))[0]
    projections = block.across([*directions, *rule.ranking.discounts], z)
    return Measures(
        block.across(metrics, squares),
        projections,
        cells,
        excess,
        lacking,
        rule.flags_zeros and block.zero_rows(),
    )


@np.errstate(all="ignore")
def _excess(standardizer: Standardizer, cells: CellList, groups: Index | None) -> Vector:
    """Score bad cells by how many times their cutoff they lie out."""
    own: Any = cells.columns if standardizer.centre.ndim == 1 else (groups, cells.columns)
    excess = np.abs(cells.values.astype(np.float64) - standardizer.centre[own])
    excess /= 1 if standardizer.unit is None else standardizer.unit[own]
    excess /= 0 if standardizer.cutoffs is None else standardizer.cutoffs[cells.columns]
    excess = np.where(standardizer.invalid.among(cells), INVALID_SCORE, excess)
    return excess.clip(JUST_OVER_ONE, INVALID_SCORE).astype(np.float32)


@np.errstate(all="ignore")
def judge(rule: Rule, measures: Measures, first_row: int = 0) -> Labels:
    """Label whole rows. One that goes is blamed on its cells, or the first cut that takes it."""
    ranking, projections, squares = rule.ranking, iter(measures.projections), measures.squares
    squares = narrowed(squares)  # Roots and quotients are several times faster in float32.
    if len(ranking.discounts):
        along = measures.projections[-len(ranking.discounts) :]
        length = np.sqrt(np.maximum(squares[0] - np.einsum("ij,ij->j", along, along), 0))
    else:
        length = np.sqrt(squares[0])
    is_plain_length = len(squares) == 1 and not len(ranking.discounts)
    reasons = np.zeros(len(length), np.min_scalar_type(FIRST_CUT + len(rule.cuts) + rule.width))
    worst = _judge_cells(rule, measures, first_row, reasons)

    if rule.flags_zeros:
        reasons[measures.is_zero], worst[measures.is_zero] = INVALID, INVALID_SCORE

    def apply(reason: int, distance: Vector, threshold: float) -> None:
        # Arithmetic on all the rows is several times faster than picking out those that go.
        is_new = (distance > threshold) & (reasons == KEPT)
        np.add(reasons, is_new.view(np.uint8) * reasons.dtype.type(reason), out=reasons)
        np.fmax(worst, distance / threshold, out=worst)

    for number, (threshold, direction, offset) in enumerate(rule.cuts, FIRST_CUT):
        if direction is not None:
            apply(number, abs(next(projections) - offset), threshold)
        else:
            apply(number, length if is_plain_length else np.sqrt(squares[-1]), threshold)
    if ranking.limit < np.inf:
        apply(ALONE, length * (reasons == KEPT), ranking.limit)

    typical = max(ranking.typical, float(np.finfo(length.dtype).tiny))
    scores = (length / (length + typical)).astype(np.float32, copy=False)
    if reasons.any():
        worst.clip(JUST_OVER_ONE, INVALID_SCORE, out=worst)
        np.fmax(scores, np.multiply(worst, reasons != KEPT, out=worst), out=scores)
    alone = reasons[measures.bad.rows - first_row] == KEPT
    return Labels(scores, reasons, measures.bad.where(alone), measures.excess[alone])


def _judge_cells(rule: Rule, measures: Measures, first_row: int, reasons: Index) -> Vector:
    """Give a reason to each row that goes with its bad cells. Return each row's worst excess."""
    n, rows, columns = len(reasons), measures.bad.rows - first_row, measures.bad.columns
    worst, excess = np.zeros(n, np.float32), measures.excess
    if not len(rows):
        return worst
    np.maximum.at(worst, rows, excess)
    is_invalid = rule.standardizer.invalid.among(measures.bad)
    goes = np.full(n, rule.drop_row == "always")
    if rule.drop_row == "empty":
        goes = np.bincount(rows, minlength=n) + measures.missing == rule.width
    if rule.takes_row is not None:
        goes[rows[rule.takes_row[columns] & ~is_invalid]] = True
    blamed = goes[rows] & (excess == worst[rows])
    own = np.where(is_invalid, INVALID, FIRST_CUT + len(rule.cuts) + columns)
    reasons[rows[blamed]] = own[blamed]
    return worst
