"""What the first rows of a table hold, row by row, before its header is known."""

import re
from collections.abc import Sequence

import numpy as np

from stablemean._files.numbers import BLANKS, FALSE, TRUE, read_number, tidy

PREVIEW_ROWS = 200
NO_VALUE = BLANKS | {"n/a", "#n/a", "-", "?", "pending", "unknown", "missing", "tbd", "error"}
COMMENT = re.compile(r"^#+ (?!of )")  # As `np.savetxt` marks its header.
YEAR = re.compile(r"(?:19|20)\d\d")
LIKE_A_YEAR = re.compile(r"[1-4],?\d{3}(?:\.\d+)?")  # Beneath such values, 2000 is one of them.


def is_value(cell: str) -> bool:
    """Say whether a cell holds a number, or a word for true or false."""
    return read_number(cell) is not None or (len(cell) > 1 and cell.lower() in TRUE | FALSE)


class Preview:
    """The cells, with masks over them (`filled`, `numbers`, `words`), their columns and rows."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        width = max(map(len, rows))
        self.rows = [[tidy(cell) for cell in row] + [""] * (width - len(row)) for row in rows]
        # Of the comments on top, only the last may hold the names.
        comments = next((i for i, row in enumerate(self.rows) if not _is_comment(row)), 0)
        self.rows[: max(comments - 1, 0)] = [[""] * width] * max(comments - 1, 0)

        self.filled = filled = np.array([[cell != "" for cell in row] for row in self.rows])
        numbers = np.array([[is_value(cell) for cell in row] for row in self.rows])
        if numbers.any() and _are_names(self.rows, first := int(numbers.any(axis=1).argmax())):
            numbers[first] = False
        is_gap = np.array([[cell.lower() in NO_VALUE for cell in row] for row in self.rows])
        self.numbers, self.words = numbers, ~is_gap & ~numbers

        # The later rows with numbers show what a record looks like.
        later = np.flatnonzero((numbers if numbers.any() else filled).any(axis=1))
        later = later[len(later) // 2 :]
        self.records = [self.rows[i] for i in later]
        counts = numbers[later].sum(axis=0)
        self.numeric_columns = (counts > 0) & (counts >= self.words[later].sum(axis=0))

        self.cell_counts = filled.sum(axis=1)
        self.is_full = self.cell_counts > np.median(self.cell_counts[later]) / 2
        self.has_numbers = np.asarray(numbers[:, self.numeric_columns].any(axis=1))
        self.has_words = np.asarray(self.words[:, self.numeric_columns].any(axis=1))
        self.has_only_words = self.has_words & ~self.has_numbers


def _is_comment(row: Sequence[str]) -> bool:
    return bool(row and COMMENT.match(row[0] + " "))


def _are_names(rows: list[list[str]], i: int) -> bool:
    """Say whether a row's numbers name the columns: as years, or as (1), (2) and so on."""
    places = [j for j, cell in enumerate(rows[i]) if is_value(cell)]
    cells, below = [rows[i][j] for j in places], [row[j] for row in rows[i + 1 :] for j in places]
    if len(cells) > 1 and cells == [f"({k})" for k in range(1, len(cells) + 1)]:
        return True
    values = list(filter(is_value, below))
    are_unlike = 2 * sum(bool(LIKE_A_YEAR.fullmatch(cell)) for cell in values) < len(values)
    return len(places) < len(rows[i]) and all(map(YEAR.fullmatch, cells)) and are_unlike
