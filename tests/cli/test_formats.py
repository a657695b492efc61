"""Packed files, JSON arrays, Feather, pipes and files without a header give the plain result."""

import bz2
import gzip
import io
import json
import lzma
import os
import sys
import threading
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import meanfold as mf
from cli.samples import HEADER, as_csv, as_table, by_library, customers, floats, put, put_xlsx

ROWS = customers()
CLEAN = as_csv(ROWS).encode()
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
EXPECTED = by_library(ROWS, ["city", "zip"])["city"]
BARE = as_csv(ROWS).partition("\n")[2]


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def feather():
    table = as_table([[str(day), *rest] for day, *rest in ROWS])  # dates as pandas leaves them
    with pa.ipc.new_file(content := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return content.getvalue()


FILES = {
    "in.csv.bz2": bz2.compress(CLEAN),
    "in.csv.xz": lzma.compress(CLEAN),
    "in.csv.zst": pa.compress(CLEAN, "zstd", asbytes=True),
    "in.csv.zip": zipped(**{"d/": "", "d/in.csv": CLEAN, "__MACOSX/d/._in.csv": "x"}),
    "archive.zip": zipped(**{"in.csv": CLEAN}),
    "in.feather": feather(),
    "in.json": json.dumps(RECORDS, default=str).encode(),
    "pretty.json.gz": gzip.compress(json.dumps(RECORDS, default=str, indent=2).encode()),
}


def read_back(path):
    if path.suffix == ".zst":
        return pd.read_csv(pa.input_stream(path))
    if path.suffix == ".feather":
        return pa.ipc.open_file(path).read_pandas()
    return pd.read_json(path, precise_float=True) if ".json" in path.name else pd.read_csv(path)


def city(name="out/train.csv", column="city"):
    return read_back(Path(name))[column].tolist()


@pytest.mark.parametrize("name", FILES)
def test_each_command_reads_it_and_encode_writes_it(meanfold, name):
    Path(name).write_bytes(FILES[name])
    assert "through: day, user," in meanfold(f"encode {name} --target churn --out out").out
    assert city(next(Path("out").glob("train.*"))) == pytest.approx(EXPECTED)
    meanfold(f"apply out {name} --out scored.csv")
    whole = mf.TargetEncoder(["city"]).fit(as_table(ROWS), "churn").table().to_pydict()
    means = dict(zip(whole["city"], whole["city_mean"], strict=True))
    assert city("scored.csv") == pytest.approx([means[row[1]] for row in ROWS])
    assert "city" in meanfold(f"audit {name} --target churn").out


@pytest.mark.parametrize("name", [name for name in FILES if name != "in.json"])
def test_a_cut_file_is_refused(refused, name):
    Path(name).write_bytes(FILES[name][:-30])
    assert name in refused(f"encode {name} --target churn --out out")


def test_an_archive_of_several_files(refused):
    Path("in.zip").write_bytes(zipped(**{"a.csv": CLEAN, "b.csv": CLEAN}))
    assert "holds 2 files" in refused("encode in.zip --target churn --out out")


@pytest.mark.parametrize(
    ("name", "content", "cause", "option"),
    [
        ("in.csv", gzip.compress(CLEAN), "gzip", "--input-format csv.gz"),
        ("in.txt", as_csv(ROWS, delimiter="\t").encode("utf-16"), "UTF-16", "--encoding utf-16"),
        ("in.csv", as_csv(ROWS).encode("utf-16-le"), "not utf-8", "--encoding utf-16-le"),
        ("in.data", CLEAN, "no format", "--input-format csv"),
    ],
    ids=["gzip", "utf-16", "no mark", "ending"],
)
def test_the_message_names_the_cause_and_an_option_that_works(
    meanfold, refused, name, content, cause, option
):
    Path(name).write_bytes(content)
    for line in (f"encode {name} --target churn --out out", f"audit {name} --target churn"):
        said = refused(line)
        assert cause in said
        assert option in said
    meanfold(f"encode {name} --target churn --out out --format csv {option}")
    found = pd.read_csv("out/train.csv", sep=None, engine="python")
    assert found["city"].tolist() == pytest.approx(EXPECTED)


def test_standard_input_and_output(meanfold, monkeypatch):
    def piped(line, content=CLEAN, **more):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return meanfold(line, **more)

    result = piped("encode - --target churn --out -")
    assert city_of(result.out) == pytest.approx(EXPECTED)
    assert "Encoded 60 rows" in result.err
    assert list(Path().iterdir()) == []
    piped("encode - --target churn --smooth 0 --out out")
    rate = sum(row[-1] == "yes" for row in ROWS if row[1] == "Nairobi") / sum(
        r[1] == "Nairobi" for r in ROWS
    )
    assert city_of(piped("apply out - --out -", b"city,zip\nNairobi,1\n").out) == pytest.approx(
        [rate]
    )
    line = "apply out - --out - --input-format jsonl.gz"
    found = json.loads(piped(line, gzip.compress(b'{"city": "Nairobi", "zip": 1}')).out)
    assert found["city"] == pytest.approx(rate)
    failed = piped("apply out - --out -", b"city,zip\nNairobi,1\nNairobi\n", status=1)
    assert failed.out == ""
    assert "standard input, line 3" in failed.err
    assert "city" in piped("audit - --target churn").out


def city_of(text):
    return floats(row.split(",")[text.split(",").index("city")] for row in text.splitlines()[1:])


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_named_pipe(meanfold):
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=[CLEAN], daemon=True)
    writer.start()
    meanfold("encode pipe --target churn --out out")
    assert city() == pytest.approx(EXPECTED)


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
@pytest.mark.parametrize(
    ("options", "column"),
    [("--no-header --target 7", "2"), (f"--names {','.join(HEADER)} --target churn", "city")],
)
def test_no_header(meanfold, name, options, column):
    put("in.csv", BARE)
    put_xlsx("in.xlsx", Data=ROWS)
    meanfold(f"encode {name} {options} --out out --format csv")
    assert city(column=column) == pytest.approx(EXPECTED)


