"""The threads that are kept between passes."""

import multiprocessing
import time

import numpy as np
import pytest

from stablemean import robust_mean
from stablemean._backends.threads import mapped


def count_outliers(X):
    return robust_mean(X).outliers.sum()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_threads_of_its_own(clustered):
    X = clustered(20_000, 40)
    assert count_outliers(X) == 2000
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_outliers, [X]).get(timeout=60) == 2000


def test_work_may_itself_be_split():
    sums = mapped(lambda n: sum(mapped(np.square, list(range(n)))), list(range(2, 30)))
    assert list(sums) == [sum(i * i for i in range(n)) for n in range(2, 30)]


def test_an_error_leaves_no_work_running():
    started, finished = [], []

    def work(block):
        if not block:
            raise ValueError("bad block")
        started.append(block)
        time.sleep(0.01)
        finished.append(block)

    with pytest.raises(ValueError, match="bad block"):
        list(mapped(work, list(range(100))))
    assert len(started) == len(finished) < 99
