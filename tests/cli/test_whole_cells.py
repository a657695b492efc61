"""No row or cell changes on its way through, whatever the blocks and parts that carry it."""

import datetime
import errno
import os
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import meanfold as mf
from cli.samples import as_csv, customers, floats, put, put_jsonl, put_xlsx, read_csv
from meanfold.cli.jobs import assembly
from meanfold.cli.workspace import Workspace

ENCODE = "--target y --keys k --out out"


@pytest.fixture
def shrink(monkeypatch):
    """Makes blocks of a few rows, and parts on disk of a few blocks."""
    start = Workspace.__init__

    def small(work, *arguments):
        start(work, *arguments)
        work.block_bytes, work.part_bytes = 200, 4000

    return lambda: monkeypatch.setattr(Workspace, "__init__", small)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_any_cell_survives_blocks_and_keeps_its_line(meanfold, refused, shrink, end):
    rng, pieces = np.random.default_rng(0), ['"', ",", end, " ", "é", "ab", "1"]
    cells = ["x" + "".join(rng.choice(pieces, rng.integers(12))) for _ in range(200)]
    text = as_csv([["a", c, n % 2] for n, c in enumerate(cells)], "kxy", lineterminator=end)
    put("in.csv", text)
    shrink()
    meanfold(f"encode in.csv {ENCODE}")
    assert read_csv("out/train.csv")["x"] == cells
    for row, cause in [("a,b,ten", "'ten'"), ("a,b", "2 fields"), ('a,"b,1', "quote")]:
        put("in.csv", f"{text}{row}{end}a,b,1{end}")
        said = refused(f"encode in.csv {ENCODE} --force")
        assert f"line {text.count(end) + 1}:" in said
        assert cause in said


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl"])
@pytest.mark.parametrize("options", ["", "--group user --engine duckdb", "--time day --keep"])
def test_parts_on_disk_give_the_same_files(meanfold, shrink, name, options):
    rows = customers(150)
    rows[-1][1] += " "
    put("in.csv", as_csv(rows))
    put_jsonl("in.jsonl", rows)
    line = f"encode {name} --test {name} --target churn --smooth 3 --format parquet {options} --out"
    meanfold(f"{line} whole")
    shrink()
    meanfold(f"{line} parts")
    for file in ("train.parquet", "test.parquet"):
        whole, parts = (pq.read_table(Path(out, file)).to_pydict() for out in ("whole", "parts"))
        for column, cells in whole.items():
            assert parts[column] == (pytest.approx(cells) if isinstance(cells[0], float) else cells)


def test_rows_with_and_without_a_last_separator_keep_their_order(meanfold):
    put("in.csv", 'k,x,y\na,1,0,\na, "2, b" ,1\n   \nb,3,0,,\nb,4,1\n')
    meanfold(f"encode in.csv {ENCODE}")
    assert read_csv("out/train.csv")["x"] == ["1", "2, b", "3", "4"]


@pytest.mark.parametrize(
    ("gap", "is_noted"), [("?", True), (" ", True), ("", False), ("NA", False)]
)
def test_a_gap_among_numbers(meanfold, gap, is_noted):
    put("in.csv", f"k,x,y\na,1.5,0\na,{gap},1\nb,2,1\n")
    for line in (f"encode in.csv {ENCODE}", "apply out in.csv --out scored.csv"):
        said = meanfold(line).err
        assert (f"line 3: 'x' is {gap!r} among numbers" in said) == is_noted
    assert read_csv("out/train.csv")["x"] == ["1.5", gap, "2"]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("engine", ["memory", "duckdb"])
def test_unique_ids_as_a_key_are_no_groups(meanfold, engine):
    put("in.csv", as_csv([[n, n % 2] for n in range(100)], "ky"))
    assert meanfold(f"encode in.csv {ENCODE} --engine {engine}").err == ""


def test_a_sheet_as_parquet(meanfold, refused):
    rows = [
        ["k", "y", "mixed", "commas", "digits"],
        ["a", 0, 1, "1,5", "12"],
        ["b", 1, "7", "2,25", "3"],
    ]
    put_xlsx("in.xlsx", Data=rows)
    meanfold(f"encode in.xlsx {ENCODE} --format parquet")
    found = pq.read_table("out/train.parquet").drop_columns(["k", "y"]).to_pydict()
    assert found == {"mixed": [1, 7], "commas": [1.5, 2.25], "digits": ["12", "3"]}
    put_xlsx("in.xlsx", Data=rows[:1])
    assert "no rows" in refused(f"encode in.xlsx {ENCODE} --force")
    assert "(0 rows)" in meanfold("apply out in.xlsx --out none.xlsx").out


def test_each_cell_of_a_sheet_keeps_its_type(meanfold):
    day = datetime.datetime(2024, 1, 2)
    columns = [[*range(11), "7"], [1e17, 2.5, "007", True, "true", day, datetime.time(3), None] * 2]
    rows = [["a", n % 2, *cells] for n, cells in enumerate(zip(*columns, strict=False))]
    put_xlsx("in.xlsx", Data=[["k", "y", "n", "any"], *rows])
    meanfold(f"encode in.xlsx {ENCODE}")
    _, *found = openpyxl.load_workbook("out/train.xlsx").active.values
    assert [repr(row[2:]) for row in found] == [repr(tuple(row[2:])) for row in rows]


