"""Files on which a reading or writing library would lose rows or change values in silence."""

import bz2
import datetime as dt
import json
import lzma
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from cli.samples import HEADER, customers, put, put_xlsx, read_csv

ENCODE = "--target y --keys k --cv expanding --out out"


def put_parquet(name, cells):
    labels = [number + 0.5 for number in range(len(cells))]
    pq.write_table(pa.table({"k": ["a"] * len(cells), "x": cells, "y": labels}), name)


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_durations_and_times_in_a_sheet(meanfold, epoch):
    spans = [dt.timedelta(hours=36), dt.timedelta(hours=3), dt.timedelta(days=70, seconds=1)]
    clocks = [dt.time(3), dt.time(0), dt.time(23, 59)]
    mixed = [dt.timedelta(hours=-3), dt.time(3), dt.datetime(2024, 1, 2, 5)]
    book = openpyxl.Workbook()
    book.epoch = epoch
    rows = zip(spans, clocks, mixed, "aab", [1.5, 2.5, 3.5], strict=True)
    for row in (["Shifts"], ["span", "clock", "mixed", "k", "y"], *rows):
        book.active.append([None, *row])
    book.save("in.xlsx")
    meanfold(f"encode in.xlsx {ENCODE}")
    written = list(openpyxl.load_workbook("out/train.xlsx").active.iter_cols(values_only=True))
    assert [list(column[1:]) for column in written[:3]] == [spans, clocks, mixed]
    meanfold(f"encode in.xlsx {ENCODE} --format csv --force")
    text = read_csv("out/train.csv")
    assert text["span"] == ["36:00:00", "03:00:00", "1680:00:01"]
    assert text["clock"] == ["03:00:00", "00:00:00", "23:59:00"]
    assert text["mixed"] == ["-03:00:00", "03:00:00", "2024-01-02 05:00:00"]


def test_the_first_day_of_1900_stays_a_date(meanfold):
    moments = [dt.datetime(1900, 1, 1), dt.datetime(1900, 1, 1, 6), dt.datetime(1900, 3, 1, 6)]
    put_xlsx("in.xlsx", Data=[["x", "k", "y"], *([m, "a", m.hour + 0.5] for m in moments)])
    meanfold(f"encode in.xlsx {ENCODE}")
    assert [c.value for c in openpyxl.load_workbook("out/train.xlsx").active["A"]][1:] == moments


def test_a_mistyped_target_is_sought_on_every_sheet(refused):
    put_xlsx("in.xlsx", Notes=[["Exported by the shop"]], Data=[HEADER, *customers(9)])
    said = refused("encode in.xlsx --target chrun --out out")
    assert "Did you mean 'churn'?" in said
    assert "header" not in said


def test_linked_partitions(meanfold, refused):
    for folder in ("in/p=1", "elsewhere"):
        Path(folder).mkdir(parents=True)
        put_parquet(f"{folder}/part.parquet", [1, 2])
    Path("in/p=2").symlink_to("../elsewhere")
    meanfold(f"encode in {ENCODE}")
    assert pq.read_table("out/train.parquet")["p"].to_pylist() == [1, 1, 2, 2]
    for destination, said in (("p=1", "a second time"), ("gone", "a link to nothing")):
        Path("in/latest").symlink_to(destination)
        assert said in refused(f"encode in {ENCODE} --force")
        Path("in/latest").unlink()


@pytest.mark.parametrize(("ending", "pack"), [("xz", lzma.compress), ("bz2", bz2.compress)])
def test_every_stream_of_a_file_is_read(meanfold, refused, ending, pack):
    first, second = pack(b"k,y\na,0\nb,1\n"), pack(b"a,1\n" * 3)
    Path(f"in.csv.{ending}").write_bytes(first + bytes(8) + second + bytes(4))
    assert "Encoded 5 rows" in meanfold(f"encode in.csv.{ending} {ENCODE}").out
    Path(f"in.csv.{ending}").write_bytes(first + b"\r\n" + second + b"\n")
    assert "Encoded 5 rows" in meanfold(f"encode in.csv.{ending} {ENCODE} --force").out
    Path(f"in.csv.{ending}").write_bytes(first + b"?" + second[1:])
    assert "is not a whole" in refused(f"encode in.csv.{ending} {ENCODE} --force")


