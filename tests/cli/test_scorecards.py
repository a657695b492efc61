"""Bins from the target, small levels and drift, against the library on the same rows."""

import numpy as np
import pandas as pd
import pytest

import meanfold as mf


@pytest.fixture
def loans(meanfold):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.integers(20, 70, 900), "job": rng.choice(list("abcd"), 900)})
    rows["bad"] = 1 * (rng.logistic(size=900) > (rows["age"] - 40) / 10 - (rows["job"] < "c"))
    rows.loc[::10, "age"], rows.loc[3, "job"] = -9, "astronaut"
    rows[:600].to_csv("train.csv", index=False)
    rows[600:].assign(job=rows["job"].replace("d", "e")).to_csv("new.csv", index=False)
    return pd.read_csv("train.csv"), pd.read_csv("new.csv")


def figures(out, key):
    return next(line.split() for line in out.splitlines() if line.startswith(key))


@pytest.mark.filterwarnings("ignore::meanfold.UnseenWarning")
def test_bins_their_information_value_and_drift(meanfold, loans, monkeypatch):
    train, new = loans
    meanfold(
        "encode train.csv --target bad --out enc --test new.csv --smooth 2 --special=-9 "
        "--optimal-bins age:one-turn --optimal-bins job --max-bins 3 --min-share 0.1"
    )
    limits = {"max_bins": 3, "min_share": 0.1}
    age = mf.OptimalBins("age", trend="one turn", special=[-9], **limits)
    encoder = mf.TargetEncoder([age, mf.OptimalBins("job", **limits)], smooth=2).fit(train, "bad")
    names = ["age_bin", "job_bin"]
    np.testing.assert_allclose(pd.read_csv("enc/test.csv")[names], encoder.transform(new)[names])
    assert f"{encoder.summary()['iv'][0]:.3f}" in figures(meanfold("inspect enc").out, "age_bin")
    special = encoder.table(age, detail=True).iloc[-1]
    assert f"{special['iv']:.6g}" in figures(meanfold("inspect enc --key age_bin").out, "-9")
    _, unseen, psi, shift = encoder.drift(new).iloc[1]
    shown = figures(meanfold("inspect enc --drift new.csv").out, "job_bin")
    assert shown[1:] == [f"{unseen:.1%}", f"{psi:.3f}", f"{shift:+.3f}"]
    monkeypatch.setattr("meanfold.cli.jobs.new_rows._MOST_IN_MEMORY", 10)
    assert figures(meanfold("inspect enc --drift new.csv").out, "job_bin") == shown


@pytest.mark.parametrize("engine", ["memory", "duckdb"])
def test_small_levels_stay_out_of_exports(meanfold, loans, engine):
    meanfold(f"encode train.csv --target bad --out enc --min-count 150 --engine {engine}")
    assert "astronaut" not in meanfold("export enc --sql duckdb").out
    sizes = loans[0]["job"].value_counts()
    assert str(sizes[sizes < 150].sum()) in figures(
        meanfold("inspect enc --key job").out, "(other)"
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--optimal-bins age:up", "one-turn"),
        ("--optimal-bins age --cv loo", "--cv loo"),
        ("--optimal-bins age --engine duckdb", "--optimal-bins cannot run on DuckDB"),
        ("--optimal-bins age --joint age,job", "--joint"),
        ("--optimal-bins age --bins age", "twice"),
        ("--bins age --special none", "--special takes numbers"),
        ("--max-bins 3", "--max-bins needs --optimal-bins"),
        ("--min-count 5 --unseen error", "--min-count cannot be used with --unseen error"),
    ],
)
def test_refusals(refused, loans, options, words):
    assert words in refused(f"encode train.csv --target bad --out enc {options}")
