"""Files as people save them give the clean file's answer, or a message that names the cause."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

ANSWER = {"amount": 1106.30672, "items": 3.83333, "weight_kg": 2.40359, "refunded": 0.075}


@pytest.fixture
def orders(examples):
    return pd.read_csv(examples / "orders.csv")


def text(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def spelt(frame, amount, **options):
    return text(frame.assign(amount=frame.amount.map(amount)), **options)


def below_header(frame, line):
    return text(frame).replace("\n", f"\n{line}\n", 1)


def continental(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "utf-16 tabs": lambda f: text(f, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "cp1252": lambda f: text(f, lineterminator="\r\n").encode("cp1252"),
    "byte-order mark": lambda f: text(f).encode("utf-8-sig"),
    "old line ends": lambda f: text(f, lineterminator="\r"),
    "gzip": lambda f: gzip.compress(text(f).encode()),
    "saved index": lambda f: text(f, index=True),
    "decimal commas": lambda f: text(f, sep=";", decimal=","),
    "thousands points": lambda f: spelt(f, continental, sep=";", decimal=","),
    "thousands commas": lambda f: spelt(f, "{:,.2f}".format),
    "thousands spaces": lambda f: spelt(f, lambda v: f"{v:,.2f}".replace(",", "\u202f")),
    "currency": lambda f: spelt(f, "${:,.2f}".format),
    "units in cells": lambda f: text(f.assign(weight_kg=f.weight_kg.map("{} kg".format))),
    "title": lambda f: "Orders, first half of 2025\n\n" + text(f),
    "export details": lambda f: "Report,Orders\nRows,120\nExported,2025-07-01\n" + text(f),
    "two-row header": lambda f: ",,,Money,Size,,\n" + text(f),
    "units row": lambda f: below_header(f, ",,,EUR,pcs,kg,0/1"),
    "empty rows": lambda f: below_header(f, "\n,,,,,,\n  ") + "\n\n",
    "repeated header": lambda f: text(f[:60]) + text(f[60:]),
    "footnote": lambda f: text(f) + "\nSource: the shop's own records",
    "labelled total": lambda f: text(f) + f"Total,,,{f.amount.sum():.2f},{f['items'].sum()},,\n",
    "bare total": lambda f: text(f) + f",,,{f.amount.sum():.2f},{f['items'].sum()},,\n",
    "total and average": lambda f: (
        text(f) + f",,Total,{f.amount.sum()},,,\n,,Average,{f.amount.mean()},,,\n"
    ),
    "yes and no": lambda f: text(f.assign(refunded=np.where(f.refunded, "Yes", "no"))),
    "yyyymmdd": lambda f: text(f.assign(day=f.day.str.replace("-", ""))),
    "serial dates": lambda f: text(f.assign(day=45_662 + np.arange(120) // 2)),
    "shuffled order numbers": lambda f: text(
        f.rename(columns={"order_id": "Bestellung"}).sample(frac=1, random_state=0)
    ),
    "padded quotes": lambda f: spelt(f, "{:,.2f}".format, quoting=1).replace('","', '", "'),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_is_saved_the_answer_is_the_same(way, orders, written, means):
    found = means(written(SAVED[way](orders)))
    assert found["mean"].to_dict() == pytest.approx(ANSWER, abs=1e-5)
    assert not found.missing.any()


def test_standard_input_and_parquet(orders, tmp_path, means):
    orders.set_index("order_id").to_parquet(tmp_path / "orders.parquet")
    for found in (means("-", input=text(orders)), means(tmp_path / "orders.parquet")):
        assert found["mean"].to_dict() == pytest.approx(ANSWER, abs=1e-5)


@pytest.fixture
def workbook(orders, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Orders")
    for row in [
        [],
        ["Orders of 2025"],
        list(orders),
        *orders.to_numpy().tolist(),
        ["Total", None, None, orders.amount.sum()],
    ]:
        sheet.append(row)
    sheet["D4"] = "1.205,71"  # Typed as text, beside true numbers such as 2.325.
    book.create_sheet("Targets").append(["goal"])
    book["Targets"].append([5])
    book.save(tmp_path / "orders.xlsx")
    return tmp_path / "orders.xlsx"


def test_a_workbook_gives_the_sheet_with_the_data_or_the_one_named(workbook, means, command):
    assert means(workbook)["mean"].to_dict() == pytest.approx(ANSWER, abs=1e-5)
    assert "This is sheet 'Orders'" in command(workbook).stdout
    assert "\n45 " in command(workbook).stdout
    assert means(workbook, "--sheet", "targets")["mean"].to_dict() == {"goal": 5}
    assert "'Targets'" in command(workbook, "--sheet", "none").stderr


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("value\n1\n2\n6\n", {"value": 3}),
        ("1\n2\n6", {"column 1": 3}),
        ("amount\n1,5\n2,5\n5\n", {"amount": 3}),
        ("1,5\n3,7\n", {"column 1": 2, "column 2": 6}),
        ("1.5  5\n2.5  7\n", {"column 1": 2, "column 2": 6}),
        ("country,2019,2020\nFrance,1,5\nPeru,3,7\n", {"2019": 2, "2020": 6}),
        ("0,1\n1.5,5\n2.5,7\n", {"0": 2, "1": 6}),
        ("Report,Sales\nRows,3\n\ntown,sales\nA,1\nB,2\nC,6\n", {"sales": 3}),
        ("Sales\n\namount\nEUR\n1\n2\n6\n", {"amount": 3}),
        ("town,sales\nA,pending\nB,2\nC,6\nD,1\n", {"sales": 3}),
        ("town,sales\nA,2\nB,pending\nC,6\nD,1\n", {"sales": 3}),
        ("a,b\nr1,1,5\nr2,3,7\n", {"a": 2, "b": 6}),
        ("n;v\na;120,-\nb;80,50\nc;45,-\nd;99,90\n", {"v": 86.35}),
        ("n,x\na,10\nb,14\nc,13\nd,19\nTotal,56\nAverage,14\nMax,19\nCount,4\n", {"x": 14}),
        ("n,x\na,10\nb,14\nc,18\nAverage,14\nStdDev,4\n", {"x": 14}),
        ("grade,x\nAverage,1\nGood,2\nAverage,9\nPoor,3\nAverage,2\nAverage,7\n", {"x": 4}),
        ("co,rev,emp\nShell,38,9\nBP,24,7\nTotal Energies,28,\n", {"rev": 30, "emp": 8}),
        ("Net sales\n1 200\n1 300\n2 000\n", {"Net sales": 1500}),
        ("s,v\na,15\nb,14\nc,16¹\nd,13\n", {"v": 14}),
        ("s,lead\na,<0.5\nb,2\nc,6\nd,1\n", {"lead": 3}),
        ("class,age\n1st,30\n2nd,40\n3rd,20\n", {"age": 30}),
        ("g,sold\nA,yes\nA,no\nB,1\nB,0\nB,Yes\n", {"sold": 0.6}),
        ("Subject,lines of code\n3,1200\n3,3400\n9,800\n", {"lines of code": 1800}),
        ("sales to date,x\n45100,1\n44020,2\n", {"sales to date": 44560, "x": 1.5}),
        ("a,a\n1,5\n3,7\n", {"a": 2, "a (2)": 6}),
        ("net\n(4.5)\n−1.5\n12\n", {"net": 2}),
        ("a;b\n1.234;1,5\n2.000;2,5\n", {"a": 1617, "b": 2}),
        ("a;b\n1.234;1.5\n2.000;2.5\n", {"a": 1.617, "b": 2}),
        ("n\n" + "1\n2\n" * 2000 + "1.7\n", {"n": 6001.7 / 4001}),
        ("brand,litres\nShell,10\nBP,14\nEsso,9\nTotal,11\n", {"litres": 11}),
        ("seat,zip,sex,fare\n12A,02134,F,1\n3B,10001,M,3\n", {"fare": 2}),
        ("a,b\n1\n3,7\n", {"a": 2, "b": 7}),
        ("kind,x\nA,1\nA,2\nA total,3\nB,4\nB,5\nB total,9\nGrand total,12\n", {"x": 3}),
    ],
)
def test_small_tables_are_read_as_meant(content, expected, written, means):
    found = means(written(content))["mean"]
    assert {str(name): mean for name, mean in found.items()} == pytest.approx(expected)


def test_stray_words_are_missing_counted_and_shown(orders, written, means, command):
    orders["amount"] = orders.amount.astype(str)
    orders.loc[[0, 1, 2], "amount"] = "pending", "n/a", "pending"
    path = written(text(orders))
    assert means(path).missing.to_dict() == {"amount": 3, "items": 0, "weight_kg": 0, "refunded": 0}
    assert "'pending' (2), 'n/a' (1), from line 2" in command(path).stdout


def test_records_with_words_or_blanks_for_numbers_are_records(written, means):
    found = means(written("name,h,w\nAnn,absent,unknown\nBob,170,70\nCy,180,80\nDi,175,75\nEd,,\n"))
    assert found.missing.to_dict() == {"h": 2, "w": 2}


def test_blank_weights_and_keys_that_pandas_wrote(written, command):
    path = written("arm,x,w\n0.0,1,1\n0.0,3,1\n1.0,5,1\n1.0,7,1\n1.0,9,\n")
    shown = command(path, "--by", "arm", "--baseline", "0", "--weight", "w").stdout
    assert "count for nothing: 1, from line 6" in shown
    assert "Differences from 0.0" in shown


def test_options_override_the_guesses(orders, written, means):
    orders.loc[:9, "items"] = -1
    path = written(text(orders))
    assert list(means(path, "--columns", "Order ID,amount").index) == ["order_id", "amount"]
    assert "amount" not in means(path, "--exclude", "amount").index
    assert means(path, "--missing", "-1").missing["items"] == 10
    assert means(written("a;b\n1.234;5\n2.000;6\n"), "--decimal", ",")["mean"]["a"] == 1617
    assert means(written("10,20\n1,2\n3,4\n"), "--header", "1")["mean"].tolist() == [2, 3]


def test_a_table_of_counts(written, means):
    counts = [9000, 300, 80, 20, 9, 5, 3, 2, 2, 1]
    found = means(
        written(text(pd.DataFrame({"value": range(10), "count": counts}))), "--weight", "count"
    )
    assert found["mean"].to_dict() == {"value": pytest.approx(np.repeat(range(10), counts).mean())}


@pytest.mark.parametrize("suffix", ["npy", "npz", "parquet"])
def test_vectors_in_binary_files(suffix, clustered, tmp_path, means):
    X, path = clustered(200, 30), tmp_path / f"x.{suffix}"
    frame = pd.DataFrame({"label": np.arange(200) % 2, "vector": list(X)})
    {
        "npy": lambda: np.save(path, X),
        "npz": lambda: np.savez(path, X=X, label=frame.label),
        "parquet": lambda: frame.to_parquet(path),
    }[suffix]()
    assert_allclose(means(path)["mean"], X[20:].mean(axis=0))
    if suffix != "npy":
        assert_allclose(means(path, "--by", "label")["mean"][1], X[21::2].mean(axis=0))


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"", "a.csv", "is empty"),
        (b"\n \n", "a.csv", "is empty"),
        ("a,b\n", "a.csv", "no rows"),
        ("a,b\nx,y\n", "a.csv", "no numeric column"),
        (bytes(range(256)) * 8, "a.csv", "binary"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "a.csv", "truncated"),
        ('a,b\n1,x\n2,"y\n3,z\n', "a.csv", "quote on line 3"),
        ("a,b\n" + "1,2\n" * 300 + "1,234.5,2\n", "a.csv", "Line 302"),
        ("a,b\n1,2\n1,234.5,2\n3,4\n5,6\n", "a.csv", "Line 3"),
        (gzip.compress(b"a\n1\n" * 99)[:20], "a.csv.gz", "truncated"),
        ("a;b\n1.234;5\n2.000;6\n", "a.csv", "--decimal"),
        ("w\n2 kg\n3 kg\n2500 g\n", "a.csv", "mixes units"),
        ("s;v\na;1,5\nb;2.125\nc;1.75\n", "a.csv", "--decimal"),
        (
            "n,height\na,170\nb,180\nc,175\n\nn,weight\na,70\nb,80\nc,77\nd,60\n",
            "a.csv",
            "second table",
        ),
        ("w\n900\n1.2k\n800\n", "a.csv", "mixes units"),
        (b"PAR1 and no more", "a.parquet", "not a whole Parquet"),
        (b"\x93NUMPY\x01", "a.npy", "not a whole .npy"),
        (b"PK\x03\x04", "a.npz", "not a whole .npz"),
        (b"PK\x03\x04", "a.xlsx", "not a whole workbook"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_the_cause(content, name, cause, written, command):
    result = command(written(content, name))
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr
