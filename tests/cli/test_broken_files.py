"""A broken or ambiguous file gets a message with the cause, the line and the remedy."""

import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import meanfold as mf
from cli.samples import HEADER, as_csv, customers, floats, put, put_xlsx, read_csv

CASES = {
    "short row": ("k,x,y\na,1,0\nb,1\n", "", ["line 3", "2 fields", "has 3"]),
    "long row": ("k,y\na,0\n\nb,1,5\n", "", ["line 4", "3 fields", "quotes"]),
    "after a cell of two lines": ('k,y\n"a\nb",0\nc\n', "", ["line 4", "1 field"]),
    "open quote": ('y,k\n0,a\n1,"b\n0,c\n', "", ["line 3", "--no-quotes"]),
    "text after a quote": ('k,y\na,0\n"b" c,1\n', "", ["line 3", "--no-quotes"]),
    "two spellings": ("k,y\na,yes\na,no\nb,yes\nb,Yes\n", "", ["line 5", "'Yes'", "--ignore-case"]),
    "stray word": ("k,y\na,1.5\na,2\nb,ten\n", "", ["line 4", "'ten'", "not a number"]),
    "below a title": ("Sales\n\nk,x,y\na,1,1\n,,\na,1,2\nb,1,ten\n", "", ["line 7", "'ten'"]),
    "no label": ("k,y\na,1\na,\nb,NA\n", "", ["line 3", "2 such rows", "needs a label"]),
    "infinite label": ("k,y\na,1.5\na,inf\n", "", ["line 3", "finite"]),
    "missing word as a class": ("k,y\na,yes\na,no\nb,N/A\n", "", ["line 4", "--target-type"]),
    "prices": ("k,y\n" + "".join(f"a,${n}.50\n" for n in range(30)), "", ["line 2", "'$0.50'"]),
    "losses": ("k,y\n" + "".join(f"a,${n}\nb,(${n}.5)\n" for n in range(30)), "", ["'$0'"]),
    "lakhs": ("k,y\n" + "".join(f'a,"{n},25,000"\n' for n in range(1, 30)), "", ["'1,25,000'"]),
    "prices and words": (
        "k,y\n" + "".join(f"a,${n}\n" for n in range(30)) + "b,ask\n" * 9,
        "",
        ["'$0'"],
    ),
    "century": ("t,k,y\n16-Mar-78,a,0\n16-Mar-56,a,1\n", "--time t", ["line 3", "four digits"]),
    "thousands or decimals": ("k;y\na;1.234\nb;2.500\n", "", ["line 2", "--decimal"]),
    "quoted comma": ('k,y\na,"1,234"\nb,7\n', "", ["line 2", "--decimal"]),
    "both marks": ("k;y\na;1,5\nb;2,5\nb;3.5\n", "", ["line 4", "decimal comma"]),
    "day or month": ("t,k,y\n1/1/2024,a,0\n1/2/2024,a,1\n", "--time t", ["line 3", "%m/%d/%Y"]),
    "day or year": ("t,k,y\n24-01-31,a,0\n", "--time t", ["line 2", "--date-format"]),
    "no such day": ("t,k,y\n2024-02-01,a,0\n2024-02-30,a,1\n", "--time t", ["line 3", "02-30"]),
    "both orders": ("t,k,y\n13/1/2024,a,0\n14/1/2024,a,0\n1/13/2024,a,1\n", "--time t", ["line 4"]),
    "some zones": (
        "t,k,y\n2024-01-01 10:00Z,a,0\n2024-01-02 10:00,a,1\n",
        "--time t",
        ["line 3", "time zone"],
    ),
    "no time": ("t,k,y\n1,a,0\n,a,1\n", "--time t", ["line 3", "needs its time"]),
    "serial dates": ("t,k,y\n45300,a,0\n", "--time t --window 7d", ["must be a number"]),
    "1m for a month": ("t,k,y\n2024-01-31,a,0\n", "--time t --window 1m", ["is minutes"]),
    "bad format": ("t,k,y\n1/2/2024,a,0\n", "--time t --date-format %Q", ["--date-format '%Q'"]),
    "weight": ("k,w,y\na,1,0\nb,-1,1\n", "--weight w", ["line 3", "0 or more"]),
    "bins": ("x,y\n1,0\nabout 2,1\n", "--bins x", ["line 3", "'about 2'"]),
    "items": ("k,y\na;b,0\n", "--items k", ["line 2", "--items 'k:;'"]),
    "same name": ("k,K ,y\na,a,0\n", "", ["two columns", "column 2"]),
    "mistyped target": ("k,yy\na,0\n", "", ["Did you mean 'yy'", "--target"]),
    "joined files": ("k,y\na,yes\nb,no\n\ufeffk,y\na,no\n", "", ["line 4", "header is repeated"]),
    "bins twice": ("x,y\n1,0\n2,1\n", "--bins x:2 --bins x:3", ["'x' twice"]),
    "woe of amounts": ("k,y\na,0.5\nb,1.5\n", "--stats woe", ["give --target-type"]),
    "median in time": ("t,k,y\n1,a,0.5\n", "--time t --stats median", ["with --time:", "--fold"]),
    "no header": ("a,0\nb,1\n", "", ["no column 'y'", "--skip"]),
    "no rows": ("k,y\n", "", ["no rows"]),
    "one row": ("k,y\na,1\n", "", ["only 1 row,"]),
    "nothing": ("", "", ["is empty"]),
    "measurements only": ("x,y\n1.5,0\n2.5,1\n", "", ["'x'", "--bins"]),
    "name of an output": ("k,K_mean,y\na,1,0\nb,1,1\n", "--keep", ["'K_mean'", "Rename"]),
}


