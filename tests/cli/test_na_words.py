"""A file with NULL or NA in a key gives one set of numbers, in the command and through pandas."""

import duckdb
import pandas as pd
import pytest

import meanfold as mf
from cli.samples import as_csv, floats, put, put_xlsx, read_csv
from meanfold.cli.values.na_words import NA_WORDS

ROWS = [["a", 1.5], ["a", 2.5], ["NULL", 10.5], ["NA", 20.5], ["", 29.0], ["NULL", 20.0]]
MEANS = [2, 2, 20, 20, 20, 20]
ENCODE = "encode in.csv --target y --smooth 0 --cv expanding --out out"


@pytest.fixture(autouse=True)
def _file(meanfold):
    put("in.csv", as_csv(ROWS, ["k", "y"]))


def applied(meanfold, arguments):
    meanfold(f"apply {arguments} --out scored.csv --force")
    return floats(read_csv("scored.csv")["k"])


def test_the_words_are_those_of_pandas():
    assert {*NA_WORDS.to_pylist(), ""} == pd._libs.parsers.STR_NA_VALUES


@pytest.mark.parametrize("options", ["", "--spaces keep", "--engine duckdb --cv 2"])
def test_from_the_command_to_pandas(meanfold, options):
    assert "line 4 (the first of 3 such rows): 'k' is 'NULL'" in meanfold(f"{ENCODE} {options}").err
    assert mf.load("out/encoder.meanfold").transform(pd.read_csv("in.csv")).k.tolist() == MEANS
    assert applied(meanfold, "out in.csv") == MEANS
    put("new.jsonl", '{"k": "NULL"}\n{"k": null}\n')
    assert applied(meanfold, "out new.jsonl") == [20, 20]
    assert "'NULL' in 'k' was read as missing" in meanfold("export out --sql duckdb").err


def test_from_pandas_to_the_command(meanfold):
    mf.TargetEncoder(smooth=0).fit(pd.read_csv("in.csv"), "y").save("py.meanfold")
    put_xlsx("in.xlsx", Data=[["k", "y"], *ROWS])
    assert applied(meanfold, "py.meanfold in.csv") == MEANS
    assert applied(meanfold, "py.meanfold in.xlsx") == MEANS


def test_a_word_that_python_saw_as_a_level_stays_one(meanfold):
    rows = pd.read_csv("in.csv", keep_default_na=False, na_values=[""])
    mf.TargetEncoder(smooth=0).fit(rows, "y").save("py.meanfold")
    assert applied(meanfold, "py.meanfold in.csv") == [2, 2, 15.25, 20.5, 29, 15.25]


def test_kept_words_are_levels_in_apply_and_in_sql(meanfold):
    assert meanfold(f"{ENCODE} --na keep").err == ""
    assert applied(meanfold, "out in.csv") == [2, 2, 15.25, 20.5, 29, 15.25]
    export = meanfold("export out --sql duckdb --table data")
    with duckdb.connect() as db:
        db.execute("CREATE TABLE data AS FROM 'in.csv'")
        assert sorted(db.sql(export.out).df().k) == [2, 2, 15.25, 15.25, 20.5, 29]
    assert export.err == ""
