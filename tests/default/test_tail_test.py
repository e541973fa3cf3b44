"""The tail test: against a plain reference, and one condition at a time."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

from stablemean._default import tail_test as rule
from stablemean._default.suspects import suspects
from stablemean._default.tail_test import Criteria, tail_test
from stablemean._default.tails import Tails, block_edges


def reference_strength(offsets, k, budget, focus):
    """The strength of cutting the k largest of some untied offsets, or 0 if that is not allowed."""
    offsets = offsets[np.argsort(-np.abs(offsets))]
    cut, rest, n = np.abs(offsets[:k]), offsets[k:], len(offsets)
    deviation = np.sqrt(np.mean(rest**2))
    tail = max(np.sqrt(np.sum(rest**4) / np.sum(rest**2)), np.sqrt(3) * deviation)
    nearest, typical = cut[-1], np.exp(np.mean(np.log(cut)))
    lean = max(np.mean(np.sign(offsets[:k])) * np.sum(rest * np.abs(rest)) / np.sum(rest**2), 0)
    margin = rule.BLEND_MARGIN + (rule.COLUMN_MARGIN - rule.BLEND_MARGIN) * focus
    caution = 1 + rule.FEW_VALUES * (1 + lean) * focus / len(rest)

    apart = nearest / (margin * caution * tail)
    allowance = (1 + rule.SKEW * lean) * np.exp(rule.DEPTH * k / n)
    smeared = typical / (rule.COLUMN_MARGIN * allowance * caution * tail)
    spread = np.std(np.log(cut)) / np.log(typical / abs(rest[0]))
    tightness = 1 - (spread + rule.FEWEST_VALUES / k + focus * k / n) / rule.TAIL_LIKE
    distance = typical / (margin * caution * deviation)
    clustered = tightness * distance / rule.CLEARANCE if distance > np.sqrt(3) else 0

    discount = rule.MARKOV + (rule.COLUMN_MARGIN - rule.MARKOV) * focus
    beyond_doubt = apart > margin and typical > rule.BLEND_MARGIN ** (1 - focus) * abs(rest[0])
    matters = k * (typical / discount) ** 4 > np.sum(rest**4) or beyond_doubt
    affordable = k <= budget or (nearest**2 * typical) ** (1 / 3) > rule.VOID * tail
    strength = max(apart, smeared, clustered)
    return strength if strength > 1 and matters and affordable else 0


def reference(offsets, budget, focus):
    """Return the strength of the best cut, and how many values go."""
    t, most = np.sort(np.abs(offsets))[::-1], (len(offsets) - 1) // 2

    def gap(k):
        return t[k - 1] / t[k]

    tried = [max(range(a + 1, b + 1), key=gap) for a, b in pairwise(block_edges(most))]
    strengths = {k: reference_strength(offsets, k, budget, focus) for k in [*tried, 1, most]}
    best = max(strengths, key=strengths.get)
    similar = [k for k, strength in strengths.items() if strength and best / 2 < k <= best]
    return strengths[best], max(similar, key=gap, default=0)


def run(offsets, counts=None, **known):
    """Run the test on one series or many, with a budget of a quarter and no backstop."""
    offsets = np.atleast_2d(np.asarray(offsets, dtype=float))
    n = offsets.shape[1] if counts is None else counts.sum()
    criteria = Criteria(**{"rows": n, "budget": n / 4, "backstop_rows": 0} | known)
    return tail_test(Tails.of(offsets, counts), criteria)


def taken(offsets, **known):
    return int(run(offsets, **known)[0].rows[0])


def normal(n):
    return norm.ppf((np.arange(n) + 0.25) / n)


@st.composite
def series(draw, longest=400):
    rng, n = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(12, longest))
    laws = rng.normal, rng.exponential, lambda size: rng.standard_t(2, size), rng.lognormal
    x = draw(st.sampled_from(laws))(size=(4, n))
    x -= np.median(x, axis=1, keepdims=True) + 1e-3
    bad, distance = int(n * draw(st.floats(0, 0.4))), 10 ** draw(st.floats(0.5, 5))
    x[:, :bad] = distance * rng.lognormal(0, draw(st.sampled_from([0.05, 0.3, 1])), (4, bad))
    return x


@settings(max_examples=150)
@given(series(), st.sampled_from([0, 0.5, 1]))
def test_many_series_at_once_get_the_plain_references_cuts(offsets, focus):
    cuts, _ = run(offsets, focus=focus)
    expected = [reference(own, len(own) / 4, focus) for own in offsets]
    assert_allclose(np.c_[cuts.strength, cuts.rows], expected, rtol=1e-6)
    assert_allclose((np.abs(offsets) > cuts.threshold[:, None]).sum(axis=1), cuts.rows)


@settings(max_examples=150)
@given(series(longest=2000), st.sampled_from([0, 0.5, 1]))
def test_the_cheap_bound_passes_over_no_cut(offsets, focus):
    budget = offsets.shape[1] // 4
    cuts, groups = run(offsets, focus=focus, budget=budget, backstop_rows=budget)
    found = np.flatnonzero(cuts.strength + groups.strength)
    assert set(found) <= set(
        suspects(Tails.of(offsets), Criteria(offsets.shape[1], budget, 0, focus))
    )


def test_the_cheap_bound_clears_gaussian_series(rng):
    assert len(suspects(Tails.of(rng.standard_normal((200, 2000))), Criteria(2000, 460, 0, 0))) <= 2


def test_the_cheap_bound_clears_most_skewed_columns(rng):
    offsets = rng.lognormal(size=(200, 2000)) - 1
    assert len(suspects(Tails.of(offsets), Criteria(2000, 460, 0))) <= 40


def test_counts_stand_for_rows():
    x = np.r_[np.linspace(40, 41, 5), normal(500)]
    heavy, light = np.r_[[50] * 5, [1] * 500], np.r_[[2] * 5, [1] * 500]
    assert run(x, light[None] * 1.0)[0].rows == 10
    assert run(x, heavy[None] * 1.0)[1].rows == 250


def test_a_lone_value_goes_if_it_is_apart():
    assert [taken([far, *normal(50)]) for far in (8, 12)] == [0, 1]


def test_a_blend_needs_less_margin_than_a_column():
    x = [6.5, 6.6, 6.4, *normal(200)]
    assert [taken(x, focus=focus) for focus in (0, 1)] == [3, 0]


def test_a_hump_goes_from_where_a_tail_stays():
    hump, tail = 8 + normal(100), 4.5 * (np.arange(1, 101) / 100) ** -0.6
    assert np.exp(np.log(tail).mean()) > 8
    assert [taken([*bad, *normal(900)]) for bad in (hump, tail)] == [100, 0]


def test_smeared_values_go_with_no_gap_before_them():
    assert taken([*3 * (np.arange(1, 51) / 50) ** -1.3, *normal(950)]) > 20


def test_smeared_values_stay_on_a_skewed_seriess_long_side():
    rest = np.exp(normal(950)) - 1
    bad = 25 * (np.arange(1, 51) / 50) ** -0.9
    assert [taken([*side * bad, *rest]) > 40 for side in (1, -1)] == [False, True]


def test_a_few_far_values_in_a_large_sample_stay_unless_they_are_beyond_doubt():
    assert [taken([far, *normal(100_000)]) for far in (12, 20)] == [0, 1]


def test_a_short_series_needs_a_wider_margin():
    assert [taken([12, *normal(n)]) for n in (7, 40)] == [0, 1]


def test_a_lone_value_needs_a_wider_margin_among_many_skewed_columns():
    x = [80, *np.exp(normal(300)) - 1]
    assert [taken(x, columns=d) for d in (1, 100)] == [1, 0]


def test_a_repeated_value_among_levels_may_be_one_more_level():
    levels = np.resize([-2, -1, 1, 2], 900)
    assert [taken([*[30] * 100, *rest]) for rest in (levels, 1.6 * normal(900))] == [0, 100]


def test_ties_with_the_centre_say_nothing_of_the_tail():
    assert taken([*np.exp(normal(30)), *np.zeros(5000)]) == 0


def test_a_constant_rest_is_measured_by_the_centres_size():
    assert [taken([far, 0, 0, 0, 0, 0], magnitude=5) for far in (50, 800)] == [0, 1]


def test_a_floor_holds_up_the_scale():
    assert [taken([30, *normal(100)], floor=floor) for floor in (0, 20)] == [1, 0]


def test_a_group_past_the_budget_is_reported_unless_it_crosses_a_void():
    near, far = (run([*distance + normal(400), *normal(600)]) for distance in (100, 1e6))
    assert (near[0].rows, near[1].rows) == (0, 400)
    assert (far[0].rows, far[0].cost, far[1].rows) == (400, 0, 0)


def test_along_a_direction_a_cut_must_outweigh_a_few_long_rows():
    x = [30, *normal(100)]
    assert [taken(x, focus=0, radii=np.full(101, radius)) for radius in (10, 30)] == [1, 0]


def test_a_group_within_the_reach_of_subclasses_stays():
    x = [*10 + normal(100), *normal(900)]
    assert [taken(x, focus=0, subclass=(radius, 1)) for radius in (8, 12)] == [100, 0]


def test_near_copies_are_no_subclass():
    x = [*10 + 0.1 * normal(100), *normal(900)]
    assert [taken(x, focus=0, subclass=(12, looseness)) for looseness in (1, 0.1)] == [100, 0]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sorting_keeps_sizes_and_signs(dtype):
    tails = Tails.of(np.array([[1, -3, 0, 2, -0.5]], dtype=dtype))
    assert tails.distances.tolist() == [[3, 2, 1, 0.5, 0]]
    assert tails.negative.tolist() == [[1, 0, 0, 1, 0]]
