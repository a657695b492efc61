"""Defaults do not leak, and the schemes keep rows apart as they say."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold
from sklearn.tree import DecisionTreeClassifier

import meanfold as mf
from meanfold.schemes.folds import deal_groups, deal_rows, fold_of_id
from shorthand import encode, levels


def tree_scores(key, sort, **params):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"k": key(rng)}), rng.integers(2, size=40_000)
    y[:20_000] = np.sort(y[:20_000]) if sort else y[:20_000]
    encoder = mf.TargetEncoder(**params)
    train, fresh = encoder.fit_transform(X[:20_000], y[:20_000]), encoder.transform(X[20_000:])
    tree = DecisionTreeClassifier(max_depth=3).fit(train, y[:20_000])
    pairs = (train, y[:20_000]), (fresh, y[20_000:])
    return [roc_auc_score(labels, tree.predict_proba(rows)[:, 1]) for rows, labels in pairs]


@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize("n_levels", [1, 1000])
def test_a_tree_learns_nothing_from_noise(n_levels, sort):
    scores = tree_scores(lambda rng: rng.integers(n_levels, size=40_000), sort)
    assert_allclose(scores, 0.5, atol=0.025)


def test_that_tree_would_find_a_leak():
    train, _ = tree_scores(lambda rng: np.zeros(40_000, int), False, cv=mf.LeaveOneOut(), smooth=0)
    assert train > 0.99


@pytest.mark.parametrize("cv", [2, 5, GroupKFold(2)])
@pytest.mark.parametrize("seed", range(4))
def test_a_group_stays_in_one_fold(cv, seed):
    found = encode(*levels(a=[1, 1, 0, 0]), groups=list("uuvv"), cv=cv, random_state=seed)
    assert found.tolist() == [0, 0, 1, 1]


def test_groups_may_be_a_column():
    X = pd.DataFrame({"k": list("aaaa"), "user": list("uuvv")})
    encoder = mf.TargetEncoder(smooth=0)
    found = encoder.fit_transform(X, [1, 1, 0, 0], groups="user")
    assert found.to_dict("list") == {"k": [0, 0, 1, 1], "user": list("uuvv")}
    assert list(encoder.transform(X[["k"]])) == ["k"]


@pytest.mark.parametrize(
    "cv",
    [mf.LeaveOneOut(), mf.Expanding(), mf.Past("t"), mf.Folds(column="t"), [([0, 2], [1, 3])]],
)
def test_a_scheme_that_cannot_honour_groups_refuses_them(cv):
    with pytest.raises(ValueError, match="cannot honour groups"):
        encode(*levels(a=[1, 1, 0, 0]), groups=list("uuvv"), cv=cv, t=[1, 2, 3, 4])


def test_a_key_nested_in_the_groups_is_reported():
    with pytest.warns(UserWarning, match="'k' lies within one group"):
        encode(list("aabbcc"), [1, 0] * 3, groups=list("uuuuvv"))


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (RepeatedKFold(n_splits=2, n_repeats=2), "twice"),
        ([([0, 1], [1, 2])], "its own label"),
        ([([0, 1], [7])], "row numbers from 0 to 3"),
        (iter([]), "no splits"),
    ],
)
def test_bad_splits_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        encode(*levels(a=[1, 1, 0, 0]), cv=cv)


def test_a_list_of_splits_equals_its_splitter():
    key, y = list("abab" * 3), [1, 0, 0] * 4
    assert_array_equal(encode(key, y, cv=list(KFold(3).split(key))), encode(key, y, cv=KFold(3)))


def test_leave_one_out_on_unique_ids_is_constant():
    y = np.random.default_rng(0).normal(size=100)
    assert np.ptp(encode(np.arange(100), y, cv=mf.LeaveOneOut(), smooth="auto")) == 0


def test_transforming_the_training_rows_after_fit_warns():
    X = pd.DataFrame({"k": list("abab"), "x": [1.5, 2, 3, 4]})
    encoder = mf.TargetEncoder().fit(X, [1, 0, 0, 1])
    with pytest.warns(mf.LeakageWarning, match="fit_transform"):
        encoder.transform(X.copy())
    encoder.transform(X.assign(x=0.5))  # other rows with the same keys; a warning would be an error
    X = pd.DataFrame({"k": list("ab") * 6, "x": np.arange(12) / 2})
    encoder.fit_transform(X, [1, 0, 0, 1] * 3)
    with pytest.warns(mf.LeakageWarning, match="fit_transform"):
        encoder.transform(X)  # as a pipeline does when it scores its training rows


def test_a_target_left_in_X_is_refused():
    X = pd.DataFrame({"k": list("abab"), "churn": ["y", "n", "n", "y"]})
    with pytest.raises(ValueError, match="'churn' is also a column of X"):
        mf.TargetEncoder().fit(X, X["churn"])


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "n_folds"), [(3, 2, 5), (103, 7, 4), (50_000, 3, 5)]
)
def test_random_folds_are_even_and_stratified(n_rows, n_classes, n_folds):
    rng = np.random.default_rng(n_rows)
    classes = np.minimum(rng.geometric(0.7, n_rows), n_classes) - 1
    counts = np.zeros((n_classes, n_folds))
    np.add.at(counts, (classes, deal_rows(n_rows, classes, n_folds, rng)), 1)
    assert np.ptp(counts, axis=1).max() <= 1
    assert np.ptp(counts.sum(axis=0)) <= 1


def test_neighbours_share_a_fold_as_often_as_chance_says():
    folds = deal_rows(100_000, None, 5, np.random.default_rng(0))
    assert np.mean(folds[1:] == folds[:-1]) == pytest.approx(0.2, abs=0.005)


def test_groups_are_dealt_evenly_by_size_and_class():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(500), rng.integers(1, 40, 500))
    classes = (groups % 10 == 0).astype(int)
    folds = deal_groups(groups, classes, 5, rng)[groups]
    assert_allclose(np.bincount(folds), len(groups) / 5, rtol=0.05)
    assert_allclose(np.bincount(folds, classes), classes.sum() / 5, rtol=0.2)


@pytest.mark.parametrize("kind", [str, float, lambda day: np.datetime64(int(day), "D")])
def test_folds_by_a_column_depend_on_its_values_alone(kind):
    rng = np.random.default_rng(0)
    user, y, order = rng.integers(30, size=200), rng.normal(size=200), rng.permutation(200)
    user, cv = np.array([kind(each) for each in user]), mf.Folds(3, by="user")
    found = encode(["a"] * 200, y, cv=cv, user=user)
    assert len(set(found)) == 3
    assert_allclose(encode(["a"] * 200, y[order], cv=cv, user=user[order]), found[order])


@pytest.mark.on_training_rows
def test_noise_multiplies_training_values_made_of_labels():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"k": rng.integers(5, size=5000)}), rng.normal(9, size=5000)
    clean, noisy = (mf.TargetEncoder(stats=["mean", "count"], noise=s) for s in (0, 0.1))
    ratio = noisy.fit_transform(X, y) / clean.fit_transform(X, y)
    assert_allclose([ratio["k_mean"].mean(), ratio["k_mean"].std()], [1, 0.1], atol=0.005)
    assert (ratio["k_count"] == 1).all()
    assert noisy.transform(X).equals(clean.transform(X))


@pytest.mark.parametrize("cv", [60, mf.Folds(column="row")])
def test_very_many_folds_warn(cv):
    with pytest.warns(mf.LeakageWarning, match="makes 60 folds") as caught:
        encode(["a"] * 60, np.arange(60) % 2, cv=cv, row=np.arange(60))
    assert caught[0].filename.endswith("shorthand.py")


@pytest.mark.parametrize("seed", range(12))
def test_two_values_to_fold_by_never_give_only_the_prior(seed):
    options = {"cv": mf.Folds(2, by="user"), "user": [1, 1, 2, 2], "random_state": seed}
    if fold_of_id(1, 2, seed) == fold_of_id(2, 2, seed):
        with pytest.raises(ValueError, match="all fall in one fold"):
            encode(*levels(a=[1, 1, 0, 0]), **options)
    else:
        assert encode(*levels(a=[1, 1, 0, 0]), **options).tolist() == [0, 0, 1, 1]
