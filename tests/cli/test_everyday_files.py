"""A file as people save it gives the numbers that Python gives for the clean rows."""

import csv
import gzip
import unicodedata
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import meanfold as mf
from cli.samples import (
    HEADER,
    as_csv,
    as_table,
    by_library,
    customers,
    put,
    put_jsonl,
    put_xlsx,
)

ROWS = customers()
CLEAN = as_csv(ROWS)
LINES = CLEAN.splitlines(keepends=True)


def respelled(column, spell):
    at = HEADER.index(column)
    return [[*row[:at], spell(row[at]), *row[at + 1 :]] for row in ROWS]


def european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def written():
    table = pq.read_table("out/train.parquet")
    return table.rename_columns([name.lower() for name in table.column_names]).to_pydict()


def assert_clean_result(meanfold, name, *options):
    result = meanfold("encode --target amount --out out --format parquet", name, *options)
    found, expected = written(), by_library(ROWS, ["city", "zip", "churn"], "amount")
    assert sorted(found) == sorted(HEADER)
    for column in ("city", "zip", "churn", "price", "user"):
        assert found[column] == pytest.approx(expected[column], abs=1e-9)
    return result


TEXTS = {
    "clean": CLEAN,
    "semicolons": as_csv(ROWS, delimiter=";"),
    "tabs": as_csv(ROWS, delimiter="\t"),
    "bars": as_csv(ROWS, delimiter="|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "mark and quotes": "\ufeff" + as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "crlf": as_csv(ROWS, lineterminator="\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 7),
    "no last line end": CLEAN.rstrip(),
    "title": "Churn, by amount\n\n" + CLEAN,
    "padded title": "Customers,,,,,,\n,,,,,,\n" + CLEAN,
    "title that names the target": "Target,amount\n" + CLEAN,
    "separator line": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "blank lines": "".join([*LINES[:3], "\n", *LINES[3:], "\n\n"]),
    "line of spaces": "".join([*LINES[:3], "   \n", *LINES[3:]]),
    "empty rows": "".join([*LINES[:3], ",,,,,,\n", *LINES[3:], ",,,,,,\n"]),
    "header case and spaces": as_csv(ROWS, [f" {name.upper()}\xa0" for name in HEADER]),
    "last separator": CLEAN.replace("\n", ",\n"),
    "last separator in the header only": CLEAN.replace("\n", ",\n", 1),
    "space after separators": as_csv(ROWS, delimiter=";").replace(";", "; "),
    "spaces around one key": CLEAN.replace("New York", " New\xa0York ", 3),
    "split accents": CLEAN.replace("Köln", unicodedata.normalize("NFD", "Köln"), 3),
    "decimal commas": as_csv(respelled("amount", european), delimiter=";"),
    "thousands": as_csv(respelled("amount", "{:,.2f}".format)),
    "exponents": as_csv(respelled("amount", "{:.8E}".format)),
}


@pytest.mark.parametrize("variant", TEXTS)
def test_text_variants(meanfold, variant):
    put("in.csv", TEXTS[variant])
    assert_clean_result(meanfold, "in.csv")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_until_named(meanfold, refused, encoding):
    put("in.csv", CLEAN, encoding)
    line = 1 if encoding == "utf-16" else next(n for n, t in enumerate(LINES, 1) if "ö" in t)
    message = refused("encode in.csv --target amount --out out")
    assert f"line {line}:" in message
    assert "--encoding" in message
    assert_clean_result(meanfold, "in.csv", "--encoding", encoding)


@pytest.mark.parametrize("name", ["IN.CSV.GZ", "in.tsv.gz", "in.jsonl.gz"])
def test_gzip(meanfold, name):
    put_jsonl("plain", ROWS) if "json" in name else put("plain", TEXTS["tabs"])
    Path(name).write_bytes(gzip.compress(Path("plain").read_bytes()))
    assert_clean_result(meanfold, name)


def test_json_lines(meanfold):
    put_jsonl("in.jsonl", ROWS)
    assert_clean_result(meanfold, "in.jsonl")


def test_workbook_with_notes_a_title_and_empty_rows(meanfold):
    rows = [
        [None, None, None, *row] for row in (["Customers"], [], HEADER, *ROWS[:5], [], *ROWS[5:])
    ]
    put_xlsx("in.xlsx", Notes=[["Exported by the shop"]], Data=[[], *rows])
    notes = assert_clean_result(meanfold, "in.xlsx").err
    assert "sheet 'Data'" in notes
    assert "header is at row 4" in notes
    assert "1 empty row, from row 10" in notes


def test_parquet_folder_keeps_the_order_of_its_parts(meanfold):
    Path("year=1/in").mkdir(parents=True)
    for part in range(12):
        pq.write_table(as_table(ROWS[part * 5 : part * 5 + 5]), f"year=1/in/part-{part}.parquet")
    Path("year=1/in/_SUCCESS").touch()
    assert_clean_result(meanfold, "year=1/in")


def test_partitions_are_columns_and_keep_their_zeros(meanfold):
    pq.write_to_dataset(as_table(ROWS), "year=1/in", ["zip"])
    meanfold("encode year=1/in --target churn --out out")
    assert sorted(written()) == sorted(HEADER)
    assert mf.load("out/encoder.meanfold").table("zip")["zip"].to_pylist() == [
        "00123",
        "123",
        "94107",
    ]


def test_a_path_is_not_a_pattern(meanfold):
    put("it's [1].csv", CLEAN)
    put("it's 1.csv", as_csv(customers(seed=1)))
    assert_clean_result(meanfold, "it's [1].csv")


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d",
        "%Y%m%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %d, %Y",
    ],
)
def test_date_spellings(meanfold, spelling):
    put("in.csv", as_csv(respelled("day", lambda day: day.strftime(spelling))))
    meanfold("encode in.csv --target churn --time day --window 9d --out out --format parquet")
    expected = by_library(ROWS, ["city", "zip"], cv=mf.Past("day", window="9d"))
    assert written()["city"] == pytest.approx(expected["city"])


def test_offsets_and_afternoons_are_real_moments(meanfold):
    for first, second in [("09:00+02:00", "08:00Z"), ("10:00:00 AM", "01:00:00 PM")]:
        put("in.csv", f"t,k,y\n2024-05-01 {second},a,4.5\n2024-05-01 {first},a,1.5\n")
        options = "--time t --smooth 0 --unseen nan"
        meanfold(f"encode in.csv --target y {options} --out out --format parquet --force")
        assert written()["k"] == [1.5, None]


def test_a_row_of_totals(meanfold, refused):
    put("in.csv", CLEAN + "Total,,,,1.5,99999.5,\n")
    assert "line 62: the last row starts with 'Total'" in refused(
        "encode in.csv --target amount --out out"
    )
    assert "left out" in assert_clean_result(meanfold, "in.csv", "--totals", "drop").err
    assert "61 rows" in meanfold("encode in.csv --target amount --out all --totals keep").out
