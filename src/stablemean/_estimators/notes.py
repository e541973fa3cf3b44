"""What needs saying about an estimate: typed values, and the one place that words them."""

from collections.abc import Callable, Hashable, Mapping
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Matrix
from stablemean._data import Layout, listing
from stablemean._estimators.estimate import Estimate

LEADING_COLUMNS = 3


class Topic(Enum):
    """What a note is about. Its value is the wording."""

    SEPARATE_GROUP = (
        "A separate group ({count:,} of the rows, {share:.0%}) exceeds the budget and stays in. "
        "With contamination={contamination:g} it would go, for a mean of {mean}."
    )
    SEPARATE_ROWS = (
        "A separate group ({count:,} of the rows) exceeds the budget and stays in. With "
        "contamination={contamination:g} it would go."
    )
    OFF_SHAPE = (
        "Rows that break the relations between the columns: {count:,}. If they are a real group, "
        "add a column of 0 and 1 that marks it, or lower contamination."
    )
    FILLED_IN = "Rows whose missing or bad cells were predicted from their others: {count:,}."
    PAIRED_BY_LABEL = (
        "y has another index than X, and was paired with it by labels. If one of them had its "
        "index reset, pair them by position with y.to_numpy()."
    )
    BESIDE_VECTORS = (
        "These columns lie beside the vectors, so the rows are judged as a table's: {columns}. To "
        "review embeddings, pass only their column and the labels."
    )
    INCOMPLETE_ROWS = "Rows with a missing cell, which are left out: {count:,}."
    COLLINEAR = (
        "These are constant, or follow from each other, so their coefficients are one choice of "
        "many that predict alike: {columns}."
    )
    MANY_GROUPS = (
        "Group after group of rows stands apart, so the data is taken to be made of them, and "
        "they stay in. If they are errors, most rows are bad."
    )
    MISSING_CELLS = "Missing cells, left out of their own column's mean: {count:,}."
    CODE = 'Taken as a code for "no value": {code:.10g} ({count:,} {cells}, in {columns}).'
    DROPPED_CELLS = "Bad cells, left out of their own column's mean only: {count:,}, in {columns}."
    UNFLAGGED_CELLS = "Too many rows have a bad cell to call them all outliers, so they are kept."
    RESCUED = "Only flagged rows have a value for {columns}, so those were used."
    NO_VALUE = "The mean is NaN for {columns}: every cell is missing or bad, or has no weight."
    BLANK_WEIGHTS = "Rows without a weight, which count for nothing: {count:,}, from {row}."
    WEIGHT_LOST = "The removed rows held {share:.0%} of the weight: rows are judged alike."
    SURVEY_WEIGHTS = (
        "Intervals read the weights as survey weights. If they count repeated rows, pass them as "
        "frequency_weight (--count)."
    )
    CODED_WEIGHTS = (
        'The weight {code:.10g} is taken as a code for "no value". Rows with it, which count for '
        "nothing: {count:,}, from {row}."
    )
    DOMINANT_ROW = "One row holds {share:.0%} of {whose} weight: {row}.{more}"
    UNITS = "Intervals allow for rows that share a unit: there are {count:,} units."
    BAD_UNITS = (
        "Units set aside whole, for their number of rows or their means: {units} ({rows:,} rows)."
    )
    SHARED_UNITS = (
        "Units that occur in several arms, and count as a separate unit in each: {count:,}. "
        "Check how they were assigned."
    )
    REAL_TAIL = (
        "What was removed from {columns} lies on the long side of a skewed column, and near enough "
        'to be a real tail. The second interval ("if a real tail") counts it.'
    )
    LIKELY_TAIL = (
        "The few values removed from {columns} may well be a real tail, so the interval reaches "
        "far enough to count them."
    )
    UNEVEN_SPLIT = (
        "The split is {found}, where {expected} was expected, and chance does not explain that "
        "(p < 0.001). In an experiment, check how {what} were assigned and logged, or state the "
        "intended shares as allocation."
    )
    NOT_COMPARED = "Not compared, for lack of an arm or of a baseline: {groups}."
    CAPPED = (
        "Each {what}'s values are capped at the {quantile:g} quantile of those that are not zero, "
        "in all arms together. So these are differences of capped means, and an effect on the "
        "largest values counts for less."
    )
    ADJUSTED = "Adjusted for what was known before (CUPED): {pairs}."
    CAPPING_HELPS = (
        "A few large values dominate {columns}: cap={quantile:g} would at least halve the "
        "interval, but estimate the difference of capped means."
    )
    BUCKETS = "The rows were averaged in {count:,} buckets, which the rounds count."
    NO_BUCKETS = "Each bucket is one row: nothing was bucketed."
    RESPELT_KEYS = "Groups spelt in several ways, each taken as one: {keys}."


