"""What the command shows and writes."""

import csv
import json
import re
import shutil
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from stablemean import _cli, compare_means, robust_mean
from stablemean._cli import run

HOSTILE = ['=HYPERLINK("x")', "<script>alert(1)</script>", "\x1b[2J[/bold]", r"$\frac$ 荤", "-2+3"]


@pytest.fixture
def orders(examples):
    return examples / "orders.csv"


@pytest.fixture
def hostile(tmp_path, rng):
    table = pd.DataFrame(rng.normal(-5, 1, (100, 5)), columns=HOSTILE).assign(kind=HOSTILE * 20)
    table.iloc[3, 1] = 50
    table.to_csv(tmp_path / "hostile.csv", index=False)
    return tmp_path / "hostile.csv"


def test_the_first_run_finds_the_wind(examples):
    shown = subprocess.check_output(
        [sys.executable, "-m", "stablemean", examples / "nyc_weather.csv"],
        encoding="utf-8",
        errors="replace",
    )
    assert re.search(r"^1011 .* wind_speed +1048\.36", shown, re.MULTILINE)
    assert re.search(r"^wind_speed +10\.48 .* 10\.52", shown, re.MULTILINE)
    assert "origin (text), wind_dir (compass bearing), time_hour (date)" in shown


def test_csv_and_json_hold_the_librarys_numbers_and_nothing_else(orders, command, means):
    expected = robust_mean(pd.read_csv(orders).iloc[:, 3:])
    found = means(orders)
    assert list(found) == ["mean", "plain_mean", "low", "high", "missing", "tail_low", "tail_high"]
    assert found["mean"].tolist() == pytest.approx(expected.mean.tolist(), rel=1e-14)
    assert found.high.tolist() == pytest.approx(expected.interval()[1].tolist(), rel=1e-14)
    found = found.astype(object).where(found.notna(), None)
    assert json.loads(command(orders, "--format", "json").stdout) == found.reset_index().to_dict(
        "records"
    )


def test_a_comparison(orders, command, means):
    table = pd.read_csv(orders)
    expected = compare_means(table.iloc[:, 2:], "region", baseline="Lyon")["Zürich"]
    found = means(orders, "--by", "Region", "--baseline", "lyon").loc["Zürich"]
    assert found.difference.tolist() == pytest.approx(expected.difference.tolist())
    assert (
        "Zürich against Lyon:\n  No clear difference."
        in command(orders, "--by", "region", "--baseline", "Lyon").stdout
    )


def test_spellings_of_a_key_are_one_group(tmp_path, means):
    (tmp_path / "a.csv").write_text("town,x\nLyon,1\n lyon,2\nLyon,6\n,4\nNA,5\n")
    found = means(tmp_path / "a.csv", "--by", "town")["mean"]
    assert found.tolist() == [3, 5, 4]


def test_flagged_and_kept_hold_every_row_as_it_was(orders, tmp_path, command):
    lines = orders.read_text(encoding="utf-8").replace("Lyon", '"Ly\non"', 1).splitlines()
    source = tmp_path / "in.csv"
    source.write_text("\n".join(["Orders", "", *lines, "Total,,,10131000,,,"]), encoding="utf-8")
    command(source, "--flagged", tmp_path / "f.csv", "--kept", tmp_path / "k.csv")
    flagged, kept = (
        pd.read_csv(tmp_path / f"{name}.csv", dtype=str, keep_default_na=False) for name in "fk"
    )
    assert flagged.line.tolist() == ["46", "92", "125"]
    assert flagged.reason.tolist() == [
        "impossible value: amount",
        "impossible value: weight_kg",
        "totals row",
    ]
    both = pd.concat([flagged, kept]).astype({"line": int}).sort_values("line").iloc[:, :7]
    assert (
        both.to_numpy().tolist()
        == list(csv.reader(source.read_text(encoding="utf-8").splitlines(True)))[3:]
    )


def test_classes_of_vectors_get_a_review_list(tmp_path, command, rng):
    X, y = rng.standard_normal((200, 40)), np.arange(200) % 2
    X[17] *= 1.6
    np.savez(tmp_path / "x.npz", X=X, y=y)
    shown = command(
        tmp_path / "x.npz", "--by", "y", "--top", 2, "--review", tmp_path / "r.parquet"
    ).stdout
    assert re.search(r"^17 +1 +not flagged", shown, re.MULTILINE)
    assert "may still be wrong" in shown
    review = pd.read_parquet(tmp_path / "r.parquet").set_index("line")
    assert (len(review), review.score.idxmax()) == (4, 17)
    assert review.X[17].tolist() == X[17].tolist()


