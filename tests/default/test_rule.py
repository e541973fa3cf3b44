"""The rule as a value: fitted today, saved, and applied tomorrow."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stablemean import Rule, robust_mean, robust_mean_by

VERSION_1 = Path(__file__).with_name("rule_version_1.json")
KNOWN = {"missing_values": [0.5], "bounds": {"b": (None, 5)}, "trusted": ["h"]}


@pytest.fixture
def dirty(clustered):
    def make(n):
        table = pd.DataFrame(clustered(n, 8), columns=list("abcdefgh"))
        table.iloc[-4:, :4] += np.diag([500, 10, 0, 0])
        table.iloc[-2, 2], table.iloc[-1, 3] = -999, 0.5
        return table

    return make


@pytest.mark.parametrize("n", [500, 50_000])
@pytest.mark.parametrize("scale", ["columns", "shared"])
def test_a_saved_rule_gives_the_same_result(scale, n, dirty, tmp_path):
    X = dirty(n)
    result = robust_mean(X, scale=scale, **KNOWN)
    result.rule.save(tmp_path / "rule.json")
    loaded = Rule.load(tmp_path / "rule.json")
    again = robust_mean(X, rule=loaded)
    assert_array_equal(loaded.score(X), result.scores)
    assert_array_equal(again.scores, result.scores)
    assert_array_equal(again.mean, result.mean)
    assert (tmp_path / "rule.json").stat().st_size < 5000
    assert "Infinity" not in (tmp_path / "rule.json").read_text()


def test_a_file_of_version_1_opens_whole(tmp_path):
    rule = Rule.load(VERSION_1)
    rows = np.zeros((8, 8))
    rows[1], rows[2, 0], rows[3, 1], rows[4, 2], rows[5, 3], rows[6, 7] = 5, 400, 6, -999, 0.5, 1e9
    rows[7] = np.nan
    assert np.flatnonzero(rule.score(rows) > 1).tolist() == [1, 2, 3, 4]
    rule.save(tmp_path / "again.json")
    saved, again = (json.loads(path.read_text()) for path in (VERSION_1, tmp_path / "again.json"))
    assert {name: again[name] for name in saved} == saved | {"version": 2}
    assert not rule.flags_zeros


def test_a_file_of_version_2_opens_whole(tmp_path):
    rule = Rule.load(path := VERSION_1.with_name("rule_version_2.json"))
    assert (rule.score([np.zeros(32), np.full(32, 0.2)]) > 1).tolist() == [True, False]
    rule.save(tmp_path / "again.json")
    saved, again = (json.loads(own.read_text()) for own in (path, tmp_path / "again.json"))
    assert {name: again[name] for name in saved} == saved | {"version": again["version"]}


def test_a_rule_from_clean_rows_catches_tomorrows_slips_in_their_own_column(rng):
    today, tomorrow = (
        pd.DataFrame(rng.normal(50, 5, (n, 3)), columns=list("abc")) for n in (500, 9)
    )
    rule, expected = robust_mean(today).rule, tomorrow.drop(index=4).mean()["b"]
    tomorrow.loc[4, "b"] *= 10
    result = robust_mean(tomorrow.assign(note="x")[["note", "c", "b", "a"]], rule=rule)
    assert result.dropped_cells.tolist() == [[4, 1]]
    assert result.mean["b"] == pytest.approx(expected)


def test_a_rule_applies_to_groups_and_each_group_has_one(dirty):
    X, keys = dirty(600), np.arange(600) % 2
    rule = robust_mean(X).rule
    assert_array_equal(robust_mean_by(X, keys, rule=rule).scores, rule.score(X))
    own = robust_mean_by(X, keys)[1]
    assert_allclose(own.rule.score(X[keys == 1]), own.scores, rtol=1e-6)


def test_a_rule_takes_no_other_settings_and_no_other_columns(dirty):
    X = dirty(100)
    rule = robust_mean(X).rule
    with pytest.raises(ValueError, match="takes no contamination"):
        robust_mean(X, rule=rule, contamination=0.1)
    with pytest.raises(ValueError, match="'c' is not a column"):
        rule.score(X.drop(columns="c"))
    with pytest.raises(ValueError, match="Only the default method"):
        robust_mean(X, sigma=10).rule.score(X)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda fields: "[1, 2", "not a whole saved rule"),
        (lambda fields: "[1, 2]", "not a whole saved rule"),
        (lambda fields: fields | {"version": 3}, "version 3.*Upgrade"),
        (lambda fields: fields | {"format": "other"}, "its format"),
        (lambda fields: fields | {"cutoffs": [1.0]}, "not a whole saved rule"),
        (lambda fields: fields | {"centre": [None] * 8}, "centre lacks a number"),
        (lambda fields: fields | {"unit": [0] * 8}, "above 0"),
        (lambda fields: fields | {"codes": [[99, -9]]}, "not a whole saved rule"),
        (lambda fields: {k: v for k, v in fields.items() if k != "cuts"}, "lacks 'cuts'"),
    ],
)
def test_a_damaged_file_is_refused_by_its_cause(damage, cause, tmp_path):
    content = damage(json.loads(VERSION_1.read_text()))
    (tmp_path / "r.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(ValueError, match=cause):
        Rule.load(tmp_path / "r.json")
