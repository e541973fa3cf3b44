"""An experiment's answer, in words and sizes and as a table."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stablemean._arrays import Matrix
from stablemean._estimators.comparison import Comparison, Difference
from stablemean._report.words import Rounding, aligned, chance, group_name, number, printable
from stablemean._stats.difference import Contrast

FEW_METRICS = 3
SENTENCES, PRINTED_ROWS = 5, 20  # Of each group's verdict, and of a printed comparison.
HEAD = [
    "group",
    "metric",
    "baseline",
    "mean",
    "difference",
    "interval",
    "relative",
    "interval",
    "p",
]


@dataclass(frozen=True)
class Reading:
    """One metric in one group, beside its baseline."""

    comparison: Comparison
    place: int
    metric: int

    @property
    def name(self) -> str:
        layout = self.comparison._layout
        if layout.labels is None or (layout.scalar and layout.labels[0] in (0, "values")):
            return "The mean" if layout.width == 1 else f"Column {self.metric}"
        return printable(layout.labels[self.metric])

    @property
    def group(self) -> str:
        return group_name(self.comparison._keys[self.place])

    @property
    def is_clear(self) -> bool:
        found = self.comparison._findings
        return not found.are_vectors and bool(found.robust.significant[self.place, self.metric])

    @property
    def robust(self) -> Contrast:
        own = self.comparison._findings.robust.contrast
        return Contrast._make(field[self.place, self.metric] for field in own)

    def means(self) -> tuple[str, str]:
        """Format the baseline's mean and the group's."""
        found = self.comparison._findings
        show = self.rounding()._replace(
            suffix="%" if found.is_rate[self.metric] else "", signed=False
        )
        base, own = found.shape.mean[
            [found.arms.bases[self.place], found.arms.compared[self.place]], self.metric
        ]
        return show(base), show(own)

    def rounding(self, limits: tuple[Matrix, Matrix] | None = None) -> Rounding:
        """Return how to format a difference with these limits, or else with its own."""
        found = self.comparison._findings
        low, high = limits or (found.robust.contrast.low, found.robust.contrast.high)
        suffix = " points" if found.is_rate[self.metric] else ""
        return Rounding(low[self.place, self.metric], high[self.place, self.metric], suffix, True)

    def relative(self) -> Rounding:
        return Rounding(
            float(self.robust.relative_low), float(self.robust.relative_high), "%", True
        )

    def row(self) -> list[str]:
        """Return the cells under `HEAD`."""
        own, show, share = self.robust, self.rounding(), self.relative()
        has_share = np.isfinite(own.relative_low)
        relative = [share(float(own.relative)), share.span()] if has_share else ["-", "-"]
        absolute = [show(float(own.difference)), show.span().replace(" points to", " to")]
        p_value = chance(float(own.p_value)) + (" *" if self.is_clear else "  ")
        return [self.group, self.name, *self.means(), *absolute, *relative, p_value]

    def sentence(self) -> str:
        """Say what happened to the metric, and by how much."""
        own, (base, mean), level = self.robust, self.means(), self.comparison.level
        if np.isnan(own.low):
            return f"{self.name} has too few values to compare."
        has_share = np.isfinite(own.relative_low)
        show = self.relative() if has_share else self.rounding()
        span = f"{100 * level:g}% interval: {show.span()}"
        if self.is_clear:
            size = show._replace(signed=False)(
                abs(float(own.relative if has_share else own.difference))
            )
            verb = "rose" if own.difference > 0 else "fell"
            return f"{self.name} {verb} from {base} to {mean}, by {size} ({span})."
        text = f"{self.name} shows no clear change: {base} and {mean} ({span})."
        if own.p_value < 1 - level:
            count = np.count_nonzero(~np.isnan(self.comparison._findings.robust.p_value))
            text += f" Among {count:,} comparisons, one as large may well be chance."
        return text


def readings(comparison: Comparison, places: Iterable[int], most: int) -> list[Reading]:
    """Return these groups' readings in their order: all, or those with the least p-values."""
    chosen, width = np.fromiter(places, np.intp), comparison._layout.width
    p_values = comparison._findings.robust.contrast.p_value[chosen]
    flat = np.sort(np.argsort(p_values, axis=None, kind="stable")[:most])
    return [Reading(comparison, int(chosen[i // width]), int(i % width)) for i in flat]


def sentences(difference: Difference) -> list[str]:
    """Give one group's answer: the clear changes first, and then what it rests on."""
    comparison, place = difference._comparison, difference._place
    found, names = comparison._findings, comparison._layout.names
    clear, rests = found.robust.significant[place], found.rests_on_removed[place]
    if np.isnan(found.robust.p_value[place]).all():
        return ["Too few values to compare."]
    lines = [] if clear.any() else ["No clear difference."]
    if found.are_vectors:
        length = np.linalg.norm(np.nan_to_num(found.robust.contrast.difference[place]))
        lines.append(
            f"The mean vectors {'differ, and ' if clear.any() else ''}lie "
            f"{number(float(f'{length:.2g}'))} apart (p: {chance(found.robust.p_value[place, 0])})."
        )
    else:
        lines += _of_metrics(comparison, place)
    if rests.any():
        subject = "This" if found.are_vectors or len(rests) == 1 else f"For {names(rests)}, this"
        counts = len(difference.removed), len(difference.baseline_removed)
        removed = "{:,} rows, and {:,} of the baseline's".format(*counts)
        lines.append(
            f"{printable(subject)} rests on what was removed ({removed}): the plain means say "
            "otherwise."
        )
    return lines


def _of_metrics(comparison: Comparison, place: int) -> list[str]:
    """Give a sentence to each of a few metrics, and of more only to those that stand out."""
    clear = comparison._findings.robust.significant[place]
    shown = sorted(readings(comparison, [place], SENTENCES), key=lambda own: not own.is_clear)
    if len(clear) > FEW_METRICS:
        shown = [own for own in shown if own.robust.p_value < 1 - comparison.level]
    lines, is_other = [own.sentence() for own in shown], np.ones(len(clear), dtype=bool)
    is_other[[own.metric for own in shown]] = False
    names = comparison._layout.names
    if (is_other & clear).any():
        lines.append(f"Clear changes too: {printable(names(is_other & clear))}.")
    is_untested = is_other & np.isnan(comparison._findings.robust.p_value[place])
    if (is_same := is_other & ~clear & ~is_untested).any() and clear.any():
        lines.append(f"No clear change in {printable(names(is_same))}.")
    if is_untested.any():
        lines.append(f"Too few values to compare {printable(names(is_untested))}.")
    return lines


def table(shown: list[Reading]) -> tuple[list[str], list[list[str]]]:
    """Return the head and the rows of a table, with second intervals if there are any."""
    tails = [own.rounding(own.comparison._findings.tail).span() for own in shown]
    if set(tails) <= {"-"}:
        return HEAD, [own.row() for own in shown]
    rows = [[*own.row()[:6], tail, *own.row()[6:]] for own, tail in zip(shown, tails, strict=True)]
    return [*HEAD[:6], "if a real tail", *HEAD[6:]], rows


def verdict(difference: Difference) -> str:
    return " ".join(sentences(difference))


def heading(difference: Difference) -> str:
    return f"{group_name(difference._key)} against {group_name(difference.baseline)}"


def answers(comparison: Comparison, places: Iterable[int], most: int) -> list[Difference]:
    """Return some groups' differences, the clear ones first."""
    clear = np.count_nonzero(comparison._findings.robust.significant, axis=1)
    return [Difference(comparison, i) for i in sorted(places, key=lambda i: not clear[i])[:most]]


def printed(comparison: Comparison, places: Iterable[int]) -> str:
    """Return some groups' verdicts and their table, as plain text."""
    places = list(places)
    lines = [f"{heading(own)}: {own.verdict}" for own in answers(comparison, places, SENTENCES)]
    if not comparison._findings.are_vectors:
        head, body = table(readings(comparison, places, PRINTED_ROWS))
        lines += aligned([head, *body], labels=2)
        if (left := len(places) * comparison._layout.width - len(body)) > 0:
            lines.append(f"to_frame() has the other {left:,} comparisons.")
    return "\n".join(lines)
