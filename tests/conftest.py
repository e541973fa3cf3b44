import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from typer.testing import CliRunner

from stablemean._cli import app

os.environ |= {"MPLBACKEND": "agg", "FLWR_TELEMETRY_ENABLED": "0", "SCIPY_ARRAY_API": "1"}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parent.parent / "examples"


@pytest.fixture
def clustered(rng):
    """Gaussian rows whose first tenth is a cluster well clear of the others."""

    def make(n, d, dtype=float):
        X = rng.standard_normal((n, d))
        X[: n // 10] = 0.1 * X[: n // 10] + max(1.5, 14 / np.sqrt(d))
        return X.astype(dtype)

    return make


@pytest.fixture
def bills(rng):
    """A look-alike of the RAND medical costs, with a mean of about 180."""

    def make(n):
        small = (rng.random(n) < 0.78) * rng.lognormal(3.9, 1.1, n)
        return small + (rng.random(n) < 0.09) * rng.lognormal(6.6, 1, n)

    return make


@pytest.fixture
def command():
    """Run the command, and return its result with `stdout`, `stderr` and `exit_code`."""

    def run(*arguments, **options):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)

    return run


@pytest.fixture
def means(command):
    """Run the command, and return its CSV output as a frame."""

    def run(*arguments, **options):
        result = command(*arguments, "--format", "csv", **options)
        assert result.exit_code == 0, result.stderr
        frame = pd.read_csv(io.StringIO(result.stdout), float_precision="round_trip")
        return frame.set_index(["group", "column"] if "group" in frame else "column")

    return run
