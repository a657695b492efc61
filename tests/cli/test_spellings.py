"""A key meets its level whichever program wrote the file, and whichever reads it."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import meanfold as mf
from cli.samples import as_csv, floats, put, read_csv

ENCODE = "encode in.csv --target y --keys k --smooth 0 --unseen -1 --out out"


def put_keys(name, keys):
    put(name, as_csv([[key, n + 0.5] for n, key in enumerate(keys)], ["k", "y"]))


@pytest.mark.parametrize(
    ("levels", "new", "expected"),
    [
        (["1", "-20", ""], ["1.0", "-20.0", "", "3.0"], [0.5, 1.5, 2.5, -1]),
        (["1.0", "2.5"], ["1", "2.5", "2"], [0.5, 1.5, -1]),
        (["1", "123", "007"], ["1,0", "00123", "00123.0", "7.0", "1.00"], [0.5, -1, -1, -1, -1]),
        (["1", "1.0", "2"], ["1.0", "1", "1.0 ", "2.0"], [1.5, 0.5, 1.5, 2.5]),
        (["True", "False", "a"], ["TRUE", "false", "A"], [0.5, 1.5, -1]),
    ],
)
def test_spellings_of_one_value(meanfold, levels, new, expected):
    put_keys("in.csv", levels)
    put_keys("new.csv", new)
    assert "and is read as" in meanfold(f"{ENCODE} --cv expanding --test new.csv").err
    assert floats(read_csv("out/test.csv")["k"]) == expected
    meanfold("apply out new.csv --out scored.csv")
    assert floats(read_csv("scored.csv")["k"]) == expected


@pytest.mark.parametrize("new", [[2, 1], [2.0, 1.0]])
def test_typed_numbers_meet_levels_with_a_fraction(meanfold, new):
    put_keys("in.csv", ["1.0", "1.0", "2.0", "2.0"])
    pq.write_table(pa.table({"k": new}), "new.parquet")
    meanfold(ENCODE)
    meanfold("apply out new.parquet --out scored.csv")
    assert floats(read_csv("scored.csv")["k"]) == [3, 1]


def test_a_space_after_each_comma(meanfold):
    put("in.csv", "age, k, y\n39, clerk, 0.5\n40, clerk, 1.5\n41, cook, 2\n42, , 4\n")
    put("new.csv", "age,k\n1,cook\n2,\n")
    meanfold(f"{ENCODE} --test new.csv")
    rows = pd.read_csv("in.csv")
    assert mf.load("out/encoder.meanfold").transform(rows)["k"].tolist() == [1, 1, 2, 4]
    assert floats(read_csv("out/test.csv")["k"]) == [2, 4]


def test_a_space_before_quotes_is_no_part_of_a_cell(meanfold):
    put("in.csv", 'age, k, y\n39, clerk, 0.5\n40, clerk, 1.5\n41, "cook, head", 2\n42, , 4\n')
    meanfold(ENCODE)
    rows = pd.read_csv("in.csv", skipinitialspace=True).drop(columns="y")
    assert mf.load("out/encoder.meanfold").transform(rows)["k"].tolist() == [1, 1, 2, 4]


@pytest.mark.parametrize("rest", ["7", "$4.50", "2024-01-31", "true"])
@pytest.mark.parametrize("n_words", [10, 12])
def test_a_column_is_text_by_its_share_of_words_wherever_they_stand(
    meanfold, monkeypatch, rest, n_words
):
    """The first cells of a long column may settle its kind, but only as all cells would."""
    monkeypatch.setattr("meanfold.cli.jobs.columns._CELLS_AT_ONCE", 100)
    cells = ["word"] * n_words + [rest] * (200 - n_words)
    found = []
    for ordered in (cells, cells[::-1]):
        rows = [["ab"[n % 2], cell, n + 0.5] for n, cell in enumerate(ordered)]
        put("in.csv", as_csv(rows, ["k", "other", "y"]))
        meanfold("encode in.csv --target y --out out --force")
        found.append(list(mf.load("out/encoder.meanfold").smooth_))
    assert found[0] == found[1]
    assert n_words <= 10 or found[0] == ["k", "other"]
