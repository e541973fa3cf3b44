"""`aggregate_updates`."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from updates import average, clients

from stablemean import aggregate_updates


def test_honest_clients_are_weighted_by_their_counts(rng):
    updates, counts = clients(rng, 10), np.arange(10, 110, 10)
    result = aggregate_updates(updates, counts, clients(rng, 1, size=0)[0])
    assert_allclose(result.mean["w"], average(updates, counts))
    assert_allclose(result.weights, counts / counts.sum())


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_client_with_one_non_finite_value_is_named(value, rng):
    updates = clients(rng, 10)
    updates[3]["b"][2] = value
    result = aggregate_updates(updates)
    assert result.reasons == {3: "layer 'b' has a value that is not finite"}
    assert_allclose(result.mean["w"], average(updates[:3] + updates[4:]))


@pytest.mark.parametrize("with_reference", [False, True])
@pytest.mark.parametrize("kind", ["heavy", "sparse"])
def test_five_clients_that_add_to_one_coordinate_are_excluded(kind, with_reference, rng):
    U = 1e-3 * (
        rng.standard_t(2.5, (25, 2000))
        if kind == "heavy"
        else rng.standard_normal((25, 2000)) * (rng.random((25, 2000)) < 0.02)
    )
    U[:5, 7] += 10
    result = aggregate_updates(
        [[u] for u in U], reference=[np.zeros(2000)] if with_reference else None
    )
    assert sorted(result.reasons) == [0, 1, 2, 3, 4]


def test_layers_are_judged_together(rng):
    U = rng.standard_normal((25, 200, 50))
    U[:5] += 0.8  # Too little to show in any one layer.
    assert not aggregate_updates([[u[0]] for u in U], contamination=0.2).outliers[5:].any()
    assert sorted(aggregate_updates([list(u) for u in U]).reasons) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        ({"w": np.ones((10, 20)), "b": np.ones(10)}, "shape"),
        ({"w": np.ones((20, 10))}, "lacks the layers 'b'"),
        ({"w": np.ones((20, 10)), "b": np.ones(10), "c": np.ones(1)}, "unexpected"),
        ({"w": np.ones((20, 10)), "b": np.array(["x"] * 10)}, "real numbers"),
        (None, "NoneType"),
    ],
)
def test_the_round_finishes_without_a_malformed_client(broken, reason, rng):
    updates = clients(rng, 5)
    result = aggregate_updates([broken, *updates])
    assert reason in result.reasons[0]
    assert_allclose(result.mean["w"], average(updates))


def test_zero_counts_mean_equal_weights(rng, caplog):
    with caplog.at_level(logging.WARNING):
        result = aggregate_updates(clients(rng, 4), [0] * 4)
    assert_allclose(result.weights, 0.25)
    assert "equal weights" in caplog.text


def test_clients_without_examples_count_for_nothing_unless_the_others_are_too_few(rng):
    model, updates = clients(rng, 1, size=0)[0], clients(rng, 2, centre=2)
    result = aggregate_updates([model] * 3 + updates, [0, 0, 0, 100, 100], model)
    assert_allclose(result.mean["w"], average(updates))
    assert not result.reasons
    assert_allclose(aggregate_updates(clients(rng, 10), [1e9] + [0] * 9).weights, 0.1)


@pytest.mark.parametrize("count", ["many", None, -1, 10**400, np.nan])
def test_an_impossible_count_excludes_its_client_alone(count, rng):
    assert list(aggregate_updates(clients(rng, 4), [5, count, 5, 5]).reasons) == [1]


def test_more_examples_may_explain_a_longer_update(rng):
    updates = [[rng.normal(1, 0.1, 50) * size] for size in [1] * 8 + [6] * 2]
    honest = aggregate_updates(updates, [20] * 8 + [120] * 2, [np.zeros(50)])
    assert not honest.reasons
    assert honest.weights[-1] > honest.weights[0]
    assert list(aggregate_updates(updates, [20] * 9 + [1e9], [np.zeros(50)]).reasons) == [8, 9]


def test_one_of_two_clients_cannot_overflow_the_clipping(rng):
    result = aggregate_updates(
        [[np.full(50, 1e300)], [rng.normal(1, 0.1, 50)]], None, [np.zeros(50)]
    )
    assert np.abs(result.mean[0]).max() < 2


def test_lying_about_the_count_gains_a_bounded_amount(rng):
    updates = clients(rng, 10)
    assert aggregate_updates(updates, [1e9] + [100] * 9).weights[0] == pytest.approx(2 / 11)
    updates[0]["w"] += 1
    assert_allclose(aggregate_updates(updates, [1e9] + [100] * 9).mean["w"], average(updates[1:]))


def test_integer_counters_stay_integers_and_out_of_the_scores(rng):
    updates = clients(rng, 3)
    result = aggregate_updates(
        [u | {"steps": np.array(k)} for u, k in zip(updates, [7, 7, 10**15], strict=True)]
    )
    assert (result.mean["steps"], result.mean["steps"].dtype, result.mean["steps"].shape) == (
        7,
        np.int64,
        (),
    )
    assert_array_equal(result.scores, aggregate_updates(updates).scores)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_small_updates_of_large_weights_are_resolved(dtype, rng):
    updates = clients(rng, 20, size=1e-5, dtype=dtype)
    for update in updates[:3]:
        update["w"] += 3e-5
    result = aggregate_updates(updates)
    assert sorted(result.reasons) == [0, 1, 2]
    assert result.mean["w"].dtype == dtype


def test_a_long_update_is_clipped_where_too_few_clients_could_exclude_it(rng):
    updates = [[rng.standard_normal(100) * size] for size in (1, 1, 3)]
    result = aggregate_updates(updates, reference=[np.zeros(100)], contamination=0.2)
    assert result.clipped.tolist() == [False, False, True]
    assert np.linalg.norm(result.mean[0]) < 8


def test_torch_state_dicts_come_back_as_they_went_in():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    models = [
        torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3)).bfloat16()
        for _ in range(5)
    ]
    mean = aggregate_updates([model.state_dict() for model in models]).mean
    torch.testing.assert_close(mean["0.bias"], torch.stack([m[0].bias for m in models]).mean(dim=0))
    assert not models[0].load_state_dict(mean).missing_keys


@pytest.mark.parametrize("liars", [4, 6])
def test_no_hostile_share_buys_half_of_the_weight(liars, rng):
    result = aggregate_updates(clients(rng, 20), [800] * liars + [200] * (20 - liars))
    assert result.weights[:liars].sum() <= 2 * liars / (20 + liars) + 1e-9
    assert result.capped.tolist() == [True] * liars + [False] * (20 - liars)
    uneven = aggregate_updates(clients(rng, 20), [1e9] * liars + [200] * 7 + [1] * (13 - liars))
    assert np.sort(uneven.weights)[-6:].sum() < 0.5


def test_the_result_says_whose_weight_was_capped(rng):
    result = aggregate_updates(clients(rng, 6), [5200] + [960] * 5)
    assert result.notes[0].endswith("these clients: 0.")
    assert result.to_frame().capped.sum() == 1


def test_one_client_cannot_bring_a_variance_to_zero(rng):
    variances = np.r_[np.full(8, 1e-4), np.ones(24)]
    updates = [update | {"v": variances.copy()} for update in clients(rng, 10)]
    updates[3]["v"][:2] = -0.05, -9e-4
    result = aggregate_updates(updates, reference=clients(rng, 1, size=0)[0] | {"v": variances})
    assert not result.reasons
    assert_allclose(result.mean["v"][:2], 9e-5)


def test_rows_that_one_client_touches_survive(rng):
    updates = [update | {"table": np.zeros((50, 4))} for update in clients(rng, 10)]
    updates[2]["table"][7] = -0.02
    model = clients(rng, 1, size=0)[0] | {"table": np.zeros((50, 4))}
    assert_allclose(aggregate_updates(updates, reference=model).mean["table"][7], -0.002)


def uneven_updates(rng):
    """Twenty clients in ten kinds, whose updates differ about as much as they agree."""
    return (
        rng.normal(size=3000) / 3
        + rng.normal(size=(10, 3000))[np.arange(20) % 10]
        + rng.normal(size=(20, 3000))
    )


def test_colluders_of_ordinary_length_are_filtered(rng):
    U = uneven_updates(rng)
    assert_allclose(aggregate_updates(list(U), reference=np.zeros(3000)).weights, 0.05)
    U[:4] = -2.8 * U[4:].mean(axis=0) + 0.7 * rng.normal(size=(4, 3000))
    assert aggregate_updates(list(U), reference=np.zeros(3000)).weights[:4].sum() < 0.05


def test_near_copies_have_one_clients_say(rng):
    U = uneven_updates(rng)
    U[:2] = 1.4 * rng.normal(size=3000) + 0.1 * rng.normal(size=(2, 3000))
    assert_allclose(aggregate_updates(list(U), reference=np.zeros(3000)).weights[:2], 1 / 38)


def test_two_honest_kinds_of_client_both_stay(rng):
    U = rng.normal(size=(20, 3000)) + np.outer(np.arange(20) % 2, 3 * rng.normal(size=3000))
    assert_allclose(
        aggregate_updates(list(U - U.mean(axis=0)), reference=np.zeros(3000)).weights, 0.05
    )


def test_logs_and_notes_hold_no_value_of_the_model(rng, caplog):
    updates = clients(rng, 12, centre=1.2345) + clients(rng, 8, centre=7)
    result = aggregate_updates(updates)
    assert "A separate group of 8 clients" in caplog.text
    assert "1.23" not in caplog.text + repr(result)
