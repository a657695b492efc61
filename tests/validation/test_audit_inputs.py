"""What an audit takes, what it measures, and what it leaves alone."""

import pickle

import category_encoders as ce
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import preprocessing
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import meanfold as mf
from libraries import make
from validation.samples import InSampleMean, shops


@pytest.mark.parametrize("cv", [5, mf.LeaveOneOut(), mf.Past(4)], ids=repr)
def test_every_library_and_a_named_target_give_the_same(library, cv):
    X, y = shops(300)
    encoder = mf.TargetEncoder([0, 1], cv=cv)
    expected = mf.audit(encoder, X, y).table
    named = make(library, X.assign(y=y).to_dict("list"))
    table = mf.audit(encoder, named, 5 if library == "numpy" else "y").table
    assert type(table).__module__.startswith("pandas" if library == "numpy" else library)
    for column in ("train_skill", "fresh_skill", "shuffled_skill", "p_value", "unseen"):
        np.testing.assert_allclose(table[column].to_numpy(), expected[column], atol=1e-9)


@pytest.mark.parametrize("encoder", [mf.TargetEncoder(), ce.TargetEncoder()], ids=["ours", "other"])
def test_named_weights_and_groups_equal_vectors(encoder):
    X, y = shops(300)
    weight = np.arange(300) % 3
    given = mf.audit(encoder, X, y, sample_weight=weight, groups=X.day.to_numpy())
    named = mf.audit(encoder, X.assign(y=y, w=weight), "y", sample_weight="w", groups="day")
    pd.testing.assert_frame_equal(named.table, given.table)


def test_several_targets():
    X, y = shops(400)
    X = X.assign(y=y, amount=shops(400, "continuous")[1])
    assert mf.audit(mf.TargetEncoder("shop"), X, ["y", "amount"]).leaks == []
    leaky = mf.TargetEncoder("shop", cv=mf.LeaveOneOut())
    assert mf.audit(leaky, X[["shop"]], X[["y", "amount"]]).leaks == ["shop"]


def test_rows_not_yet_labelled_are_left_out():
    X, y = shops(400, "continuous")
    encoder, known = mf.TargetEncoder(cv=mf.Past("day")), X.day < 80
    expected = mf.audit(encoder, X[known], y[known]).table
    pd.testing.assert_frame_equal(mf.audit(encoder, X, y.where(known)).table, expected)


def test_outputs_are_traced_through_a_composite_without_names():
    X, y = shops(500)
    unnamed = preprocessing.FunctionTransformer(lambda table: np.asarray(table)[:, ::-1])
    columns = ColumnTransformer(
        [
            ("honest", mf.TargetEncoder(["city", "user", ("city", "user")]), ["city", "user"]),
            ("leaky", ce.TargetEncoder(), ["shop"]),
            ("number", preprocessing.StandardScaler(), ["size"]),
        ]
    )
    report = mf.audit(make_pipeline(columns, unnamed), X, y)
    assert sorted(report.table.key) == ["city", "city_x_user", "shop", "user"]
    assert report.leaks == ["shop"]


def test_a_step_that_selects_outputs_by_the_label():
    X, y = shops(500)
    report = mf.audit(make_pipeline(mf.TargetEncoder(), SelectKBest(k=2)), X, y)
    assert report.table.key.tolist() == ["city", "shop"]
    assert report.leaks == []


def test_a_search_is_audited_by_the_keys_that_it_chose():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(["a", "b"], 600) for name in "pqr"})
    report = mf.audit(mf.AutoTargetEncoder(), X, (X.p == X.q).to_numpy())
    assert report.leaks == []
    assert report.table.set_index("key").fresh_skill["p_x_q"] > 95


def test_skill_is_the_share_of_variance_that_a_key_explains():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sign": rng.choice(["+", "-"], 8000), "noise": rng.choice(["a", "b"], 8000)})
    y = 1e9 + np.where(X.sign == "+", 1, -1) + rng.normal(size=8000)
    table = mf.audit(mf.TargetEncoder(), X, y).table
    np.testing.assert_allclose(table[["train_skill", "fresh_skill"]], [[50, 50], [0, 0]], atol=3)
    assert table.verdict.tolist() == ["useful", "no signal"]