def test_new_rows_without_a_header_may_lack_the_target(meanfold, refused):
    put("in.csv", "1.5,a,u\n1.5,a,u\n4.5,b,v\n4.5,b,v\n")
    put("new.csv", "b,u\n")
    meanfold("encode in.csv --no-header --target 1 --smooth 0 --test new.csv --out out")
    meanfold("apply out new.csv --no-header --out scored.csv")
    assert Path("scored.csv").read_text() == Path("out/test.csv").read_text() == "2,3\n4.5,1.5\n"
    put("new.csv", "b\n")
    assert "--names" in refused("apply out new.csv --no-header --out other.csv")


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (BARE, "yes"),
        (BARE, "no"),
        (BARE, ROWS[0][5]),
        ("a,0\nb,1\nc,1\nd,0\n", 0),
        ("a,0\nb,1\nc,1\nd,0\n", 1),
    ],
    ids=["yes", "no", "amount", "first row", "second row"],
)
def test_a_row_of_data_is_never_the_header(refused, text, target):
    put("in.csv", text)
    assert "--no-header" in refused(f"encode in.csv --target {target} --out out")


@pytest.mark.parametrize(("header", "labels"), [("k,y", "yn"), ("k,2024", "01"), ("k,0", "ab")])
def test_a_header_that_resembles_its_rows(meanfold, header, labels):
    put("in.csv", header + "\n" + f"a,{labels[0]}\nb,{labels[1]}\n" * 3)
    assert "6 rows" in meanfold(f"encode in.csv --target {header[2:]} --out out").out


def test_a_header_that_counts_the_columns(meanfold):
    put("in.csv", "0,1,2\n" + "a,1,0\nb,0,1\n" * 3)
    assert "6 rows" in meanfold("encode in.csv --target 1 --out out").out
