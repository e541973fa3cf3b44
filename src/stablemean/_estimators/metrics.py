"""An experiment's metrics: columns and ratios, which may be capped and adjusted by a covariate."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stablemean._arrays import Index, Matrix, ratio
from stablemean._backends.threads import mapped
from stablemean._checks import check_probability
from stablemean._data import Layout
from stablemean._data.layout import find_column
from stablemean._errors import InputError
from stablemean._estimators.sample import Sample, Version
from stablemean._stats.interval import Shape


class Metric(NamedTuple):
    """The sum of one column over the sum of another, or else over the number of rows."""

    top: int
    bottom: int | None = None
    covariate: "Metric | None" = None

    def columns(self) -> set[int]:
        own = {self.top} if self.bottom is None else {self.top, self.bottom}
        return own | self.covariate.columns() if self.covariate else own


@dataclass(frozen=True)
class Metrics:
    """What is compared: some columns and then any ratios. Covariates are not among them."""

    layout: Layout
    tops: Index  # Each metric's column, or its numerator's.
    special: dict[int, Metric]  # Those with a denominator or a covariate, by their positions.
    cap: float | None
    adjustments: tuple[str, ...] = ()  # Each metric with its covariate, in words.

    @classmethod
    def of(cls, layout: Layout, ratios: Any, covariates: Any, cap: float | None) -> "Metrics":
        """Check the keywords against the columns."""
        if cap is not None:
            check_probability("cap", cap)
            if cap <= 1 / 2:
                raise InputError(f"cap is an upper quantile, such as 0.99, got {cap}.")
        ratios = _mapping(
            ratios, 'ratios must be a dict such as {"order value": ("revenue", "orders")}.'
        )
        covariates = _mapping(
            covariates, 'covariates must be a dict such as {"spend": "spend before"}.'
        )
        if not (ratios or covariates):
            return cls(layout, np.arange(layout.width), {}, cap)

        names: list[Hashable] = list(layout.columns)
        if taken := [name for name in ratios if name in names]:
            raise InputError(f"ratios: {taken[0]!r} is the name of a column. Choose another.")
        every = [Metric(j) for j in range(layout.width)]
        every += [_ratio(name, pair, layout) for name, pair in ratios.items()]
        names += list(ratios)
        pairs = {
            find_column(own, names, "covariates"): find_column(earlier, names, "covariates")
            for own, earlier in covariates.items()
        }
        hidden = set(pairs.values()).union(*(every[j].columns() for j in pairs.values()))
        if both := sorted(hidden & set(pairs)):
            raise InputError(
                f"covariates: {names[both[0]]!r} is both a metric and a covariate. A covariate "
                "must be measured before the experiment."
            )
        shown = [j for j in range(len(every)) if j not in hidden]
        metrics = [
            every[j]._replace(covariate=every[pairs[j]] if j in pairs else None) for j in shown
        ]
        own = replace(
            layout,
            width=len(shown),
            labels=[names[j] for j in shown],
            scalar=False,
            durations=[i for i, j in enumerate(shown) if j in layout.durations],
        )
        special = {i: metric for i, metric in enumerate(metrics) if metric != Metric(metric.top)}
        words = tuple(f"{names[j]!r} by {names[k]!r}" for j, k in pairs.items())
        return cls(own, np.array([metric.top for metric in metrics]), special, cap, words)

    def shape(self, columns: Shape, sample: Sample, version: Version) -> Shape:
        """Return the metrics' shape in each group, given that of the columns' own means."""
        found = columns.take((slice(None), self.tops))
        is_rate = found.are_rates()
        is_rate[self.ratios()] = False
        # A cap leaves zeros and ones as they are, unless units add them up.
        differs = ~(is_rate & (sample.units.of_row is None)) & (self.cap is not None)
        differs[list(self.special)] = True
        if len(chosen := np.flatnonzero(differs)):
            own = self.shapes_of(chosen, sample, version)
            own = _as_rates(own, found.take((slice(None), chosen))).where(is_rate[chosen], own)
            for field, values in zip(found, own, strict=True):
                field[:, chosen] = values
        return found

    def ratios(self) -> list[int]:
        """Return the positions of the ratios."""
        return [i for i, metric in self.special.items() if metric.bottom is not None]

    def shapes_of(self, chosen: Index, sample: Sample, version: Version) -> Shape:
        """Make the shape of some metrics from the units' totals."""
        metrics = [self.special.get(i, Metric(int(self.tops[i]))) for i in chosen.tolist()]
        work = partial(self._shape_of, sample=sample, version=version)
        return Shape.side_by_side(list(mapped(work, metrics)))

    def _shape_of(self, metric: Metric, sample: Sample, version: Version) -> Shape:
        def read(own: Metric) -> tuple[Matrix, Matrix | None]:
            bottom = None if own.bottom is None else sample.values(np.array([own.bottom]), version)
            return sample.values(np.array([own.top]), version), bottom

        top, bottom = read(metric)
        absent = np.isnan(top) if bottom is None else np.isnan(top) | np.isnan(bottom)
        totals = sample.totals(top, bottom, version, self.cap)
        if metric.covariate:
            top, bottom = read(metric.covariate)
            np.copyto(top, np.nan, where=absent)
            totals = totals.adjusted_by(
                sample.totals(top, bottom, version, self.cap), sample.strata
            )
        return totals.shape(sample.strata)


def _as_rates(adjusted: Shape, plain: Shape) -> Shape:
    """Keep the score intervals of proportions, for as many more trials as the errors fell."""
    before, after = (np.nansum(np.square(own.error), axis=0) for own in (plain, adjusted))
    gain = np.where(after > 0, ratio(before, after), 1)
    return adjusted._replace(trials=gain * plain.trials, freedom=plain.freedom)


def _mapping(given: Any, otherwise: str) -> Mapping[Hashable, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(otherwise)
    return given or {}


def _ratio(name: Hashable, pair: Any, layout: Layout) -> Metric:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(f"ratios: {name!r} needs (numerator, denominator), got {pair!r}.")
    return Metric(layout.position(pair[0], "ratios"), layout.position(pair[1], "ratios"))
