"""Every refusal is a `MeanfoldError` with a remedy, and still the built-in error that it was."""

import pickle
import threading
from datetime import date

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import meanfold as mf

ROWS = pd.DataFrame(
    {
        "city": ["Oslo", "Rome", "Lima", "Kyiv"] * 10,
        "age": range(40),
        "day": [date(2024, 1, 1 + row % 20) for row in range(40)],
        "sold": [0, 1, 1, 0, 1] * 8,
    }
)
NEW = pd.DataFrame({"city": ["Baku"], "age": [1], "day": [date(2025, 1, 1)]})


def fit(keys="city", rows=ROWS, y="sold", sample_weight=None, **parameters):
    encoder = mf.TargetEncoder(keys, **parameters)
    encoder.fit_transform(rows, y, sample_weight=sample_weight)
    return encoder


def on_duckdb():
    return duckdb.from_arrow(pa.table(ROWS))


REFUSALS = {
    "a negative noise": (ValueError, lambda: fit(noise=-1)),
    "a word for smooth": (ValueError, lambda: fit(smooth="much")),
    "a word for unseen": (ValueError, lambda: fit(unseen="guess")),
    "a word for n_jobs": (ValueError, lambda: fit(n_jobs="many")),
    "a lock for noise": (ValueError, lambda: fit(noise=threading.Lock())),
    "an unknown statistic": (ValueError, lambda: fit(stats="mode")),
    "an unknown key": (ValueError, lambda: fit("town")),
    "a key named with braces": (ValueError, lambda: fit("{`town`}")),
    "an unknown target": (ValueError, lambda: fit(y="bought")),
    "too few labels": (ValueError, lambda: fit(y=[0, 1])),
    "missing labels": (ValueError, lambda: fit(y=[None] * 40)),
    "a label that is no class": (ValueError, lambda: fit(pos_label=7)),
    "negative weights": (ValueError, lambda: fit(sample_weight=[-1] * 40)),
    "weights of text": (ValueError, lambda: fit(sample_weight=["a"] * 40)),
    "no rows": (ValueError, lambda: fit(rows=ROWS[:0])),
    "one fold": (ValueError, lambda: fit(cv=1)),
    "a word for cv": (ValueError, lambda: fit(cv="five")),
    "an empty window": (ValueError, lambda: fit(cv=mf.Past("day", window=0))),
    "a time of text": (ValueError, lambda: fit("age", cv=mf.Past("city"))),
    "a median without folds": (ValueError, lambda: fit(stats="median", cv=mf.LeaveOneOut())),
    "falling edges": (ValueError, lambda: fit(mf.Bins("age", [30, 10]))),
    "bins of text": (ValueError, lambda: fit(mf.Bins("city", 3))),
    "a cross of one": (ValueError, lambda: fit(mf.Cross("city"))),
    "a flat sigmoid": (ValueError, lambda: fit(smooth=mf.Sigmoid(1, 0))),
    "an unseen level": (ValueError, lambda: fit(unseen="error").transform(NEW)),
    "an unseen row": (ValueError, lambda: fit(unseen="error").transform_one({"city": "Baku"})),
    "a lacking column": (ValueError, lambda: fit().transform(NEW[["age"]])),
    "stale rows": (
        ValueError,
        lambda: fit(cv=mf.Past("day", window="7d", stale="error")).transform(NEW),
    ),
    "the table of no key": (ValueError, lambda: fit().table("town")),
    "an unknown dialect": (ValueError, lambda: fit().to_sql("rows", "cobol")),
    "time in SQL": (ValueError, lambda: fit(cv=mf.Past("day", window="7d")).to_sql("rows")),
    "a merge of other keys": (ValueError, lambda: fit().merge(fit("age"))),
    "a merge with text": (TypeError, lambda: fit().merge("encoder")),
    "fewer rows for a median": (ValueError, lambda: fit(stats="median").retract(ROWS, "sold")),
    "a median on DuckDB": (ValueError, lambda: fit(rows=on_duckdb(), stats="median")),
    "an unknown key on DuckDB": (ValueError, lambda: fit("town", on_duckdb())),
    "a file of another kind": (ValueError, lambda: mf.load(__file__)),
    "an audit of two rows": (ValueError, lambda: mf.audit(mf.TargetEncoder(), ROWS[:2], "sold")),
}


@pytest.mark.parametrize(("built_in", "call"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_is_ours_has_a_remedy_and_survives_a_pickle(built_in, call):
    with pytest.raises(mf.MeanfoldError) as caught:
        call()
    error = caught.value
    assert isinstance(error, built_in)
    assert error.remedy
    assert str(error) == f"{error.problem} {error.remedy}"

    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (type(error), str(error))
    assert (copy.remedy, copy.parameter) == (error.remedy, error.parameter)
    assert copy.column == error.column


def test_a_fault_in_the_users_code_is_no_refusal():
    def broken_selector(table):
        return int("city")

    with pytest.raises(ValueError, match="invalid literal") as caught:
        fit(broken_selector)
    assert not isinstance(caught.value, mf.MeanfoldError)


def test_a_warning_has_the_attributes_of_an_error():
    with pytest.warns(mf.MeanfoldWarning) as caught:
        fit(rows=ROWS.assign(sold="yes"))
    warning = pickle.loads(pickle.dumps(caught[0].message))
    assert warning.column == "sold"
    assert warning.remedy.startswith("Check the labels.")