class Note(NamedTuple):
    """One thing to say."""

    topic: Topic
    values: Mapping[str, Any] = {}
    groups: tuple[Hashable, ...] = ()  # Those that it holds for. The values are the first's.

    def text(self, name_row: Callable[[int], str] = "row {}".format) -> str:
        """Word the note, given how to name a row by its position."""
        row = name_row(self.values["row"]) if "row" in self.values else None
        text = self.topic.value.format_map({**self.values, "row": row})
        names = [group_name(key) for key in self.groups]
        text = f"In {names[0]}: {text}" if names else text
        return f"{text} Likewise in {listing(names[1:])}." if len(names) > 1 else text


def group_name(key: Hashable) -> str:
    """Name a group in a message."""
    if isinstance(key, tuple):
        return " / ".join(map(group_name, key))
    return "(blank)" if key is None else str(key)


def notes_on_means(found: Estimate, layout: Layout) -> list[Note]:
    """Return the notes that concern one group's means, or all the rows' if there are no groups."""
    notes, separate, weights = [], found.separate, found.sample_weights
    if separate:
        mean = layout.show(separate.mean_without, LEADING_COLUMNS).removesuffix(", ...")
        masses = weights if weights is not None and weights.any() else None
        counts = {"count": separate.rows.sum(), "share": np.average(separate.rows, weights=masses)}
        values = {"contamination": separate.contamination, "mean": mean}
        notes.append(Note(Topic.SEPARATE_GROUP, counts | values))
    if found.fit.is_unfinished and not found.weighing:
        notes.append(Note(Topic.MANY_GROUPS))
    for topic, columns in [
        (Topic.RESCUED, found.rescued),
        (Topic.NO_VALUE, np.isnan(found.uncertainty.mean)),
    ]:
        if columns.any():
            notes.append(Note(topic, {"columns": layout.names(columns)}))
    if weights is not None and weights.any() and not found.buckets:
        lost = 1 - np.average(found.trust, weights=weights)
        if lost > found.fit.rule.contamination:
            notes.append(Note(Topic.WEIGHT_LOST, {"share": lost}))
    if found.buckets:
        count = len(found.buckets.labels.scores)
        topic = Topic.BUCKETS if count < len(found.labels.scores) else Topic.NO_BUCKETS
        notes.append(Note(topic, {"count": count}))
    return notes


def notes_on_groups(estimates: Mapping[Hashable, Estimate], layout: Layout) -> list[Note]:
    """Return one note for each topic that any group has a note on."""
    found: dict[Topic, list[tuple[Hashable, Note]]] = {}
    for key, own in estimates.items():
        for note in notes_on_means(own, layout):
            found.setdefault(note.topic, []).append((key, note))
    return [same[0][1]._replace(groups=tuple(key for key, _ in same)) for same in found.values()]


def notes_on_cells(estimates: list[Estimate], layout: Layout) -> list[Note]:
    """Return the notes on the cells of some estimates together, each of which may have groups."""
    notes, dropped, missing = [], np.zeros(layout.width), 0
    for found in estimates:
        dropped += np.bincount(found.labels.dropped.columns, minlength=layout.width)
        present = np.broadcast_to(found.plain.present, found.plain.sum.shape)
        missing += len(found.labels.scores) * layout.width - int(present.sum(dtype=np.float64))
    if missing:
        notes.append(Note(Topic.MISSING_CELLS, {"count": missing}))
    for code, counts in count_codes(estimates).items():
        count, cells = int(counts.sum()), "cell" if counts.sum() == 1 else "cells"
        values = {"code": code, "count": count, "cells": cells, "columns": layout.names(counts)}
        notes.append(Note(Topic.CODE, values))
    if dropped.any():
        values = {"count": int(dropped.sum()), "columns": layout.names(dropped)}
        notes.append(Note(Topic.DROPPED_CELLS, values))
    if not all(found.fit.rule.flags_cells for found in estimates):
        notes.append(Note(Topic.UNFLAGGED_CELLS))
    return notes


def notes_on_tails(estimates: list[Estimate], layout: Layout) -> list[Note]:
    """Return the reason for any second interval, and for any first one that reaches further."""
    notes = []
    for topic, is_likely in [(Topic.REAL_TAIL, False), (Topic.LIKELY_TAIL, True)]:
        marks = np.vstack([own.uncertainty.has_tail(is_likely) for own in estimates]).any(axis=0)
        notes += [Note(topic, {"columns": layout.names(marks)})] if marks.any() else []
    return notes


def count_codes(estimates: list[Estimate]) -> dict[float, Matrix]:
    """Count the cells that hold each code, by column."""
    found: dict[float, Matrix] = {}
    for own in estimates:
        table = own.fit.rule.standardizer.invalid.codes
        if table is not None:
            counts = own.plain.codes.reshape(len(table), -1, table.shape[1]).sum(axis=1)
            for code in np.unique(table[counts > 0]).tolist():
                found[code] = found.get(code, 0) + (counts * (table == code)).sum(axis=0)
    return found
