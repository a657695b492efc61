"""Bins, items and joint scores, beyond what the reference covers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import meanfold as mf
from shorthand import encode_new


def bin_counts(values, bins):
    X = pd.DataFrame({"x": values})
    table = mf.TargetEncoder(mf.Bins("x", bins)).fit(X, np.arange(len(X)) % 2).table()
    return dict(zip(table["x_bin"].fillna("missing"), table["count"], strict=True))


def test_quantile_bins_equal_those_of_pandas():
    values = np.random.default_rng(0).lognormal(size=1003)
    expected = pd.qcut(values, 7).value_counts().tolist()
    assert list(bin_counts(values, 7).values()) == expected


@pytest.mark.parametrize(
    ("values", "bins", "expected"),
    [
        ([0.1] * 4, 10, {"(-inf, inf]": 4}),
        ([None] * 2, 10, {"missing": 2}),
        ([0] * 99 + [1], 4, {"(-inf, 0]": 99, "(0, inf]": 1}),
        ([0] + [1] * 99, 4, {"(-inf, 0]": 1, "(0, inf]": 99}),
        ([-np.inf, 1, 3, np.inf, np.nan], 2, {"(-inf, 2]": 2, "(2, inf]": 2, "missing": 1}),
        ([1, 2, 3], [-np.inf, 1, 2, np.inf], {"(-inf, 1]": 1, "(1, 2]": 1, "(2, inf]": 1}),
    ],
)
def test_awkward_columns_are_binned(values, bins, expected):
    assert bin_counts(values, bins) == expected


@pytest.mark.parametrize(
    "build",
    [
        lambda: mf.Bins("x", 1),
        lambda: mf.Bins("x", [2, 1]),
        lambda: mf.Bins("x", [np.nan]),
        lambda: mf.Bins("x", "many"),
        lambda: mf.Cross("x"),
        lambda: mf.Cross("x", "x"),
        lambda: mf.Hierarchy(["x", "y"]),
        lambda: mf.Joint("x", mf.Items("y")),
        lambda: mf.Items("x", reduce="median"),
        lambda: mf.Items("x", sep=""),
    ],
)
def test_bad_keys_are_refused_when_made(build):
    with pytest.raises(ValueError, match="'x'"):
        build()


@pytest.mark.parametrize("kind", [pa.list_(pa.int32()), pa.large_list(pa.float64())])
def test_lists_of_numbers_with_gaps_and_repeats(kind):
    train = pa.table({"k": pa.array([[9], [1, 1, None], [1, 2], [], None], kind)})[1:]
    encoder = mf.TargetEncoder(mf.Items("k", reduce="mean"), smooth=0, unseen="error")
    encoder.fit_transform(train, [1.0, 4.0, 20.0, 15.0])
    assert encoder.transform(train)["k_mean"].to_pylist() == [2.5, 3.25, 10, 10]
    assert encoder.table()["count"].to_pylist() == [2, 1]


def test_quantiles_with_equal_fractional_weights_are_the_plain_ones():
    rng = np.random.default_rng(0)
    key, y = rng.integers(5, size=100), rng.normal(size=100)
    found = encode_new(key, y, range(5), stats="q30", sample_weight=np.full(100, 0.01))
    assert_allclose(found, pd.Series(y).groupby(key).quantile(0.3))


def ratings(n=1500):
    rng = np.random.default_rng(0)
    user = rng.integers(40, size=n)
    item = (user // 2 + rng.integers(12, size=n)) % 30  # who rates what is far from random
    truth = rng.normal(size=40)[user] + rng.normal(0, 0.5, 30)[item]
    X = pd.DataFrame({"user": user, "item": item, "fold": rng.integers(3, size=n)})
    return X, truth + rng.normal(size=n), truth


def ridge_scores(X, y, weight, train, alpha):
    design = pd.get_dummies(X[["user", "item"]].astype(str)).to_numpy(float)
    mean, rows = np.average(y[train], weights=weight[train]), design[train]
    gram = rows.T * weight[train] @ rows + alpha * np.eye(design.shape[1])
    return mean + design @ np.linalg.solve(gram, rows.T * weight[train] @ (y[train] - mean))


@pytest.mark.on_training_rows
def test_joint_is_ridge_regression_refitted_in_each_fold():
    X, y, _ = ratings()
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    encoder = mf.TargetEncoder(mf.Joint("user", "item"), cv=mf.Folds(column="fold"), smooth=4)
    found = encoder.fit_transform(X, y, weight)["user_item_joint"]
    for fold in range(3):
        tested = (X["fold"] == fold).to_numpy()
        assert_allclose(found[tested], ridge_scores(X, y, weight, ~tested, 4)[tested], atol=2e-3)
    everything = ridge_scores(X, y, weight, np.ones(len(y), bool), 4)
    assert_allclose(encoder.transform(X)["user_item_joint"], everything, atol=2e-3)
    changed = encoder.fit_transform(X, y + 50 * (X["fold"] == 0), weight)["user_item_joint"]
    assert_allclose(changed[X["fold"] == 0], found[X["fold"] == 0], rtol=1e-12)


def test_joint_recovers_what_separate_means_confound():
    X, y, truth = ratings()
    encoder = mf.TargetEncoder(["user", "item", mf.Joint("user", "item")])
    found = encoder.fit_transform(X, y)
    separate = found["user"] + found["item"] - y.mean()
    assert np.std(found["user_item_joint"] - truth) < 0.85 * np.std(separate - truth)
    assert encoder.smooth_["user_item_joint"] == pytest.approx({"user": 1, "item": 4}, rel=0.7)


def test_joint_with_classes_crosses_and_unseen_levels():
    X, y, _ = ratings()
    key = mf.Joint("user", mf.Cross("item", mf.Bins("fold", [0.5])), name="score")
    encoder = mf.TargetEncoder(key, unseen=np.nan)
    encoder.fit_transform(X, np.digitize(y, [-1, 1]))
    found = encoder.transform(pd.DataFrame({"user": [1, 99, 99], "item": [99, 1, 99], "fold": 0}))
    assert_allclose(found.filter(like="score").sum(axis=1, skipna=False), [1, 1, np.nan])
    effects = encoder.table("score").query("member == 'user' and level == '1'")
    assert found["score_0"][0] == pytest.approx(encoder.target_mean_[0] + effects["score_0"].item())


@pytest.mark.parametrize("empty", [np.array([]), "", None, np.nan, ()])
def test_an_odd_cell_leaves_a_list_column_a_list_column(empty):
    cells = [np.array(["a"]), {"a", "b"}, empty, "b", ["b", 1]]
    encoder = mf.TargetEncoder().fit(pd.DataFrame({"k": cells}), [0, 1, 0, 1, 0])
    assert sorted(encoder.table()["count"]) == [1, 2, 3]


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.on_training_rows
def test_long_list_columns_equal_pandas(n_jobs):
    rng = np.random.default_rng(0)
    tags = pd.Series(rng.choice(["a;b", "b; c;b", "d", "c;e"], 600_000))
    tags[:270_000] = None  # a whole chunk without items
    y = rng.normal(size=len(tags))
    encoder = mf.TargetEncoder(mf.Items("k", ";", "max"), smooth=0, unseen=9, n_jobs=n_jobs)
    encoder.fit_transform(tags.to_frame("k"), y)
    means = {item: y[tags.str.contains(item, na=False)].mean() for item in "abcde"}
    best = {text: max(means[i] for i in "abcde" if i in text) for text in tags.dropna().unique()}
    assert_allclose(encoder.transform(tags.to_frame("k"))["k_max"], tags.map(best).fillna(9))
