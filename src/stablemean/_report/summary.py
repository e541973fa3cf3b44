"""One view of a result, a set of groups or a comparison, for every kind of display."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stablemean._arrays import Index, Matrix, Vector, ratio
from stablemean._data import listing, unwrap
from stablemean._default.sketches import Map
from stablemean._estimators.compare import Comparison
from stablemean._estimators.groups import GroupedResult
from stablemean._estimators.result import RobustMeanResult, Round
from stablemean._status import Status

Outcome = RobustMeanResult | GroupedResult | Comparison

CONTROLS = re.compile(r"[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
CONCERNS = (Status.REFUTED, Status.BOUND_NOT_MET, Status.BUDGET_SPENT)


class Suspect(NamedTuple):
    """A row to look at."""

    place: int  # Its line in a file, or its position.
    score: float
    flagged: bool = True
    reason: str = ""
    column: str = ""
    value: float = np.nan
    group: Hashable = None


def printable(text: object) -> str:
    """Spell out the characters that would move a cursor or reorder a line, instead of showing."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def number(value: float) -> str:
    """Format a number for reading: six significant digits, and no exponent for everyday sizes."""
    if np.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.6g}"


def group_name(key: Hashable) -> str:
    return "(blank)" if key is None else printable(key)


@dataclass(frozen=True)
class Summary:
    """Arrays here have one row for each group, and one column for each column of the data."""

    outcome: Outcome
    level: float = 0.95

    @property
    def comparison(self) -> Comparison | None:
        return self.outcome if isinstance(self.outcome, Comparison) else None

    @property
    def whole(self) -> RobustMeanResult | GroupedResult:
        """Whatever has a score and a flag for every row."""
        return self.outcome.groups if isinstance(self.outcome, Comparison) else self.outcome

    @property
    def grouped(self) -> bool:
        return isinstance(self.whole, GroupedResult)

    @cached_property
    def results(self) -> Mapping[Hashable, RobustMeanResult]:
        return self.whole if isinstance(self.whole, GroupedResult) else {None: self.whole}

    @cached_property
    def columns(self) -> list[str]:
        layout = next(iter(self.results.values()))._layout
        return [
            str(label)
            for label in (range(layout.width) if layout.labels is None else layout.labels)
        ]

    @cached_property
    def figures(self) -> dict[str, NDArray[Any]]:
        """The means and their intervals, and any differences, which are NaN for the baseline."""
        results = self.results.values()
        low, high = zip(*(result.interval(self.level) for result in results), strict=True)
        figures = {
            "mean": [result.mean for result in results],
            "plain_mean": [result.plain_mean for result in results],
            "low": low,
            "high": high,
            "missing": [result.missing for result in results],
        }
        if self.comparison:
            names = ["difference", "difference_low", "difference_high"]
            names += [f"plain_{name}" for name in names]
            blank = [np.full(len(self.columns), np.nan)] * len(names) + [
                np.zeros(len(self.columns), bool)
            ]
            rows = [
                (
                    d.difference,
                    *d.interval,
                    d.plain_difference,
                    *d.plain_interval,
                    d.rests_on_removed,
                )
                if d
                else blank
                for d in map(self.comparison.get, self.results)
            ]
            figures |= dict(zip([*names, "rests_on_removed"], zip(*rows, strict=True), strict=True))
        return {name: np.array([unwrap(row) for row in rows]) for name, rows in figures.items()}

    @cached_property
    @np.errstate(all="ignore")
    def shifts(self) -> Matrix:
        """How far the cleaning moved each mean, in half-widths of its interval."""
        f = self.figures
        moved = f["mean"] - f["plain_mean"]
        shifts = np.where(
            f["high"] > f["low"], ratio(moved, (f["high"] - f["low"]) / 2), moved * np.inf
        )
        return np.where(np.isnan(shifts), 0, shifts)

    def shown(self, most: int) -> list[tuple[int, int]]:
        """Return the (group, column) of every mean, or of those that moved most, in table order."""
        chosen = np.sort(np.argsort(-np.abs(self.shifts), axis=None, kind="stable")[:most])
        return [divmod(int(flat), len(self.columns)) for flat in chosen]

    def label(self, group: int, column: int) -> str:
        name = printable(self.columns[column])
        return f"{name} in {group_name(self.keys[group])}" if self.grouped else name

    @cached_property
    def keys(self) -> list[Hashable]:
        return list(self.results)

    @property
    def verdict(self) -> str:
        """Say in one line what the cleaning did."""
        n, flagged = len(self.whole.outliers), int(self.whole.outliers.sum())
        cells = sum(len(result.dropped_cells) for result in self.results.values())
        if not (flagged or cells or self.shifts.any()):
            if any(result.group for result in self.results.values()):
                return (
                    f"None of the {n:,} rows was set aside, but a separate group needs a decision."
                )
            return (
                f"None of the {n:,} rows stands out. Errors that resemble good rows would not show."
            )
        head = f"{flagged:,} of {n:,} rows set aside" + f", and {cells:,} single cells" * bool(
            cells
        )
        sizes = np.abs(self.shifts)
        order = np.argsort(-sizes, axis=None, kind="stable")[: np.count_nonzero(sizes > 1)]
        if not len(order):
            return f"{head}. No mean moved by more than its margin of error."
        moved = listing([self.label(*divmod(int(flat), len(self.columns))) for flat in order])
        return f"{head}. Moved by more than the margin of error: {moved}."

    @property
    def notes(self) -> list[str]:
        """Return the results' notes, with one line for each kind of note that groups have."""
        kinds: dict[str, list[tuple[Hashable, str]]] = {}
        for key, result in self.results.items():
            for note in [*result.notes, *[result.status.message] * (result.status in CONCERNS)]:
                if not note.startswith("Missing cells"):  # The table of means counts those.
                    kinds.setdefault(note[:18], []).append((key, note))
        notes = []
        for (key, note), *others in kinds.values():
            same = len(others) + 1 == len(self.results) and all(
                note == other for _, other in others
            )
            more = f" Likewise in {listing([group_name(k) for k, _ in others])}." * bool(others)
            notes.append(
                note
                if same and (others or not self.grouped)
                else f"In {group_name(key)}: {note}{more}"
            )
        return notes

    @cached_property
    def rounds(self) -> list[Round]:
        """The rounds of all the groups. A table's groups share theirs, which are added up."""
        pooled = not isinstance(self.whole, GroupedResult) or self.whole._pooled is not None
        if not self.grouped:
            return list(self.results[None].rounds)
        found: dict[str, Round] = {}
        removed: Counter[str] = Counter()
        for key, result in self.results.items():
            for step in result.rounds:
                name = step.description if pooled else f"{group_name(key)}: {step.description}"
                found[name], removed[name] = step, removed[name] + step.removed  # type: ignore[assignment]
        return [
            replace(found[name], description=name, removed=total)
            for name, total in removed.most_common()
        ]

    @cached_property
    def map(self) -> tuple[Map, Hashable] | None:
        """The rows on the two top directions; or those of the worst class, with its key."""
        if not isinstance(self.whole, GroupedResult):
            return self.whole._map and (self.whole._map, ...)
        if self.whole._pooled:
            return self.whole._pooled.map and (self.whole._pooled.map, ...)
        key = max(self.results, key=lambda key: self.results[key].scores.max())
        own = self.results[key]._map
        return own and (own._replace(rows=self.whole.rows[key][own.rows]), key)

    def worst(self, count: int) -> Index:
        """Return the worst flagged rows; for classes of vectors, flagged or not."""
        scores: Vector = self.whole.scores
        candidates = (
            np.arange(len(scores)) if self.reviewing else np.flatnonzero(self.whole.outliers)
        )
        return candidates[np.argsort(-scores[candidates], kind="stable")[:count]]

    @property
    def reviewing(self) -> bool:
        """Whether these are classes of vectors, whose worst rows always deserve a look."""
        return self.grouped and next(iter(self.results.values())).scale == "shared"