def test_what_a_sheet_cannot_hold(meanfold, refused):
    ids = pa.array([10**19 + 1, 10**19 + 2], pa.decimal128(20, 0))
    table = pa.table({"k": ["a", "b"], "y": [0, 1], "id": ids, "x": [Decimal("1.25"), None]})
    pq.write_table(table, "in.parquet")
    assert (
        "'id' has numbers of over 15" in meanfold(f"encode in.parquet {ENCODE} --format xlsx").err
    )
    _, *found = openpyxl.load_workbook("out/train.xlsx").active.values
    assert [row[2:] for row in found] == [(str(10**19 + 1), 1.25), (str(10**19 + 2), None)]
    born = [datetime.date(1950, 1, 1), datetime.date(1850, 1, 1)]
    pq.write_table(table.append_column("born", pa.array(born)), "in.parquet")
    assert "Row 2 of 'born' is 1850-01-01" in refused("apply out in.parquet --out scored.xlsx")
    put_xlsx("in.xlsx", Data=[["k", "born"], *zip("ab", born, strict=True)])
    assert "row 3: 'born' is a date before 1900" in refused("apply out in.xlsx --out scored.csv")


def test_zones_and_durations_stay_in_parquet(meanfold):
    moments = pa.array([1, 2], pa.timestamp("ms", "Europe/Oslo"))
    table = pa.table(
        {"k": ["a", "b"], "y": [0, 1], "t": moments, "d": pa.array([1, 2], "duration[s]")}
    )
    pq.write_table(table, "in.parquet")
    meanfold(f"encode in.parquet {ENCODE}")
    assert pq.read_table("out/train.parquet").drop_columns("k").equals(table.drop_columns("k"))


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="they are bytes there")
def test_uuids_from_parquet_are_text(meanfold):
    one, other = uuid.UUID(int=1), uuid.UUID(int=2)
    rows = f"VALUES ('{one}'::UUID, 1.5::DOUBLE), ('{other}', 4.5)"
    duckdb.connect().execute(f"COPY (FROM ({rows}) t(k, y)) TO 'in.parquet'")
    put("new.csv", f"k\n{other}\n")
    meanfold("encode in.parquet --target y --smooth 0 --test new.csv --out out")
    assert floats(read_csv("out/test.csv")["k"]) == [4.5]


@pytest.mark.parametrize("locked", ["train.csv", "test.csv", "encoder.meanfold"])
def test_an_output_that_cannot_be_replaced_leaves_all_old_ones(
    meanfold, refused, monkeypatch, locked
):
    put("in.csv", as_csv(customers()))
    line, replace = "encode in.csv --test in.csv --target churn --out out --force", os.replace
    meanfold(line)

    def as_on_windows(old, new):
        if Path("out", locked).absolute() in (Path(old).absolute(), Path(new).absolute()):
            raise PermissionError(errno.EACCES, "Permission denied")
        replace(old, new)

    monkeypatch.setattr(os, "replace", as_on_windows)
    assert f"Cannot replace {Path('out', locked)}" in refused(f"{line} --smooth 99")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("ending", ["csv", "parquet", "feather", "jsonl.gz", "xlsx"])
def test_a_full_disk(meanfold, refused, monkeypatch, ending):
    put("in.csv", as_csv(customers()))
    line, write = (
        f"encode in.csv --target churn --out out --force --format {ending}",
        assembly.write_file,
    )
    meanfold(line)

    def onto_a_full_disk(tables, path, *rest):
        path.symlink_to("/dev/full")
        write(tables, path, *rest)

    monkeypatch.setattr(assembly, "write_file", onto_a_full_disk)
    assert refused(f"{line} --smooth 99").startswith("The disk is full")


def test_parts_that_hold_their_partition_and_differ_in_types(meanfold):
    for year, k in ((1, pa.array(["a", "b"]).dictionary_encode()), (2, pa.array(["a", "c"]))):
        Path(f"in/year={year}").mkdir(parents=True)
        table = pa.table({"k": k, "y": [0, 1], "year": [year] * 2})
        pq.write_table(table, f"in/year={year}/0.parquet")
    meanfold(f"encode in {ENCODE} --keep")
    found = pq.read_table("out/train.parquet").to_pydict()
    assert (found["k"], found["year"]) == (list("abac"), [1, 1, 2, 2])


@pytest.mark.parametrize("library", [pd, pl])
def test_an_encoder_whose_tables_are_another_librarys(meanfold, library):
    rows = library.DataFrame({"k": ["a", "a", None]})
    mf.TargetEncoder(smooth=0).fit(rows, [1, 0, 1]).save("k.meanfold")
    lines = meanfold("inspect k.meanfold --key k").out.splitlines()
    assert [line.split() for line in lines[1:]] == [["a", "2", "0.5"], ["(missing)", "1", "1"]]
    put("new.csv", "k\na\nb\n")
    assert "k 50.0%" in meanfold("apply k.meanfold new.csv --out scored.csv").out
