"""The charts that show how the cleaning worked: its directions and its cuts."""

import textwrap
from collections.abc import Sequence
from functools import partial

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stablemean._arrays import Vector
from stablemean._default.rule import INVALID_SCORE
from stablemean._estimators.rounds import Round
from stablemean._report.drawing import FLAGGED, KEPT, LEGEND, PLAIN, SIZE, STYLE, Chart, short
from stablemean._report.summary import Outcome, Summary
from stablemean._report.words import group_name

MOST_BARS, MOST_ROUNDS = 12, 6
WIDEST = 1e6  # Values further out than this many typical ones are drawn here.
LINEAR_RANGE = 20  # An axis that spans more typical values than this turns logarithmic.


def method_charts(summary: Summary) -> list[Chart]:
    """Choose the charts that this result has something to show in."""
    charts = [Chart("How far the cleaning moved each mean", partial(_shifts, summary))]
    if summary.map:
        of = "The rows" if summary.map[1] is ... else f"Class {short(group_name(summary.map[1]))}"
        charts.append(Chart(f"{of} on the two top directions", partial(_map, summary)))
    drawn = [(i, step) for i, step in enumerate(summary.rounds, 1) if step._profile]
    of_cells = [(i, step) for i, step in drawn if step.cells][:MOST_ROUNDS]  # These share a chart.
    for own in filter(
        None, [of_cells, *([pair] for pair in drawn if not pair[1].cells)][:MOST_ROUNDS]
    ):
        numbers, steps = zip(*own, strict=True)
        words = short("; ".join(step.description for step in steps), 80)
        charts.append(Chart(f"Round {', '.join(map(str, numbers))}: {words}", partial(_cut, steps)))
    if sum(not step._profile for step in summary.rounds) > 1:
        charts.append(Chart("What each round removed", partial(_removals, summary.rounds)))
    return charts


def overview(outcome: Outcome) -> Figure:
    """Draw all the charts in one pyplot figure."""
    import matplotlib.pyplot as plt

    charts = method_charts(Summary(outcome))
    across = min(len(charts), 2)
    down = -(-len(charts) // across)
    with mpl.rc_context(STYLE):
        figure = plt.figure(figsize=(SIZE[0] * across, SIZE[1] * down), layout="constrained")
        for i, chart in enumerate(charts, 1):
            axes = figure.add_subplot(down, across, i, title=textwrap.fill(chart.title, 50))
            chart.draw(axes)
    return figure


def _shifts(summary: Summary, axes: Axes) -> None:
    shown = summary.shown(MOST_BARS)
    shifts = np.clip([summary.shifts[at] for at in shown], -WIDEST, WIDEST)
    axes.axvspan(-1, 1, color="#eeeeee")
    axes.barh(range(len(shown)), shifts, 0.6, color=np.where(np.abs(shifts) > 1, FLAGGED, KEPT))
    axes.axvline(0, color=PLAIN, linewidth=0.8)
    axes.set_yticks(range(len(shown)), [short(summary.label(*at)) for at in shown])
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.set_xlabel("robust minus plain mean, in margins of error")
    _stretch(axes, "x", shifts, 1)


def _map(summary: Summary, axes: Axes) -> None:
    assert summary.map
    rows, points = summary.map[0]
    placed = summary.whole.scores[rows] < INVALID_SCORE  # An impossible value has no place.
    rows, points = rows[placed], points[placed]
    flagged = summary.whole.outliers[rows]
    if not placed.all():
        words = "rows with impossible values are not shown"
        axes.text(0.01, 0.01, words, color=PLAIN, size="small", transform=axes.transAxes)
    flat = points.shape[1] == 1
    if flat:
        points = np.c_[points, rows]
    typical = np.abs(points[~flagged]).max(axis=0, initial=np.finfo(np.float32).tiny)
    points = np.clip(points, -WIDEST * typical, WIDEST * typical)
    (x, y), kept = points.T, ~flagged
    axes.scatter(x[kept], y[kept], s=9, color=KEPT, alpha=0.45, linewidths=0, label="kept")
    if flagged.any():
        axes.scatter(x[flagged], y[flagged], s=22, c=FLAGGED, marker="x", lw=1, label="flagged")
    axes.set(xlabel="first direction", ylabel="position of the row" if flat else "second direction")
    _stretch(axes, "x", points[:, 0], typical[0])
    if not flat:
        _stretch(axes, "y", points[:, 1], typical[1])
    axes.legend(**LEGEND)


def _cut(steps: Sequence[Round], axes: Axes) -> None:
    profiles = [step._profile for step in steps if step._profile]
    curves = [np.minimum(own.distances / own.threshold, WIDEST) for own in profiles]
    for distances, (_, shares, _) in zip(curves, profiles, strict=True):
        beyond = distances > 1
        axes.plot(distances[~beyond], shares[~beyond], ".-", color=KEPT, markersize=3)
        axes.plot(distances[beyond], shares[beyond], "x", color=FLAGGED, markersize=5)
    axes.axvline(1, color=PLAIN, linestyle="--", linewidth=1)
    axes.set(yscale="log", ylabel="share of rows this far or further")
    axes.set_xlabel(f"distance, with the cut at 1 (removed: {sum(s.removed for s in steps):,.0f})")
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.yaxis.set_minor_formatter("")
    _stretch(axes, "x", np.concatenate(curves), 1)


def _removals(rounds: list[Round], axes: Axes) -> None:
    axes.bar(np.arange(len(rounds)) + 1, [step.removed for step in rounds], color=FLAGGED)
    axes.set(xlabel="round", ylabel="rows or cells removed")
    axes.locator_params("x", integer=True)


def _stretch(axes: Axes, name: str, values: Vector, typical: float) -> None:
    """Make an axis logarithmic beyond the typical values, if a few lie far outside them."""
    if np.abs(values).max(initial=0) <= LINEAR_RANGE * typical:
        axes.locator_params(name, nbins=6)  # type: ignore[arg-type]
        return
    axis, unit = getattr(axes, f"{name}axis"), 10 ** np.ceil(np.log10(typical))
    getattr(axes, f"set_{name}scale")("symlog", linthresh=unit)
    axis.get_major_locator().set_params(numticks=6)
    axis.set_major_formatter(lambda value, _: f"{value:g}")
    axes.autoscale_view()
