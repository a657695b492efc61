"""Audits and comparisons of copied rows, few groups, and targets that read two ways."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import meanfold as mf


def keys_and_noise(sizes, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"c{i}": rng.integers(k, size=2000) for i, k in enumerate(sizes)})
    return X.astype(str), rng.random(2000) < 0.3


@pytest.mark.parametrize(
    "encoder",
    [
        mf.TargetEncoder(smooth=5, cv=KFold(5, shuffle=True, random_state=0)),
        preprocessing.TargetEncoder(),
    ],
)
def test_copies_in_different_folds_are_flagged(encoder):
    X, y = keys_and_noise([10] * 5)
    rows = np.repeat(np.arange(2000), np.where(y, 3, 1))
    report = mf.audit(encoder, X.iloc[rows], y[rows])
    assert set(report.table["verdict"]) == {"leak: copies"}
    assert "resample afterwards" in " ".join(str(report).split())


def test_a_row_number_does_not_hide_copies():
    X, y = keys_and_noise([10] * 3 + [500])
    rows = np.random.default_rng(1).integers(2000, size=2000)
    X, y = X.iloc[rows].assign(row=range(2000)), y[rows]
    assert "c3" in mf.audit(mf.TargetEncoder(cv=mf.Folds(by="row")), X, y).leaks


def test_copies_that_share_a_fold_are_not():
    X, y = keys_and_noise([10] * 3 + [500])
    rows = np.random.default_rng(1).integers(2000, size=2000)
    X, y = X.iloc[rows], y[rows]
    assert mf.audit(mf.TargetEncoder(), X, y).leaks == []
    assert mf.audit(mf.TargetEncoder(), X, y, groups=rows).leaks == []
    assert mf.audit(mf.TargetEncoder(cv=mf.Folds(by="id")), X.assign(id=rows), y).leaks == []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sizes", [[300], [2, 3], [10] * 3, [10] * 5], ids=str)
def test_rows_that_repeat_by_chance_are_no_copies(sizes, seed):
    X, noise = keys_and_noise(sizes, seed)
    for y in (noise, X.astype(int).sum(axis=1) % 2):
        assert "copies" not in str(mf.audit(mf.TargetEncoder(), X, y))


def test_counted_rows_are_no_copies():
    X, _ = keys_and_noise([40, 8])
    rows = X.assign(y=np.random.default_rng(0).random(2000) < X["c0"].astype(int) / 40)
    counted = rows.value_counts().reset_index()
    report = mf.audit(mf.TargetEncoder(), counted, "y", sample_weight="count")
    assert report.table["verdict"].tolist() == ["useful", "no signal"]
    by_one = rows[["c0", "y"]].value_counts().reset_index()
    with pytest.raises(mf.DataError, match="counts by 'c0' and label"):
        mf.audit(mf.TargetEncoder(), by_one, "y", sample_weight="count")


def test_compare_gives_no_credit_for_recognising_a_copy():
    X, y = keys_and_noise([10] * 3 + [2000])
    rows = np.random.default_rng(1).integers(2000, size=2000)
    scores = mf.compare({"mean": mf.TargetEncoder()}, X.iloc[rows], y[rows], cv=3)
    assert (scores["mean"] < 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_sign_that_few_groups_reverse_is_reported(seed):
    rng = np.random.default_rng(seed)
    level, group = rng.integers(20, size=4000), rng.integers(5, size=4000)
    y = np.linspace(-0.5, 0.5, 20)[level] + 1.5 * group + rng.normal(size=4000)
    X = pd.DataFrame({"level": level.astype(str)})
    report = mf.audit(mf.TargetEncoder(smooth=10), X, y, groups=group)
    assert report.table["verdict"].tolist() == ["reversed"]
    assert "wrong sign" in " ".join(str(report).split())
    assert "reversed" not in str(mf.audit(mf.TargetEncoder(smooth=10), X, y))


@pytest.mark.filterwarnings("ignore:.*target_type")
def test_compare_scores_what_the_pipeline_would_be_on_whole_days():
    X, _ = keys_and_noise([10] * 4)
    days = 1 + X.c0.astype(int) + np.random.default_rng(1).integers(5, size=2000)
    encoders = {"guess": mf.TargetEncoder(), "amounts": mf.TargetEncoder(target_type="continuous")}
    scores = mf.compare(encoders, X, days, Ridge(), KFold(3), scoring="r2").set_index("encoder")
    for name, encoder in encoders.items():
        expected = cross_val_score(make_pipeline(encoder, Ridge()), X, days, cv=KFold(3))
        assert scores["mean"][name] == pytest.approx(expected.mean())
        assert scores["features"][name] == encoder.fit_transform(X, days).shape[1]


@pytest.mark.filterwarnings("error::meanfold.UnseenWarning", "error::meanfold.LeakageWarning")
def test_held_out_rows_raise_no_alarm():
    X, y = keys_and_noise([10] * 5)
    X["week"] = (np.arange(2000) // 100).astype(str)
    encoder = mf.TargetEncoder(cv=mf.Expanding(shuffle=False))
    assert mf.audit(encoder, X, y).table.set_index("key")["unseen"]["week"] == 1
    assert len(mf.compare({"mean": encoder}, X, y, cv=2)) == 2
