"""The tables that the terminal and the page both show, as text."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from stablemean._arrays import Index
from stablemean._data import listing
from stablemean._estimators.groups import GroupedResult
from stablemean._report import readout
from stablemean._report.summary import Summary, Suspect
from stablemean._report.words import group_name, number, printable

SKIPPED_SHOWN, PIVOTS, PIVOT_WIDTH = 12, 4, 12


class Origin(NamedTuple):
    """What is known of the file that a result came from."""

    name: str
    place: str  # "line" or "row".
    places: Index  # Of each row that was averaged.
    set_aside: int
    skipped: Mapping[str, str] = MappingProxyType({})
    notes: Sequence[str] = ()


class TextTable(NamedTuple):
    """A table ready to show. The first `labels` columns hold names, and the others numbers."""

    title: str
    head: list[str]
    rows: list[list[str]]
    labels: int
    omitted: str = ""  # What did not fit.
    legend: str = ""


def means(summary: Summary, most: int) -> TextTable:
    f, shown, rows = summary.figures, summary.shown(most), []
    has_tail = any(np.isfinite(f["tail_low"][at]) for at in shown)
    for at in shown:
        show = summary.rounding(*at)
        tail = [summary.rounding(*at, "tail_").span()] if has_tail else []
        figures = [show(f["mean"][at]), show.span(), *tail, show(f["plain_mean"][at])]
        rows.append([*_names(summary, *at), *figures, f"{f['missing'][at]:,}"])
    intervals = [f"{100 * summary.level:g}% interval", *(["if a real tail"] if has_tail else [])]
    head = [*_head(summary), "robust mean", *intervals, "plain mean", "missing"]
    total = summary.shifts.size
    which = "moved most" if summary.shifts.any() else "come first"
    omitted = f"These {len(shown)} of {total:,} means {which}." if len(shown) < total else ""
    return TextTable("Means", head, rows, len(_head(summary)), omitted)


def differences(summary: Summary, most: int) -> list[TextTable]:
    """Return the differences, and the same without cleaning where that changed any."""
    if (comparison := summary.comparison) is None:
        return []
    found, shown = comparison._findings, readout.readings(comparison, range(len(comparison)), most)
    total = found.robust.contrast.p_value.size
    omitted = f"These {len(shown)} of {total:,} are the clearest." if len(shown) < total else ""
    marks = "* is clear, allowing for the number of comparisons."
    title = f"Differences from {group_name(comparison.baseline)}"
    robust = TextTable(
        title,
        *readout.table(shown),
        2,
        omitted,
        marks if any(own.is_clear for own in shown) else "",
    )

    plain, rows = found.plain.contrast, []
    for own in shown:
        at, show = (own.place, own.metric), own.rounding((plain.low, plain.high))
        if show(plain.difference[at]) != show(found.robust.contrast.difference[at]):
            rows.append([own.group, own.name, show(plain.difference[at]), show.span()])
    head = ["group", "metric", "plain difference", "plain interval"]
    return [robust, TextTable("Differences without cleaning", head, rows, 2)] if rows else [robust]


def pivots(summary: Summary, most: int) -> list[TextTable]:
    """With two keys, lay out each leading column's means by both."""
    pivot, found = summary.pivot, []
    if pivot is None or not pivot.name or summary.reviewing:
        return []
    shown = (
        pivot.groups[-most:, :PIVOT_WIDTH]
        if pivot.days is not None
        else pivot.groups[:most, :PIVOT_WIDTH]
    )
    down = pivot.down[-most:] if pivot.days is not None else pivot.down[:most]
    head = [printable(pivot.name), *map(group_name, pivot.across[:PIVOT_WIDTH])]
    omitted = (
        "{:,} by {:,} groups do not all fit.".format(*pivot.groups.shape)
        if shown.size < pivot.groups.size
        else ""
    )
    for j in summary.leading_columns(PIVOTS):
        show = summary.shown_alike(j)
        rows = [
            [group_name(key), *("" if g < 0 else show(g) for g in own)]
            for key, own in zip(down, shown, strict=True)
        ]
        found.append(TextTable(f"Mean {printable(summary.columns[j])}", head, rows, 1, omitted))
    return found


def groups(summary: Summary, most: int, origin: Origin) -> TextTable | None:
    """Count each group's rows. For classes of vectors, list the worst of each."""
    whole = summary.whole
    if not isinstance(whole, GroupedResult):
        return None
    worst = np.zeros(len(whole))
    np.maximum.at(worst, whole._groups.of_row, whole.scores)
    rows, sizes = [], whole._groups.sizes()
    review = whole.review_by_group() if summary.reviewing else {}
    for g in np.sort(np.argsort(-worst, kind="stable")[:most]):
        key = summary.keys[g]
        rows.append([group_name(key), f"{sizes[g]:,}", f"{len(whole._flagged[g]):,}"])
        if review:
            rows[-1].append(", ".join(str(origin.places[i]) for i in review[key]))
    head = ["group", "rows", "flagged", *[f"worst {origin.place}s"] * summary.reviewing]
    omitted = (
        f"These {most} of {len(whole):,} groups have the worst rows." if len(whole) > most else ""
    )
    return TextTable("Groups", head, rows, 1, omitted)


def suspects(summary: Summary, found: Sequence[Suspect], origin: Origin) -> TextTable | None:
    if not found:
        return None
    explained = any(row.reason for row in found)

    def is_a_total(row: Suspect) -> bool:
        return explained and row.flagged and not row.column

    head = [
        origin.place,
        *["group"] * summary.grouped,
        *["reason", "column to blame", "value"] * explained,
        "score",
    ]
    rows = [
        [
            str(row.place),
            *["" if is_a_total(row) else group_name(row.group)] * summary.grouped,
        ]
        + [printable(row.reason), printable(row.column), number(row.value) if row.column else ""]
        * explained
        + [f"{row.score:.3g}" if row.score < 1000 else "over 999"]
        for row in found
    ]
    more = origin.set_aside - sum(row.flagged for row in found)
    title = "Worst rows, flagged or not" if summary.reviewing else "Rows set aside"
    labels = len(head) - 1 - explained
    return TextTable(
        title, head, rows, labels, f"{more:,} more were set aside." if more > 0 else ""
    )


def notes(summary: Summary, origin: Origin) -> list[str]:
    """Return all that was skipped, assumed or left undecided."""
    found = [*origin.notes, *summary.notes(lambda row: f"{origin.place} {origin.places[row]}")]
    if skipped := [f"{name} ({why})" for name, why in origin.skipped.items()]:
        found.insert(0, f"Skipped columns: {listing(skipped, SKIPPED_SHOWN)}.")
    if origin.place == "row" and (origin.set_aside or summary.reviewing):
        found.append("Rows count from 0.")
    if summary.reviewing:
        found.append("Unflagged rows may still be wrong: look at the worst of each group.")
    return [printable(note) for note in found]


def _head(summary: Summary) -> list[str]:
    return ["group", "column"] if summary.grouped else ["column"]


def _names(summary: Summary, group: int, column: int) -> list[str]:
    return [group_name(summary.keys[group])] * summary.grouped + [
        printable(summary.columns[column])
    ]
