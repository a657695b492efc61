"""Times that pass through keep every digit, in each format."""

import csv
import datetime
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

TICKS = [1, -1_000_000_001, 90_061_123_456_780, 600 * 10**9, None]
CLOCKS = ["00:00:00.000000001", "23:59:58.999999999", "01:01:01.12345678", "00:10:00"]
DAYS = ["1970-01-01", "1969-12-31", "1970-01-02", "1970-01-01"]
MOMENTS = [f"{day} {clock}" for day, clock in zip(DAYS, CLOCKS, strict=True)]
SPELLED = {
    "span": ["00:00:00.000000001", "-00:00:01.000000001", "25:01:01.12345678", "00:10:00", None],
    "moment": [*MOMENTS, None],
    "zoned": [*(f"{moment}+00" for moment in MOMENTS), None],
    "clock": [*CLOCKS, None],
}
SPAN = pa.duration("ns")
TIMES = {
    "span": pa.array(TICKS, SPAN),
    "moment": pa.array(TICKS, pa.timestamp("ns")),
    "zoned": pa.array(TICKS, pa.timestamp("ns", "Europe/Paris")),
    "clock": pa.array([tick and tick % (86_400 * 10**9) for tick in TICKS], pa.time64("ns")),
}


def encoded(meanfold, columns, ending):
    rows = pa.table({"k": list("ababa"), "y": [0, 1, 1, 0, 1], **columns})
    feather.write_feather(rows, "in.feather")
    meanfold(f"encode in.feather --target y --keys k --format {ending} --out out")
    return Path(f"out/train.{ending}")


def test_in_csv(meanfold):
    rows = list(csv.DictReader(encoded(meanfold, TIMES, "csv").read_text().splitlines()))
    assert {name: [row[name] or None for row in rows] for name in TIMES} == SPELLED


def test_in_json(meanfold):
    rows = list(map(json.loads, encoded(meanfold, TIMES, "jsonl").read_text().splitlines()))
    assert {name: [row[name] for row in rows] for name in TIMES} == SPELLED


@pytest.mark.parametrize(
    ("ending", "read"), [("parquet", pq.read_table), ("feather", feather.read_table)]
)
def test_in_typed_files(meanfold, ending, read):
    assert read(encoded(meanfold, TIMES, ending)).select(list(TIMES)).equals(pa.table(TIMES))


def test_a_sheet_takes_them_as_text_where_it_would_round(meanfold):
    names, *rows = openpyxl.load_workbook(encoded(meanfold, TIMES, "xlsx")).active.values
    found = {name: [row[names.index(name)] for row in rows] for name in TIMES}
    assert found["span"] == SPELLED["span"]
    assert found["zoned"][:3] == SPELLED["zoned"][:3]
    assert found["moment"] == [*MOMENTS[:3], datetime.datetime(1970, 1, 1, 0, 10), None]
    assert found["clock"] == [*CLOCKS[:3], datetime.time(0, 10), None]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("type_", "holding"),
    [
        (pa.list_(SPAN), lambda value: [value, value]),
        (pa.large_list(pa.list_(SPAN)), lambda value: [[value], None]),
        (pa.list_(SPAN, 1), lambda value: [value]),
        (pa.struct({"a": SPAN, "b": pa.int8()}), lambda value: {"a": value, "b": 1}),
        (pa.map_(pa.string(), SPAN), lambda value: {"a": value}),
        (pa.map_(SPAN, pa.int8()), lambda value: {value: 1}),
        (
            pa.map_(pa.string(), pa.struct({"a": SPAN})),
            lambda value: {"b": {"a": value}, "c": None},
        ),
    ],
)
def test_inside_lists_and_records(meanfold, monkeypatch, ending, type_, holding):
    monkeypatch.setattr("meanfold.cli.jobs.assembly.BATCH_VALUES", 6)  # slices of two rows
    cells = pa.array([tick and holding(tick) for tick in TICKS], type_)
    lines = encoded(meanfold, {"nested": cells}, ending).read_text().splitlines()
    if ending == "csv":
        found = [json.loads(row["nested"] or "null") for row in csv.DictReader(lines)]
    else:
        found = [json.loads(line)["nested"] for line in lines]
    assert found == [text and holding(text) for text in SPELLED["span"]]
