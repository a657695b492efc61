"""The names that classes give to outputs."""

import numpy as np
import pandas as pd
import pytest

import meanfold as mf

AWKWARD = ["low, slow", "low slow", "<30", "lt30", "other: misc", "[1]", '{"a"}', "a\nb", ":", ","]


def rows(classes):
    """Each class has a level of its own, which is the class's place in the list."""
    y = np.repeat(classes, 10)
    return pd.DataFrame({"k": np.repeat(range(len(classes)), 10)}), y


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (["<30", "low, slow", "other: misc"], ["lt30", "low_slow", "other_misc"]),
        (["<=50K", ">50K", "no answer (yet)"], ["le50K", ">50K", "no answer (yet)"]),
        (["a,b", "a:b", "a_b"], ["a_b_2", "a_b_3", "a_b"]),
        ([1.0, 2.0, 3.0], ["1", "2", "3"]),
    ],
)
def test_names_of_outputs(classes, labels, tmp_path):
    X, y = rows(classes)
    mf.TargetEncoder(smooth=0).fit(X, y).save(tmp_path / "saved")
    encoder = mf.load(tmp_path / "saved")
    encoded = encoder.transform(pd.DataFrame({"k": range(3)}))
    assert list(encoded) == [f"k_{label}" for label in labels]
    np.testing.assert_array_equal(encoded, np.eye(3))
    assert list(encoder.classes_) == classes


@pytest.mark.parametrize(
    ("library", "model"), [("lightgbm", "LGBMRegressor"), ("xgboost", "XGBRegressor")]
)
def test_boosters_take_the_names(library, model):
    X, y = rows(AWKWARD)
    encoded = mf.TargetEncoder().fit_transform(X, y)
    booster = getattr(pytest.importorskip(library), model)(n_estimators=1, n_jobs=1)
    assert booster.fit(encoded, np.arange(len(y))).n_features_in_ == len(AWKWARD)
