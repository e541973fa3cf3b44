"""Switch off each constant of the tail test and the filter, and show what that changes.

python benchmarks/constants.py              # all of them, in about a quarter of an hour
python benchmarks/constants.py SKEW DEPTH   # some

A constant that fails no test and moves no figure has no reason to exist. This needs pytest.
"""

import contextlib
import io
import multiprocessing
import sys
import warnings
from pathlib import Path

import pytest
from accuracy import error_figures
from real import published_tables
from tables import cell_figures, slip_figures
from timing import print_table
from worst import worst_error

import stablemean

TESTS = Path(__file__).parent.parent / "tests"
EVERY = 6  # One published table in this many is used.

# The value at which each has no effect, or, where none has, a far one.
OFF = {
    "BLEND_MARGIN": 1,
    "COLUMN_MARGIN": 2,
    "SKEW": 0,
    "DEPTH": 0,
    "TAIL_LIKE": 1e-9,
    "CLEARANCE": 1,
    "MARKOV": 1e-9,
    "FEWEST_VALUES": 1,
    "FEW_VALUES": 0,
    "FEW_COLUMNS": 1e9,
    "LEVELS": 0,
    "VOID": 1e30,
    "BACKSTOP": 1e30,
    "NOISE_ROWS": 0,
    "BLOCK_GROWTH": 100,
    "DIRECTIONS": 2,
    "TABLE_FOCUS": 0,
    "SUBCLASS_RADII": 0,
    "PEERS": 0,
    "OVERRUN": 1,
    "ODD_SHARE": 0,
    "NEARLY_ALL": 1,
}


class Failures:
    """A pytest plugin that counts the failed tests."""

    count = 0

    def pytest_runtest_logreport(self, report) -> None:
        self.count += report.failed


def switch_off(name: str) -> None:
    """Set a constant in every module that has imported it."""
    for path, module in sys.modules.items():
        if path.startswith("stablemean.") and hasattr(module, name):
            setattr(module, name, OFF[name])


def without(name: str) -> dict[str, object]:
    warnings.simplefilter("ignore")
    if name in OFF:
        switch_off(name)
    tables, failures = published_tables()[::EVERY], Failures()
    slips, cells = slip_figures(tables), cell_figures(tables)
    errors = error_figures(lambda X, _: stablemean.robust_mean(X).mean)
    worst = worst_error(3000, 1, "column")
    with contextlib.redirect_stdout(io.StringIO()):
        chosen = [TESTS / "default", TESTS / "estimators/test_groups.py"]
        pytest.main([*map(str, chosen), "--tb=no", "-p", "no:cacheprovider"], [failures])
    return {
        "Switched off": name,
        "Failed tests": failures.count,
        **{group: errors[group] for group in ("clean", "separated", "subtle")},
        "Tables moved": f"{slips['Some mean moved']:.1%}",
        **{kind: f"{cells[kind]:.1%}" for kind in ("2% x 10", "5% junk")},
        "Worst placement": f"{worst:.3g}",
    }


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(maxtasksperchild=1) as pool:
        print_table(pool.map(without, ["nothing", *(sys.argv[1:] or OFF)], chunksize=1))
