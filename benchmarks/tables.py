"""What the default does to published tables, clean and with errors planted in single cells.

python benchmarks/tables.py          # everything
python benchmarks/tables.py cells    # some of: slips cells
"""

import numpy as np
import pandas as pd
from real import published_tables
from timing import print_table, run_parts

from stablemean import robust_mean

STANDARD_ERRORS = 3  # A mean that lies further from the clean table's is wrong.
LEAST_ROWS, LEAST_DISTINCT = 100, 11  # Errors are planted in columns of measurements only.
CODES = (-200, -7999, -32768, 999, 65535, 99999999)


def is_wrong(mean: pd.Series, expected: pd.Series, table: pd.DataFrame) -> pd.Series:
    return ~((mean - expected).abs() <= STANDARD_ERRORS * table.sem())


def slip_figures(tables: list[pd.DataFrame]) -> dict[str, float]:
    """Return the share of tables that are changed, and that a few thousandfold slips fool."""
    rng, found = np.random.default_rng(0), []
    for table in tables:
        cells, count = table.to_numpy(copy=True), max(1, round(len(table) / 100))
        cells[tuple(rng.permutation(np.argwhere(np.nan_to_num(cells)))[:count].T)] *= 1000
        result, slipped = robust_mean(table), pd.DataFrame(cells, columns=table.columns)
        found.append(
            {
                "Any row flagged": result.outliers.any(),
                "Some mean moved": is_wrong(result.mean, table.mean(), table).any(),
                "Fooled by slips": is_wrong(robust_mean(slipped).mean, result.mean, table).any(),
                "Plain mean fooled": is_wrong(slipped.mean(), table.mean(), table).any(),
            }
        )
    return pd.DataFrame(found).mean().to_dict()


def junk(column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Readings from anywhere in an instrument's range, up to 45 deviations out."""
    return np.nanmean(column) + np.nanstd(column) * rng.uniform(0, 45, len(column))


def code(column: np.ndarray, rng: np.random.Generator) -> float:
    """A value for "no value" that a person would recognise as one in this column."""
    top, positive = np.nanmax(np.abs(column)), np.nanmin(column) >= 0
    fitting = [c for c in CODES if abs(c) > 3 * top or (positive and -c > top / 10)]
    return rng.choice(fitting or [-1e30])


# Each kind replaces this share of the cells of every measured column.
KINDS = {
    "clean": (0, lambda column, _: column),
    "2% x 10": (0.02, lambda column, _: 10 * column),
    "2% x 100": (0.02, lambda column, _: 100 * column),
    "2% x 1,000": (0.02, lambda column, _: 1000 * column),
    "5% junk": (0.05, junk),
    "5% codes": (0.05, code),
    "30% codes": (0.3, code),
}


def cell_figures(tables: list[pd.DataFrame], mean=lambda X: robust_mean(X).mean) -> dict:
    """Return, for each kind of error, the share of a table's measured means that end up wrong."""
    found = []
    for table in tables:
        measured = table.columns[table.nunique() >= LEAST_DISTINCT]
        if len(table) < LEAST_ROWS or measured.empty:
            continue
        found.append({})
        for kind, (share, wrong) in KINDS.items():
            rng, dirty = np.random.default_rng(0), table.copy()
            for name in measured:
                column = table[name].to_numpy()
                dirty[name] = np.where(rng.random(len(column)) < share, wrong(column, rng), column)
            found[-1][kind] = is_wrong(mean(dirty), table.mean(), table)[measured].mean()
    return pd.DataFrame(found).mean().to_dict()


def percentages(figures: dict[str, float]) -> dict[str, str]:
    return {name: f"{share:.1%}" for name, share in figures.items()}


def slips() -> None:
    tables = published_tables()
    print_table([{"Published tables": f"{len(tables):,}"} | percentages(slip_figures(tables))])


def cells() -> None:
    means = {
        "**default**": lambda X: robust_mean(X).mean,
        "plain mean": pd.DataFrame.mean,
        "median": pd.DataFrame.median,
    }
    print_table(
        [
            {"Wrong means": name} | percentages(cell_figures(published_tables(), mean))
            for name, mean in means.items()
        ]
    )


if __name__ == "__main__":
    run_parts(slips, cells)
