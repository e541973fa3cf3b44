"""The charts that show the answer: differences, means over time, and means by group."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from stablemean._estimators.groups import GroupedResult
from stablemean._report.drawing import KEPT, LEGEND, PLAIN, WIDE, Chart, short, ticks
from stablemean._report.readout import Reading, readings
from stablemean._report.summary import Summary
from stablemean._report.timeline import Pivot
from stablemean._report.words import group_name

MOST_DIFFERENCES, MOST_GROUPS, MOST_COLUMNS, MOST_LINES, MOST_TICKS = 24, 20, 6, 6, 5
INCHES_PER_ROW = 0.36


def result_charts(summary: Summary) -> list[Chart]:
    """Choose the charts for a comparison or for groups. Other results have none."""
    comparison, pivot = summary.comparison, summary.pivot
    if summary.reviewing or not summary.grouped:
        return []
    if comparison is not None:
        found = readings(comparison, range(len(comparison)), MOST_DIFFERENCES)
        if not (shown := [own for own in found if np.isfinite(own.robust.relative_low)]):
            return []
        baseline = short(group_name(comparison.baseline))
        title = f"Change from {baseline}, with {100 * summary.level:g}% intervals"
        title += " (but for those where it could be 0)" if len(shown) < len(found) else ""
        return [
            Chart(title, partial(_differences, shown), (WIDE, 1.1 + INCHES_PER_ROW * len(shown)))
        ]
    names = [(j, short(summary.columns[j], 60)) for j in summary.leading_columns(MOST_COLUMNS)]
    if pivot and pivot.days is not None:
        return [
            Chart(f"{name} over time", partial(_over_time, summary, pivot, j)) for j, name in names
        ]
    height = max(1.2 + 0.25 * min(len(summary.keys), MOST_GROUPS), 2)
    return [
        Chart(f"{name} by group", partial(_by_group, summary, j), (5, height)) for j, name in names
    ]


def _differences(shown: list[Reading], axes: Axes) -> None:
    has_arms, labelled = len(shown[0].comparison) > 1, set()
    for y, own in enumerate(shown):
        found, colour = own.robust, KEPT if own.is_clear else PLAIN
        label = "clear" if own.is_clear else "not clear"
        axes.hlines(y, found.relative_low, found.relative_high, color=colour, linewidth=2)
        face = colour if own.is_clear else "white"
        axes.plot(
            found.relative, y, "o", c=colour, mfc=face, label=None if label in labelled else label
        )
        labelled.add(label)
        size = own.relative()(float(found.relative))
        axes.text(1.01, y, size, color=colour, va="center", transform=axes.get_yaxis_transform())
    axes.axvline(0, color="black", linewidth=0.8)
    names = [
        f"{short(own.name)}: {short(own.group)}" if has_arms else short(own.name, 40)
        for own in shown
    ]
    axes.set_yticks(range(len(shown)), names)
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(
        lambda value, _: f"{100 * value:+g}%" if abs(value) > 1e-12 else "0"
    )
    axes.locator_params("x", nbins=7)
    axes.legend(**LEGEND)


def _over_time(summary: Summary, pivot: Pivot, column: int, axes: Axes) -> None:
    assert pivot.days is not None
    assert isinstance(summary.whole, GroupedResult)
    dated = np.flatnonzero(np.isfinite(pivot.days))
    days, groups = pivot.days[dated], pivot.groups[dated]
    sizes = np.where(groups < 0, 0, summary.whole._groups.sizes()[groups]).sum(axis=0)
    lines = np.sort(np.argsort(-sizes, kind="stable")[:MOST_LINES])
    for i, k in enumerate(lines):
        mean, low, high = (
            np.where(groups[:, k] < 0, np.nan, summary.figures[name][groups[:, k], column])
            for name in ("mean", "low", "high")
        )
        colour, label = KEPT if len(lines) == 1 else f"C{i}", short(group_name(pivot.across[k]), 16)
        axes.plot(
            days, mean, ".-", color=colour, markersize=min(200 / len(days), 6), label=f" {label}"
        )
        axes.fill_between(days, low, high, color=colour, alpha=0.15, linewidth=0)
    step = -(-len(days) // MOST_TICKS)
    axes.set_xticks(
        days[::step], [group_name(pivot.down[i])[:10] for i in dated[::step]], size="small"
    )
    axes.yaxis.set_major_formatter(ticks(summary.is_rate[column]))
    left = f"; the {len(lines)} largest of {len(sizes):,} groups" if len(lines) < len(sizes) else ""
    axes.set_xlabel(f"shaded: {100 * summary.level:g}% interval{left}", color=PLAIN, size="small")
    if len(lines) > 1:
        axes.legend(**LEGEND)


def _by_group(summary: Summary, column: int, axes: Axes) -> None:
    assert isinstance(summary.whole, GroupedResult)
    sizes = summary.whole._groups.sizes()
    shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_GROUPS])
    mean, plain, low, high = (
        summary.figures[f][shown, column] for f in ("mean", "plain_mean", "low", "high")
    )
    places = np.arange(len(shown))
    axes.hlines(places, low, high, color=KEPT)
    axes.plot(mean, places, "o", color=KEPT, label="robust")
    left, right = axes.set_xlim(axes.get_xlim())
    for marker, chosen in [
        ("<", plain < left),
        (">", plain > right),
        ("o", (left <= plain) & (plain <= right)),
    ]:
        label = "plain" if marker == "o" else "plain, off the scale"
        if chosen.any():
            points = np.clip(plain, left, right)[chosen], places[chosen]
            axes.plot(*points, marker, c=PLAIN, fillstyle="none", ms=9, clip_on=False, label=label)
    axes.set_yticks(places, [short(group_name(summary.keys[g])) for g in shown])
    axes.set_ylim(len(shown) - 0.4, -0.6)
    if len(shown) < len(sizes):
        axes.set_xlabel(f"the {len(shown)} largest of {len(sizes):,} groups")
    axes.xaxis.set_major_formatter(ticks(summary.is_rate[column]))
    axes.locator_params("x", nbins=5)
    axes.legend(**LEGEND)
