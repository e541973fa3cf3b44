"""`aggregate_updates`, and the Flower strategy through Flower's own messages."""

import logging
from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.supercore.task_identity import TaskIdentity
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import aggregate_updates
from stablemean.flower import StableMean


def clients(rng, n, centre=1.0, size=0.01, dtype="f8"):
    def layer(*shape):
        return (centre + size * rng.standard_normal(shape)).astype(dtype)

    return [{"w": layer(20, 10), "b": layer(10)} for _ in range(n)]


def average(updates, weights=None):
    return np.average([update["w"] for update in updates], axis=0, weights=weights)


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
    assert aggregate_updates(updates, [1e9] + [100] * 9).weights[0] == pytest.approx(4 / 13)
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


def record(layers):
    return ArrayRecord({key: Array(layer) for key, layer in layers.items()})


def content(layers, **metrics):
    metrics = {key.replace("_", "-"): value for key, value in metrics.items()}
    return RecordDict({"arrays": record(layers), "metrics": MetricRecord(metrics)})


@pytest.fixture
def play_round(monkeypatch):
    """Run a round of training and evaluation, in which node i + 1 answers with `replies[i]`."""
    for name in ("task_id", "run_id", "node_id"):
        monkeypatch.setattr(TaskIdentity, f"_{name}", 1)

    def play(model, replies):
        grid = SimpleNamespace(
            get_node_ids=lambda: range(1, len(replies) + 1),
            send_and_receive=lambda messages, timeout: (
                Message(replies[m.metadata.dst_node_id - 1], reply_to=m) for m in messages
            ),
        )
        result = StableMean().start(grid, record(model), num_rounds=1, train_config=ConfigRecord())
        return (
            result.arrays,
            result.train_metrics_clientapp.get(1),
            result.evaluate_metrics_clientapp.get(1),
        )

    return play


def test_the_strategy_survives_every_kind_of_bad_reply(play_round, rng):
    model, honest = clients(rng, 1, size=0)[0], clients(rng, 10)
    garbled = content(honest[0], num_examples=10, loss=0.5)
    garbled["arrays"]["w"] = Array("float64", (20, 10), "numpy.ndarray", b"\x93NUMPY\x01\x00junk")
    bad = [
        content({"w": honest[0]["w"] + 5, "b": honest[0]["b"]}, num_examples=10**9, loss=0.5),
        content({"w": honest[0]["w"] * np.nan, "b": honest[0]["b"]}, num_examples=10, loss=np.nan),
        content({"w": honest[0]["w"]}, num_examples=10, loss=[1.0, 2.0]),
        content(honest[0], loss=0.5),
        RecordDict(),
        garbled,
        Error(1, "crashed"),
    ]
    arrays, train, evaluation = play_round(
        model, bad + [content(u, num_examples=10, loss=0.5) for u in honest]
    )
    assert_allclose(arrays["w"].numpy(), average(honest))
    assert (train["excluded-clients"], train["excluded-node-ids"]) == (6, [1, 2, 3, 4, 5, 6])
    assert (train["loss"], evaluation["loss"]) == pytest.approx((0.5, 0.5))


def test_the_strategy_weighs_zero_counts_equally(play_round, rng):
    updates = clients(rng, 4)
    replies = [content(u, num_examples=0, loss=float(i)) for i, u in enumerate(updates)]
    arrays, train, evaluation = play_round(clients(rng, 1, size=0)[0], replies)
    assert_allclose(arrays["w"].numpy(), average(updates))
    assert train["loss"] == evaluation["loss"] == 1.5


@pytest.mark.parametrize("reply", [Error(1, "crashed"), content({"w": np.ones(3)}, num_examples=1)])
def test_a_round_without_a_usable_reply_leaves_the_model(reply, play_round, rng):
    model = clients(rng, 1)[0]
    assert_array_equal(play_round(model, [reply] * 3)[0]["w"].numpy(), model["w"])
