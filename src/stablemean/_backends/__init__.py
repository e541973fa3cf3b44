"""The back ends: everything that knows how the cells of an input are stored."""

from stablemean._backends.array import ArrayRows
from stablemean._backends.blocks import Block, CellList
from stablemean._backends.rows import ColumnBlock, Rows
from stablemean._backends.threads import cores

__all__ = ["ArrayRows", "Block", "CellList", "ColumnBlock", "Rows", "cores"]
