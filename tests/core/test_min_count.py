"""``min_count``, against encoders without it on columns that were pooled by hand."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import meanfold as mf
from lazy_frames import ENGINES, assert_same, lazy
from roads import by_every_road

pytestmark = pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")


def visits(n=300, seed=0):
    rng = np.random.default_rng(seed)
    user, other = rng.zipf(1.5, (2, n)) % 60
    columns = {
        "id": np.arange(n),
        "user": [f"user{code}." for code in user],
        "shop": np.where(np.arange(n) == 7, "lone.", rng.choice(["a", "b"], n)),
        "tags": [f"tag{a}.;tag{b}." if b % 7 else "" for a, b in zip(user, other, strict=True)],
    }
    return pd.DataFrame(columns | {"y": 100 + user % 5 + rng.normal(size=n)})


TRAIN, NEW = visits(), visits(80, 1).drop(columns="y")
SIZES = TRAIN["user"].value_counts()


def by_hand(rows):
    return rows.assign(user=rows["user"].where(rows["user"].map(SIZES) >= 4, "rest"))


@pytest.mark.parametrize("cv", [5, TimeSeriesSplit(3), mf.LeaveOneOut(), mf.Expanding()], ids=repr)
@pytest.mark.parametrize("smooth", ["auto", 2])
def test_small_and_unseen_levels_are_one_level(cv, smooth):
    stats = ["mean", "std"] + ["count"] * (not isinstance(cv, mf.Expanding))
    stats += ["median", "q90", "min", "max"] * isinstance(cv, int | TimeSeriesSplit)
    plain = mf.TargetEncoder("user", stats=stats, cv=cv, smooth=smooth)
    pooling = clone(plain).set_params(min_count=4)
    same = pd.testing.assert_frame_equal
    same(pooling.fit_transform(TRAIN, "y"), plain.fit_transform(by_hand(TRAIN), "y"))
    same(pooling.transform(NEW), plain.transform(by_hand(NEW)))


KEYS = ["user", "shop", ("user", "shop"), mf.Hierarchy("shop", "user"), mf.Items("tags", ";")]


@pytest.mark.parametrize("key", [*KEYS, mf.OptimalBins("user")], ids=repr)
@pytest.mark.parametrize("least", [4, 1000])
def test_every_road_agrees_and_no_export_lists_a_small_level(key, least):
    encoder = mf.TargetEncoder([key], stats=["mean", "count"], min_count=least).fit(TRAIN, "y")
    flat = not isinstance(key, mf.Items)
    found = by_every_road(encoder, pa.table(NEW), onnx=flat, sqlite=flat)
    for road, values in found.items():
        np.testing.assert_allclose(values, found["memory"], atol=1e-9, err_msg=road)
    exported = [encoder.to_sql("t"), *encoder.lookup_sql("t"), flat and encoder.to_onnx()]
    text = str(exported) + str([table.to_pydict() for table in encoder.lookup_tables("t").values()])
    text += encoder.table(key).to_string()
    tags = TRAIN["tags"].str.split(";").map(set).explode().value_counts()
    small = [
        "lone.",
        *SIZES.index[least > SIZES],
        *tags.index[tags < least].drop("", errors="ignore"),
    ]
    assert [name for name in small if name in text] == []


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("cv", [mf.Folds(3, by="id"), mf.LeaveOneOut()], ids=repr)
@pytest.mark.parametrize("keys", [[*KEYS[:3], KEYS[4]], [KEYS[3]]], ids=["flat", "hierarchy"])
def test_engines_train_as_memory_does(engine, cv, keys):
    encoder = mf.TargetEncoder(keys, stats=["mean", "count"], cv=cv, min_count=4)
    other, table, new = clone(encoder), pa.table(TRAIN), pa.table(NEW)
    assert_same(
        encoder.fit_transform(lazy(engine, table), "y"), other.fit_transform(table, "y"), 1e-7
    )
    encoder.fit(lazy(engine, table), "y")
    assert_same(encoder.transform(lazy(engine, new)), other.transform(new), 1e-7)


@pytest.mark.parametrize("key", [*KEYS, mf.OptimalBins("user")], ids=repr)
def test_a_file_keeps_the_quantiles_of_the_pool(key, tmp_path):
    encoder = mf.TargetEncoder([key], stats=["median", "q25", "max"], min_count=4).fit(TRAIN, "y")
    encoder.save(tmp_path / "saved")
    pd.testing.assert_frame_equal(
        mf.load(tmp_path / "saved").transform(NEW), encoder.transform(NEW)
    )


def test_the_extremes_of_a_pool_follow_a_refresh():
    encoder = mf.TargetEncoder("user", stats=["min", "max"], min_count=4)
    table = encoder.fit(TRAIN[:100], "y").partial_fit(TRAIN[100:], "y").table()
    expected = by_hand(TRAIN).groupby("user")["y"].agg(["min", "max"])
    found = table.set_index(table["user"].fillna("rest")).loc[expected.index]
    np.testing.assert_allclose(found[["user_min", "user_max"]], expected)


@pytest.mark.parametrize("key", ["user", mf.Hierarchy("shop", "user")], ids=repr)
def test_a_number_for_unseen_levels_is_that_of_small_ones_too(key):
    encoder = mf.TargetEncoder(key, cv=mf.LeaveOneOut(), min_count=4, unseen=-1, remainder="drop")
    by = ["user"] if key == "user" else ["shop", "user"]
    is_small = (TRAIN.groupby(by)["y"].transform("size") < 4).tolist()
    on_engine = clone(encoder).fit_transform(lazy("duckdb", pa.table(TRAIN)), "y")
    assert (on_engine.df()["user"] == -1).sum() == sum(is_small)
    assert (encoder.fit_transform(TRAIN, "y")["user"] == -1).tolist() == is_small
    assert (encoder.transform(TRAIN)["user"] == -1).tolist() == is_small
    found = by_every_road(
        encoder.set_params(remainder="passthrough").fit(TRAIN, "y"), pa.table(NEW)
    )
    for road, values in found.items():
        np.testing.assert_allclose(values, found["memory"], atol=1e-9, err_msg=road)


def test_chosen_bins_are_large_enough_not_to_be_pooled():
    ages = pd.DataFrame({"age": np.arange(300)})
    bad = np.random.default_rng(0).random(300) < ages["age"] / 300
    table = mf.TargetEncoder(mf.OptimalBins("age"), min_count=40).fit(ages, bad).table(detail=True)
    assert not table["pooled"].any()
    assert table["count"].sum() == 300
    assert len(table) > 2
    assert table["rate"].is_monotonic_increasing


def test_the_small_levels_of_merged_ones_are_the_pool():
    encoder = mf.TargetEncoder(mf.OptimalBins("user"), min_count=30, remainder="drop")
    model = make_pipeline(encoder, LogisticRegression()).fit(TRAIN, TRAIN["y"] > 102)
    small, strangers = SIZES[SIZES < 30].sum(), NEW.assign(user="new")
    assert encoder.table().query("pooled")["count"].item() == small
    assert encoder.summary()["rare"].item() == pytest.approx(small / len(TRAIN))
    assert encoder.drift(strangers)["unseen"].item() == 1
    points = mf.scorecard(model, 0, 1, np.log(2)).query("bin == '(other)'")["points"].item()
    assert points == pytest.approx(-model.decision_function(strangers[:1])[0])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        encoder.transform(visits(500, 2))


def test_a_pool_that_is_itself_small_gives_nothing_away():
    encoder = mf.TargetEncoder("shop", smooth=0, min_count=2).fit(TRAIN, "y")
    assert encoder.transform_one({"shop": "lone."})["shop"] == pytest.approx(TRAIN["y"].mean())


def test_a_small_child_gets_its_parent_and_a_small_item_the_prior():
    keys = [mf.Hierarchy("shop", "user"), mf.Items("tags", ";", "mean")]
    encoder = mf.TargetEncoder(keys, smooth=1, min_count=1000).fit(TRAIN, "y")
    assert encoder.transform(NEW)["tags_mean"].to_numpy() == pytest.approx(TRAIN["y"].mean())
    training = encoder.set_params(min_count=4).fit_transform(TRAIN, "y")
    is_small = TRAIN.groupby(["shop", "user"])["y"].transform("size") < 4
    assert np.isclose(training["user"], training["shop"]).tolist() == is_small.tolist()


def test_a_small_level_grows_through_refreshes_and_files(tmp_path):
    whole = mf.TargetEncoder("user", min_count=4).fit(TRAIN, "y")
    first, second = (clone(whole).fit(half, "y") for half in (TRAIN[:100], TRAIN[100:]))
    assert len(first.table()) < len(whole.table())
    first.save(tmp_path / "first")
    for grown in (first.merge(second), mf.load(tmp_path / "first").partial_fit(TRAIN[100:], "y")):
        pd.testing.assert_frame_equal(grown.table(), whole.table())
    assert whole.table().query("pooled")["count"].item() == SIZES[SIZES < 4].sum()


@pytest.mark.parametrize(("weight_type", "listed"), [("frequency", 2), ("precision", 1)])
def test_only_repeats_count_as_rows(weight_type, listed):
    encoder = mf.TargetEncoder(min_count=3, weight_type=weight_type)
    assert len(encoder.fit([["a"]] * 3 + [["b"]], [0, 1, 0, 1], [1, 1, 1, 9]).table()) == listed


def test_pooled_rows_raise_no_alarm_of_unseen_levels():
    encoder = mf.TargetEncoder("user", min_count=100).fit(TRAIN, "y")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(encoder.transform(visits(500, 2))) == 500


def test_the_search_keeps_to_it():
    auto = mf.AutoTargetEncoder(min_count=4).fit(TRAIN, "y")
    assert "lone." not in auto.encoder_.to_sql("t")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_count": 0}, "whole number"),
        ({"cv": mf.Past("id")}, "Past"),
        ({"keys": mf.Joint("user", "shop")}, "user_shop_joint"),
        ({"unseen": "error"}, "unseen"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(mf.ParameterError, match=f"min_count.*{words}"):
        mf.TargetEncoder("user", min_count=4).set_params(**options).fit(TRAIN, "y")
