"""For each column that was cleaned, its histogram with what went, in the data's own units."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from stablemean._arrays import Vector
from stablemean._backends import Rows
from stablemean._estimators.sample import Version
from stablemean._report.drawing import FLAGGED, KEPT, LEGEND, Chart, short, ticks
from stablemean._report.summary import Summary, Suspect
from stablemean._report.words import number

MOST_COLUMNS, BINS = 24, 40
REACH = 3  # Values further than this many of the kept ones' ranges are named, and not drawn.


def histograms(summary: Summary, rows: Rows, suspects: Sequence[Suspect]) -> list[Chart]:
    """Chart the columns that lost cells or were to blame for a row, those that lost most first."""
    if summary.reviewing or summary.whole._layout.scale == "shared":
        return []
    names, cleaned = summary.data_columns, Version.cleaned(summary.whole._parts)
    blamed = [names.index(row.column) for row in suspects if row.flagged and row.column]
    losses = np.bincount(np.append(cleaned.blank.columns, blamed).astype(np.intp), minlength=1)
    chosen = np.sort(
        np.argsort(-losses, kind="stable")[: min(np.count_nonzero(losses), MOST_COLUMNS)]
    )
    missing, charts = summary.whole._parts[0].estimate.fit.rule.standardizer.invalid, []
    for j, values in zip(chosen, rows.columns(chosen) if len(chosen) else (), strict=True):
        went = cleaned.blank.where(cleaned.blank.columns == j).touched(len(values))
        if cleaned.trust is not None:
            went |= cleaned.trust < 1 / 2
        present = ~missing.are_missing(values)
        kept, gone = (values[own & present].astype(np.float64) for own in (~went, went))
        title = f"{short(names[j], 40)}: {len(gone):,} of {present.sum():,} values set aside"
        charts.append(Chart(title, partial(_histogram, kept, gone), (5, 2.8)))
    return charts


@np.errstate(all="ignore")
def _histogram(kept: Vector, gone: Vector, axes: Axes) -> None:
    low, high = (kept.min(), kept.max()) if len(kept) else (0, 0)
    reach = REACH * (high - low)
    below, above = gone[gone < low - reach], gone[gone > high + reach]
    near = gone[(gone >= low - reach) & (gone <= high + reach)]
    low, high = near.min(initial=low), near.max(initial=high)
    half = (high - low) / BINS / 2 or max(abs(low), 1) / BINS
    edges = np.linspace(low - half, high + half, BINS + 2)
    stays, goes = (np.histogram(own, edges)[0] for own in (kept, near))
    axes.stairs(stays + goes, edges, fill=True, color=FLAGGED, label="set aside")
    axes.stairs(stays, edges, fill=True, color=KEPT, label="kept")
    # What goes from among many kept values would not show on top of them.
    axes.stairs(goes, edges, fill=True, color=FLAGGED)
    axes.set(yscale="log", ylim=(0.6, 6 * max((stays + goes).max(), 2)), ylabel="rows")
    axes.yaxis.set_major_formatter(lambda count, _: f"{count:,.0f}")
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(ticks(is_rate=False))
    axes.locator_params("x", nbins=5)
    for values, x, side, words in [(below, 0.02, "left", "← {}"), (above, 1, "right", "{} →")]:
        if len(values):
            ends = " to ".join(dict.fromkeys(map(number, (values.min(), values.max()))))
            text = words.format(f"{len(values):,} off the chart") + f"\n{ends}"
            axes.text(
                x, 1, text, color=FLAGGED, size="small", ha=side, va="top", transform=axes.transAxes
            )
    axes.legend(**LEGEND)
