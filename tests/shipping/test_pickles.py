"""Pickles and copies of estimators."""

import copy
import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import golden
import meanfold as mf
from meanfold import storage

X, LABELS, _ = golden.rows(0, 120, later=0)
COLUMNS = ["text", "flag", "x", "top", "low", "tags"]
X, Y, NEW = X[COLUMNS], LABELS["binary"], golden.NEW[COLUMNS]
both = pytest.mark.parametrize("kind", [mf.TargetEncoder, mf.AutoTargetEncoder])


class Halves:
    def split(self, X, y=None, groups=None):
        return KFold(2).split(X)


def again(estimator):
    return pickle.loads(pickle.dumps(estimator))


def classes_in(estimator):
    """Protocol 3 writes each class as one GLOBAL, with its module and its name."""
    codes = pickletools.genops(pickle.dumps(estimator, protocol=3))
    return {tuple(named.split()) for code, named, _ in codes if code.name == "GLOBAL"}


@both
@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_pickle_names_only_the_estimators(kind, is_fitted):
    encoder = kind([*golden.KEYS, golden.JOINT, "flag"], cv=mf.Folds(3), smooth=mf.Sigmoid(3, 2))
    pipeline = make_pipeline(encoder, "passthrough")
    if is_fitted:
        pipeline.fit(X, Y)
        encoder.transform(NEW)
    for estimator in (encoder, pipeline):
        ours = {name for module, name in classes_in(estimator) if module.startswith("meanfold")}
        assert {kind.__name__} <= ours <= {"TargetEncoder", "AutoTargetEncoder"}
    assert again(encoder).get_params() == encoder.get_params()


@both
def test_a_pipeline_predicts_the_same(kind):
    columns = ["text", "top", "low"]
    pipeline = make_pipeline(kind(), LogisticRegression()).fit(X[columns], Y)
    expected = pipeline.predict_proba(NEW[columns])
    np.testing.assert_array_equal(again(pipeline).predict_proba(NEW[columns]), expected)


@both
def test_a_newer_pickle_is_refused(kind):
    state = kind().__getstate__()
    with pytest.raises(ValueError, match="newer"):
        kind().__setstate__(state | {"version": state["version"] + 1})


@both
@pytest.mark.parametrize("restore", [again, copy.deepcopy])
def test_what_the_file_lacks_is_kept(kind, restore):
    with sklearn.config_context(enable_metadata_routing=True):
        encoder = kind(["top", "low"], cv=Halves()).set_fit_request(sample_weight="exposure")
        encoder.set_output(transform="polars").fit(X[["top", "low"]], Y).set_params(smooth=7)
        encoder.notes_ = {"day": pd.Timestamp("2024-01-01")}
        encoder.versions_ = {"meanfold": {"type": "wheel"}}
        restored = restore(encoder)
        assert restored.get_metadata_routing().fit.requests["sample_weight"] == "exposure"
    assert (restored.notes_, restored.versions_) == (encoder.notes_, encoder.versions_)
    assert restored.notes_ is not encoder.notes_
    assert (restored.smooth, restored.smooth_) == (7, encoder.smooth_)
    assert restored.transform(NEW).equals(encoder.transform(NEW))
    assert restored.fit_transform(X, Y).equals(encoder.fit_transform(X, Y))


@pytest.mark.parametrize(
    "params",
    [
        {"cv": Halves()},
        {"cv": KFold(3, shuffle=True, random_state=np.random.RandomState(0))},
        {"cv": list(KFold(2).split(X))},
        {"random_state": np.random.default_rng(0), "dtype": np.float32, "unseen": np.nan},
        {"dtype": "f4"},
        {"keys": np.array(["top", "low"]), "stats": ("mean", "count")},
    ],
    ids=lambda params: next(iter(params)),
)
def test_a_refresh_goes_on_after_a_pickle(params):
    encoder = mf.TargetEncoder(**{"keys": "top"} | params).fit(X[:60], Y[:60])
    restored = again(encoder).partial_fit(X[60:], Y[60:])
    assert restored.transform(NEW).equals(encoder.partial_fit(X[60:], Y[60:]).transform(NEW))


def test_a_parameter_set_after_the_fit_still_stops_a_refresh():
    encoder = mf.TargetEncoder("top").fit(X, Y).set_params(stats="woe")
    with pytest.raises(ValueError, match="stats"):
        again(encoder).partial_fit(X, Y)


@both
def test_copies_are_not_serialised(kind, monkeypatch):
    encoder = kind("top").fit(X, Y)
    monkeypatch.setattr(storage, "to_state", None)
    for other in (copy.copy(encoder), copy.deepcopy(encoder), clone(encoder).fit(X, Y)):
        assert other.transform(NEW).equals(encoder.transform(NEW))


def test_refreshing_a_copy_leaves_the_original():
    encoder = mf.TargetEncoder("top").fit(X[:60], Y[:60])
    before = encoder.transform(NEW)
    assert not copy.deepcopy(encoder).partial_fit(X[60:], Y[60:]).transform(NEW).equals(before)
    assert encoder.transform(NEW).equals(before)


@both
@pytest.mark.parametrize("restore", [again, copy.copy, copy.deepcopy])
def test_a_selector_stays_out_of_the_pickle_of_a_copy(kind, restore):
    encoder = restore(kind([lambda table: ["top"], "low"]).fit(X, Y))
    assert again(encoder).keys == ["top", "low"]
