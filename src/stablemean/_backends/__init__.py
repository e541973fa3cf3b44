"""The back ends: everything that touches the cells of the input."""

from stablemean._backends.array import ArrayRows
from stablemean._backends.frame import Frame, Screen
from stablemean._backends.protocol import Rows
from stablemean._backends.rule import IMPOSSIBLE, KEPT, Cut, Ranking, Rule, Verdict
from stablemean._backends.scan import Scan, Totals
from stablemean._backends.threads import cores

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
