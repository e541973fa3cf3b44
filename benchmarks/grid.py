"""Time random shapes, types and kinds of data beside the fastest peers, and draw the heat map."""

import os
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
from astropy.stats import sigma_clip
from inputs import COLUMNS, CONTAINERS, KINDS, ROWS, Case, random_cases
from matplotlib.colors import LogNorm
from peers import installed_peers, within
from timing import print_table, seconds

from stablemean import robust_mean

IMAGE = Path(__file__).resolve().parent.parent / "docs" / "img" / "speed.png"
LARGE_CELLS = 1.5e6
PATIENCE = 0.6  # Seconds of repeats for each call.
PEER_SECONDS = 3  # A peer that takes longer counts as taking this.
MOST_FRAME_COLUMNS = 10_000


def time_case(case: Case) -> dict[str, float]:
    """Return how many times faster than each peer the default is. Each gets its own container."""
    X, has_gaps = case.cells(), case.kind == "missing cells"
    data = CONTAINERS[case.container](X)
    median = np.nanmedian if has_gaps else np.median
    peers = {
        "np.median": partial(median, X, axis=0),
        "sigma_clip": lambda: np.nanmean(sigma_clip(X, axis=0, masked=False), axis=0),
    }
    if case.d < MOST_FRAME_COLUMNS:
        peers["pandas' median"] = pd.DataFrame(X).median
        peers["Polars' median"] = pl.DataFrame(X, nan_to_null=True).median
    if not has_gaps and (caf := installed_peers().get("CAF")):
        peers["CAF"] = partial(caf, X, 0.1)
    ours = seconds(partial(robust_mean, data), PATIENCE)
    limited = {name: partial(within, PEER_SECONDS, call) for name, call in peers.items()}
    return {name: seconds(call, PATIENCE) / ours for name, call in limited.items()}


def geometric_mean(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios).mean()))


def draw(found: pd.DataFrame) -> None:
    figure, panels = plt.subplots(2, 3, figsize=(12, 7), layout="constrained")
    maps = {kind: found[found.kind == kind] for kind in KINDS}
    maps["cluster, against the fastest peer"] = maps["cluster"].assign(
        **{"np.median": maps["cluster"].iloc[:, len(Case._fields) :].min(axis=1)}
    )
    for axes, (title, cases) in zip(panels.flat, maps.items(), strict=True):
        ratios = np.full((len(ROWS), len(COLUMNS)), np.nan)
        for n, d, ratio in cases[["n", "d", "np.median"]].itertuples(index=False):
            i, j = ROWS.index(len(str(n)) - 1), len(str(d)) - 1
            ratios[i, j] = ratio
            ink = "black" if 1 / 8 < ratio < 12 else "white"
            axes.text(j, i, f"{ratio:.2g}", ha="center", va="center", fontsize=9, color=ink)
        image = axes.imshow(ratios, "RdBu", LogNorm(1 / 50, 50), origin="lower", aspect="auto")
        axes.set_xticks(np.array(COLUMNS) - 0.5, [f"$10^{power}$" for power in COLUMNS])
        axes.set_yticks(np.arange(len(ROWS)) - 0.5, [f"$10^{power}$" for power in ROWS])
        axes.set(title=title, xlabel="columns", ylabel="rows")
    figure.colorbar(image, ax=panels, label="times faster than np.median", shrink=0.7)
    figure.savefig(IMAGE, dpi=90)


def grid() -> None:
    cases = random_cases(int(os.environ.get("SEED", 0)))
    found = pd.DataFrame([case._asdict() | time_case(case) for case in cases])
    draw(found)
    large, rows = found[found.n * found.d >= LARGE_CELLS], []
    for kind, own in [*large.groupby("kind", sort=False), ("**all**", large)]:
        rows.append({"Times faster, typical (worst)": kind, "Inputs": len(own)})
        for peer in found.columns[len(Case._fields) :]:
            ratios = own[peer].dropna()
            figures = f"{geometric_mean(ratios):.2g} ({ratios.min():.2g})"
            rows[-1][peer] = figures if len(ratios) else "cannot"
    print_table(rows)
