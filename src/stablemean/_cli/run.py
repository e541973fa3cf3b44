"""What the command does: read, estimate, write and show."""

import sys
import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from stablemean._arrays import Index
from stablemean._backends import Rows
from stablemean._backends.progress import report
from stablemean._backends.rule import IMPOSSIBLE_SCORE
from stablemean._checks import check_probability
from stablemean._cli import display
from stablemean._data.companions import as_weights
from stablemean._estimators.blame import blame
from stablemean._estimators.compare import compare
from stablemean._estimators.groups import GroupedResult, estimate_by, for_grouping
from stablemean._estimators.mean import estimate
from stablemean._estimators.options import Options
from stablemean._estimators.result import StableMeanWarning
from stablemean._estimators.running import running
from stablemean._files import Request, Table, read_table
from stablemean._files.keys import folded, group_rows
from stablemean._files.write import check_targets, write_all, write_records
from stablemean._report.summary import Outcome, Summary, Suspect
from stablemean._report.tables import Origin

REPORTED_ROWS = 200


@dataclass(frozen=True)
class Job:
    """The command's options."""

    path: Path
    request: Request
    options: Options
    baseline: str | None
    level: float
    format: str
    top: int
    outputs: Mapping[str, Path]


def run(job: Job) -> None:
    check_probability("--level", job.level)
    if job.baseline is not None and job.request.by is None:
        raise ValueError("--baseline names a group, so it needs --by COLUMN.")
    check_targets(job.outputs, job.path)
    with running(progress=sys.stderr.isatty()), warnings.catch_warnings():
        warnings.simplefilter("ignore", StableMeanWarning)  # The notes say the same.
        report("Reading", 0)
        findings = _estimate(read_table(job.path, job.request), job)
        report("Writing", 0)
        write_all(
            {path: findings.writer(option, path, job.top) for option, path in job.outputs.items()}
        )
        suspects = findings.worst(job.top) if job.format == "table" else []
    display.show(findings.summary, findings.origin, suspects, job.format)


@dataclass(frozen=True)
class _Findings:
    """A result beside its table. A *record* is any row of the table, totals included."""

    table: Table
    rows: Rows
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
        found = self._suspects(np.sort(self.summary.worst(count)), with_totals=True)
        return sorted(found.values(), key=lambda row: -row.score)[:count]

    def writer(self, option: str, path: Path, top: int) -> Callable[[BinaryIO], object]:
        """Return what writes the file of an option."""
        whole = self.summary.whole
        if option == "--report":
            from stablemean._report.page import report

            return lambda file: file.write(
                report(self.summary, self.origin, self.worst(REPORTED_ROWS)).encode()
            )
        if option == "--kept":
            return partial(
                write_records,
                path=path,
                table=self.table,
                records=self.records[~whole.outliers],
                extra={},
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
            "score": pa.array([row.score for row in rows], pa.float64()),
            "reason": pa.array(
                [f"{row.reason}: {row.column}" if row.column else row.reason for row in rows],
                pa.string(),
            ),
        }
        return partial(write_records, path=path, table=self.table, records=records, extra=extra)

    def _suspects(self, chosen: Index, with_totals: bool = False) -> dict[int, Suspect]:
        """Explain the rows at these ascending positions. The result is keyed by record."""
        whole, lines, found = self.summary.whole, self.table.lines, {}
        wanted = np.zeros(len(whole.scores), dtype=bool)
        wanted[chosen] = True
        for key, result in self.summary.results.items():
            index = (
                whole.rows[key][wanted[whole.rows[key]]]
                if isinstance(whole, GroupedResult)
                else chosen
            )
            for row, column, value, reason in zip(
                *blame(result._rule, self.rows, index), strict=True
            ):
                record, flagged = int(self.records[row]), bool(whole.outliers[row])
                name = self.summary.columns[column]
                reason = reason if flagged else "not flagged"
                found[record] = Suspect(
                    lines[record], whole.scores[row], flagged, reason, name, value, key
                )
        for record, reason in self.table.summaries.items() if with_totals else ():
            found[record] = Suspect(lines[record], IMPOSSIBLE_SCORE, reason=reason)
        return found


def _estimate(table: Table, job: Job) -> _Findings:
    rows, weights = table.rows, as_weights(table.weights, table.rows.shape[0])
    outcome: Outcome
    if table.keys is None:
        outcome = estimate(rows, table.layout, job.options, weights)
    else:
        rows, (members, notes) = for_grouping(rows), group_rows(table.keys)
        table.notes.extend(notes)
        arguments = rows, table.layout, job.options, weights, members
        if job.baseline is None:
            outcome = estimate_by(*arguments)
        else:
            outcome = compare(*arguments, _key(job.baseline, members), job.level)
    return _Findings(table, rows, Summary(outcome, job.level))


def _key(wanted: str, members: Mapping[Hashable, Index]) -> Hashable:
    """Return the group that the user means, whatever its letter case."""
    for same in (folded, str.casefold):
        for key in members:
            if key is not None and same(str(key)) == same(wanted):
                return key
    return wanted