def test_a_gzip_result_names_its_content(meanfold):
    put_parquet("in.parquet", [1, 2])
    meanfold(f"encode in.parquet {ENCODE} --format csv.gz")
    assert Path("out/train.csv.gz").read_bytes()[10:20] == b"train.csv\0"


@pytest.mark.parametrize("ending", ["parquet", "feather"])
def test_periods_are_refused(refused, ending):
    rows = pd.DataFrame({"k": "a", "x": pd.period_range("2024-01", periods=2, freq="M"), "y": 1})
    getattr(rows, f"to_{ending}")(f"in.{ending}")
    assert "'x' holds pandas periods" in refused(f"encode in.{ending} {ENCODE}")


def test_decimals_of_256_bits(meanfold, refused):
    numbers, wide = [Decimal("123456789012345678.91"), None], pa.decimal256(20, 2)
    put_parquet("in.parquet", pa.array(numbers, wide))
    meanfold(f"encode in.parquet {ENCODE} --format csv")
    assert read_csv("out/train.csv")["x"] == ["123456789012345678.91", ""]
    put_parquet("in.parquet", pa.array([numbers], pa.list_(wide)))
    assert "'x' holds 256-bit decimals" in refused(f"encode in.parquet {ENCODE} --force")


def test_json_results_hold_only_json(meanfold):
    def written():
        lines = Path("out/train.jsonl").read_text().splitlines()
        return [json.loads(line, parse_constant=pytest.fail)["x"] for line in lines]

    put_parquet("in.parquet", [float("nan"), float("-inf"), 1.5])
    meanfold(f"encode in.parquet {ENCODE} --format jsonl")
    assert written() == [None, "-Infinity", 1.5]
    put("in.jsonl", r'{"k": "a", "y": 1.5, "x": [NaN, "a\":NaN", Infinity, nan, null]}' "\n" * 2)
    meanfold(f"encode in.jsonl {ENCODE} --target-type continuous --force")
    assert written() == [[None, 'a":NaN', "Infinity", None, None]] * 2


def test_half_an_emoji_in_json(refused):
    put("in.jsonl", '{"k": "a", "y": 1}\n{"k": "cut \\ud83d", "y": 0}\n')
    assert r"line 2: '\ud83d' is half of a character" in refused(f"encode in.jsonl {ENCODE}")


def test_json_lines_that_end_in_a_carriage_return(meanfold):
    put("in.jsonl", '{"k": "a", "y": 1}\r{"k": "b", "y": 0}\r')
    assert "Encoded 2 rows" in meanfold(f"encode in.jsonl {ENCODE}").out


def test_lists_of_lists_pass_through(meanfold, refused):
    put_parquet("in.parquet", [[[1], [2]], [[3]]])
    meanfold("encode in.parquet --target y --cv expanding --out out")
    assert pq.read_table("out/train.parquet")["x"].to_pylist() == [[[1], [2]], [[3]]]
    assert "nested lists" in refused("encode in.parquet --target y --keys x --out other")


@pytest.mark.parametrize(
    ("times", "said"),
    [
        (pa.array([0, 2**62], pa.timestamp("ms")), "'x' holds a time that is over 290,000 years"),
        (pa.array([[0], [2**62]], pa.list_(pa.timestamp("ms"))), "over 290,000 years"),
        (pa.array([0, 3 * 10**14], pa.timestamp("ms")), "'x' has a date outside the years"),
        (pa.array([0, 1], pa.timestamp("ms", "Mars/Base")), "'x' has the time zone 'Mars/Base'"),
        (pa.array([0, 1], pa.timestamp("ns", "Mars/Base")), "'x' has the time zone 'Mars/Base'"),
    ],
)
def test_times_that_cannot_be_written(refused, times, said):
    put_parquet("in.parquet", times)
    assert said in refused(f"encode in.parquet {ENCODE} --format xlsx")
