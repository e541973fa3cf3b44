"""Say why rows were flagged, and which column is most to blame."""

from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index, Matrix, Vector
from stablemean._backends import IMPOSSIBLE, Rows, Rule

BATCH_CELLS = 2**20


class Blame(NamedTuple):
    """For each of some rows, the cell that is most to blame and the reason in words."""

    rows: Index
    columns: Index
    values: Vector
    reasons: list[str]


def blame(rule: Rule, rows: Rows, index: Index) -> Blame:
    """Explain the rows at these ascending positions."""
    columns, values, reasons = np.zeros(len(index), dtype=np.intp), np.zeros(len(index)), []
    step = max(1, BATCH_CELLS // rule.width)
    chosen = rows.take(index) if len(index) else rows  # One pass, where the rows are in a file.
    for start in range(0, len(index), step):
        batch = slice(start, start + step)
        taken = chosen.take(np.arange(len(index))[batch])
        cells = np.hstack(taken.survey(lambda cells, _: cells))
        why = taken.scan(rule).verdict.reasons
        columns[batch] = _contributions(rule, cells, why).argmax(axis=1)
        values[batch] = cells[np.arange(len(cells)), columns[batch]]
        reasons += [_in_words(rule, reason) for reason in why]
    return Blame(index, columns, values, reasons)


def _contributions(rule: Rule, cells: Matrix, why: Index) -> Matrix:
    """Return each cell's part in the test that its row failed, or else in its distance."""
    frame = rule.frame
    block = frame.standardize(cells, slice(None))
    parts = np.abs(block.z, dtype=np.float64)
    for number, cut in enumerate(rule.cuts):
        terms = block.z[why == number] * cut.axis
        side = np.sign(terms if cut.radial else terms.sum(axis=1, keepdims=True) - cut.offset)
        parts[why == number] = terms * side
    far = np.flatnonzero(why >= len(rule.cuts))
    parts[far, why[far] - len(rule.cuts)] = np.inf
    if block.impossible is not None:
        parts[block.impossible & (why == IMPOSSIBLE)[:, None]] = np.inf
    return parts


def _in_words(rule: Rule, reason: int) -> str:
    if reason == IMPOSSIBLE:
        return "impossible value"
    if reason >= len(rule.cuts):
        return "far out in its column"
    if reason < 0:
        return "among the rows that spread the data most"
    return "far from the other rows" if rule.cuts[reason].radial else "in a group that stands apart"
