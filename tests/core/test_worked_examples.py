"""Examples small enough to work out on paper."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import meanfold as mf
from libraries import make
from shorthand import encode, encode_new, levels

KEY, Y = list("ABBABAB"), [1, 0, 0, 1, 0, 0, 1]
CITIES = levels(Moscow=[0, 1, 1, 0, 0], Tver=[1, 1, 1, 0, 1], Klin=[0, 0])


def test_new_rows_get_the_mean_of_their_level(library):
    encoder = mf.TargetEncoder(smooth=0).fit(make(library, {"k": KEY}), Y)
    new = make(library, {"k": list("AABA")})
    result = encoder.transform(new)
    assert type(result) is type(new)
    assert_allclose(np.asarray(result).ravel(), [2 / 3, 2 / 3, 1 / 4, 2 / 3])


def test_out_of_fold():
    found = encode(KEY, Y, cv=mf.Folds(column="fold"), fold=[1, 1, 1, 1, 2, 2, 2])
    assert_allclose(found, [0, 0.5, 0.5, 0, 0, 1, 0])


def test_smoothing_and_an_unseen_level():
    found = encode_new(list("ABBAB"), [1, 0, 0, 0, 1], list("ABC"), smooth=5)
    assert_allclose(found, [3 / 7, 3 / 8, 2 / 5])


def test_leave_one_out():
    key, y = ["red", "blue", "red", "green", "blue", "green"], [1, 0, 1, 0, 1, 1]
    assert_allclose(encode(key, y, cv=mf.LeaveOneOut()), [1, 1, 1, 1, 0, 0])
    key, y = [*key, "once"], [*y, 1]
    assert encode(key, y, cv=mf.LeaveOneOut())[-1] == pytest.approx(5 / 7)
    assert np.isnan(encode(key, y, cv=mf.LeaveOneOut(), unseen=np.nan)[-1])


def test_leave_one_out_separates_the_labels_within_a_level():
    assert_allclose(encode(*CITIES, cv=mf.LeaveOneOut())[:5], [0.5, 0.25, 0.25, 0.5, 0.5])


@pytest.mark.parametrize(
    ("stat", "expected"),
    [
        ("mean", [0.4, 0.8, 0]),
        ("woe100", [-40.55, 138.63, -160.94]),
        ("sum", [2, 4, 0]),
        ("diff", [-1, 3, -2]),
        ("count", [5, 5, 2]),
    ],
)
def test_uses_of_the_target(stat, expected):
    found = encode_new(*CITIES, ["Moscow", "Tver", "Klin"], stats=stat)
    assert_allclose(found, expected, atol=0.005)


def test_expanding_mean():
    found = encode(*levels(a=[1, 0, 1, 1]), cv=mf.Expanding(shuffle=False), unseen=np.nan)
    assert_allclose(found, [np.nan, 1, 0.5, 2 / 3])


@pytest.mark.parametrize(("drop", "kept"), [(None, [0, 1, 2]), ("last", [0, 1]), ("first", [1, 2])])
def test_multi_class(drop, kept):
    key, y = levels(red=[0, 0, 1, 2], blue=[1, 1, 2, 2])
    encoder = mf.TargetEncoder(smooth=0, drop_class=drop)
    encoder.fit(pd.DataFrame({"c": key, "size": np.arange(8) / 2}), y)
    found = encoder.transform(pd.DataFrame({"c": ["red", "blue"], "size": [0.5, 9.0]}))
    assert list(found) == [*(f"c_{label}" for label in kept), "size"]
    assert_allclose(found.iloc[:, :-1], np.array([[0.5, 0.25, 0.25], [0, 0.5, 0.5]])[:, kept])
    assert found["size"].tolist() == [0.5, 9.0]


@pytest.mark.parametrize(("low", "high"), [(1, 2), (-1, 1), (1.0, 2.0), (False, True), ("n", "y")])
def test_any_two_labels_act_like_0_and_1(low, high):
    found = encode_new(*levels(a=[low, high, high], b=[low, low, high]), ["a", "b"])
    assert_allclose(found, [2 / 3, 1 / 3])


@pytest.mark.parametrize("as_lists", [False, True])
def test_many_to_many(library, as_lists):
    texts = ["APP1;APP2;APP3", "APP4;APP1", "APP2", "APP3;APP9", "APP1;APP3;APP4"]
    apps = [text.split(";") for text in texts] if as_lists else texts
    encoder = mf.TargetEncoder(None if as_lists else mf.Items(0, sep=";"), smooth=0)
    encoder.fit(make(library, {"apps": apps[:4]}), [0, 1, 1, 0])
    found = encoder.transform(make(library, {"apps": apps[4:]}))
    assert_allclose(np.asarray(found).ravel(), [0.5, 0, 1, 0.4082], atol=1e-4)
    names = encoder.get_feature_names_out(["apps"]).tolist()
    assert names == ["apps_mean", "apps_min", "apps_max", "apps_std"]


def test_yesterday():
    amount, yesterday = (
        [2, 4, 3, 4, 8, 2],
        {"cv": mf.Past("day", window=1), "day": [1] * 3 + [2] * 3},
    )
    total = encode([101, 101, 102, 101, 101, 102], amount, stats="sum", **yesterday)
    assert total.tolist() == [0, 0, 0, 6, 6, 3]
    average = encode(["FOOD", "GAS", "FOOD", "GAS", "TV", "FOOD"], amount, unseen=0, **yesterday)
    assert average.tolist() == [0, 0, 0, 4, 0, 2.5]


def test_a_cross_shows_an_interaction():
    square = pd.DataFrame({"p": [0, 0, 1, 1], "q": [0, 1, 0, 1]})
    encoder = mf.TargetEncoder(["p", "q", ("p", "q")], smooth=0)
    found = encoder.fit(pd.concat([square] * 2), [0, 1, 1, 0] * 2).transform(square)
    assert found.to_dict("list") == {"p": [0.5] * 4, "q": [0.5] * 4, "p_x_q": [0, 1, 1, 0]}


def test_weights():
    assert encode_new(*levels(a=[1, 0]), ["a"], sample_weight=[3, 1]) == [0.75]


def test_no_hidden_smoothing():
    assert encode_new(*levels(a=[4], b=[6, 8]), ["a", "b"]).tolist() == [4, 7]
