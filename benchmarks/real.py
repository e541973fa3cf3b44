"""Real data that installable packages ship."""

from importlib.resources import files

import pandas as pd


def medical_costs() -> pd.DataFrame:
    """The RAND Health Insurance Experiment, from statsmodels. Public domain."""
    return pd.read_csv(files("statsmodels") / "datasets/randhie/src/randhie.csv")
