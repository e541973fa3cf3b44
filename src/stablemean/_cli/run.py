"""What the command does: read, estimate, write and show."""

import re
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from stablemean import (
    GroupedResult,
    RobustMeanResult,
    Rule,
    StableMeanWarning,
    compare_means,
    robust_mean,
    robust_mean_by,
    robust_regression,
)
from stablemean._arrays import Index
from stablemean._backends.progress import report
from stablemean._checks import check_probability
from stablemean._cli import display
from stablemean._cli.design import keys_of, with_its_unit
from stablemean._cli.experiment import Experiment
from stablemean._data import listing
from stablemean._data.frames import PLACE_IN_VECTOR
from stablemean._default.rule import INVALID_SCORE
from stablemean._default.rule_file import as_json
from stablemean._drafts import write_all
from stablemean._errors import InputError
from stablemean._estimators.options import Options
from stablemean._estimators.running import running
from stablemean._files import Request, Table, read_table
from stablemean._files.interpret import sentinels
from stablemean._files.roles import split_names
from stablemean._files.write import check_targets, write_records
from stablemean._report.summary import Outcome, Summary, Suspect
from stablemean._report.tables import Origin

REPORTED_ROWS = 200


@dataclass(frozen=True)
class Job:
    """The command's options."""

    path: Path
    request: Request
    keywords: dict[str, Any]  # Those that the functions take just as they were typed.
    bounds: Sequence[str]
    trusted: Sequence[str]
    rule: Path | None
    experiment: Experiment
    regress: str | None
    day_first: bool | None
    level: float
    format: str
    top: int
    outputs: Mapping[str, Path]


def run(job: Job) -> None:
    check_probability("--level", job.level)
    job.experiment.check(has_groups=bool(job.request.by))
    if "--save-rule" in job.outputs and job.request.by:
        raise InputError("--save-rule saves one rule, but with --by each group has its own.")
    _check_regression(job)
    check_targets(job.outputs, job.path)
    request, keywords = _read_options(job)
    with running(progress=sys.stderr.isatty()), warnings.catch_warnings():
        warnings.simplefilter("ignore", StableMeanWarning)  # The notes say the same.
        report("Reading", 0)
        table = read_table(job.path, request)
        keys = keys_of(table, job.day_first) if table.by else None
        table, keywords["unit"] = with_its_unit(table, keys, job.experiment.baseline)
        findings = _Findings(table, Summary(_estimate(table, keys, job, keywords), job.level))
        report("Writing", 0)
        write_all(
            {path: findings.writer(option, path, job.top) for option, path in job.outputs.items()}
        )
        suspects = findings.worst(job.top) if job.format == "table" else []
    display.show(findings.summary, findings.origin, suspects, job.format)


def _check_regression(job: Job) -> None:
    request, keywords = job.request, job.keywords
    others: dict[str, Any] = {
        "--by": request.by,
        request.weight_option: request.weight,
        "--unit": request.unit,
        "--rule": job.rule,
        "--method": keywords["method"] != "auto",
        "--sigma": keywords["sigma"],
        "--scale": keywords["scale"],
        "--report": "--report" in job.outputs,
        "--save-rule": "--save-rule" in job.outputs,
    }
    if job.regress is not None and (given := [name for name, own in others.items() if own]):
        raise InputError(f"--regress cannot be combined with {given[0]}.")


def _check_terms(table: Table, target: str) -> None:
    if target in table.skipped or table.data.layout.width < 2:
        skipped = listing([f"{name!r} ({why})" for name, why in table.skipped.items()])
        hint = f" It skips {skipped}. --columns overrides that." if skipped else ""
        raise InputError(f"--regress needs {target!r} and another numeric column.{hint}")


def _read_options(job: Job) -> tuple[Request, dict[str, Any]]:
    """Return what to read and the functions' keywords, which are checked before any reading."""
    request, rule = job.request, job.rule and Rule.load(job.rule)
    missing = sentinels(request, request.decimal)
    if rule:
        missing = [value for value in missing if value not in rule.standardizer.invalid.missing]
    if rule and rule.columns and not request.columns:
        vector = PLACE_IN_VECTOR if rule.scale == "shared" else "$"
        request = replace(request, columns=[re.sub(vector, "", str(name)) for name in rule.columns])
    if request.columns:
        request = replace(
            request,
            columns=[*request.columns, *job.experiment.columns(), *filter(None, [job.regress])],
        )
    known = {"missing_values": missing, "bounds": dict(map(_read_bounds, job.bounds)), "rule": rule}
    keywords: dict[str, Any] = job.keywords | {
        name: value for name, value in known.items() if value
    }
    Options(**keywords)
    return request, keywords


def _read_bounds(text: str) -> tuple[str, tuple[float | None, float | None]]:
    name, _, limits = text.rpartition("=")
    try:
        low, high = (float(own) if own.strip() else None for own in re.split(r":|,|\.\.", limits))
    except ValueError:
        name = ""
    if not name:
        raise InputError(
            f"--bounds must be like age=0:120, or age=0: for no upper limit: {text!r}."
        )
    return name, (low, high)