def test_noise_is_seldom_called_useful_on_few_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abcd"), (80, 40)))
    table = mf.audit(mf.TargetEncoder(), X, rng.normal(size=80)).table
    assert (table.verdict == "no signal").sum() >= 38


def test_levels_are_counted_on_all_rows_of_a_sample():
    early = ["Tver"] * 140 + ["tver "] * 6 + ["New York", "new\xa0york", "NEWYORK", None]
    X = pd.DataFrame({"city": early + ["Tver"] * 40 + ["Omsk"] * 10, "day": range(200)})
    report = mf.audit(mf.TargetEncoder(cv=mf.Past("day")), X, np.arange(200) % 2, max_rows=100)
    (row,) = report.table.itertuples()
    assert (row.levels, row.unseen, row.rare, row.lookalikes) == (7, 10 / 50, 4 / 200, 3)
    assert "75 training rows and 25 fresh" in str(report)
    assert "'Tver', 'tver '" in str(report)


def test_a_sample_takes_whole_groups():
    class Spy(TransformerMixin, BaseEstimator):
        def fit(self, X, y):
            sizes.append(X.user.value_counts())
            return self

        def transform(self, X):
            return X[["user"]]

    sizes, X = [], pd.DataFrame({"user": np.arange(20_000) % 4000})
    mf.audit(Spy(), X, np.arange(20_000) % 7 / 2, groups="user", max_rows=2000)
    assert sizes[0].sum() == 1500
    assert (sizes[0] == 5).mean() > 0.8


@pytest.mark.parametrize(
    "encoder",
    [
        mf.TargetEncoder(random_state=None, unseen="error"),
        preprocessing.TargetEncoder(),
        ce.LeaveOneOutEncoder(sigma=0.3),
        make_pipeline(mf.TargetEncoder(), preprocessing.StandardScaler()),
        InSampleMean(["city", "user"]),
    ],
    ids=lambda each: type(each).__module__,
)
def test_it_repeats_and_changes_nothing(encoder):
    X, y = shops(200)
    X = X[["city", "user"]].assign(y=y, w=1.5).set_axis(np.arange(200)[::-1])
    copy, pickled, state = X.copy(), pickle.dumps(encoder), np.random.get_state()  # noqa: NPY002
    first, second = (mf.audit(encoder, X, "y", sample_weight="w") for _ in range(2))
    pd.testing.assert_frame_equal(first.table, second.table)
    pd.testing.assert_frame_equal(X, copy)
    assert pickle.dumps(encoder) == pickled
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


X, Y = shops(100)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoder": mf.TargetEncoder}, "Pass an instance"),
        ({"encoder": make_pipeline(mf.TargetEncoder(), Ridge())}, r"pipeline\[:-1\]"),
        ({"encoder": InSampleMean([]), "X": X[["city"]]}, "no numeric column"),
        ({"encoder": preprocessing.FunctionTransformer(lambda x: x[1:])}, "each row once"),
        ({"X": X[:12], "y": Y[:12]}, "at least 20"),
        ({"X": pl.LazyFrame({"a": [1]})}, "lazy frame"),
        ({"y": Y * 0}, "single value"),
        ({"y": "sise"}, "Did you mean 'size'"),
        ({"y": Y[:50]}, "100 rows but y has 50"),
        ({"groups": "city"}, "at least 4"),
        ({"max_rows": 0.5}, "max_rows"),
        ({"encoder": mf.TargetEncoder(cv=mf.Past("day")), "X": X.assign(day=1)}, "same time"),
        ({"encoder": mf.TargetEncoder(cv=mf.Past("day")), "groups": "user"}, "cannot honour"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mf.audit(**{"encoder": mf.TargetEncoder(), "X": X, "y": Y} | changes)
