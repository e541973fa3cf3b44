"""What a covariance and a regression share: the default's cleaning, and then that of the shape."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Mask, Vector
from stablemean._backends.appended import AppendedRows
from stablemean._backends.blocks import NO_CELLS
from stablemean._checks import generator
from stablemean._data import Layout
from stablemean._default.rule import ALONE, INVALID, KEPT, OFF_SHAPE, Labels
from stablemean._default.tail_test import FEWEST_VALUES
from stablemean._errors import InputError
from stablemean._estimators.base import BaseResult, StableMeanWarning
from stablemean._estimators.estimate import Estimate, Task, estimate
from stablemean._estimators.notes import Note, Topic, notes_on_cells
from stablemean._estimators.parts import Part
from stablemean._memory import check_memory
from stablemean._shape.classes import Classes
from stablemean._shape.cloud import SETTLED, Cloud, Spread
from stablemean._shape.leverage import explained_targets
from stablemean._shape.search import ShapeSearch

MATRICES = 12  # This many square matrices are in hand at a time.


class Shaped(NamedTuple):
    """The rows that stay, and their standardised spread."""

    estimate: Estimate  # The default's, with the labels of both stages.
    cloud: Cloud
    kept: Mask
    spread: Spread


class ShapeResult(BaseResult):
    """The flags and scores of a covariance or a regression."""

    def __init__(self, found: Shaped, layout: Layout, notes: Sequence[Note] = ()) -> None:
        self._parts, self._layout, self._own_notes = [Part(found.estimate)], layout, list(notes)
        self._standardizer = found.cloud.standardizer
        if count := np.count_nonzero(found.estimate.labels.reasons == OFF_SHAPE):
            self._own_notes.insert(0, Note(Topic.OFF_SHAPE, {"count": count}))
        if separate := found.estimate.separate:
            values = {"count": separate.rows.sum(), "contamination": separate.contamination}
            self._own_notes.insert(0, Note(Topic.SEPARATE_ROWS, values))
            warnings.warn(self._own_notes[0].text(), StableMeanWarning, stacklevel=4)

    @cached_property
    def _notes(self) -> list[Note]:  # type: ignore[override]
        on_cells = notes_on_cells([self._parts[0].estimate], self._layout)
        return [*self._own_notes, *(note for note in on_cells if note.topic is Topic.CODE)]

    def _repr_html_(self) -> None:  # type: ignore[override]
        return None  # The table of means would be beside the point.

    def _counts(self) -> str:
        return f"{self.outliers.sum():,} of {len(self.outliers):,} rows flagged"


def clean_shape(task: Task, layout: Layout, target: int | None = None) -> Shaped:
    """Clean the cells and rows as for a mean, and then cut the rows that break their relations.

    With a target, a row that lacks a cell or has a bad one counts for nothing.
    """
    (n, d), task = task.rows.shape, task.seeded()
    check_memory(MATRICES * 8 * d * d, f"the covariance of {d:,} columns", "Use fewer columns.")
    found, rows = estimate(task), AppendedRows(task.rows)
    own = found.fit.rule.standardizer
    own = replace(own, centre=own.centre.astype(float), cutoffs=None)
    classes = Classes.of(rows, own.centre, found.labels.reasons != INVALID)
    has_gaps = bool((found.plain.present < n).any())
    as_given = partial(Cloud, rows, own, NO_CELLS, np.zeros(n, bool), has_gaps)
    labels = _putting_back(found, classes, as_given, target)

    kept, blank = labels.reasons == KEPT, labels.dropped
    cloud = Cloud(rows, own, blank, kept & (target is None), has_gaps)
    if target is not None:
        labels = Labels(labels.all_scores(), np.where(blank.touched(n), ALONE, labels.reasons))
        kept &= ~cloud.lacks_cells
    if kept.sum() < 2:
        what = "usable rows" if target is None else "rows without a missing or bad cell"
        is_empty = np.ravel(found.plain.present == 0)
        why = f" These have no values: {layout.names(is_empty)}." if is_empty.any() else ""
        raise InputError(f"This needs two {what} or more, and there are {kept.sum()}.{why}")

    search = ShapeSearch(cloud, classes, task.settings.contamination, generator(task.rng), target)
    spread, scores = search.run(kept, int(np.count_nonzero(labels.reasons > INVALID)))
    kept &= scores <= 1
    if len(cloud.incomplete):
        spread = cloud.spread(kept, SETTLED)
    reasons = np.where(scores > 1, OFF_SHAPE, labels.reasons)
    labels = labels._replace(scores=np.maximum(labels.scores, scores), reasons=reasons)
    return Shaped(replace(found, labels=labels), cloud, kept, spread)


def ranked(found: Shaped, distances: Vector) -> Shaped:
    """Score the kept rows by these distances: a typical one by 1/2."""
    labels, typical = found.estimate.labels, float(np.median(distances[found.kept])) or 1.0
    scores = np.where(found.kept, distances / (distances + typical), labels.scores)
    return found._replace(estimate=replace(found.estimate, labels=labels._replace(scores=scores)))


def _putting_back(
    found: Estimate, classes: Classes, as_given: Callable[[], Cloud], target: int | None
) -> Labels:
    """Put back what the default took from most of a class, or for a target that is explained.

    In a regression even a class of one row is safe, as its own coefficient absorbs it.
    """
    labels, n = found.labels, len(found.labels.scores)
    is_invalid = found.fit.rule.standardizer.invalid.among(labels.dropped)
    taken = (labels.reasons > INVALID) | labels.dropped.where(~is_invalid).touched(n)
    if not taken.any():
        return labels
    is_valid = labels.reasons != INVALID
    back = classes.spared(taken, is_valid, FEWEST_VALUES if target is None else 1)
    if target is not None:
        cloud = as_given()
        is_whole = is_valid & ~cloud.lacks_cells & ~labels.dropped.where(is_invalid).touched(n)
        back |= explained_targets(cloud, is_whole & ~taken, is_whole & taken & ~back, target)
    stays = is_invalid | ~back[labels.dropped.rows]
    scores, reasons = np.where(back, 1 / 2, labels.scores), np.where(back, KEPT, labels.reasons)
    return Labels(scores, reasons, labels.dropped.where(stays), labels.excess[stays])
