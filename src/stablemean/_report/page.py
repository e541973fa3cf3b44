"""The HTML report: one page that needs nothing from outside."""

import base64
import io
import warnings
from collections.abc import Sequence

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from stablemean._backends import Rows
from stablemean._estimators.groups import GroupedResult
from stablemean._report import tables
from stablemean._report.answer import answers
from stablemean._report.charts import method_charts
from stablemean._report.drawing import STYLE, WIDE, Chart
from stablemean._report.histograms import histograms
from stablemean._report.result_charts import result_charts
from stablemean._report.summary import Outcome, Summary, Suspect
from stablemean._report.tables import Origin
from stablemean._report.words import printable

PAGE_ROWS, NOTEBOOK_ROWS = 200, 12

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("stablemean._report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def report(summary: Summary, origin: Origin, suspects: Sequence[Suspect], rows: Rows) -> str:
    """Return the whole page: the answer, what was cleaned, and how."""
    charts = {
        "result": result_charts(summary),
        "cleaning": histograms(summary, rows, suspects),
        "method": method_charts(summary),
    }
    return _render("page.html", summary, origin, suspects, PAGE_ROWS, charts)


def notebook_view(outcome: Outcome) -> str:
    """Return a short fragment of the page, without its charts."""
    summary = Summary(outcome, getattr(outcome, "level", 0.95))
    whole, worst = summary.whole, summary.worst(NOTEBOOK_ROWS)
    members = whole.rows if isinstance(whole, GroupedResult) else {}
    keys = {i: key for key, rows in members.items() for i in set(worst).intersection(rows)}
    suspects = [Suspect(i, whole.scores[i], whole.outliers[i], group=keys.get(i)) for i in worst]
    origin = Origin("", "row", np.arange(len(whole.scores)), int(whole.outliers.sum()))
    return _render("body.html", summary, origin, suspects, NOTEBOOK_ROWS, {})


def _render(
    template: str,
    summary: Summary,
    origin: Origin,
    suspects: Sequence[Suspect],
    most: int,
    charts: dict[str, list[Chart]],
) -> str:
    results = [*tables.differences(summary, most), *tables.pivots(summary, most)]
    cleaning = [tables.suspects(summary, suspects, origin), tables.groups(summary, most, origin)]
    return _templates.get_template(template).render(
        title=printable(origin.name),
        answers=answers(summary),
        alarms=summary.alarms(),
        results=[*results, tables.means(summary, most)],
        verdict=summary.verdict,
        cleaning=list(filter(None, cleaning)),
        charts={
            name: [(own.title, _as_image(own), own.size[0] == WIDE) for own in section]
            for name, section in charts.items()
        },
        notes=tables.notes(summary, origin),
    )


def _as_image(chart: Chart) -> str:
    """Draw a chart as a data URL. As an image, it can neither run a script nor share ids."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has its own fonts.
        figure, file = Figure(figsize=chart.size, layout="constrained"), io.BytesIO()
        chart.draw(figure.add_subplot())
        figure.savefig(
            file, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
        )
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
