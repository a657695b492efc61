"""``set_output`` for every kind of input, and the routing of groups to a splitter."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline

import meanfold as mf
from lazy_frames import LOCAL, collect, lazy
from libraries import make

KINDS = pytest.mark.parametrize("kind", [mf.TargetEncoder, mf.AutoTargetEncoder])
TABLES = {"pandas": pd.DataFrame, "polars": pl.DataFrame}
ROWS = {"city": list("aabb") * 3, "note": ["x", None, "y"] * 4, "fold": [0, 1] * 6}
Y = [1, 1, 0, 1] * 3
NEW = {"city": ["b", "a"], "note": ["z", None], "fold": [0, 1]}


@KINDS
@pytest.mark.parametrize("globally", [False, True])
@pytest.mark.parametrize("wanted", TABLES)
def test_every_input_gives_the_chosen_table(kind, library, wanted, globally):
    encoder = kind(0, cv=mf.Folds(column=2), smooth=0)
    if not globally:
        encoder = clone(encoder.set_output(transform=wanted))
    with sklearn.config_context(transform_output=wanted if globally else "default"):
        training = encoder.fit_transform(make(library, ROWS), Y)
        new = encoder.transform(make(library, NEW))
    names = encoder.get_feature_names_out().tolist()
    for result in (training, new):
        assert type(result) is TABLES[wanted]
        assert list(result.columns) == names
        assert result[names[0]].to_numpy().dtype == float
    assert training[names[0]].to_list() == [1, 1, 1, 0] * 3
    assert new[names[0]].to_list() == [0.5, 1]
    assert pd.isna(new[names[1]].to_list()).tolist() == [False, True]


@pytest.mark.parametrize("given", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("wanted", TABLES)
def test_new_rows_need_no_fold_column(given, wanted):
    encoder = mf.TargetEncoder("city", cv=mf.Folds(column="fold")).set_output(transform=wanted)
    new = make(given, {name: NEW[name] for name in ("note", "city")})
    assert list(encoder.fit(make(given, ROWS), Y).transform(new).columns) == ["city", "note"]


@pytest.mark.parametrize("engine", LOCAL)
@pytest.mark.parametrize("wanted", TABLES)
def test_a_lazy_frame_stays_lazy(engine, wanted):
    rows = lazy(engine, ROWS | {"y": Y})
    encoder = mf.TargetEncoder("city", cv=mf.Folds(column="fold"), smooth=0)
    with sklearn.config_context(transform_output=wanted):
        assert type(encoder.fit_transform(rows, "y")) is type(rows)
    result = encoder.set_output(transform=wanted).transform(lazy(engine, NEW))
    assert sorted(collect(result)["city"].to_pylist()) == [0.5, 1]


@KINDS
def test_the_encoders_choice_overrules_the_global_one(kind):
    encoder = kind(0).set_output(transform="default").set_output()
    with sklearn.config_context(transform_output="pandas"):
        assert type(encoder.fit_transform(make("numpy", ROWS), Y)) is np.ndarray
    with pytest.raises(ValueError, match="cannot be 'excel'"):
        encoder.set_output(transform="excel").transform(make("numpy", NEW))


def visits():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"city": rng.choice(list("abcd"), 200)})
    return X, rng.integers(2, size=200), rng.integers(20, size=200)


@pytest.mark.parametrize("wanted", TABLES)
def test_audit_and_compare_do_not_depend_on_the_global_setting(wanted):
    X, y, _ = visits()

    def run():
        scores = mf.compare({"mean": mf.TargetEncoder()}, X, y, model=LogisticRegression())
        return str(mf.audit(mf.TargetEncoder(), X, y)), str(scores)

    expected = run()
    with sklearn.config_context(transform_output=wanted):
        assert run() == expected


@KINDS
@pytest.mark.parametrize("name", ["groups", "site"])
def test_a_group_splitter_asks_for_the_groups(kind, name):
    X, y, groups = visits()
    with sklearn.config_context(enable_metadata_routing=True):
        cv = GroupKFold(3) if name == "groups" else GroupKFold(3).set_split_request(groups=name)
        pipeline = make_pipeline(kind(cv=cv, smooth=1), LogisticRegression())
        model = pipeline.fit(X, y, **{name: groups})[-1]
        cross_validate(pipeline, X, y, cv=cv, params={name: groups}, error_score="raise")
    splits = list(GroupKFold(3).split(X, y, groups))
    by_hand = LogisticRegression().fit(mf.TargetEncoder(cv=splits, smooth=1).fit_transform(X, y), y)
    np.testing.assert_allclose(model.coef_, by_hand.coef_)


def test_other_splitters_and_a_refusal_ask_for_none():
    with sklearn.config_context(enable_metadata_routing=True):
        refusing = mf.TargetEncoder(cv=GroupKFold(3)).set_fit_request(groups=False)
        assert refusing.get_metadata_routing().fit.requests["groups"] is False
        assert mf.TargetEncoder(cv=KFold(3)).get_metadata_routing().fit.requests["groups"] is None
