"""Moments add up across blocks of rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from stablemean import robust_mean
from stablemean._data import as_rows
from stablemean._default.scan import scan


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_the_moments_of_two_parts_give_the_mean_and_variance_of_what_is_kept(kind, clustered):
    X = clustered(1000, 5)
    rule = robust_mean(X, scale="shared").rule
    first, second = (scan(as_rows(kind(part)).rows, rule) for part in (X[:300], X[300:]))
    moments = first.moments + second.moments
    mean = moments.mean()
    assert_allclose(mean + rule.standardizer.centre, X[100:].mean(axis=0))
    assert_allclose(moments.squares[0] / moments.weight[0] - mean**2, X[100:].var(axis=0))
