"""The command takes a key as written, as the saved encoder does, and mends only stray spellings."""

import pyarrow as pa
import pytest

import meanfold as mf
from cli.samples import as_csv, floats, put, read_csv

TWINS = [("Paris", "Paris "), ("a b", "a\xa0b"), ("K\xf6ln", "Ko\u0308ln"), ("", " ")]
ENCODE = "encode in.csv --target y --smooth 0 --unseen -1 --out out"


def put_keys(name, keys):
    put(name, as_csv([[key, n + 0.5] for n, key in enumerate(keys)], ["k", "y"]))


def in_python(keys):
    rows = pa.table({"k": pa.array([key or None for key in keys], pa.string())})
    return mf.load("out/encoder.meanfold").transform(rows).columns[-1].to_pylist()


def test_padded_keys_meet_their_levels_in_python_too(meanfold):
    put_keys("in.csv", ["NY  ", "NY  ", " LA", " LA"])
    put_keys("new.csv", new := [" LA", "NY  ", "SF "])
    meanfold(f"{ENCODE} --test new.csv")
    meanfold("apply out new.csv --out scored.csv")
    assert in_python(new) == [3, 1, -1]
    assert floats(read_csv("out/test.csv")["k"]) == [3, 1, -1]
    assert floats(read_csv("scored.csv")["k"]) == [3, 1, -1]


@pytest.mark.parametrize("engine", ["memory", "duckdb"])
@pytest.mark.parametrize(("usual", "stray"), [*TWINS, ("NY  ", "NY")])
def test_a_stray_spelling_in_training_is_the_usual_one(meanfold, usual, stray, engine):
    put_keys("in.csv", [usual, "other", stray, usual, "other", usual])
    result = meanfold(f"{ENCODE} --keep --engine {engine}")
    assert f"line 4: 'k' is {stray!r}, and is read as {usual!r}" in result.err
    assert in_python([usual]) == [3]
    found = read_csv("out/train.csv")
    assert found["k"][2] == stray
    put_keys("in.csv", [usual, "other", usual, usual, "other", usual])
    meanfold(f"{ENCODE} --keep --force")
    assert floats(found["k_mean"]) == pytest.approx(floats(read_csv("out/train.csv")["k_mean"]))


@pytest.mark.parametrize(("usual", "stray"), [*TWINS, ("NY  ", "NY")])
def test_a_stray_spelling_in_new_rows(meanfold, usual, stray):
    put_keys("in.csv", [usual, usual, "other", "other"])
    put_keys("new.csv", new := [usual, stray, "other"])
    assert f"new.csv, line 3: 'k' is {stray!r}" in meanfold(f"{ENCODE} --test new.csv").err
    meanfold("apply out new.csv --out scored.csv")
    assert floats(read_csv("scored.csv")["k"]) == floats(read_csv("out/test.csv")["k"]) == [1, 1, 3]
    meanfold("apply out new.csv --out kept.csv --spaces keep")
    assert floats(read_csv("kept.csv")["k"]) == in_python(new) == [1, -1, 3]


def test_a_common_second_spelling_needs_a_decision(meanfold, refused):
    put_keys("in.csv", ["a"] * 13 + ["a "] * 11)
    put_keys("new.csv", new := ["a", "a ", " a"])
    message = refused(ENCODE)
    assert "line 15 (the first of 11 such rows): 'k' is 'a '" in message
    assert "--spaces keep" in message

    meanfold(f"{ENCODE} --spaces keep")
    meanfold("apply out new.csv --out kept.csv")
    assert floats(read_csv("kept.csv")["k"]) == in_python(new) == [6.5, 18.5, -1]

    meanfold(f"{ENCODE} --spaces ignore --force --test new.csv")
    assert floats(read_csv("out/test.csv")["k"]) == [12, 12, 12]
