"""A small file that would cost a great deal is refused, and its harmless kin are read."""

import gzip
import json
from pathlib import Path

import pyarrow as pa
import pytest
import xlsxwriter

from cli.samples import put

ROWS = "k,y\n" + "a,0\nb,1\na,1\n" * 4


def put_sheet_with(cell, text):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet("Data")
        for number, line in enumerate(ROWS.splitlines()):
            sheet.write_row(number, 0, line.split(","))
        sheet.write(cell, text, book.add_format({"bold": True}))


@pytest.mark.parametrize(("column", "row"), [("XFD", 1_048_576), ("ALM", 20_001)])
def test_a_stray_cell_far_from_the_table(refused, column, row):
    put_sheet_with(f"{column}{row}", " ")
    assert f"column {column} and row {row:,}" in refused("encode in.xlsx --target y --out out")


def test_a_stray_cell_on_another_sheet_does_no_harm(meanfold, refused):
    with xlsxwriter.Workbook("in.xlsx") as book:
        notes, data = book.add_worksheet("Notes"), book.add_worksheet("Data")
        notes.write("A1", "x")
        notes.write("XFD1048576", "x")
        for number, line in enumerate(ROWS.splitlines()):
            data.write_row(number, 0, line.split(","))
    said = meanfold("encode in.xlsx --target y --out out")
    assert "Encoded 12 rows" in said.out
    assert "did not look into 'Notes'" in said.err
    assert "'Notes' has only 2 filled cells" in refused("encode in.xlsx --target x --out other")


@pytest.mark.parametrize(("cell", "text"), [("XFD1048576", ""), ("Z2000", " ")])
def test_a_far_style_or_a_near_space_does_no_harm(meanfold, cell, text):
    put_sheet_with(cell, text)
    assert "Encoded 12 rows" in meanfold("encode in.xlsx --target y --out out").out


@pytest.mark.parametrize("rows_above", [0, 300])
def test_a_line_past_the_limit(refused, rows_above):
    put("in.csv", "k,y\n" + "a,1\n" * rows_above + "x" * 7_000_000)
    said = refused("encode in.csv --target y --out out")
    assert f"line {rows_above + 2}: the line has more than 2,000,000 characters" in said


@pytest.mark.parametrize("blank", ["\n", "\r\n", " \n"])
def test_millions_of_blank_cells(refused, blank):
    names = [f"x{n}" for n in range(98)]
    put("in.csv", f"k,y,{','.join(names)}\na,1{',0' * 98}\n{blank * 60_000}b,0{',0' * 98}\n")
    assert "nearly all blank" in refused("encode in.csv --target y --out out")


def test_records_that_share_hardly_any_field(refused):
    put("in.jsonl", "".join(json.dumps({"y": 1, f"tag{n}": 1}) + "\n" for n in range(7500)))
    assert "7,501 distinct fields" in refused("encode in.jsonl --target y --out out")


def test_a_file_that_unpacks_to_a_flood(meanfold, refused, monkeypatch):
    monkeypatch.setattr("meanfold.cli.files.formats._SMALL_CONTENT", 50)
    with pa.output_stream("in.csv.zst") as packed:
        packed.write(b"x" * 1_000_000)
    assert "over 500 times its size" in refused("encode in.csv.zst --target y --out out")
    Path("in.csv.gz").write_bytes(gzip.compress(ROWS.encode()))
    assert "Encoded 12 rows" in meanfold("encode in.csv.gz --target y --out out").out


def test_each_column_of_a_wide_file_keeps_its_values_and_its_type(meanfold):
    def cell(row, column):
        return [row + column, row + column + 0.5, row % 2 == 0, f"2024-01-{row + 1:02}"][column % 4]

    rows = [{f"x{column}": cell(row, column) for column in range(600)} for row in range(6)]
    lines = [json.dumps(row | {"k": "a", "y": row["x1"]}) for row in rows]
    put("in.jsonl", "\n".join(lines))
    meanfold("encode in.jsonl --target y --cv expanding --out text --format csv")
    meanfold("encode text/train.csv --target y --keys k --cv expanding --out out --format jsonl")
    written = [json.loads(line) for line in Path("out/train.jsonl").read_text().splitlines()]
    assert [list(row.items())[:600] for row in written] == [list(row.items()) for row in rows]
