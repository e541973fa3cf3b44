"""The back ends: everything that touches the cells of the input."""

from stablemean._rows.array import ArrayRows
from stablemean._rows.frame import Frame, Screen
from stablemean._rows.protocol import Rows
from stablemean._rows.rule import IMPOSSIBLE, KEPT, Cut, Ranking, Rule, Verdict
from stablemean._rows.scan import Scan, Totals
from stablemean._rows.threads import cores

__all__ = [
    "IMPOSSIBLE",
    "KEPT",
    "ArrayRows",
    "Cut",
    "Frame",
    "Ranking",
    "Rows",
    "Rule",
    "Scan",
    "Screen",
    "Totals",
    "Verdict",
    "cores",
]
