"""`compare_means`: each group's difference from a baseline, as in an A/B test."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from stablemean._arrays import Mask, Matrix
from stablemean._backends.progress import Listener
from stablemean._backends.rows import MOST_COPIED_CELLS
from stablemean._backends.threads import mapped
from stablemean._checks import Seed, check_probability, generator
from stablemean._default.rule import Rule
from stablemean._default.settings import Scale
from stablemean._estimators.arms import Arms
from stablemean._estimators.base import figures_of
from stablemean._estimators.by_group import are_classes
from stablemean._estimators.comparison import Comparison, Findings, Tested
from stablemean._estimators.estimate import Estimate
from stablemean._estimators.groups import GroupedResult, grouped_result
from stablemean._estimators.metrics import Metrics
from stablemean._estimators.notes import Note, Topic
from stablemean._estimators.options import Bounds
from stablemean._estimators.parts import stacked
from stablemean._estimators.running import running
from stablemean._estimators.sample import Version
from stablemean._estimators.study import Study
from stablemean._stats.difference import Contrast, contrast
from stablemean._stats.interval import Shape, Shapes, Uncertainty
from stablemean._stats.testing import holm, vector_p_value
from stablemean.methods._problem import Method

USUAL_CAP = 0.99
CAPPABLE_SKEW = 5  # With less, the top 1% cannot hold the three quarters of the variance.
CAPPED_UNITS = 2**16  # This many of each arm show the spread of capped values well enough.
VECTOR_UNITS = 16, 256  # So do this many the spectrum of vectors: the more, the narrower they are.


def compare_means(
    X: Any,
    groups: Any,
    *,
    baseline: Hashable,
    level: float = 0.95,
    unit: Any = None,
    ratios: Mapping[Hashable, tuple[Hashable, Hashable]] | None = None,
    covariates: Mapping[Hashable, Hashable] | None = None,
    cap: float | None = None,
    allocation: Mapping[Hashable, float] | Sequence[float] | None = None,
    contamination: float | None = None,
    missing_values: Iterable[float] | None = None,
    bounds: Bounds | None = None,
    trusted: Iterable[Hashable] | None = None,
    scale: Scale | None = None,
    sample_weight: Any = None,
    frequency_weight: Any = None,
    rule: Rule | None = None,
    method: str | Method = "auto",
    sigma: float | None = None,
    moments: int | Literal["gaussian"] = 2,
    moment_bound: float | None = None,
    prefilter: bool | None = None,
    failure_probability: float | None = None,
    buckets: int | Literal["auto"] | None = None,
    rng: Seed = None,
    progress: bool | Listener = False,
) -> Comparison:
    """Compare each group's mean with the baseline's, both robustly and plainly.

    All the groups get the same cutoffs, found without looking at the group. If those would take
    over a third of one, each is put on its own centre first, and if need be its own scale.

    Parameters
    ----------
    X : array, table or path
        The rows, as for `robust_mean`. So are the keywords that are not listed here.
    groups : array, column name or list of them
        One key per row, as for `robust_mean_by`.
    baseline : hashable
        The key of the group to compare with. With several keys, a value of one of them compares
        within each segment of the others, and a tuple compares every group with that one.
    level : float, default 0.95
        The confidence level of each interval, and of all the verdicts together.
    unit : array or column name, optional
        What was randomised, such as the user, if it has several rows.
    ratios : dict, optional
        More metrics, each the sum of one column over that of another, as in
        `{"order value": ("revenue", "orders")}`. Their errors are by the delta method.
    covariates : dict, optional
        For some metrics, a column or ratio from before the experiment, as in
        `{"spend": "spend before"}`. It narrows their intervals (CUPED), and is not compared itself.
    cap : float, optional
        Cap each metric's values, or its units' totals, at this quantile of those that are not zero
        in all the arms, such as 0.99. This gains power on heavy tails, but compares capped means.
    allocation : dict or list, optional
        Each arm's intended share, by its key or in the order of the keys. By default they are even.
        A split that chance cannot explain gets a note, and changes no verdict.

    Returns
    -------
    Comparison
        A mapping from each other group's key to its difference from the baseline.

    Examples
    --------
    >>> from stablemean import compare_means
    >>> spend = [10, 12, 11, 9, 99999, 14, 15, 13, 16, 15]
    >>> found = compare_means(spend, ["A"] * 5 + ["B"] * 5, baseline="A")["B"]
    >>> print(found.difference.round(1), found.relative.round(2), found.significant)
    4.1 0.39 True
    """
    check_probability("level", level)
    study = Study.of(locals())
    assert study.keys
    arms, metrics = Arms.of(study.keys, baseline), Metrics.of(study.layout, ratios, covariates, cap)
    shares = arms.shares(allocation)
    with running(progress):
        result = grouped_result(study, as_arms=True)
        experiment = _Experiment(study, result, arms, metrics, level)
        findings = experiment.findings()
        split, notes = arms.check_split(study, shares)
        notes += arms.left_out(study.keys.keys) + experiment.notes(findings)
        return Comparison(result, findings, level, split, notes)


class _Experiment:
    """Tests the metrics in three versions: cleaned, with any possible real tail, and plain."""

    def __init__(
        self, study: Study, result: GroupedResult, arms: Arms, metrics: Metrics, level: float
    ) -> None:
        self.sample, self.parts, self.result = study.sample, result._parts, result
        self.arms, self.metrics, self.level = arms, metrics, level
        self.are_vectors = (
            are_classes(study.task) and metrics.layout.width > 1 and not metrics.special
        )
        self.cleaned, self.rng = Version.cleaned(self.parts), study.task.seeded().rng

    def findings(self) -> Findings:
        columns = stacked(self.parts, lambda own: own.uncertainty.shapes.kept)
        versions = {"kept": (columns, self.cleaned)}
        if self.cleaned.trust is not None or len(self.cleaned.blank.rows):
            versions["plain"] = stacked(self.parts, Estimate.plain_shape), Version()
        if any(len(part.estimate.doubtful) for part in self.parts):
            longer = stacked(self.parts, lambda own: own.uncertainty.shapes.with_tail)
            versions["with tail"] = longer, self.cleaned.with_doubtful(self.parts)
        made = mapped(
            lambda own: self.metrics.shape(own[0], self.sample, own[1]), list(versions.values())
        )
        found = dict(zip(versions, made, strict=True))
        kept = found["kept"]
        plain_shape = found.get("plain", found["kept"])
        with_tail = found.get("with tail")
        robust = self._test(kept, self.cleaned)
        plain = self._test(plain_shape, Version()) if "plain" in found else robust

        tops = self.metrics.tops
        is_likely = np.vstack([part.estimate.uncertainty.shapes.is_likely for part in self.parts])
        shapes = Shapes.of(kept, with_tail, is_likely[:, tops])
        missing = self.result._missing()[:, tops]
        means = figures_of(Uncertainty.of(shapes), plain_shape.mean, missing, self.level)
        is_rate = columns.are_rates()[tops]
        is_rate[self.metrics.ratios()] = False
        tail, rests = self._tail_limits(shapes), self._disagree(robust, plain)
        return Findings(
            self.arms,
            self.metrics,
            means,
            kept,
            is_rate,
            robust,
            plain,
            tail,
            rests,
            self.are_vectors,
        )

    def notes(self, found: Findings) -> list[Note]:
        metrics, notes = self.metrics, []
        if (has_tail := ~np.isnan(found.tail[0]).all(axis=0)).any():
            notes.append(Note(Topic.REAL_TAIL, {"columns": metrics.layout.names(has_tail)}))
        if metrics.adjustments:
            notes.append(Note(Topic.ADJUSTED, {"pairs": ", ".join(metrics.adjustments)}))
        if metrics.cap is not None:
            what = "row" if self.sample.units.of_row is None else "unit"
            notes.append(Note(Topic.CAPPED, {"quantile": metrics.cap, "what": what}))
        elif (would_halve := self._capping_would_halve(found)).any():
            values = {"columns": metrics.layout.names(would_halve), "quantile": USUAL_CAP}
            notes.append(Note(Topic.CAPPING_HELPS, values))
        return notes

    def _contrast(self, shape: Shape) -> Contrast:
        return contrast(shape.take(self.arms.compared), shape.take(self.arms.bases), self.level)

    def _test(self, shape: Shape, version: Version) -> Tested:
        found = self._contrast(shape)
        p_value = self._test_vectors(shape, version) if self.are_vectors else found.p_value
        adjusted = holm(p_value)
        return Tested(found, p_value, adjusted, adjusted < 1 - self.level)

    def _test_vectors(self, shape: Shape, version: Version) -> Matrix:
        d = shape.mean.shape[1]
        most = np.clip(MOST_COPIED_CELLS // shape.mean.size, *VECTOR_UNITS)
        some, rows = self.sample.some_units(int(most), generator(self.rng))
        own = version.take(rows)
        totals = some.totals(some.values(np.arange(d), own), None, own, self.metrics.cap)
        residuals = np.split(totals.residuals(some.strata).T, some.strata.sizes.cumsum()[:-1])
        found = [
            vector_p_value(
                shape.mean[g] - shape.mean[base],
                [shape.error[g], shape.error[base]],
                [residuals[g], residuals[base]],
            )
            for g, base in zip(self.arms.compared, self.arms.bases, strict=True)
        ]
        return np.array(found)[:, None]

    def _tail_limits(self, shapes: Shapes) -> tuple[Matrix, Matrix]:
        matters = shapes.tail_matters()
        matters = matters[self.arms.compared] | matters[self.arms.bases]
        if not matters.any():
            return np.full(matters.shape, np.nan), np.full(matters.shape, np.nan)
        found = self._contrast(shapes.with_tail)
        return np.where(matters, found.low, np.nan), np.where(matters, found.high, np.nan)

    def _disagree(self, robust: Tested, plain: Tested) -> Mask:
        """Mark the verdicts that the plain means do not share."""
        differ = robust.significant != plain.significant
        if self.are_vectors:
            return differ
        is_opposite = (robust.contrast.difference > 0) != (plain.contrast.difference > 0)
        return differ | (robust.significant & is_opposite)

    @np.errstate(all="ignore")
    def _capping_would_halve(self, found: Findings) -> Mask:
        shape, (compared, bases) = found.shape, self.arms[-2:]
        is_heavy = (shape.skew > CAPPABLE_SKEW).any(axis=0) & ~found.is_rate
        if self.are_vectors or not is_heavy.any():
            return np.zeros_like(is_heavy)
        some, rows = self.sample.some_units(CAPPED_UNITS, generator(self.rng))
        chosen = np.flatnonzero(is_heavy)
        capped = replace(self.metrics, cap=USUAL_CAP).shapes_of(
            chosen, some, self.cleaned.take(rows)
        )
        errors = capped.error * np.sqrt(some.strata.sizes / self.sample.strata.sizes)[:, None]
        now = np.hypot(shape.error[compared], shape.error[bases])[:, chosen]
        is_heavy[chosen] = (2 * np.hypot(errors[compared], errors[bases]) <= now).any(axis=0)
        return is_heavy
