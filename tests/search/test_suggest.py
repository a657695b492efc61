"""Keys read from real models of every kind."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, preprocessing, tree
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import meanfold as mf

SEEDED = {"random_state": 0}
BOOSTED = {"n_estimators": 30, "n_jobs": 1, "random_state": 0}
MODELS = {
    "tree": tree.DecisionTreeRegressor(**SEEDED),
    "forest": ensemble.RandomForestClassifier(20, max_features=0.8, **SEEDED),
    "extra trees": ensemble.ExtraTreesRegressor(10, **SEEDED),
    "bagging": ensemble.BaggingRegressor(n_estimators=10, max_features=0.9, **SEEDED),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=20, max_depth=4, **SEEDED),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=20, **SEEDED),
    "lightgbm": lightgbm.LGBMClassifier(verbose=-1, **BOOSTED),
    "xgboost": xgboost.XGBClassifier(**BOOSTED),
    "dart": xgboost.XGBRegressor(booster="dart", **BOOSTED),
}


def xor_table(n_rows=1500):
    """The columns p and q agree a little more often than not, so a greedy tree can start."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "amount": rng.normal(size=n_rows),
            "p": (rng.random(n_rows) < 0.4).astype(int),
            "coin": rng.integers(2, size=n_rows),
            "code": rng.integers(30, size=n_rows),
            "q": (rng.random(n_rows) < 0.4).astype(int),
        }
    )
    return X, X.p ^ X.q ^ (rng.random(n_rows) < 0.1)


@pytest.mark.parametrize("name", MODELS)
def test_xor_comes_first_among_noise_and_the_keys_can_be_used(name):
    X, y = xor_table()
    keys = mf.suggest_keys(clone(MODELS[name]).fit(X, y.astype(int)))
    # Extra trees split a flag at random points, so it comes back as bins.
    assert [getattr(each, "column", each) for each in keys[0].members] == ["p", "q"]
    assert mf.TargetEncoder(keys).fit_transform(X, y).shape[1] == X.shape[1] + len(keys)


@pytest.mark.parametrize("name", ["forest", "histogram", "lightgbm", "xgboost"])
def test_a_model_of_an_array_gives_positions(name):
    X, y = xor_table()
    model = clone(MODELS[name]).fit(X.to_numpy(), y.astype(int))
    assert mf.suggest_keys(model, top=1) == [mf.Cross("x1", "x4")]


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeRegressor(max_leaf_nodes=4),
        ensemble.GradientBoostingRegressor(n_estimators=1, max_leaf_nodes=4),
        ensemble.HistGradientBoostingRegressor(max_iter=1, max_leaf_nodes=4),
        lightgbm.LGBMRegressor(n_estimators=1, num_leaves=4, verbose=-1, n_jobs=1),
        xgboost.XGBRegressor(n_estimators=1, max_leaves=4, grow_policy="lossguide", n_jobs=1),
    ],
    ids=type,
)
@pytest.mark.parametrize("unit", [1, 0.1])
def test_bins_part_the_rows_exactly_as_the_model_does(model, unit):
    age = np.tile(np.arange(100), 10)
    X, y = pd.DataFrame({"same": 1, "age": age * unit}), np.digitize(age, [18, 40, 65]) * 1.5
    [bins] = mf.suggest_keys(clone(model).fit(X, y))
    assert bins.column == "age"
    np.testing.assert_array_equal(np.searchsorted(bins.edges, X.age) * 1.5, y)


def test_crosses_are_ranked_by_how_often_their_features_meet():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(4000, 4)), columns=list("abcd"))
    # a is the root, b lies below both of its sides, and c below one of the four that follow.
    y = 8 * X.a + 4 * X.b + 2 * X.a * X.b * X.c
    model = tree.DecisionTreeRegressor().fit(X, y.astype(float))
    assert mf.suggest_keys(model) == [mf.Cross("a", "b"), mf.Cross("b", "c")]


@pytest.mark.parametrize("name", ["tree", "histogram", "lightgbm", "xgboost"])
def test_a_measurement_is_crossed_as_bins_even_with_missing_values(name):
    X, _ = xor_table()
    X.loc[::9, "amount"] = np.nan
    y = (X.p ^ (X.amount > 0.3)).astype(int)
    keys = mf.suggest_keys(clone(MODELS[name]).fit(X, y))
    bins, other = keys[0].members
    assert (bins.column, other) == ("amount", "p")
    assert np.abs(np.array(bins.edges) - 0.3).min() < 0.03
    assert np.abs(bins.edges).max() < 10


def test_a_default_forest_finds_a_balanced_xor_among_measurements():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(1500, 8)), rng.integers(2, size=(1500, 2))]
    forest = ensemble.RandomForestClassifier(20, **SEEDED).fit(X, X[:, 8] != X[:, 9])
    assert mf.suggest_keys(forest)[0] == mf.Cross("x8", "x9")


