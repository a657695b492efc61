"""The same numbers as other libraries, wherever the definitions agree."""

import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from packaging.version import Version
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.preprocessing import TargetEncoder

import meanfold as mf

OLD_FOLDS = {"cv": 4, "random_state": 3}
"""The same folds, for the releases whose encoder takes no splitter."""


def data(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.zipf(1.5, 1200).astype(str) for name in "ab"})
    labels = {
        "continuous": rng.normal(size=1000),
        "binary": rng.choice(["no", "yes"], 1000),
        "multiclass": rng.choice(["z", "x", "y"], 1000),
    }
    return X[:1000], labels[kind], X[1000:]


@pytest.mark.parametrize("smooth", [0.0, 7.5])
@pytest.mark.parametrize("kind", ["continuous", "binary", "multiclass"])
def test_scikit_learn(kind, smooth):
    X, y, new = data(kind)
    cv = (KFold if kind == "continuous" else StratifiedKFold)(4, shuffle=True, random_state=3)
    folds = {"cv": cv} if Version(sklearn.__version__) >= Version("1.9") else OLD_FOLDS
    ours, theirs = mf.TargetEncoder(cv=cv, smooth=smooth), TargetEncoder(**folds, smooth=smooth)
    assert_allclose(ours.fit_transform(X, y), theirs.fit_transform(X, y), 0, 1e-9)
    assert_allclose(ours.transform(new), theirs.transform(new), 0, 1e-9)
    assert_allclose(ours.target_mean_, theirs.target_mean_)
    assert ours.target_type_ == theirs.target_type_
    assert np.array_equal(ours.classes_, theirs.classes_)
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()


def test_leave_one_out_of_category_encoders():
    X, y, new = data("continuous")
    ours, theirs = mf.TargetEncoder(cv=mf.LeaveOneOut(), smooth=0), ce.LeaveOneOutEncoder()
    assert_allclose(ours.fit_transform(X, y), theirs.fit_transform(X, y), 0, 1e-9)
    repeated = new["a"].map(X["a"].value_counts()) != 1  # they give a lone row's level the prior
    assert_allclose(
        ours.transform(new)["a"][repeated], theirs.transform(new)["a"][repeated], 0, 1e-9
    )


@pytest.mark.parametrize(
    ("smooth", "theirs"),
    [
        (mf.Sigmoid(5, 3), ce.TargetEncoder(min_samples_leaf=5, smoothing=3)),
        (mf.Sigmoid(), ce.TargetEncoder()),
        (4, ce.MEstimateEncoder(m=4)),
    ],
)
def test_smoothing_of_category_encoders(smooth, theirs):
    X, y, new = data("continuous")
    found = mf.TargetEncoder(smooth=smooth).fit(X, y).transform(new)
    assert_allclose(found, theirs.fit(X, y).transform(new), 0, 1e-9)


@pytest.mark.parametrize(
    ("stat", "theirs"),
    [("q25", ce.QuantileEncoder(quantile=0.25, m=3)), ("count", ce.CountEncoder())],
)
def test_other_statistics_of_category_encoders(stat, theirs):
    X, y, new = data("continuous")
    found = mf.TargetEncoder(stats=stat, smooth=3).fit(X, y).transform(new)
    assert_allclose(found, theirs.fit(X, y).transform(new), 0, 1e-9)
