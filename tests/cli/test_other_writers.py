"""Files as other programs write them: stray separators, Polars' Feather, JSON by columns."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

ROWS = ["a,1", "a,0", "b,1", "b,1", "c,0", "c,0"] * 5
COLUMNS = {"k": [row[0] for row in ROWS], "y": [int(row[2]) for row in ROWS]}
ENCODED = [0.5, 0.5, 1.0, 1.0, 0.0, 0.0] * 5


@pytest.fixture
def trained(meanfold):
    Path("train.csv").write_text("\n".join(["k,y", *ROWS]))
    meanfold("encode train.csv --target y --smooth 0 --out out")


@pytest.mark.parametrize(("header", "end"), [("k,y", ","), ("k,y", ",,"), ("k,y,", "")])
def test_stray_separators_on_every_line(meanfold, trained, header, end):
    Path("new.csv").write_text("\n".join([header, *(row + end for row in ROWS), "b,1,,,"]))
    meanfold("apply out new.csv --out result.csv")
    assert pl.read_csv("result.csv").to_dict(as_series=False) == {
        "k": [*ENCODED, 1.0],
        "y": [*COLUMNS["y"], 1],
    }


@pytest.mark.parametrize(
    ("row", "fields"), [("a,1,x", "3 fields"), ("a,1,,x", "4 fields"), ("a", "1 field")]
)
def test_a_ragged_row_among_stray_separators_is_refused(refused, trained, row, fields):
    Path("new.csv").write_text("\n".join(["k,y", *(f"{own}," for own in ROWS), row, "z"]))
    assert f"line 32: the row has {fields}," in refused("apply out new.csv --out result.csv")


def test_feather_from_polars(meanfold, trained):
    frame = pl.DataFrame({"k": list("abcabc"), "y": [0, 0, 1, 1, 0, 1]}).with_columns(
        pl.col("k").cast(pl.Categorical),
        tags=pl.concat_list("k", "k"),
        pair=pl.concat_arr("k", "k"),
        record=pl.struct("k", "y"),
        raw=pl.col("k").cast(pl.Binary),
    )
    frame.write_ipc("new.arrow")
    meanfold("apply out new.arrow --out result.arrow")
    assert pl.read_ipc("result.arrow").equals(frame.with_columns(k=pl.Series([0.5, 1.0, 0.0] * 2)))
    assert "tags" in meanfold("encode new.arrow --target y --out again").out


@pytest.mark.parametrize("keys", [COLUMNS["k"], dict(enumerate(COLUMNS["k"]))])
def test_json_by_columns_is_not_one_row(refused, trained, keys):
    Path("new.json").write_text(json.dumps({"k": keys}))
    assert "orient='records'" in refused("apply out new.json --out result.csv")


@pytest.mark.parametrize(("ending", "load"), [("csv", pl.read_csv), ("xlsx", pl.read_excel)])
def test_half_floats_and_bytes_pass_through(meanfold, trained, ending, load):
    columns = {"k": ["a", "b"], "half": np.array([1.5, 2.25], np.float16), "raw": [b"x", b"y"]}
    pq.write_table(pa.table(columns), "new.parquet")
    meanfold(f"apply out new.parquet --out result.{ending}")
    assert load(f"result.{ending}").rows() == [(0.5, 1.5, "x"), (1.0, 2.25, "y")]


def test_categorical_intervals_pass_through(meanfold, trained):
    intervals = [{"left": 10, "right": 20}, {"left": 0, "right": 10}]  # as pandas saves pd.cut
    ages = pa.DictionaryArray.from_arrays([1, 0], intervals)
    feather.write_feather(pa.table({"k": ["a", "b"], "age": ages}), "new.feather")
    meanfold("apply out new.feather --out result.jsonl")
    assert pl.read_ndjson("result.jsonl").rows() == [
        (0.5, {"left": 0, "right": 10}),
        (1.0, {"left": 10, "right": 20}),
    ]
