"""The Flower strategies, through Flower's own messages."""

from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower
from flwr.supercore.task_identity import TaskIdentity
from numpy.testing import assert_allclose, assert_array_equal
from updates import average, clients

from stablemean import InputError
from stablemean.flower import StableMean


def record(layers):
    return ArrayRecord({key: Array(np.asarray(layer)) for key, layer in layers.items()})


def content(layers, **metrics):
    metrics = {key.replace("_", "-"): value for key, value in metrics.items()}
    return RecordDict({"arrays": record(layers), "metrics": MetricRecord(metrics)})


@pytest.fixture
def play_round(monkeypatch):
    """Run a round of training and evaluation, in which node i + 1 answers with `replies[i]`."""
    for name in ("task_id", "run_id", "node_id"):
        monkeypatch.setattr(TaskIdentity, f"_{name}", 1)

    def play(model, replies, strategy=None):
        grid = SimpleNamespace(
            get_node_ids=lambda: range(1, len(replies) + 1),
            send_and_receive=lambda messages, timeout: (
                Message(replies[m.metadata.dst_node_id - 1], reply_to=m) for m in messages
            ),
        )
        result = (strategy or StableMean()).start(
            grid, record(model), num_rounds=1, train_config=ConfigRecord()
        )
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


def test_metric_functions_get_the_real_counts(play_round, rng):
    seen = []

    def accuracy(replies, key):
        seen.append([reply["metrics"][key] for reply in replies])
        return MetricRecord(
            {"accuracy": sum(own["metrics"]["correct"] for own in replies) / sum(seen[-1])}
        )

    counts = [1000] + [100] * 9
    replies = [
        content(u, num_examples=n, correct=0.9 * n)
        for u, n in zip(clients(rng, 10), counts, strict=True)
    ]
    own = {"train_metrics_aggr_fn": accuracy}
    for strategy in StableMean(**own), StableMean.around(flower.FedAdam(**own)):
        train = play_round(clients(rng, 1, size=0)[0], replies, strategy)[1]
        assert (train["accuracy"], train["capped-node-ids"]) == (pytest.approx(0.9), [1])
    assert [sorted(own) for own in seen] == [sorted(counts)] * 2


def test_a_nan_metric_costs_only_itself(play_round, rng):
    replies = [
        content(u, num_examples=10, loss=float(i), auc=0.5 if i else np.nan, f1=np.nan)
        for i, u in enumerate(clients(rng, 5))
    ]
    train = play_round(clients(rng, 1, size=0)[0], replies)[1]
    assert_allclose([train["loss"], train["auc"], train["f1"]], [2, 0.5, np.nan])


MASK = np.triu(np.full((3, 3), -np.inf), 1)


@pytest.mark.parametrize(
    ("before", "extra"),
    [
        (lambda model: model | {"n": np.float64(0)}, {"n": np.int64(5)}),
        (lambda model: {}, {}),
        (lambda model: dict.fromkeys(model, np.empty(0)), {}),
        (lambda model: {key: own.astype(int) for key, own in model.items()}, {}),
        (lambda model: model | {"mask": MASK}, {"mask": MASK}),
        (lambda model: model | {"head": np.ones(4)}, {}),
    ],
    ids=["float counters", "no arrays", "empty arrays", "integers", "a mask", "shared layers only"],
)
def test_what_fedavg_accepts_gives_what_it_gives(before, extra, play_round, rng):
    model = before(clients(rng, 1, size=0)[0])
    replies = [content(update | extra, num_examples=10) for update in clients(rng, 8)]
    ours, theirs = (play_round(model, replies, own)[0] for own in (None, flower.FedAvg()))
    assert list(ours) == list(theirs)
    for key in ours:
        assert_allclose(ours[key].numpy(), theirs[key].numpy())


@pytest.mark.parametrize(
    "name", ["FedAdam", "FedYogi", "FedMedian", "FedTrimmedAvg", "FedProx", "MultiKrum"]
)
def test_around_gives_what_the_strategy_gives_the_honest_clients(name, play_round, rng):
    def play(updates, strategy):
        replies = [content(u, num_examples=10 + i) for i, u in enumerate(updates)]
        return play_round(model, replies, strategy)

    def make():
        own = {"num_nodes_to_select": 8} if name == "MultiKrum" else {}
        return getattr(flower, name)(fraction_evaluate=0.0, **own)

    model, honest = clients(rng, 1, size=0)[0], clients(rng, 8)
    arrays, train, _ = play(
        [*honest, *clients(rng, 2, centre=9), {"w": np.ones(2)}], StableMean.around(make())
    )
    assert_allclose(arrays["w"].numpy(), play(honest, make())[0]["w"].numpy())
    assert train["excluded-node-ids"] == [9, 10, 11]


def test_around_fedavg_is_the_strategy_itself(play_round, rng):
    model, updates = clients(rng, 1, size=0)[0], clients(rng, 9) + clients(rng, 1, size=0.017)
    replies = [content(u | {"n": np.array(4**i)}, num_examples=2**i) for i, u in enumerate(updates)]
    model["n"] = np.array(0)
    ours, around = (
        play_round(model, replies, own)[0] for own in (None, StableMean.around(flower.FedAvg()))
    )
    assert_allclose(around["w"].numpy(), ours["w"].numpy())
    assert around["n"].numpy() == ours["n"].numpy()


def test_inheriting_past_another_strategy_is_refused():
    with pytest.raises(TypeError, match=r"around\(FedAdam"):
        type("Both", (StableMean, flower.FedAdam), {})


@pytest.mark.parametrize("side", ["Server", "Client"])
@pytest.mark.parametrize("clipping", ["Fixed", "Adaptive"])
def test_differential_privacy_is_refused(side, clipping, play_round, rng):
    def private(strategy):
        own = {"clipping_norm": 1.0} if clipping == "Fixed" else {}
        wrapper = getattr(flower, f"DifferentialPrivacy{side}Side{clipping}Clipping")
        return wrapper(strategy, noise_multiplier=0.1, num_sampled_clients=4, **own)

    replies = [content(u, num_examples=10) for u in clients(rng, 4)]
    for strategy in StableMean(), StableMean.around(flower.FedAdam()):
        with pytest.raises(InputError, match="differential-privacy"):
            play_round(clients(rng, 1)[0], replies, private(strategy))
    with pytest.raises(InputError, match="differential-privacy"):
        StableMean.around(private(flower.FedAvg()))
