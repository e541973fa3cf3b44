"""The HTML report: one page that needs nothing from outside."""

import base64
import io
import warnings
from collections.abc import Sequence

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from stablemean._estimators.groups import GroupedResult
from stablemean._report import tables
from stablemean._report.charts import SIZE, STYLE, Chart, charts_of
from stablemean._report.summary import Outcome, Summary, Suspect, printable
from stablemean._report.tables import Origin

PAGE_ROWS, NOTEBOOK_ROWS = 200, 12

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("stablemean._report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def report(summary: Summary, origin: Origin, suspects: Sequence[Suspect]) -> str:
    """Return the whole page."""
    return _render("page.html", summary, origin, suspects, PAGE_ROWS, charts_of(summary))


def notebook_view(outcome: Outcome) -> str:
    """Return a short fragment of the page, without its charts."""
    summary = Summary(outcome, getattr(outcome, "level", 0.95))
    whole, worst = summary.whole, summary.worst(NOTEBOOK_ROWS)
    members = whole.rows if isinstance(whole, GroupedResult) else {}
    keys = {i: key for key, rows in members.items() for i in set(worst).intersection(rows)}
    suspects = [Suspect(i, whole.scores[i], whole.outliers[i], group=keys.get(i)) for i in worst]
    origin = Origin("", "row", np.arange(len(whole.scores)), int(whole.outliers.sum()))
    return _render("body.html", summary, origin, suspects, NOTEBOOK_ROWS, [])


def _render(
    template: str,
    summary: Summary,
    origin: Origin,
    suspects: Sequence[Suspect],
    most: int,
    charts: list[Chart],
) -> str:
    before = [tables.differences(summary, most), tables.means(summary, most)]
    after = [tables.groups(summary, most, origin), tables.suspects(summary, suspects, origin)]
    return _templates.get_template(template).render(
        title=printable(origin.name),
        verdicts=[summary.verdict, *tables.comparison_verdicts(summary, NOTEBOOK_ROWS)],
        before=list(filter(None, before)),
        charts=[(chart.title, _as_image(chart)) for chart in charts],
        after=list(filter(None, after)),
        notes=tables.notes(summary, origin),
    )


def _as_image(chart: Chart) -> str:
    """Draw a chart as a data URL. As an image, it can neither run a script nor share ids."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has its own fonts.
        figure, file = Figure(figsize=SIZE, layout="constrained"), io.BytesIO()
        chart.draw(figure.add_subplot())
        figure.savefig(
            file, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
        )
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
