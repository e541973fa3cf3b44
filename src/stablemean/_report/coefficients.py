"""A regression's coefficients beside the ordinary ones."""

from stablemean._estimators.regression import RegressionResult
from stablemean._report.words import Rounding, aligned, printable

PRINTED_ROWS = 30


def coefficients(result: RegressionResult, level: float) -> tuple[list[str], list[list[str]]]:
    """Return the head and the rows of a table."""
    rows = []
    for term, coef, low, high, plain in zip(*result._columns(level).values(), strict=True):
        show = Rounding(low, high)
        rows.append([printable(term), show(coef), show.span(), show(plain)])
    return ["term", "robust", f"{100 * level:g}% interval", "ordinary"], rows


def printed(result: RegressionResult) -> str:
    head, rows = coefficients(result, 0.95)
    more = (
        [f"to_frame() has the other {len(rows) - PRINTED_ROWS:,}."]
        if len(rows) > PRINTED_ROWS
        else []
    )
    return "\n".join([*aligned([head, *rows[:PRINTED_ROWS]], labels=1), *more])
