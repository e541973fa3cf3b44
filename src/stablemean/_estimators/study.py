"""From a user's arguments to estimates: the way that means, groups and comparisons share."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stablemean._arrays import Index, Vector
from stablemean._data import Layout, as_rows, listing, rows_like
from stablemean._data.companions import detach, key_columns
from stablemean._data.keys import Keys, as_units, combined_keys
from stablemean._default.groups import Groups
from stablemean._default.rule import IN_BAD_UNIT
from stablemean._estimators.by_group import estimate_groups
from stablemean._estimators.estimate import Task, estimate
from stablemean._estimators.notes import Note, Topic
from stablemean._estimators.options import Options
from stablemean._estimators.parts import Part, per_row
from stablemean._estimators.sample import Sample, Units
from stablemean._estimators.units import clustered, judge_sizes, without_units
from stablemean._estimators.weights import as_weights, dominant_rows


@dataclass(frozen=True)
class Study:
    """Checked data, with its weights, groups and units."""

    task: Task
    layout: Layout
    notes: list[Note]
    keys: Keys | None = None
    unit_codes: Index | None = None  # Of each row.
    name_unit: Callable[[int], Hashable] = int

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Study":
        """Check the arguments of a public function."""
        options, X = Options.among(arguments), arguments["X"]
        X, names, columns = (
            key_columns(X, arguments["groups"]) if "groups" in arguments else (X, [], [])
        )
        X, _, units = (
            (X, [], []) if arguments["unit"] is None else key_columns(X, arguments["unit"])
        )
        given = {name: arguments[name] for name in ("sample_weight", "frequency_weight")}
        X, survey, counts, *others = detach(
            X, **given, **_named("groups", columns), **_named("unit", units)
        )
        columns, units = others[: len(columns)], others[len(columns) :]

        rule = options.rule
        rows, layout = as_rows(X) if rule is None else rows_like(X, rule.columns, rule.width)
        n, weights = rows.shape[0], as_weights(survey, counts, rows.shape[0])
        keys = combined_keys(columns, names, n) if columns else None
        groups = keys and Groups(keys.of_row, len(keys.keys))
        repeats = weights.repeats(layout.width)
        settings = options.settings(layout, n)
        task = Task(
            rows, options, settings, weights.values, groups, False, weights.largest_count, repeats
        )

        notes = [*weights.notes, *dominant_rows(weights.values, groups)]
        if keys and keys.respelt:
            notes.append(Note(Topic.RESPELT_KEYS, {"keys": listing(list(map(repr, keys.respelt)))}))
        found = cls(task, layout, notes, keys)
        if not units:
            return found
        codes, name_unit = as_units(units, n)
        return replace(found, unit_codes=codes, name_unit=name_unit)

    @cached_property
    def sample(self) -> Sample:
        """The rows in their units, which without `unit` are the rows themselves."""
        groups = self.task.groups or Groups(np.zeros(self.task.rows.shape[0], np.intp), 1)
        codes = self.unit_codes
        return Sample(self.task, Units(groups) if codes is None else Units.of(codes, groups))

    def run(self, as_arms: bool = False) -> tuple[list[Part], list[Note]]:
        """Estimate the means, and return all the notes on the input."""

        def of_rows(task: Task) -> list[Part]:
            task = task._replace(with_plain_interval=as_arms)
            return estimate_groups(task, as_arms) if task.groups else [Part(estimate(task))]

        if self.unit_codes is None:
            return of_rows(self.task), self.notes
        scores: Vector = judge_sizes(self.sample, as_arms)
        parts = of_rows(without_units(self.sample, scores))
        parts = clustered(parts, self.sample, scores, as_arms)
        return parts, [*self._notes_on_units(self.unit_codes, parts), *self.notes]

    def _notes_on_units(self, codes: Index, parts: list[Part]) -> list[Note]:
        notes = [Note(Topic.UNITS, {"count": int(codes.max()) + 1})]
        gone = codes[
            per_row(parts, [part.estimate.labels.reasons == IN_BAD_UNIT for part in parts])
        ]
        if len(gone):
            names = [repr(self.name_unit(code)) for code in np.unique(gone).tolist()]
            notes.append(Note(Topic.BAD_UNITS, {"units": listing(names), "rows": len(gone)}))
        return notes


def _named(keyword: str, columns: list[Any]) -> dict[str, Any]:
    """Name each of a keyword's columns, as an error would."""
    return {
        keyword if len(columns) == 1 else f"{keyword}[{i}]": own for i, own in enumerate(columns)
    }