def _estimate(table: Table, keys: Any, job: Job, keywords: dict[str, Any]) -> Outcome:
    names, experiment = table.data.layout.labels or (), job.experiment
    trusted = split_names(job.trusted, names) or None
    if job.regress is not None:
        _check_terms(table, job.regress)
        known: dict[str, Any] = {
            name: keywords.get(name) for name in ("contamination", "missing_values", "bounds")
        }
        return robust_regression(table.data, job.regress, trusted=trusted, **known)
    keywords = keywords | {
        "frequency_weight" if job.request.are_counts else "sample_weight": table.weights,
        "trusted": trusted,
    }
    if keys is None:
        return robust_mean(table.data, **keywords)
    if experiment.baseline is None:
        return robust_mean_by(table.data, keys, **keywords)
    keywords |= experiment.keywords(names)
    return compare_means(
        table.data, keys, baseline=experiment.baseline, level=job.level, **keywords
    )


@dataclass(frozen=True)
class _Findings:
    """A result beside its table. A *record* is any row of the table, totals included."""

    table: Table
    summary: Summary

    @cached_property
    def records(self) -> Index:
        """The record of each row that was averaged."""
        return np.delete(np.arange(len(self.table.lines)), list(self.table.summaries))

    @cached_property
    def origin(self) -> Origin:
        table = self.table
        count = int(self.summary.whole.outliers.sum()) + len(table.summaries)
        notes = table.notes + [
            f"Line {table.lines[i]} is a totals row, and is left out."
            for i in list(table.summaries)[:3]
        ]
        return Origin(
            table.source, table.place, table.lines[self.records], count, table.skipped, notes
        )

    def worst(self, count: int) -> list[Suspect]:
        """Return the totals rows and the worst of the others, worst first."""
        rows = self.summary.worst(count)
        found = self._suspects(np.sort(rows), with_totals=True)
        return [found[own] for own in [*self.table.summaries, *self.records[rows].tolist()]][:count]

    def writer(self, option: str, path: Path, top: int) -> Callable[[BinaryIO], object]:
        """Return what writes the file of an option."""
        whole = self.summary.whole
        if option == "--report":
            from stablemean._report.page import report

            return lambda file: file.write(
                report(
                    self.summary, self.origin, self.worst(REPORTED_ROWS), self.table.data.rows
                ).encode()
            )
        if option == "--save-rule":
            assert isinstance(whole, RobustMeanResult)
            return lambda file: file.write(as_json(whole.rule).encode())
        write = partial(write_records, path=path, table=self.table)
        if option == "--cleaned":
            stays, blank = whole._what_stays(self.table.data)
            blank = blank._replace(rows=self.records[blank.rows])
            return partial(write, records=self.records[stays], extra={}, blank=blank)
        if option == "--kept":
            records = self.records[~whole.outliers]
            return partial(
                write, records=records, extra={"line": pa.array(self.table.lines[records])}
            )
        if option == "--flagged":
            found = self._suspects(np.flatnonzero(whole.outliers), with_totals=True)
        elif isinstance(whole, GroupedResult):
            found = self._suspects(
                np.sort(np.concatenate(list(whole.review_by_group(top).values())))
            )
        else:
            found = self._suspects(np.sort(np.argsort(-whole.scores, kind="stable")[:top]))
        records = np.array(sorted(found), dtype=np.intp)
        rows = [found[record] for record in records]
        extra = {
            "line": pa.array(self.table.lines[records]),
            "score": pa.array([row.score for row in rows], pa.float64()),
            "reason": pa.array(
                [f"{row.reason}: {row.column}" if row.column else row.reason for row in rows],
                pa.string(),
            ),
        }
        return partial(write, records=records, extra=extra)

    def _suspects(self, chosen: Index, with_totals: bool = False) -> dict[int, Suspect]:
        """Explain the rows at these ascending positions. The result is keyed by record."""
        whole, lines, found = self.summary.whole, self.table.lines, {}
        groups = whole._groups.of_row if isinstance(whole, GroupedResult) else None
        doubts = whole._review.doubts(chosen) if isinstance(whole, GroupedResult) else {}
        for row, column, value, reason in zip(*whole.explain(self.table.data, chosen), strict=True):
            record, flagged = int(self.records[row]), bool(whole.outliers[row])
            name = self.summary.data_columns[column]
            key = self.summary.keys[0 if groups is None else groups[row]]
            reason = reason if flagged else "not flagged"
            if not flagged and row in doubts:
                reason, name = f"not flagged, but {doubts[row]}", ""
            found[record] = Suspect(
                lines[record], whole.scores[row], flagged, reason, name, value, key
            )
        for record, reason in self.table.summaries.items() if with_totals else ():
            found[record] = Suspect(lines[record], INVALID_SCORE, reason=reason)
        return found