def test_a_measurement_split_only_at_zero_is_not_taken_for_a_flag():
    X, _ = xor_table()
    model = lightgbm.LGBMRegressor(n_estimators=1, num_leaves=3, verbose=-1, n_jobs=1)
    [cross] = mf.suggest_keys(model.fit(X, (X.amount > 0) * (1 + X.p)))
    assert cross.members[0].edges == pytest.approx([0])


@pytest.mark.parametrize(
    "model",
    [
        MODELS["histogram"],
        MODELS["lightgbm"],
        xgboost.XGBClassifier(enable_categorical=True, **BOOSTED),
    ],
    ids=type,
)
def test_categorical_features_are_crossed_as_they_are(model):
    X, _ = xor_table()
    y = (X.p ^ (X.code % 3 == 0)).astype(int)
    keys = mf.suggest_keys(clone(model).fit(X.astype({"code": "category"}), y))
    assert keys[0] == mf.Cross("p", "code")
    assert not any(isinstance(key, mf.Bins) and key.column == "code" for key in keys)


def test_boosters_are_read_like_their_estimators():
    X, y = xor_table()
    light, extreme = (clone(MODELS[name]).fit(X, y.astype(int)) for name in ("lightgbm", "xgboost"))
    assert mf.suggest_keys(light.booster_) == mf.suggest_keys(light)
    assert mf.suggest_keys(extreme.get_booster()) == mf.suggest_keys(extreme)


@pytest.mark.parametrize("top", [1, 2, 5])
def test_top_is_shared_between_crosses_and_bins(top):
    X, y = xor_table()
    keys = mf.suggest_keys(clone(MODELS["forest"]).fit(X, y), top=top)
    assert len(keys) == top
    assert sum(isinstance(key, mf.Bins) for key in keys) == top // 2


@pytest.mark.parametrize(
    "encoder",
    [
        mf.TargetEncoder(),
        mf.TargetEncoder(stats=["mean", "count"]),
        mf.AutoTargetEncoder(max_depth=1),
        preprocessing.OrdinalEncoder(),
        preprocessing.TargetEncoder(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("name", ["forest", "lightgbm"])
def test_encoded_features_stand_for_their_keys(encoder, name):
    X, y = xor_table()
    X = X.drop(columns="amount").astype(str).rename(columns={"p": "the p"})
    classes = np.where(np.arange(len(y)) % 20, y.astype(int), 2)
    pipeline = make_pipeline(clone(encoder), clone(MODELS[name])).fit(X, classes)
    keys = mf.suggest_keys(pipeline)
    assert keys[0] == mf.Cross("the p", "q")
    assert all(isinstance(key, mf.Cross) for key in keys)
    assert len({frozenset(key.members) for key in keys}) == len(keys)
    assert keys == mf.suggest_keys(pipeline[-1], encoder=pipeline[0])


def test_an_encoded_cross_grows_and_what_the_encoder_has_is_not_suggested():
    X, y = xor_table()
    y = (y ^ (X.amount > 0.5)).astype(int)
    X = X.astype({"p": str, "q": str}).assign(tags="a;b")
    given = ["p", "q", "code", ("p", "q"), mf.Items("tags", sep=";"), mf.Joint("coin", "code")]
    pipeline = make_pipeline(mf.TargetEncoder(given), clone(MODELS["lightgbm"])).fit(X, y)
    keys = mf.suggest_keys(pipeline, top=50)
    assert keys[0].members[0].column == "amount"
    assert keys[0].members[1:] == ("p", "q")
    mf.TargetEncoder([*given, *keys]).fit(X, y)  # no name clashes


def test_a_model_without_splits_suggests_nothing():
    X, _ = xor_table(50)
    for name in ("tree", "dart"):
        assert mf.suggest_keys(clone(MODELS[name]).fit(X, np.zeros(50))) == []


def test_refusals():
    X, y = xor_table(200)
    model = clone(MODELS["tree"]).fit(X, y)
    for name in ("forest", "histogram", "lightgbm", "xgboost"):
        with pytest.raises(NotFittedError):
            mf.suggest_keys(clone(MODELS[name]))
    for other in (Ridge().fit(X, y), xgboost.XGBRegressor(booster="gblinear").fit(X, y), "forest"):
        with pytest.raises(TypeError, match="found none"):
            mf.suggest_keys(other)
    with pytest.raises(ValueError, match="top must be"):
        mf.suggest_keys(model, top=0)
    with pytest.raises(ValueError, match="Pass the encoder whose output"):
        mf.suggest_keys(model, encoder=mf.TargetEncoder("all").fit(X[["p", "q"]], y))
    scaled = make_pipeline(preprocessing.StandardScaler(), clone(model)).fit(X, y)
    with pytest.raises(TypeError, match="StandardScaler"):
        mf.suggest_keys(scaled)
    with pytest.raises(ValueError, match="one encoder"):
        mf.suggest_keys(make_pipeline(mf.TargetEncoder(), *scaled))