@pytest.mark.parametrize("case", CASES)
def test_csv(refused, case):
    text, options, parts = CASES[case]
    put("in.csv", text)
    message = refused(f"encode in.csv --target y --out out {options}")
    assert [part for part in parts if part not in message] == [], message


@pytest.mark.parametrize(
    ("text", "options", "mean"),
    [
        ("k,y\na,yes\na,no\nb,yes\nb,Yes\n", "--ignore-case", 0.75),
        ("k;y\na;1.234\nb;2.500\n", "--decimal comma --target-type continuous", 1867),
        ("k;y\na;1.234\nb;2.500\n", "--decimal point", 1.867),
        ("k;x;y\na;0,5;1.234\nb;2,25;2.500\n", "--target-type continuous", 1867),
        ("k,y\na,1.234\nb,2.500\n", "", 1.867),
        ('k\ty\n"a" b\t1\n"c\t0\n', "--no-quotes --sep tab", 0.5),
        ("y,note\nk,y\na,1\nb,0\n", "--skip 1", 0.5),
        ("k,y\na,none\na,none\na,none\nb,some\n", "", 0.25),
    ],
)
def test_what_settles_it(meanfold, text, options, mean):
    put("in.csv", text)
    meanfold(f"encode in.csv --target y --out out {options}")
    assert mf.load("out/encoder.meanfold").target_mean_ == pytest.approx(mean)


@pytest.mark.parametrize(("format_", "seen"), [("%d/%m/%Y", [0, 2.5]), ("%m/%d/%Y", [7.5, 0])])
def test_date_format_settles_the_order(meanfold, format_, seen):
    put("in.csv", "t,k,y\n02/01/2024,a,2.5\n01/02/2024,a,7.5\n")
    options = f"--time t --smooth 0 --unseen 0 --date-format {format_}"
    meanfold(f"encode in.csv --target y {options} --out out")
    assert floats(read_csv("out/train.csv")["k"]) == pytest.approx(seen)


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ('{"k": "a", "y": 1}\n\n{"k": "b", "y": 0\n', "line 3: not valid JSON"),
        ('{"k": "a", "y": 1}\n[2]\n', "line 2: not an object"),
        ('[{"k": "a", "y": 1},\n 2]', "record 2: not an object"),
        ('[{"k": "a", "y": 1},\n {"k": b}]', "line 2: not valid JSON"),
        ('[{"k": "a", "y": 1},\n {"k": "b"}]', "record 2: 'y' is empty"),
        ('{"k": "a", "y": 1}\n\n{"k": "b"}\n', "line 3: 'y' is empty"),
        (
            '{"k": "a", "y": 1}\n{"k": "a", "y": 2}\n{"k": "b", "y": "two"}\n',
            "line 3: 'y' is 'two'",
        ),
    ],
)
def test_json_lines(refused, text, part):
    put("in.jsonl", text)
    assert part in refused("encode in.jsonl --target y --out out")


def test_workbooks(meanfold, refused):
    rows = [["Title"], ["k", "y", "x"], ["a", 1.5, "u"], ["b", "#DIV/0!", "v"]]
    put_xlsx("in.xlsx", Data=[[None, *row] for row in rows])
    assert "row 4: 'y' is '#DIV/0!'" in refused("encode in.xlsx --target y --out out")
    put_xlsx("in.xlsx", Jan=[HEADER, *customers(30)], Feb=[HEADER, *customers(40)])
    assert "'Jan', 'Feb'. Choose with --sheet" in refused("encode in.xlsx --target churn --out out")
    assert "40 rows" in meanfold("encode in.xlsx --target churn --out out --sheet Feb").out


def test_parquet_names_the_row(refused):
    pq.write_table(pa.table({"k": ["a", "b"], "y": [1.5, float("nan")]}), "in.parquet")
    assert "row 2: 'y' is 'nan'" in refused("encode in.parquet --target y --out out")


def test_decimals_that_would_be_rounded(refused):
    wide = pa.array([10**40 + 1, 2], pa.decimal256(50, 2))
    pq.write_table(pa.table({"k": ["a", "b"], "x": wide, "y": [0, 1]}), "in.parquet")
    assert "'x' holds decimals of more than 38" in refused("encode in.parquet --target y --out out")


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("in.parquet", "cannot be read as Parquet"),
        ("in.xlsx", "cannot be read as an xlsx"),
        ("in.csv.gz", "not a whole gzip file"),
        ("in.dat", "must end in .csv"),
    ],
)
def test_a_file_that_is_not_what_its_name_says(refused, name, part):
    put(name, "k,y\na,1\n")
    assert part in refused(f"encode {name} --target y --out out")


@pytest.mark.parametrize("name", ["in.csv.gz", "in.jsonl.gz"])
@pytest.mark.parametrize("kept", [slice(-8), slice(3000)])
def test_a_cut_gzip_file_loses_no_rows_in_silence(refused, name, kept):
    rows = customers(1000)
    text = "".join(f'{{"k": "{row[4]}", "churn": 1}}\n' for row in rows)
    Path(name).write_bytes(gzip.compress((as_csv(rows) if "csv" in name else text).encode())[kept])
    assert "not a whole gzip file" in refused(f"encode {name} --target churn --out out")
