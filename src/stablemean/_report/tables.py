"""The tables that the terminal and the page both show, as text."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from stablemean._arrays import Index
from stablemean._data import listing, unwrap
from stablemean._estimators.groups import GroupedResult
from stablemean._report.summary import Summary, Suspect, group_name, number, printable

SKIPPED_SHOWN = 12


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


def means(summary: Summary, most: int) -> TextTable:
    f, shown = summary.figures, summary.shown(most)
    rows = [
        [
            *_names(summary, *at),
            number(f["mean"][at]),
            _span(f["low"][at], f["high"][at]),
            number(f["plain_mean"][at]),
            f"{f['missing'][at]:,}",
        ]
        for at in shown
    ]
    head = [
        *_head(summary),
        "robust mean",
        f"{100 * summary.level:g}% interval",
        "plain mean",
        "missing",
    ]
    total = summary.shifts.size
    omitted = f"These {len(shown)} of {total:,} means moved most." if len(shown) < total else ""
    return TextTable("Means", head, rows, len(_head(summary)), omitted)


def differences(summary: Summary, most: int) -> TextTable | None:
    if summary.comparison is None:
        return None
    f, baseline = summary.figures, summary.comparison.baseline
    cells = [
        (g, j)
        for g, key in enumerate(summary.keys)
        if key != baseline
        for j in range(len(summary.columns))
    ]
    clear = (f["difference_low"] > 0) | (f["difference_high"] < 0)
    shown = sorted(
        sorted(cells, key=lambda at: not (clear[at] or f["rests_on_removed"][at]))[:most]
    )
    rows = [
        [
            *_names(summary, *at),
            number(f["difference"][at]),
            _span(f["difference_low"][at], f["difference_high"][at]),
            number(f["plain_difference"][at]),
            _span(f["plain_difference_low"][at], f["plain_difference_high"][at]),
        ]
        for at in shown
    ]
    head = [*_head(summary), "difference", "interval", "plain difference", "plain interval"]
    omitted = (
        f"{len(shown)} of {len(cells):,} are shown, the clear ones first."
        if len(shown) < len(cells)
        else ""
    )
    return TextTable(f"Differences from {group_name(baseline)}", head, rows, 2, omitted)


def comparison_verdicts(summary: Summary, most: int) -> list[str]:
    """Return a sentence on each group, with the rows removed from each side."""
    if summary.comparison is None:
        return []
    found = sorted(
        summary.comparison.items(), key=lambda item: not unwrap(item[1].significant).any()
    )
    against = group_name(summary.comparison.baseline)
    return [
        f"{group_name(key)} against {against} (rows removed: {len(d.removed):,} and "
        f"{len(d.baseline_removed):,}). {printable(d.verdict)}"
        for key, d in found[:most]
    ]


def groups(summary: Summary, most: int, origin: Origin) -> TextTable | None:
    """Count each group's rows. For classes of vectors, list the worst of each."""
    whole = summary.whole
    if not isinstance(whole, GroupedResult):
        return None
    by_trouble = sorted(whole, key=lambda key: -whole.scores[whole.rows[key]].max())[:most]
    rows, review = [], whole.review_by_group() if summary.reviewing else {}
    for key in (key for key in whole if key in by_trouble):
        rows.append(
            [group_name(key), f"{len(whole.rows[key]):,}", f"{whole[key].outliers.sum():,}"]
        )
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
    head = [
        origin.place,
        *["group"] * summary.grouped,
        *["reason", "column to blame", "value"] * explained,
        "score",
    ]
    rows = [
        [
            str(row.place),
            *[group_name(row.group) if row.column or not explained else ""] * summary.grouped,
        ]
        + [row.reason, printable(row.column), number(row.value) if row.column else ""] * explained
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


def _span(low: float, high: float) -> str:
    """Format an interval to three digits of its width."""
    if not math.isfinite(high - low):
        return "-"
    places = 2 - math.floor(math.log10(high - low)) if high > low else 300
    return f"{number(round(float(low), places))} to {number(round(float(high), places))}"
