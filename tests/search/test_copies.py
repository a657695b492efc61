"""Copied rows are no evidence for a key, and rows that merely repeat are no copies."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

import meanfold as mf


def table(rng, sizes, n_rows=2000):
    return pd.DataFrame({f"c{i}": rng.integers(k, size=n_rows) for i, k in enumerate(sizes)})


def resampled(rng, y, how):
    rows = np.arange(len(y))
    return {
        "repeated": np.repeat(rows, np.where(y, 3, 1)),
        "oversampled": np.r_[rows, rng.choice(rows[y], len(y) // 2)],
        "bootstrap": rng.choice(rows, len(y)),
    }[how]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("how", ["repeated", "oversampled", "bootstrap"])
@pytest.mark.parametrize("sizes", [[10] * 5, [10] * 3, [1000, 5]], ids=str)
def test_copies_of_noise_add_nothing(sizes, how, seed):
    rng = np.random.default_rng(seed)
    X, y = table(rng, sizes).astype(str), rng.random(2000) < 0.3
    rows = resampled(rng, y, how)
    X, y = X.iloc[rows], y[rows]
    result = mf.AutoTargetEncoder().fit_transform(X, y)
    pd.testing.assert_frame_equal(result, mf.TargetEncoder().fit_transform(X, y))


def test_the_count_of_a_single_key_does_not_tell_the_repeated_class():
    rng = np.random.default_rng(0)
    X, y = table(rng, [500]).astype(str), rng.random(2000) < 0.3
    rows = resampled(rng, y, "repeated")
    assert list(mf.AutoTargetEncoder().fit_transform(X.iloc[rows], y[rows])) == ["c0"]


@pytest.mark.parametrize("cv", [mf.LeaveOneOut(), mf.Expanding(), KFold(4)], ids=repr)
def test_copies_of_amounts_add_nothing_under_other_schemes(cv):
    rng = np.random.default_rng(0)
    X = table(rng, [10] * 3).astype(str).assign(size=rng.normal(size=2000), y=rng.normal(size=2000))
    auto = mf.AutoTargetEncoder(cv=cv).fit(X.sample(2000, replace=True, random_state=0), "y")
    assert auto.encoder_.keys == ["c0", "c1", "c2"]


def test_a_true_cross_is_found_among_copies_and_is_no_better_in_training_than_on_new_rows():
    rng = np.random.default_rng(0)
    X = table(rng, [20, 20, 10, 10], 6000)
    y = rng.random(6000) < np.where((X.c0 + X.c1) % 2, 0.6, 0.1)
    X, rows = X.astype(str), resampled(rng, y[:2000], "repeated")
    auto = mf.AutoTargetEncoder()
    train = roc_auc_score(y[rows], auto.fit_transform(X.iloc[rows], y[rows])["c0_x_c1"])
    fresh = roc_auc_score(y[2000:], auto.transform(X[2000:])["c0_x_c1"])
    assert 0.6 < train < fresh + 0.02


@pytest.mark.parametrize("sizes", [[10] * 3, [10, 10], [2] * 10], ids=str)
def test_rows_merged_into_counts_do_not_teach_that_repeats_disagree(sizes):
    rng = np.random.default_rng(0)
    X = table(rng, sizes).astype(str)
    merged = X.assign(y=rng.random(2000) < 0.3).value_counts().reset_index()
    result = mf.AutoTargetEncoder().fit_transform(merged, "y", sample_weight="count")
    assert list(result) == list(X)


@pytest.mark.parametrize("planned", [False, True])
def test_a_cross_of_all_columns_is_found_where_rows_repeat_by_chance_or_plan(planned):
    X = table(np.random.default_rng(0), [10] * 3, 3000)
    if planned:
        X = pd.DataFrame(list(np.ndindex(10, 10, 10)) * 3, columns=X.columns)
    auto = mf.AutoTargetEncoder().fit(X.astype(str), X.sum(axis=1) % 10 < 5)
    assert mf.Cross("c0", "c1", "c2") in auto.encoder_.keys


def test_large_sets_among_single_rows_are_the_datas_own():
    rng = np.random.default_rng(0)
    X = table(rng, [10] * 5, 3000).astype(str).assign(y=rng.random(3000) < 0.5)
    party = np.where(rng.random(3000) < 0.03, rng.geometric(0.1, 3000), 1)
    auto = mf.AutoTargetEncoder().fit(X.loc[X.index.repeat(party)], "y")
    assert any(isinstance(key, mf.Cross) for key in auto.encoder_.keys)


def test_suggestions_never_mistake_a_position_for_a_name():
    X = table(np.random.default_rng(0), [2] * 4, 500).set_axis([3, 2, 1, 0], axis=1)
    y = X[3] ^ X[2]
    forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    keys = mf.suggest_keys(forest, top=1, columns=X.columns)
    assert (mf.TargetEncoder(keys, smooth=0).fit_transform(X, y)["3_x_2"] == y).all()
    with pytest.raises(ValueError, match="'x0' is not in X"):
        mf.TargetEncoder(mf.suggest_keys(forest, top=1)).fit(X, y)
    with pytest.raises(ValueError, match="columns has 2 name"):
        mf.suggest_keys(forest, columns=[3, 2])
