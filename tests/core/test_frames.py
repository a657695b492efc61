"""Columns in, columns out, and what happens to bad input."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import meanfold as mf
from libraries import make

DATA = {
    "city": list("abab"),
    "size": [1.5, 2.5, 3.5, 4.5],
    "shop": [1, 1, 2, 2],
    "os": list("xxyz"),
}
Y = [1, 0, 0, 1]


def frame():
    return pd.DataFrame(DATA)


def names(y=Y, **params):
    encoder = mf.TargetEncoder(**params)
    found = list(encoder.fit_transform(frame(), y))
    assert found == encoder.get_feature_names_out().tolist()
    return " ".join(found)


def test_names_and_places():
    assert names() == "city size shop os"
    assert names(keep=True) == "city city_mean size shop os os_mean"
    assert names(keys="shop", stats=["mean"]) == "city size shop_mean os"
    assert names(stats={"os": ["woe", "count"]}) == "city size shop os_woe os_count"
    assert names(
        list("pqrr"), keys="os", stats=["sum", "count"], target_type="multiclass"
    ).endswith("shop os_sum_p os_sum_q os_sum_r os_count")
    keys = [("city", mf.Bins("size")), mf.Bins("size", 2, name="half"), mf.Joint("city", "os")]
    assert names(keys=keys) == "city size shop os city_x_size_bin half city_os_joint"
    assert names(keys=["os", mf.Items("os", ";", "max")]) == "city size shop os os_max"
    past = mf.Past("size", window=[1, None])
    assert names(keys=mf.Items("os", ";", "max"), cv=past).endswith("shop os_1_max os_all_max")


def test_default_keys(library):
    def encoded(columns, **params):
        return len(mf.TargetEncoder(**params).fit(make(library, columns), Y).smooth_)

    assert encoded(DATA) == 2
    assert encoded(DATA, keys="all") == 4
    assert encoded(DATA, cv=mf.Folds(column=3)) == 1
    assert encoded({"a": [1, 1, 2, 2], "b": [1.0, 2.0, None, 3.0]}) == 2
    with pytest.raises(ValueError, match=r"fractional values.*keys=.*Bins"):
        encoded({"a": [1, 1, 2, 2], "b": DATA["size"]})


def test_all_libraries_agree_and_keep_their_input(library):
    X, y = make(library, DATA), np.array(Y)
    before = copy.deepcopy(X)
    encoder = mf.TargetEncoder(smooth=1)
    found = encoder.fit_transform(X, y)
    assert type(found) is type(X)
    assert_array_equal(np.asarray(found), mf.TargetEncoder(smooth=1).fit_transform(frame(), Y))
    assert_array_equal(np.asarray(X), np.asarray(before))
    assert y.tolist() == Y
    assert encoder.transform(X[:0]).shape == (0, 4)
    assert_array_equal(np.asarray(encoder.transform(X[2:3])), np.asarray(encoder.transform(X))[2:3])
    with pytest.raises(ValueError, match="no rows"):
        encoder.fit(X[:0], [])


def test_changing_the_result_or_the_input_changes_nothing_else():
    X = frame()
    encoder = mf.TargetEncoder(["shop"], smooth=0)
    found = encoder.fit_transform(X, [1, 1, 0, 0])
    found.loc[0, ["size", "shop"]] = 99.0
    assert X.equals(frame())
    X.loc[:, "shop"] = 7
    assert encoder.transform(frame())["shop"].tolist() == [1, 1, 0, 0]


def test_float32(library):
    X = make(library, {"city": DATA["city"]})
    found = np.asarray(mf.TargetEncoder(dtype="float32").fit_transform(X, Y))
    assert found.dtype == np.float32
    assert_allclose(found, np.asarray(mf.TargetEncoder().fit_transform(X, Y)), rtol=1e-7)


def test_long_ids_pass_through_an_array_whole():
    X = np.array([[1, 2**60 + 1], [2, 2**60 + 3]])
    assert mf.TargetEncoder(0).fit_transform(X, [0, 1])[:, 1].tolist() == X[:, 1].tolist()


def test_float32_does_not_round_what_passes_through_an_array():
    X = np.array([[1, 2**24 + 1], [2, 2**24 + 3]])
    found = mf.TargetEncoder(0, dtype="float32").fit_transform(X, [0, 1])
    assert found[:, 1].tolist() == X[:, 1].tolist()


def test_columns_are_matched_by_name():
    encoder = mf.TargetEncoder()
    encoder.fit_transform(frame(), Y)
    shuffled = frame()[["os", "shop", "size", "city"]].assign(extra=1)
    assert encoder.transform(shuffled).equals(encoder.transform(frame()))
    with pytest.raises(ValueError, match=r"lacks the column\(s\) 'city'.*Did you mean 'City '"):
        encoder.transform(frame().rename(columns={"city": "City "}))
    with pytest.raises(ValueError, match="several columns named 'os'"):
        encoder.transform(frame()[[*DATA, "os"]])


def test_names_that_are_not_text():
    X = frame().set_axis([3, 2, 1, 0], axis=1)
    encoder = mf.TargetEncoder([3], smooth=0)
    assert list(encoder.fit_transform(X, [1, 0, 1, 0])) == [3, 2, 1, 0]
    assert encoder.transform(X[[0, 1, 2, 3]])[3].tolist() == [1, 0, 1, 0]
    assert list(mf.TargetEncoder([(3, 0)]).fit_transform(X, Y)) == ["3", "2", "1", "0", "3_x_0"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"keys": "citty"}, "Did you mean 'city'"),
        ({"keys": ("city", "os")}, "ambiguous"),
        ({"keys": [["city", "os"]]}, "For a cross write"),
        ({"keys": ["os", mf.Hierarchy("city", "os")]}, "clash"),
        ({"keys": mf.Bins("size", name="shop")}, "clash: 'shop'"),
        ({"keys": mf.Bins("city")}, "needs numbers"),
        ({"keys": mf.Items("city")}, "its separator"),
        ({"keys": mf.Joint("city", "os"), "cv": mf.LeaveOneOut()}, "refitted for every row"),
        ({"keys": mf.Joint("city", "os"), "stats": "woe"}, "must include 'mean'"),
        ({"stats": "meen"}, "Did you mean 'mean'"),
        ({"stats": ["mean", "mean"]}, "clash"),
        ({"stats": {"size": "mean"}}, "which is no key"),
        ({"stats": "sum", "cv": mf.Expanding()}, "grow with the row's position"),
        ({"stats": "median", "cv": mf.Past("size")}, "does not subtract"),
        ({"keys": [True, False]}, "True is not in X"),
        ({"cv": [0, 0, 1, 1]}, r"Folds\(column="),
        ({"cv": 1}, "number of folds"),
        ({"cv": "loo"}, "not a scheme"),
        ({"cv": mf.Folds(by="user")}, "'user' is not in X"),
        ({"smooth": -1}, "smooth must be"),
        ({"noise": np.nan}, "noise must be"),
        ({"unseen": "ignore"}, "unseen must be"),
        ({"drop_class": True}, "drop_class must be"),
        ({"dtype": "int64"}, "dtype must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_a_refused_fit_leaves_the_earlier_state(params, message):
    encoder = mf.TargetEncoder()
    encoder.fit_transform(frame(), Y)
    before = encoder.transform(frame())
    with pytest.raises(ValueError, match=message):
        encoder.set_params(**params).fit_transform(frame(), [0, 0, 0, 1])
    assert encoder.set_params(n_jobs=1).transform(frame()).equals(before)
    assert encoder.target_mean_ == 0.5


def test_the_output_has_a_size_limit():
    X = pd.DataFrame(np.zeros((100_000, 50), np.int8))
    with pytest.raises(ValueError, match="limit in memory is 4,000,000,000 values"):
        mf.TargetEncoder(target_type="multiclass").fit_transform(X, np.arange(100_000) % 900)


def test_unseen_error():
    encoder = mf.TargetEncoder(["city", ("city", "os"), mf.Items("os", ";")], unseen="error")
    assert np.isfinite(encoder.fit_transform(frame(), Y)["city"]).all()
    encoder.transform(frame())
    with pytest.raises(ValueError, match=r"'city' has 4 value.*such as 'new'"):
        encoder.transform(frame().assign(city="new"))
    with pytest.raises(ValueError, match=r"such as \('b', 'y'\)"):
        encoder.transform(frame().assign(os="y"))


@pytest.mark.on_training_rows
def test_runs_threads_pickles_and_clones_agree():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.zipf(1.3, 150_000) for name in "abc"})
    y = rng.normal(size=len(X))
    encoder = mf.TargetEncoder(["a", "b", ("a", "b"), ("b", "c")], noise=0.1, n_jobs=1)
    trained, new = encoder.fit_transform(X, y), encoder.transform(X)
    for n_jobs in (1, 3, "auto"):
        other = clone(encoder).set_params(n_jobs=n_jobs)
        assert other.fit_transform(X, y).equals(trained)
        assert pickle.loads(pickle.dumps(other)).transform(X).equals(new)
    assert not clone(encoder).set_params(random_state=1).fit_transform(X, y).equals(trained)


def test_a_refit_keeps_nothing():
    encoder = mf.TargetEncoder().fit(frame(), list("pqqq")).fit([["a"], ["b"]], [0.5, 1.5])
    assert (encoder.n_features_in_, list(encoder.smooth_), encoder.classes_) == (1, ["x0"], None)
    assert not hasattr(encoder, "feature_names_in_")


def test_table():
    keys = ["city", mf.Cross("shop", mf.Bins("size", [2])), mf.Items("os", ";")]
    encoder = mf.TargetEncoder(keys, smooth=0).fit(frame().assign(city=["b", None, "a", "b"]), Y)
    assert encoder.table("city").fillna("-").to_dict("list") == {
        "city": ["a", "b", "-"],
        "count": [1, 2, 1],
        "city_mean": [0, 1, 0],
    }
    assert encoder.table(keys[1]).to_dict("list") == {
        "shop": [1, 1, 2],
        "size_bin": ["(-inf, 2]", "(2, inf]", "(2, inf]"],
        "count": [1, 1, 2],
        "shop_x_size_bin": [1, 0, 0.5],
    }
    assert encoder.table("os")["os_mean"].tolist() == [0.5, 0, 1]
    with pytest.raises(ValueError, match="Did you mean 'city'"):
        encoder.table("cty")


@pytest.mark.parametrize(
    ("X", "given"),
    [({"city": ["a", "b"]}, "a dict"), ([{"city": "a"}, {"city": "b"}], "a list of dicts")],
)
def test_dicts_are_refused_with_the_way_to_make_a_table(X, given):
    fitted = mf.TargetEncoder().fit(pd.DataFrame(X), [0, 1])
    for call in (fitted.transform, mf.Aggregator("city").fit, lambda X: fitted.fit(X, [0, 1])):
        with pytest.raises(mf.errors.DataError, match=rf"not {given}\..*DataFrame\(X\)"):
            call(X)
