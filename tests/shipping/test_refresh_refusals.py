"""What cannot add is refused by name, and leaves the state as it was."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import meanfold as mf

X = pd.DataFrame({"city": list("aabb"), "size": [1, 2, 3, 4], "day": [1, 2, 3, 4], "note": np.nan})
Y = pd.Series(["no", "yes", "yes", "yes"], name="sold")


def assert_refused(encoder, message, *arguments, **options):
    before = dict(vars(encoder))
    table = encoder.table("city") if hasattr(encoder, "state_") else None
    with pytest.raises(ValueError, match=message):
        encoder.partial_fit(*arguments, **options)
    assert vars(encoder).keys() == before.keys()
    assert all(vars(encoder)[name] is value for name, value in before.items())
    assert table is None or table.equals(encoder.table("city"))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"stats": ["max", "q10"]}, "'q10'"),
        ({"keys": ["city", mf.Joint(0, 1)]}, "Joint"),
    ],
)
def test_what_does_not_add(params, message):
    assert_refused(mf.TargetEncoder(**params), message, X, Y)
    fitted = mf.TargetEncoder(**params).fit(X, Y)
    assert_refused(fitted, message, X, Y)
    with pytest.raises(ValueError, match=f"merge cannot add.*{message}"):
        fitted.merge(fitted)


@pytest.mark.parametrize(
    ("message", "chunk"),
    [
        ("'maybe'.*classes=", {"y": ["no", "maybe"] * 2}),
        ("fixed as 'no', 'yes'", {"y": [0.5] * 4}),
        ("has the classes 'no', 'yes'", {"classes": ["no", "maybe", "yes"]}),
        ("missing", {"y": [None] * 4}),
        ("were 'sold' but are 'returned'", {"y": Y.rename("returned")}),
        ("2 target", {"y": np.zeros((4, 2))}),
        ("4 rows but y has 3", {"y": Y[:3]}),
        ("0 rows but y has 4", {"X": X[:0]}),
        ("negative", {"sample_weight": [0, 0, 0, -1]}),
        ("missing", {"sample_weight": [0, 0, 0, None]}),
        ("'city' held text values at fit but holds integers", {"X": X.assign(city=1)}),
        ("lacks the column.*'city'", {"X": X.drop(columns="city")}),
        ("'note' holds categories now.*keys=", {"X": X.assign(note="text")}),
        (r"Items\('city'\)", {"X": X.assign(city=[["a"]] * 4)}),
    ],
)
def test_a_chunk_that_contradicts_the_fit(message, chunk):
    assert_refused(mf.TargetEncoder().fit(X, Y), message, **{"X": X, "y": Y} | chunk)


@pytest.mark.parametrize("y", [[-1], [2.0], [-1.0, -1.0], [7, 7, 7], [0, 1, 2], [3.0, 1.0, 2.0]])
def test_a_first_chunk_that_may_be_class_codes_is_not_averaged(y):
    assert_refused(mf.TargetEncoder(), "classes from amounts", X[: len(y)], y)
    stated = mf.TargetEncoder(target_type="continuous").partial_fit(X[: len(y)], y)
    assert stated.target_mean_ == np.mean(y)


@pytest.mark.parametrize("y", [[250], [4, 6, 8], [2.5, 2.5]])
def test_a_small_first_chunk_of_amounts_is_taken(y):
    assert mf.TargetEncoder().partial_fit(X[: len(y)], y).target_type_ == "continuous"


@pytest.mark.parametrize("names", [("y", "paid"), ("paid", "y")])
def test_a_column_called_y_is_not_any_target(names):
    first, second = (X.assign(**{name: [0, 1, 1, 1]}) for name in names)
    encoder = mf.TargetEncoder().fit(first, names[0])
    assert_refused(encoder, "same names", second, names[1])
    with pytest.raises(ValueError, match="same names"):
        encoder.merge(mf.TargetEncoder().fit(second, names[1]))
    assert encoder.partial_fit(X, [0, 1, 1, 1]).table()["count"].tolist() == [4, 4]


def test_a_weight_column_is_not_forgotten():
    encoder = mf.TargetEncoder().fit(X, Y, sample_weight="size")
    assert_refused(encoder, "Pass sample_weight='size'", X, Y)
    encoder.partial_fit(X, Y, "size").partial_fit(X.drop(columns="size"), Y)
    assert encoder.table()["count"].tolist() == [3 + 3 + 2, 7 + 7 + 2]


@pytest.mark.parametrize("size", [np.nan, 7])
@pytest.mark.parametrize("key", [mf.Bins("size", 4), ("day", mf.Bins("size", 4))])
def test_a_first_chunk_that_gives_no_bin_edges(size, key):
    assert_refused(mf.TargetEncoder(["city", key]), r"Bins\('size', \[", X.assign(size=size), Y)


def test_numbers_that_were_keys_for_want_of_categories():
    encoder = mf.TargetEncoder().partial_fit(X.assign(city=np.nan), Y)
    assert "size" in encoder.smooth_  # which one fit on all rows would pass through
    assert_refused(encoder, "'city' holds categories now", X, Y)


def test_targets_in_another_order():
    y = X[["size", "day"]] + 0.5
    assert_refused(mf.TargetEncoder().fit(X, y), "same order", X, y[["day", "size"]])


def test_a_time_column_of_another_kind():
    encoder = mf.TargetEncoder(cv=mf.Past("day")).fit(X, Y)
    assert_refused(encoder, "'day' held number", X.assign(day=pd.Timestamp("2024-01-01")), Y)


@pytest.mark.parametrize(
    ("params", "classes", "message"),
    [
        ({}, ["no", "maybe"], "'yes'"),
        ({}, "yes", "must be a list"),
        ({}, ["no", 1], "numbers only or text only"),
        ({}, [], "numbers only or text only"),
        ({"target_type": "continuous"}, ["no", "yes"], "continuous"),
        ({"target_type": "binary"}, ["no", "maybe", "yes"], "two classes"),
        ({"pos_label": "maybe"}, ["no", "yes"], "pos_label"),
    ],
)
def test_wrong_classes(params, classes, message):
    assert_refused(mf.TargetEncoder(**params), message, X, Y, classes=classes)


@pytest.mark.parametrize("change", [{"smooth": 3}, {"keys": "size"}, {"cv": mf.Past("day")}])
def test_parameters_set_after_the_fit_are_not_ignored(change):
    encoder = mf.TargetEncoder().fit(X, Y).set_params(**change)
    assert_refused(encoder, f"{next(iter(change))} was .* at fit", X, Y)


def test_parameters_that_only_shape_training_may_change():
    encoder = pickle.loads(pickle.dumps(mf.TargetEncoder(["city"], unseen=np.nan).fit(X, Y)))
    encoder.set_params(cv=3, noise=0.1, random_state=1, n_jobs=2).partial_fit(X, Y)
    merged = encoder.merge(mf.TargetEncoder(unseen=np.nan, cv=mf.LeaveOneOut()).fit(X, Y))
    assert merged.table()["count"].tolist() == [6, 6]
    assert merged.cv == 3


@pytest.mark.parametrize(
    ("message", "params", "rows"),
    [
        ("keys", {"keys": "city"}, {}),
        ("same way", {"keys": [mf.Hierarchy("city", mf.Bins("size", 2))]}, {}),
        ("bin edges of 'size_bin'.*Bins", {}, {"X": X.assign(size=[5, 6, 7, 8])}),
        ("stats", {"stats": "woe"}, {}),
        ("columns", {}, {"X": X.drop(columns="note")}),
        ("target type", {}, {"y": [0.5] * 4}),
        ("classes", {}, {"y": ["no", "maybe"] * 2}),
        ("'sold' but are 'returned'", {}, {"y": Y.rename("returned")}),
        ("pos_label", {"pos_label": "no"}, {}),
        ("cv", {"cv": mf.Past("day")}, {}),
        ("smooth", {"smooth": 1}, {}),
        ("unseen", {"unseen": "error"}, {}),
        ("'city' held text", {}, {"X": X.assign(city=1)}),
    ],
)
def test_encoders_that_do_not_match(message, params, rows):
    keys = {"keys": ["city", mf.Bins("size", 2)]}
    other = mf.TargetEncoder(**keys | params).fit(**{"X": X, "y": Y} | rows)
    with pytest.raises(ValueError, match=message):
        mf.TargetEncoder(**keys).fit(X, Y).merge(other)


def test_merge_needs_two_fitted_encoders():
    fitted = mf.TargetEncoder().fit(X, Y)
    with pytest.raises(NotFittedError):
        fitted.merge(mf.TargetEncoder())
    with pytest.raises(TypeError, match="TargetEncoder"):
        fitted.merge("monday.meanfold")


def test_a_lazy_chunk_is_pointed_to_merge():
    with pytest.raises(TypeError, match="merge"):
        mf.TargetEncoder().partial_fit(pl.LazyFrame({"k": ["a"], "y": [1]}), "y")


def test_floats_are_refused_where_they_would_blur_the_times_of_the_history():
    def fitted(start):
        rows = pd.DataFrame({"k": "a", "t": start + np.arange(3)})
        return mf.Aggregator("k", past=mf.Past("t")).fit(rows)

    chunk = pd.DataFrame({"k": ["a"], "t": [0.5]})
    assert fitted(0).partial_fit(chunk).transform_one({"k": "a", "t": 1}) == {"k_count": 2}
    with pytest.raises(mf.DataError, match=r"'t' holds floats.*Give all times as integers"):
        fitted(2**60).partial_fit(chunk)
