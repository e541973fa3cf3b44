"""Say why rows were flagged, and which column is most to blame."""

from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Index, Matrix, Vector
from stablemean._backends import ArrayRows, Block, Rows
from stablemean._backends.blocks import GroupedBlock
from stablemean._backends.rows import BLOCK_CELLS
from stablemean._data.frames import as_frame
from stablemean._default.groups import Groups
from stablemean._default.rule import ALONE, FIRST_CUT, KEPT, Rule
from stablemean._default.scan import label

IMPOSSIBLE = 50  # A cell this many times the size of any that could stay is called impossible.


class Blame(NamedTuple):
    """For each of some rows, the cell that is most to blame and the reason in words."""

    rows: Index
    columns: Index
    values: Vector
    reasons: list[str]

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """Return a table with `row`, `column` (its position), `value` and `reason`."""
        return as_frame(dict(zip(["row", "column", "value", "reason"], self, strict=True)), backend)


def blame(rule: Rule, rows: Rows, index: Index, groups: Groups | None = None) -> Blame:
    """Explain the rows at these ascending positions."""
    columns, values, reasons = np.zeros(len(index), dtype=np.intp), np.zeros(len(index)), []
    step = max(1, BLOCK_CELLS // rule.width)
    chosen = rows.take(index) if len(index) else rows  # One pass, where the rows are in a file.
    for start in range(0, len(index), step):
        batch = np.arange(len(index))[start : start + step]
        cells = chosen.take(batch).to_numpy()
        columns[batch], words = _explain(rule, cells, groups and groups.take(index[batch]))
        values[batch] = cells[np.arange(len(cells)), columns[batch]]
        reasons += words
    return Blame(index, columns, values, reasons)


@np.errstate(all="ignore")
def _explain(rule: Rule, cells: Matrix, groups: Groups | None) -> tuple[Index, list[str]]:
    """Blame a row's worst bad cell, or else the cell with most part in its cut or its length."""
    own, why = rule.standardizer, label(ArrayRows(cells), rule, groups).reasons
    block = Block(cells, slice(0, len(cells)), slice(0, rule.width))
    block = block if groups is None else GroupedBlock(block, *groups)
    _, z, _, bad = own(block)
    parts = np.abs(z, dtype=np.float64) * (1 if rule.trusted is None else ~rule.trusted)
    words = np.where(why == KEPT, "among the rows that spread the data most", None)  # type: ignore[call-overload]
    words[why >= ALONE] = "far from the other rows"
    for reason, cut in enumerate(rule.cuts, FIRST_CUT):
        if cut.direction is not None:
            terms = z[why == reason] * cut.direction
            parts[why == reason] = terms * np.sign(terms.sum(axis=1, keepdims=True) - cut.offset)
            words[why == reason] = "in a group that stands apart"
    columns = parts.argmax(axis=1)
    if bad is not None:
        centre = block.per_column(own.centre)
        is_invalid = own.invalid.are_invalid(cells, block.per_column)
        cutoff = (np.inf if own.cutoffs is None else own.cutoffs) * (
            1 if own.unit is None else block.per_column(own.unit)
        )
        excess = np.where(is_invalid, np.inf, np.abs(cells - centre) / cutoff)
        is_impossible = is_invalid | ~(np.abs(cells) < IMPOSSIBLE * (np.abs(centre) + cutoff))
        rows = np.flatnonzero(bad.any(axis=1))
        columns[rows] = np.where(bad, excess, -1)[rows].argmax(axis=1)
        is_impossible = is_impossible[rows, columns[rows]]
        words[rows] = np.where(is_impossible, "impossible value", "far out in its column")
    if rule.flags_zeros:
        words[block.zero_rows()] = "all zeros"
    return columns, words.tolist()
