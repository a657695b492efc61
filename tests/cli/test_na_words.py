"""A file with NULL or NA in a key gives one set of numbers, in the command and through pandas."""

import duckdb
import pandas as pd
import pytest

import meanfold as mf
from cli.samples import as_csv, floats, put, put_xlsx, read_csv
from meanfold.cli.jobs.levels import NA_WORDS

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


SPECIAL_KEYS = [
    mf.OptimalBins("k", min_share=0.1),
    mf.Tokens("k"),
    mf.Items("k", sep=" "),
    mf.Cross(mf.OptimalBins("k", min_share=0.1), "shop"),
    mf.Hierarchy("shop", "k"),
    mf.Joint("shop", "k"),
]


def put_texts():
    labels = {"good stuff": 1, "none of it": 9, "NULL": 20, "None": 30, "NA EU": 50, "NA": 70}
    rows = [[text, "ab"[n % 2], y + n / 8] for text, y in labels.items() for n in range(10)]
    put("texts.csv", as_csv(rows, ["k", "shop", "y"]))


def assert_applied_as(meanfold, arguments, expected):
    meanfold(f"apply {arguments} --out scored.csv --force")
    encoded = expected.select_dtypes("number").columns
    pd.testing.assert_frame_equal(pd.read_csv("scored.csv")[encoded], expected[encoded])


@pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")
@pytest.mark.parametrize("key", SPECIAL_KEYS, ids=repr)
@pytest.mark.parametrize("option", ["", "--na keep"])
def test_every_kind_of_key_from_pandas_to_the_command(meanfold, key, option):
    put_texts()
    rows = pd.read_csv("texts.csv", keep_default_na=not option)
    encoder = mf.TargetEncoder(key, smooth=1).fit(rows, "y")
    encoder.save("py.meanfold")
    assert_applied_as(meanfold, f"py.meanfold texts.csv {option}", encoder.transform(rows))


@pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")
@pytest.mark.parametrize("keys", ["--optimal-bins k", "--items k:;"])
def test_every_kind_of_key_from_the_command_to_pandas(meanfold, keys):
    put_texts()
    meanfold(f"encode texts.csv --target y --keys none {keys} --out out")
    expected = mf.load("out/encoder.meanfold").transform(pd.read_csv("texts.csv"))
    assert_applied_as(meanfold, "out texts.csv", expected)


@pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")
def test_a_word_that_python_merged_into_a_bin_stays_there(meanfold):
    put_texts()
    rows = pd.read_csv("texts.csv", keep_default_na=False)
    encoder = mf.TargetEncoder(SPECIAL_KEYS[0]).fit(rows, "y")
    encoder.save("py.meanfold")
    assert_applied_as(meanfold, "py.meanfold texts.csv", encoder.transform(rows))


def test_a_word_that_was_an_item_in_json_stays_one(meanfold):
    pd.read_csv("in.csv", keep_default_na=False).to_json("in.json", orient="records")
    meanfold("encode in.json --target y --items k:; --smooth 0 --cv expanding --out out")
    meanfold("apply out in.csv --out scored.csv")
    assert floats(read_csv("scored.csv")["k_mean"])[2:4] == [15.25, 20.5]
