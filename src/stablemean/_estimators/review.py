"""The review list of a grouped result: its order, and what is said of each row."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from stablemean._arrays import Index, Mask, Vector
from stablemean._checks import check_choice
from stablemean._data.frames import as_frame
from stablemean._default.rule import INVALID_SCORE
from stablemean._errors import InputError
from stablemean._estimators.evidence import MOST_CLASSES, Evidence, Kind

GROUP_ROWS_SHOWN = 5


@dataclass(frozen=True)
class Review:
    """Classes of vectors go by their evidence, and the groups of a table by their scores."""

    keys: list[Hashable]
    of_row: Index
    scores: Vector
    outliers: Mask
    evidence: Evidence | None

    def oddness(self, kind: Kind) -> Vector:
        """Return what a list of this kind is sorted by."""
        check_choice("kind", kind, get_args(Kind))
        if self.evidence is None:
            if kind in ("any", "row"):
                return self.scores
            raise InputError(
                f"kind={kind!r} needs classes of vectors, and at most {MOST_CLASSES:,} of them. "
                "Pass only the vectors and their labels. Short vectors, and a table with a column "
                "for each dimension, need scale='shared'."
            )
        is_unusable = self._is_impossible | self.evidence.is_empty
        return np.where(is_unusable, -1 if kind == "label" else np.inf, self.evidence.oddness(kind))

    def order(self, kind: Kind) -> Index:
        """Return the rows, worst first: for groups, only the first of each."""
        order = np.argsort(-self.oddness(kind), kind="stable")
        if self.evidence and kind == "group":
            return order[self.evidence.group[order] == order]
        return order

    def table(self, rows: Index, kind: Kind, backend: str) -> Any:
        found, is_impossible = self.evidence, self._is_impossible[rows]
        reasons = found.reasons(rows, kind) if found else ["far from its group"] * len(rows)
        suggested = np.full(len(rows), None)  # As objects, or pandas would make 3 into 3.0.
        if found:
            for i in np.flatnonzero(found.other[rows] < found.own[rows]):
                suggested[i] = self.keys[found.nearest[rows[i]]]
        columns: dict[str, Any] = {
            "row": rows,
            "label": [self.keys[g] for g in self.of_row[rows]],
            "reason": np.where(is_impossible, "impossible value", np.array(reasons, str)).tolist(),
            "suggested": suggested if backend == "pandas" else suggested.tolist(),
            "flagged": self.outliers[rows],
        }
        if found and kind == "group":
            members = [np.flatnonzero(found.group == row) for row in rows]
            columns["size"] = [len(own) for own in members]
            columns["rows"] = [own[:GROUP_ROWS_SHOWN].tolist() for own in members]
        return as_frame(columns, backend)

    def doubts(self, rows: Index) -> dict[int, str]:
        """Say why each of these rows would be on the list, naming any class to suggest."""
        if (found := self.evidence) is None:
            return {}
        nearest = [f"class {self.keys[g]}" for g in found.nearest[rows]]
        triples = zip(rows.tolist(), found.reasons(rows, "any"), nearest, strict=True)
        return {row: reason.replace("another class", name) for row, reason, name in triples}

    @property
    def _is_impossible(self) -> Mask:
        return self.scores >= np.float32(INVALID_SCORE)