def test_wide_tables_and_many_groups_stay_short(tmp_path, command, rng):
    np.save(tmp_path / "wide.npy", rng.standard_normal((50, 768)))
    pd.DataFrame({"key": np.arange(3000) // 3, "x": rng.normal(size=3000)}).to_csv(
        tmp_path / "many.csv", index=False
    )
    for shown in (
        command(tmp_path / "wide.npy").stdout,
        command(tmp_path / "many.csv", "--by", "key").stdout,
    ):
        assert 20 < shown.count("\n") < 70
        assert "--format csv gives them all" in shown


def test_users_text_stays_text(hostile, tmp_path, command):
    options = ["--by", "kind", "--kept", tmp_path / "k.csv", "--report", tmp_path / "r.html"]
    shown = command(hostile, *options).stdout
    assert "\x1b" not in shown
    assert r"\x1b[2J[/bold]" in shown
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    kept = pd.read_csv(tmp_path / "k.csv")
    assert kept.columns[0] == kept.kind[0] == "'" + HOSTILE[0]
    assert kept.kind.isin(["'-2+3"]).any()
    assert kept.iloc[:, 0].mean() == pytest.approx(-5, abs=0.5)
    assert "\"'=HYPERLINK" in command(hostile, "--format", "csv").stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--by", "town"], "no column 'town'"),
        (["--columns", "region"], "holds no numbers"),
        (["--weight", "region"], "holds no numbers"),
        (["--baseline", "Lyon"], "needs --by"),
        (["--by", "region", "--baseline", "Paris"], "The groups are"),
        (["--contamination", "10"], "pass 0.1"),
        (["--bounds", "amount"], "like age=0:120"),
        (["--bounds", "price=0:9"], "not a column"),
        (["--rule", "in.csv"], "not a whole saved rule"),
        (["--by", "region", "--save-rule", "r.json"], "each group has its own"),
        (["--level", "95"], "pass 0.95"),
        (["--report", "nowhere/r.html"], "no folder"),
        (["--flagged", "in.csv"], "replace the input"),
        (["--flagged", "out.csv"], "same file"),
    ],
)
def test_a_bad_option_gets_one_line_and_writes_nothing(
    options, cause, orders, tmp_path, command, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(orders, "in.csv")
    result = command("in.csv", "--kept", "out.csv", *options)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_missing_file_is_named(command):
    assert command("nowhere.csv").stderr == "stablemean: There is no file nowhere.csv.\n"


@pytest.mark.parametrize(
    ("error", "code"), [(OSError(28, "No space left"), 1), (KeyboardInterrupt(), _cli.INTERRUPTED)]
)
def test_a_failed_write_leaves_the_old_files(error, code, orders, tmp_path, command, monkeypatch):
    def write_until_full(file, path, **_):
        file.write(b"half")
        if path.name == "k.csv":
            raise error

    monkeypatch.setattr(run, "write_records", write_until_full)
    (tmp_path / "f.csv").write_text("old")
    assert (
        command(orders, "--flagged", tmp_path / "f.csv", "--kept", tmp_path / "k.csv").exit_code
        == code
    )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"f.csv": "old"}


def test_results_display_in_a_notebook_and_draw_themselves(hostile):
    table = pd.read_csv(hostile)
    result, comparison = (
        robust_mean(table.iloc[:, :5]),
        compare_means(table, "kind", baseline="-2+3"),
    )
    for shown in (result, comparison, comparison.groups):
        assert "1 of 100 rows set aside" in shown._repr_html_()
        assert "<script" not in shown._repr_html_()
    titles = [axes.get_title() for axes in result.plot().axes]
    plt.close("all")
    assert [title[:7] for title in titles] == ["How far", "The row", "Round 1"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_cleaned_is_the_same_table_with_bad_cells_blank(suffix, orders, tmp_path, command):
    table, source = pd.read_csv(orders), tmp_path / f"in.{suffix}"
    table.loc[5, "items"], table.loc[6, "weight_kg"] = -1, 5.5
    getattr(table, f"to_{suffix}")(source, index=False)
    known = "--missing", -1, "--bounds", "weight_kg=0:5", "--trusted", "refunded,items"
    assert command(source, *known, "--cleaned", tmp_path / f"out.{suffix}").exit_code == 0
    table.loc[41, "amount"] = table.loc[5, "items"] = table.loc[[6, 87], "weight_kg"] = np.nan
    pd.testing.assert_frame_equal(getattr(pd, f"read_{suffix}")(tmp_path / f"out.{suffix}"), table)


def test_a_rule_is_fitted_today_and_applied_tomorrow(orders, tmp_path, command, means):
    command(orders, "--missing", -1, "--save-rule", tmp_path / "rule.json")
    tomorrow = tmp_path / "tomorrow.csv"
    tomorrow.write_text("weight_kg,refunded,items,amount,new\n2,0,-1,900,1\n3,1,4,77777,5\n")
    found = means(tomorrow, "--rule", tmp_path / "rule.json")["mean"]
    assert found.to_dict() == pytest.approx(
        {"amount": 900, "items": 4, "weight_kg": 2.5, "refunded": 0.5}
    )


@pytest.mark.parametrize("by", [[], ["--by", "site"], ["--by", "site", "--baseline", "a"]], ids=str)
def test_every_summary_names_each_code_with_its_count(by, tmp_path, command, rng):
    table = pd.DataFrame({"site": ["a", "b"] * 50, "co": rng.uniform(0.5, 4, 100).round(1)})
    table.loc[:29, "co"], table.loc[30:32, "co"] = -200, 9999
    table.to_csv(tmp_path / "air.csv", index=False)
    shown = command(tmp_path / "air.csv", *by, "--report", tmp_path / "r.html").stdout
    as_data = command(tmp_path / "air.csv", *by, "--format", "json").stderr
    for text in (shown, as_data, (tmp_path / "r.html").read_text(encoding="utf-8")):
        assert "-200 (30 cells" in text
        assert "9999 (3 cells" in text


@pytest.mark.parametrize("fault", [TypeError, ValueError])
def test_a_fault_of_the_program_is_not_blamed_on_the_user(fault, examples, command, monkeypatch):
    def fail(*_, **__):
        raise fault("a bug")

    monkeypatch.setattr("stablemean._cli.run.robust_mean", fail)
    with pytest.raises(fault):
        command(examples / "orders.csv")


def test_a_terminated_run_leaves_no_file(examples, tmp_path):
    script = (
        "import os, signal, stablemean._cli.run as run; from stablemean._cli import main;"
        "run.write_records = lambda *a, **k: os.kill(os.getpid(), signal.SIGTERM); main()"
    )
    arguments = [examples / "orders.csv", "--kept", tmp_path / "kept.csv"]
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 143
    assert not list(tmp_path.iterdir())
