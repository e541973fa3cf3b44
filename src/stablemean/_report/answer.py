"""What a report leads with: the answer, in words and sizes."""

from typing import NamedTuple

import numpy as np

from stablemean._report import readout
from stablemean._report.summary import Summary
from stablemean._report.words import group_name, printable

MOST_ANSWERS, MOST_COLUMNS = 8, 4


class Answer(NamedTuple):
    heading: str
    sentences: list[str]


def answers(summary: Summary) -> list[Answer]:
    """Answer for each arm of an experiment, or else for the leading columns."""
    if (comparison := summary.comparison) is not None:
        shown = readout.answers(comparison, range(len(comparison)), MOST_ANSWERS)
        return [Answer(readout.heading(own), readout.sentences(own)) for own in shown]
    if summary.reviewing:
        return []
    columns = summary.leading_columns(MOST_COLUMNS)
    found = [(_of_groups if summary.grouped else _of_column)(summary, j) for j in columns]
    if others := len(summary.columns) - len(columns):
        found.append(f"The table has {others:,} more column{'s' if others > 1 else ''}.")
    return [Answer("", found)]


def _of_column(summary: Summary, j: int) -> str:
    f, show, name = summary.figures, summary.rounding(0, j), printable(summary.columns[j])
    if np.isnan(f["mean"][0, j]):
        return f"{name} has no usable value."
    text = f"{name} averages {show(f['mean'][0, j])}"
    if show.high > show.low:
        text += f" ({100 * summary.level:g}% interval: {show.span()})"
    if abs(summary.shifts[0, j]) > 1:
        text += f", or {show(f['plain_mean'][0, j])} with what was set aside"
    return text + "."


def _of_groups(summary: Summary, j: int) -> str:
    f, name, pivot = summary.figures, printable(summary.columns[j]), summary.pivot
    means = np.where([key is not None for key in summary.keys], f["mean"][:, j], np.nan)
    if np.isnan(means).all():
        return f"{name} has no usable value in any named group."

    show = summary.shown_alike(j)

    def mean_in(g: int) -> str:
        return f"{show(g)} in {group_name(summary.keys[g])}"

    lowest, highest = int(np.nanargmin(means)), int(np.nanargmax(means))
    if lowest == highest:
        return f"{name} averages {show(lowest)} throughout."
    text = f"{name} ranges from {mean_in(lowest)} to {mean_in(highest)}"
    text += "." if f["low"][highest, j] > f["high"][lowest, j] else ", but their intervals overlap."
    if pivot and pivot.days is not None and len(pivot.across) == 1:
        first, *_, last = (g for g in pivot.groups[:, 0] if np.isfinite(means[g]))
        rose = f["low"][last, j] > f["high"][first, j]
        fell = f["high"][last, j] < f["low"][first, j]
        verb = "rose" if rose else "fell" if fell else "went"
        course = f"{name} {verb} from {mean_in(first)} to {mean_in(last)}"
        course += "." if rose or fell else ", which is no clear change."
        is_whole_range = {first, last} == {lowest, highest}
        return course if is_whole_range else f"{course} It{text.removeprefix(name)}"
    return text
