import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import meanfold as mf
from libraries import make
from shorthand import encode, encode_new, levels


def fit(y, **params):
    return mf.TargetEncoder(**params).fit(np.zeros((len(y), 1), int), y)


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (["a", "b"], "binary"),
        ([True, False], "binary"),
        ([3.0, 7.0], "binary"),
        ([0.5, 7.0], "continuous"),
        (["a", "b", "c"] * 2, "multiclass"),
        (pd.Series([10, 20, 30], dtype="category"), "multiclass"),
        (pl.Series(["a", "b", "c"] * 2, dtype=pl.Categorical), "multiclass"),
        (pa.chunked_array([[2, 5], [9] * 4]), "multiclass"),
        ([2, 5, 9, 9, 9], "continuous"),
        ([2.0, 5.0, 9.0] * 2, "continuous"),
        ([1.0, 2.0, 3.0] * 2, "multiclass"),
        ([*range(20)] * 2, "multiclass"),
        ([*range(2, 50)] * 2, "continuous"),
        ([*range(101)] * 2, "continuous"),
        (np.random.default_rng(0).integers(100, 900, 5000), "continuous"),
        (np.array([[0], [1]]), "binary"),
    ],
)
def test_kind(y, kind):
    assert fit(y).target_type_ == kind


@pytest.mark.parametrize("y", [[*range(21)] * 2, np.arange(1.0, 101)])
def test_an_ambiguous_target_must_be_typed(y):
    with pytest.raises(ValueError, match="target_type"):
        fit(y)
    assert len(fit(y, target_type="multiclass").classes_) == len(set(y))


def test_pos_label():
    data = levels(a=["fraud", "legit", "legit", "legit"])
    assert encode_new(*data, ["a"], pos_label="fraud") == [0.25]
    assert encode_new(*data, ["a"]) == [0.75]
    assert encode_new(*levels(a=["legit"]), ["a"], pos_label="fraud") == [0]


def test_classes_sum_to_one():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"k": rng.integers(30, size=300)})
    found = mf.TargetEncoder().fit_transform(
        X, np.array(["x", "y", "z"])[(X["k"] + rng.integers(2, size=300)) % 3]
    )
    assert list(found) == ["k_x", "k_y", "k_z"]
    assert_allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("y", "params", "message"),
    [
        ([1, np.nan, np.inf, 0], {}, "infinite in 2 of 4 rows"),
        (["a", None, "b"], {}, "in 1 of 3 rows"),
        (pd.array([1, pd.NA]), {}, "in 1 of 2 rows"),
        ([f"c{i}" for i in range(5000)], {}, "5,000 classes, and the limit is 1,000"),
        (np.arange(5000.0) / 3, {"target_type": "multiclass"}, "the limit is 1,000"),
        ([0, 1, 2], {"target_type": "binary"}, "needs two classes"),
        (["a", "b"], {"target_type": "continuous"}, "holds text"),
        (["a", "b"], {"pos_label": "c"}, "Use one of 'a', 'b'"),
        ([0.5, 1.5], {"pos_label": 1}, "needs a binary target"),
        ([0.5, 1.5], {"stats": "woe"}, "'woe' needs classes"),
        ([1, "a"], {}, "numbers only or to text only"),
    ],
)
def test_bad_targets(y, params, message):
    with pytest.raises(ValueError, match=message):
        fit(y, **params)


@pytest.mark.parametrize("weight", [[1, -1], [1, None], [1, np.inf], [0, 0], ["a", "b"], [1]])
def test_bad_weights(weight):
    with pytest.raises(ValueError, match="sample_weight"):
        encode(*levels(a=[1, 0]), sample_weight=weight)


@pytest.mark.parametrize(
    "y", [[1] * 9, [0] * 9, ["a"] * 9, [1] + [0] * 8, [0, 1], [1], list("aaaabbbbc")]
)
@pytest.mark.parametrize("smooth", ["auto", 0])
def test_degenerate_targets_give_finite_output(y, smooth):
    X = pd.DataFrame({"k": list("pqpqpqpqr")[: len(y)]})
    encoder = mf.TargetEncoder(stats=["mean", "woe", "woe100", "diff", "std"], smooth=smooth)
    assert np.isfinite(encoder.fit_transform(X, y).to_numpy()).all()
    assert np.isfinite(encoder.transform(X).to_numpy()).all()


def test_a_constant_amount_is_its_own_encoding():
    assert_allclose(encode(list("aab"), [7.5] * 3, smooth="auto"), 7.5)


@pytest.mark.parametrize("cv", [5, mf.LeaveOneOut(), mf.Expanding()])
@pytest.mark.parametrize(("offset", "dtype"), [(1e9, "float64"), (1e4, "float32")])
def test_an_offset_costs_no_digits(cv, offset, dtype):
    rng = np.random.default_rng(0)
    key = rng.integers(20, size=2000)
    y = (rng.normal(key / 10) + offset).astype(dtype)
    for stat, shift in (("mean", offset), ("std", 0)):
        small = encode(key, y.astype(float) - offset, stats=stat, cv=cv, smooth="auto")
        assert_allclose(encode(key, y, stats=stat, cv=cv, smooth="auto") - shift, small, 0, 3e-7)


def test_several_targets_keep_their_names_and_kinds():
    X = pd.DataFrame({"c": list("ppqq"), "z": [1.5, 2.5, 5.0, 7.0], "b": ["y", "n", "n", "n"]})
    for given, y in ((X[["c"]], X[["z", "b"]]), (X, ["z", "b"])):
        encoder = mf.TargetEncoder(smooth=0).fit(given, y)
        found = encoder.transform(pd.DataFrame({"c": ["p", "q"]}))
        assert list(found.to_dict("list").items()) == [("c_z", [2, 6]), ("c_b", [0.5, 0])]
        assert encoder.target_type_ == ["continuous", "binary"]


def test_a_2d_array_is_several_targets():
    encoder = fit(np.array([[0.5, 1], [1.5, 0]]))
    assert encoder.get_feature_names_out().tolist() == ["x0_y0", "x0_y1"]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_named_target_and_weight_are_left_out(library):
    X = make(library, {"k": ["a", "a"], "y": ["yes", "no"], "w": [3, 1]})
    encoder = mf.TargetEncoder(smooth=0)
    assert encoder.fit_transform(X, "y", "w").shape == (2, 1)
    assert np.asarray(encoder.transform(make(library, {"k": ["a"]}))) == [[0.75]]
    assert encoder.transform(X).shape == (2, 1)


def test_a_target_in_another_order_is_refused():
    X = pd.DataFrame({"k": list("aab")}, index=[5, 3, 4])
    y = pd.Series([1, 1, 0], X.index)
    with pytest.raises(ValueError, match="same index labels as X in another order"):
        mf.TargetEncoder().fit(X, y.sort_index())
    with pytest.raises(ValueError, match="sample_weight has the same index"):
        mf.TargetEncoder().fit(X, y, y.sort_index())
    for index in ([5, 3, 4], [1, 1, 0]):
        found = mf.TargetEncoder().fit_transform(
            X.set_axis(index).assign(n=[1, 2, 3]), y.set_axis(index)
        )
        assert (found.index.tolist(), found["n"].tolist()) == (index, [1, 2, 3])
