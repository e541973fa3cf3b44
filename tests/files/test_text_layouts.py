"""Text as offices, instruments and survey tools lay it out: no row lost, and none invented."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stablemean import InputError
from stablemean._files import Request, read_table

STATION = """Hillside (No. 12), 140 m above sea level
A star follows an estimate.
  year  month   high   rain    sun
                degC     mm  hours
  2001      1   10.5   70.0    ---
  2001      2   21.5         130.0*
  2002      1   19.0   80.0  110.0#  Provisional
"""
SURVEY = (
    "StartDate,Seconds,ResponseId,Q1\nStart Date,Seconds,Response ID,How was it?\n"
    '"{""Id"":""start""}","{""Id"":""time""}","{""Id"":""reply""}","{""Id"":""Q""}"\n'
    "2022-02-01 09:00,64,R_a0,4\n"
)
STACKED = (
    "# Export\nday,users\nMon,12\nTue,14\nWed,13\n\n# Another\nday,new,lost\nMon,2,1\nTue,4,5\n"
    "\nCountry,visits\nPeru,7\nChad,9\n"
)
WEEKLY = "x,v\n" + "".join(f"{i % 2},{'closed' if i % 7 == 0 else 50}\n" for i in range(2000))


def as_dict(found):
    return {str(name): mean for name, mean in found["mean"].items()}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("# low high\n1.0e+00 5.0e+00\n3.0e+00 7.0e+00\n", {"low": 2, "high": 6}),
        (
            "# Measured on day 3, by hand.\n1.5 5\n# recalibrated\n2.5 7\n",
            {"column 1": 2, "column 2": 6},
        ),
        ("# low,high\n1,5\n3,7\n", {"low": 2, "high": 6}),
        ("# of pets,age\n1,5\n3,7\n", {"# of pets": 2, "age": 6}),
        ("a b\n1,5 5,5\n2,5 6,5\n", {"a": 2, "b": 6}),
        ("a, b\n1, 5\n3, 7\n", {"a": 2, "b": 6}),
        (
            "city     high low\nNew York   20  10\nOslo       10   4\nRome       30  16\n",
            {"high": 20, "low": 10},
        ),
        ("# Site: 4\n# 1. flow: l/s, hourly\n# time;flow\n09:00;1.5\n10:00;2.5\n", {"flow": 2}),
        (
            " Hill\n 37.7 2317\n1 5 2 4 7\n3 7 4 6 9\n",
            {f"column {j}": mean for j, mean in enumerate([2, 6, 3, 5, 8], 1)},
        ),
        (
            "Source,Lat,Lon,Height\nSat,40,-105,2168\nGHI,Temp,,\n1,5,,\n3,7,,\n",
            {"GHI": 2, "Temp": 6},
        ),
        ("fips,people\n31001,300\n31003,500\n", {"people": 400}),
        ("a\tb\tc\n1\t5\t2\n3\t7\t4\n", {"a": 2, "b": 6, "c": 3}),
        ("time,gain\n,1/W\n10:00,2\n11:00,4\n", {"gain": 3}),
        ("geo\t2020\nAT\t1.5\nBE\t2.5\n", {"2020": 2}),
        ("Area,Sales,\n,2022,2023\nE,10,41\nW,20,19\n", {"Sales 2022": 15, "Sales 2023": 30}),
        ("Area,Sales,\n,M,F\nE,10,20\nW,20,40\n", {"Sales M": 15, "Sales F": 30}),
        ("Land,A,B\n,(1),(2)\nX,300,10\nY,310,20\n", {"A": 305, "B": 15}),
        ("Land,A,B\n,1000,Mill. EUR\nX,300,10\nY,310,20\n", {"A": 305, "B": 15}),
        ("n,v\na,$120.00\nb,$(30.00)\nc,$ -\nd,$30.00+\n", {"v": 30}),
        ("name,v\na,10\nb,20\nc,60\nMean,30\nSD,26.46\nN,3\n", {"v": 30}),
        ("Rate,1000\nGain,5\ntime,volt\n0.1,5.5\n0.2,6.5\n0.6,9\n", {"time": 0.3, "volt": 7}),
        ("t,v\nShop,-10\nPay,50\nCafe,-4\nTotal debits,-14\nTotal credits,50\n", {"v": 12}),
        ("t,v\nShop,-10\nPay,50\nCafe,-4\nClosing balance,1036\n", {"v": 12}),
        ("i,n,v\na,2,10\nb,4,20\nSubtotal,,30\nVAT,,6\nTotal,,36\n", {"n": 3, "v": 15}),
        ("area,a,b\nAll persons,90,12\nN,10,2\nS,20,3\nE,60,7\n", {"a": 30, "b": 4}),
        ("t,v\n0.5,10\n#0.7,99\n1.5,20\n", {"t": 1, "v": 15}),
        ("ref,v\n#1,10\n#2,20\n", {"v": 15}),
        ("__index_level_0__,v\n7,1\n3,5\n", {"v": 3}),
        ("dose,yes,inf\n1,5,2\n3,7,4\n", {"dose": 2, "yes": 6, "inf": 3}),
        ("Ann,2000\nBob,3500\nCy,2600\n", {"column 2": 2700}),
        (SURVEY, {"Seconds": 64, "Q1": 4}),
        (
            "Title,Residents\nUnit,\nReleased,May 2022\n2000 Q1,80\n2000 Q2,82\n",
            {"Residents": 81},
        ),
        ('day;n\n1.1.20;4\n2.1.20;6\n______\n"Old\n\nborders."\n© Office, 2021\n', {"n": 5}),
        (
            "day,a,b,c,d\nMo,1,2,3,4\nTu,3,4,5,6\n\nRows exported,2\n",
            {"a": 2, "b": 3, "c": 4, "d": 5},
        ),
        ('a,note\n1,"1\n2\n3\nfour"\n3,"5\n6\n7\neight"\n', {"a": 2}),
        (f"a,note\n1,{'x' * 200_000}\n3,y\n", {"a": 2}),
        ("state,v\nCA,10\nCA,12\nNY,11\nNY,14\nSD,15\nSD,16\n", {"v": 13}),
        ("v,site\n12.0 p,a\n14.0 e,b\n16.0,c\n", {"v": 14}),
        (
            "Customer #,InvoiceNo,Reynolds number\n7,536365,2300\n7,536365,2300\n9,536370,4400\n",
            {"Reynolds number": 3000},
        ),
        (
            "wind_dir,Heading (deg),direction,speed\n350,10,1,4\n10,200,2,6\n",
            {"direction": 1.5, "speed": 5},
        ),
        ("time,W,speed\n,degT,m/s\n10:00,350,4\n11:00,10,6\n", {"speed": 5}),
        ("s\tv\na\t1.234\nb\t2.346\n", {"v": 1.79}),
        ("s,w\na,2 kg\nb,0\nc,3 KG\nd,3\n", {"w": 2}),
    ],
    ids=lambda value: repr(value)[:40] if isinstance(value, str) else "",
)
def test_every_record_counts_and_nothing_else(content, expected, written, means):
    found = means(written(content))
    assert as_dict(found) == pytest.approx(expected)
    assert not found.missing.any()


def test_aligned_columns_keep_their_blanks_in_place(written, means):
    found = means(written(STATION, "station.txt"), "--columns", "high,rain,sun")
    assert as_dict(found) == pytest.approx({"high": 17, "rain": 75, "sun": 120})
    assert found.missing.tolist() == [0, 1, 1]


def test_a_blank_cell_between_tabs_shifts_no_other(written, means):
    assert as_dict(means(written("a\tb\tc\n\t5\t2\n3\t\t4\n5\t7\t6\n"))) == {"a": 4, "b": 6, "c": 4}


def test_a_word_at_a_regular_step_leaves_a_column_numeric(written, means):
    assert as_dict(means(written(WEEKLY))) == {"x": 0.5, "v": 50}


@pytest.mark.parametrize(
    "content",
    [
        "name,a,b\nlost,absent,sick\nr,1,2\ns,3,4.5\n",
        "name,a,b\nr,1,2\ns,3,4.5\nlost,absent,sick\n",
        "name,a\nr,1\ns,3\nlost on the way,\n",
        "name,a,b\nr,10,2\ns,14,4\nt,9,3\nTotal lost,11,\n",
    ],
)
def test_a_doubtful_row_is_a_record(content, written, command, tmp_path):
    command(written(content), "--kept", tmp_path / "kept.csv")
    assert "lost" in (tmp_path / "kept.csv").read_text()


@pytest.mark.parametrize(
    "quotes", [{50: '"open', 150: 'close"'}, {50: '"open'}, {3: '"a', 4: '"b'}]
)
def test_stray_quotes_swallow_no_rows(quotes, written, means, command):
    lines = ["a|note", *(f"{i}.5|{quotes.get(i, 'x')}" for i in range(200))]
    text = "\n".join(f"{line}|z" for line in lines)
    assert as_dict(means(written(text.replace("|", "\t")))) == {"a": 100}
    assert f"quote on line {min(quotes) + 2}" in command(written(text.replace("|", ","))).stderr


def test_stacked_tables_are_picked_by_their_header_line(written, means, command):
    path = written(STACKED)
    assert "second table" in (message := command(path).stderr)
    assert "--header" in message
    assert "lines 8, 12" in message
    picked = [as_dict(means(path, "--header", line)) for line in (2, 8, 12)]
    assert picked == [{"users": 13}, {"new": 3, "lost": 3}, {"visits": 8}]


def test_a_chosen_table_ends_where_one_with_the_same_names_or_with_years_begins(written, means):
    for second in ("Women\nname,h", "region,2022"):
        path = written(f"name,h\na,180\nb,170\n\n{second}\nc,160\nd,150\n")
        assert as_dict(means(path, "--header", 1)) == {"h": 175}


def test_a_remark_beside_a_gap_costs_its_row_nothing(written, means):
    path = written(
        "  high   low  rain\n   8.0   3.0  85.0\n   7.0   2.0  26.0\n  15.0   ---  39.0  Revised\n"
    )
    assert as_dict(means(path)) == {"high": 10, "low": 2.5, "rain": 50}


def test_a_header_may_lie_far_down(written, means):
    path = written("prose\n" * 500 + "a,b\n1,5\n3,7\n")
    assert as_dict(means(path, "--header", 501)) == {"a": 2, "b": 6}


@pytest.mark.parametrize(("mark", "typed"), [(":", ":"), ("\t", "tab"), ("   ", "space")])
def test_the_delimiter_can_be_named(mark, typed, written, means):
    path = written("a,x:b\n1:5\n3:7\n".replace(":", mark))
    assert as_dict(means(path, "--delimiter", typed)) == {"a,x": 2, "b": 6}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("s\tv\na\t1.234\nb\t2.345\nc\t987\n", "--decimal"),
        ("s,p\na,12 mW\nb,3 MW\nc,20 mW\n", "mixes units"),
        ("s,p\na,12 Mb\nb,3 MB\n", "mixes units"),
        ("s,w\na,2\nb,3\nc,2500 g\n", "mixes units"),
        ("a b c\n1 22 3\n444 5\n6 7 888\n9 1 2\n", "Line 3"),
        ("<html><table><tr><td>1</td></tr></table>", "web page"),
    ],
)
def test_a_guess_is_refused(content, cause, written, command):
    result = command(written(content, "table.xls"))
    assert result.exit_code == 1
    assert cause in result.stderr


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
@pytest.mark.parametrize(
    "content",
    [
        "name,v\na,-$5.00\nb,$2.00\nc,-$3.00\nd,+$4.00\n",
        "name,v\na,-5 kg\nb,2 kg\nc,-3 kg\nd,4 kg\n",
        "name\tv\tw\na\t1,234\t0,5\nb\t2,345\t1,5\n",
    ],
)
def test_a_written_file_gives_the_same_numbers(content, suffix, written, means, tmp_path):
    before = means(written(content), "--kept", tmp_path / f"kept.{suffix}")
    assert as_dict(means(tmp_path / f"kept.{suffix}")) == as_dict(before)


def test_floats_written_between_tabs_read_back(means, tmp_path):
    pd.DataFrame({"v": [100.125, 101.375, 102.0]}).to_parquet(tmp_path / "x.parquet")
    before = means(tmp_path / "x.parquet", "--kept", tmp_path / "kept.tsv")
    assert as_dict(means(tmp_path / "kept.tsv")) == as_dict(before)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("key", ["Zürich", "é", "São Paulo – €", "µ°"])
def test_accents_survive_each_encoding(key, encoding, written, means):
    rows = "".join(f"{key if i == 7 else 'b'},{i % 5}.5\n" for i in range(3000))
    keys = means(written(f"town,v\n{rows}".encode(encoding)), "--by", "town").index.levels[0]
    assert np.isin(keys, [key, key.replace("µ", "μ"), "b"]).all()


CELLS = [
    "1",
    "2.5",
    "-3",
    "1,5",
    "a",
    "Total",
    "SD",
    '"',
    '"x y"',
    "# ",
    "",
    "5 kg",
    "___",
    "Note: x",
]


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=7),
    st.sampled_from([",", ";", "\t", " "]),
    st.sampled_from([None, None, 0, 2]),
)
def test_any_text_is_read_or_refused(tmp_path_factory, rows, delimiter, header):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("\n".join(map(delimiter.join, rows)))
    with suppress(InputError):
        table = read_table(path, Request(header=header))
        assert table.data.rows.shape[0] + len(table.summaries) == len(table.lines) <= len(rows)
