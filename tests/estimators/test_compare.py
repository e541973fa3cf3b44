"""Differences between the arms of an experiment."""

import numpy as np
import pandas as pd
import pytest

from stablemean import compare_means


def test_samples_of_one_population_rarely_differ(bills):
    keys = np.arange(2500) < 250
    found = [compare_means(bills(2500), keys, baseline=False)[True].significant for _ in range(150)]
    assert np.mean(found) <= 0.1


def test_a_real_difference_is_found_through_a_typo(rng):
    x, keys = np.r_[rng.normal(10, 1, 200), rng.normal(11, 1, 200)], np.repeat(["A", "B"], 200)
    x[3] = 1e6
    found = compare_means(x, keys, baseline="A")["B"]
    assert found.interval[0] < 1 < found.interval[1]
    assert (found.baseline_removed.tolist(), found.removed.tolist()) == ([3], [])
    assert found.plain_difference == pytest.approx(x[200:].mean() - x[:200].mean())
    assert found.significant
    assert found.rests_on_removed


def test_a_treatments_real_tail_is_pointed_out(rng):
    x, keys = rng.normal(10, 1, 2000), np.repeat(["A", "B"], 1000)
    x[-30:] += 40
    found = compare_means(x, keys, baseline="A")["B"]
    assert not found.significant
    assert found.plain_interval[0] > 0
    assert "rests on what was removed (30 rows" in found.verdict


def test_an_unknown_baseline_lists_the_groups():
    with pytest.raises(ValueError, match="The groups are 'A', 'B'"):
        compare_means([1, 2, 3], ["A", "B", "B"], baseline="C")


def test_bots_make_no_winner(rng):
    def wins():
        clicks = rng.negative_binomial(1, 0.2, 4000).astype(float)
        clicks[-40:] = rng.lognormal(np.log(200), 0.5, 40).round()
        return compare_means(clicks, np.repeat(["a", "b"], 2000), baseline="a")["b"].significant

    assert np.mean([wins() for _ in range(100)]) <= 0.1


def test_both_arms_are_cleaned_alike(rng):
    def wins():
        x = np.where(rng.random(2000) < 0.875, rng.normal(5, 1, 2000), rng.normal(80, 10, 2000))
        return compare_means(x, np.repeat([0, 1], 1000), baseline=0)[1].significant

    assert np.mean([wins() for _ in range(200)]) <= 0.1


@pytest.mark.parametrize("treated", [1000, 4000])
@pytest.mark.parametrize(("shift", "factor"), [(100, 1), (0, 50)])
def test_a_large_real_effect_is_no_outlier(shift, factor, treated, rng):
    x, keys = rng.normal(100, 10, 10_000), np.arange(10_000) < treated
    x[keys] = shift + factor * x[keys]
    found = compare_means(x, keys, baseline=False)
    assert not found.groups.outliers.any()
    assert found[True].difference == pytest.approx(x[keys].mean() - x[~keys].mean())


def test_to_frame_holds_the_differences():
    table = pd.DataFrame({"arm": list("aaabbb"), "x": [1, 2, 3, 5, 6, 7]})
    frame = compare_means(table, "arm", baseline="a").to_frame().set_index("group")
    assert frame["mean"].to_dict() == {"a": 2, "b": 6}
    assert np.isnan(frame.difference["a"])
    assert frame.difference_low["b"] < frame.difference["b"] == 4
