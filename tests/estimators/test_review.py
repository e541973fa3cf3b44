"""Review lists of embeddings, and the judgement of new ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from stablemean import InputError, Rule, robust_mean, robust_mean_by
from stablemean.sklearn import RobustMean


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.fixture
def embed(rng):
    """Unit vectors, each near its topic's centre and mostly within that topic's own subspace."""
    centres, spaces = unit(rng.normal(size=(20, 96))), unit(rng.normal(size=(20, 8, 96)))

    def make(topics):
        within = np.einsum("ij,ijk->ik", rng.normal(0, 0.25, (len(topics), 8)), spaces[topics])
        return unit(centres[topics] + within + rng.normal(0, 0.04, (len(topics), 96))).astype("f4")

    return make


def test_each_kind_of_fault_heads_its_own_list(embed, rng):
    labels = np.arange(1200) % 8
    X = embed(labels)
    labels[:10] = (labels[:10] + 1) % 8
    X[10:20] = unit(rng.normal(size=(10, 96)))
    X[24:120:8] = unit(rng.normal(size=96) + 0.3 * rng.normal(size=(12, 96)))
    result = robust_mean_by(X, labels)
    assert (
        set(result.review(32))
        == {*range(20), *range(24, 120, 8)}
        == set(result.review(32, kind="row"))
    )
    wrong = result.review_table(10, kind="label").sort_values("row")
    assert wrong.suggested.tolist() == (np.arange(10) % 8).tolist()
    assert set(wrong.reason) == {"nearer to another class"}
    assert {type(own) for own in result.review_table(32).suggested} == {int, type(None)}
    group = result.review_table(kind="group").iloc[0]
    assert (group["label"], group["size"], group["rows"]) == (0, 12, [24, 32, 40, 48, 56])
    assert np.isin(result.review(kind="group"), range(24, 120, 8)).sum() == 1


def test_empty_rows_and_mistyped_labels_head_the_list(embed):
    labels = np.array(list("abcd"))[np.arange(600) % 4]
    X = embed(np.arange(600) % 4)
    X[7], labels[8] = np.nan, "x"
    table = robust_mean_by(X, labels).review_table(2)
    assert table.row.tolist() == [7, 8]
    assert table.reason.tolist() == ["empty", "nearer to another class"]
    assert table.suggested.dropna().to_dict() == {1: "a"}


def test_a_column_beside_the_vectors_is_named(embed):
    table = pd.DataFrame({"id": range(99), "e": list(embed(np.arange(99) % 3))})
    assert "beside the vectors" in robust_mean_by(table, np.arange(99) % 3).notes[-1]


def test_the_review_file_names_the_nearer_class(embed, command, tmp_path):
    labels = np.arange(300) % 3
    X, labels[0] = embed(labels), 1
    X[0] = unit(0.6 * X[0] + 0.3 * X[1::3].mean(axis=0))
    np.savez(tmp_path / "in.npz", X=X, label=labels)
    command(tmp_path / "in.npz", "--by", "label", "--review", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").reason[0] == "not flagged, but nearer to class 0"


def test_a_table_has_no_labels_to_suggest(rng):
    result = robust_mean_by(rng.normal(size=(100, 2)), np.arange(100) % 2)
    assert_array_equal(result.review_table(5).row, np.argsort(-result.scores)[:5])
    with pytest.raises(InputError, match="needs classes of vectors"):
        result.review(kind="label")


@pytest.mark.parametrize(("n", "zeros"), [(60, 6), (400, 1), (400, 120), (30_000, 3)])
def test_failed_embeddings_are_flagged(n, zeros, embed, tmp_path):
    X = embed(np.zeros(n, int))
    X[-zeros:] = 0
    result = robust_mean(X)
    assert np.flatnonzero(result.outliers).tolist() == list(range(n - zeros, n))
    assert set(result.explain(X).reasons) == {"all zeros"}
    assert set(robust_mean_by(X, np.zeros(n, int)).review(zeros)) == set(range(n - zeros, n))
    result.rule.save(tmp_path / "rule.json")
    assert Rule.load(tmp_path / "rule.json").score(X[-1:]) > 1


def test_zeros_are_ordinary_where_lengths_vary(rng):
    X = rng.normal(size=(500, 64)) * rng.uniform(0.2, 2, (500, 1))
    X[:50] = 0
    assert not robust_mean(X).outliers.any()


def test_a_detector_flags_strangers_and_few_of_its_own(embed):
    detector = RobustMean().fit(embed(np.arange(600) % 6))
    assert np.mean(detector.predict(embed(np.arange(2000) % 6)) == -1) <= 0.02
    assert np.mean(detector.predict(embed(6 + np.arange(500) % 14)) == -1) >= 0.9
    assert detector.predict(np.full((1, 96), np.nan)) == -1
    from_a_table = RobustMean().fit(pd.DataFrame(embed(np.arange(600) % 6)))
    assert np.mean(from_a_table.predict(embed(6 + np.arange(500) % 14)) == -1) >= 0.9


def test_new_labelled_rows_are_judged_by_their_own_class(embed):
    result = robust_mean_by(embed(np.arange(900) % 3), np.array(list("abc"))[np.arange(900) % 3])
    scores = result.score(embed(np.array([0, 1, 2, 0])), ["a", "b", "c", "c"])
    assert scores[:3].max() < 1 < scores[3]
    assert (result.score(embed(np.arange(3, 20)), ["a"] * 17) > 1).all()
    assert result.score(np.full((1, 96), np.nan), ["a"]) > 1
    with pytest.raises(InputError, match="these labels: 'd'"):
        result.score(embed(np.array([0])), ["d"])
