"""The comparison, against scikit-learn's own cross-validation where that can do the same."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics, preprocessing
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import meanfold as mf
from libraries import make
from validation.samples import InSampleMean, shops

OURS = {"mean": mf.TargetEncoder()}


def class_skill(model, X, y):
    shares = np.tile(y.value_counts(normalize=True).sort_index(), (len(y), 1))
    return 1 - metrics.log_loss(y, model.predict_proba(X)) / metrics.log_loss(y, shares)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "continuous"])
def test_scores_equal_those_of_cross_validated_pipelines(kind):
    X, y = shops(600, kind)
    X, cv = X.drop(columns=["user", "day"]), KFold(3, shuffle=True, random_state=0)
    model, scoring = (
        (Ridge(), "r2") if kind == "continuous" else (LogisticRegression(), class_skill)
    )
    codes = make_column_transformer(
        (preprocessing.OrdinalEncoder(), ["city", "shop"]), remainder="passthrough"
    )
    ordinal, mean = (
        100 * cross_val_score(make_pipeline(step, model), X, y, cv=cv, scoring=scoring)
        for step in (codes, mf.TargetEncoder())
    )
    table = mf.compare(OURS, X, y, model, cv)
    assert table.encoder.tolist() == ["ordinal", "mean"]
    expected = [
        [ordinal.mean(), ordinal.std(ddof=1), 0, 0],
        [mean.mean(), mean.std(ddof=1), (mean - ordinal).mean(), (mean - ordinal).std(ddof=1)],
    ]
    np.testing.assert_allclose(table[["mean", "std", "gain", "gain_std"]], expected, atol=0.02)


def test_the_default_model_shows_what_a_leak_costs():
    X, y = shops(600)
    encoders = {**OURS, "leaky": InSampleMean(["user"])}
    table = mf.compare(encoders, X[["city", "user"]], y, cv=2).set_index("encoder")
    assert table.train["leaky"] > table.train["mean"] + 10
    assert table["mean"]["leaky"] < table["mean"]["mean"] - 10


def test_text_dates_lists_and_gaps_pass_through(library):
    X, y = shops(200, "continuous")
    columns = X.assign(size=X["size"].where(X.day > 20), user=X.user.where(X.day > 9)).to_dict(
        "list"
    )
    columns["user"] = [each if isinstance(each, str) else None for each in columns["user"]]
    columns["when"] = list(pd.to_datetime(X.day, unit="D").dt.to_pydatetime())
    columns |= {
        "tags": [["a", "b"], []] * 100,
        "nothing": [None] * 200,
        "flag": [True, False] * 100,
    }
    encoders = {"city": mf.TargetEncoder([0])}
    table = mf.compare(encoders, make(library, columns), y.to_numpy(), DecisionTreeRegressor())
    assert table["features"].to_numpy().tolist() == [9, 9]
    scaled = make_pipeline(preprocessing.StandardScaler(), Ridge())
    assert mf.compare(encoders, make(library, columns), y, scaled)["gain"].to_numpy()[1] > 10


def test_dates_keep_their_order_beyond_the_training_range():
    X = pd.DataFrame({"city": "a", "when": pd.date_range("2020-01-01", periods=60).date})
    encoders = {"past": mf.TargetEncoder(cv=mf.Past("when"))}
    model = make_pipeline(preprocessing.StandardScaler(), Ridge(1e-9))
    assert mf.compare(encoders, X, np.arange(60.0) / 2, model)["mean"][0] > 99.9


class Spy(TransformerMixin, BaseEstimator):
    """Hands each pair of training and test rows to a function."""

    def __init__(self, check):
        self.check = check

    def fit_transform(self, X, y, groups=None):
        return self.fit(X, y, groups).rows_

    def fit(self, X, y, groups=None):
        self.rows_, self.groups_ = X, groups
        return self

    def transform(self, X):
        self.check(self, X)
        return X


def test_past_makes_every_fold_forward():
    X, y = shops(300, "continuous")
    gaps = []
    spy = Spy(lambda fitted, test: gaps.append(test.day.min() - fitted.rows_.day.max()))
    mf.compare({"spy": spy, "past": mf.TargetEncoder(cv=mf.Past("day"))}, X, y, Ridge())
    assert len(gaps) == 5
    assert min(gaps) > 0


def test_groups_stay_together_and_reach_the_encoder():
    X, y = shops(300, "continuous")
    seen = []
    spy = Spy(lambda fit, test: seen.append((test.user.isin(fit.rows_.user).any(), fit.groups_)))
    mf.compare({"spy": spy}, X, y, Ridge(), 3, groups="user")
    assert [(shared, groups is None) for shared, groups in seen] == [(False, False)] * 3


def test_whole_weights_equal_repeated_rows():
    X, y = shops(200, "continuous")
    weight, fold = np.arange(200) % 3, np.arange(200) % 2
    X = X.assign(y=y, inner=np.arange(200) // 2 % 2)
    encoders = {"mean": mf.TargetEncoder(cv=mf.Folds(column="inner"), smooth=3)}
    rows = np.repeat(np.arange(200), weight)
    repeated = mf.compare(encoders, X.iloc[rows], "y", Ridge(), [(fold[rows] == 0, fold[rows] > 0)])
    weighted = mf.compare(
        encoders, X.assign(w=weight), "y", Ridge(), [(fold == 0, fold > 0)], sample_weight="w"
    )
    pd.testing.assert_frame_equal(weighted, repeated)


def test_a_scorer_sparse_outputs_and_a_class_of_one_row():
    X, y = shops(200, "multiclass")
    encoders = {"one-hot": preprocessing.OneHotEncoder()}
    table = mf.compare(encoders, X[["city"]], y, LinearSVC(), scoring="accuracy")
    assert table.features.tolist() == [1, 3]
    assert 0.4 < table["mean"][1] < 1
    y[0] = "alone"
    assert mf.compare(OURS, X[["city"]], y, LogisticRegression())["mean"][1] > 0


def test_a_stated_target_type_reaches_the_encoders():
    X, _ = shops(200)
    scores = mf.compare(OURS, X[["city"]], X.day % 5 + 1, Ridge(), target_type="continuous")
    assert scores.features.tolist() == [1, 1]


def test_it_repeats_and_changes_nothing():
    X, y = shops(200, "continuous")
    given = ({"a": mf.TargetEncoder(random_state=None)}, X, y, DecisionTreeRegressor())
    before = pickle.dumps(given)
    pd.testing.assert_frame_equal(mf.compare(*given), mf.compare(*given))
    assert pickle.dumps(given) == before


X, Y = shops(100)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoders": mf.TargetEncoder()}, "must be a dict"),
        ({"encoders": {"ordinal": mf.TargetEncoder()}}, "baseline"),
        ({"encoders": {"typo": mf.TargetEncoder("town")}}, "encoder 'typo'"),
        ({"model": LinearSVC()}, "needs probabilities"),
        ({"model": "ridge"}, "classifier or regressor"),
        ({"model": LogisticRegression(), "y": "size"}, "classifier, but"),
        ({"model": KNeighborsRegressor(), "sample_weight": [0.5] * 100}, "takes no sample_weight"),
        ({"y": ["size", "day"]}, "scores one"),
        ({"cv": 1}, "2 or more"),
        ({"cv": mf.Past("day")}, "goes in the encoder"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "overlap"),
        ({"cv": [([0, 1], [100])]}, "from 0 to 99"),
        ({"cv": [(range(50), range(50, 100))], "groups": "shop"}, "cannot honour"),
        ({"cv": KFold(), "encoders": {"p": mf.TargetEncoder(cv=mf.Past("day"))}}, "later in 'day'"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mf.compare(**{"encoders": OURS, "X": X, "y": Y, "model": Ridge()} | changes)


@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_scorer_takes_the_encoders_positive_class_as_positive(names):
    X, y = shops(400)
    X, rare = X[["city", "shop"]], (y == 1) & (X.day < 30)
    how = {"model": LogisticRegression(), "cv": KFold(2), "scoring": "average_precision"}
    encoders = {name: mf.TargetEncoder(pos_label="fraud") for name in names}
    named = mf.compare(encoders, X, np.where(rare, "fraud", "ok"), **how)
    expected = mf.compare({"a": mf.TargetEncoder()}, X, rare, **how)
    assert named["mean"][0] == pytest.approx(expected["mean"][0])


def test_a_date_does_not_swamp_a_linear_model():
    X, y = shops(600)
    dated = X[["city"]].assign(at=pd.Timestamp("2020") + pd.to_timedelta(X.day, "D"))
    scores = [
        mf.compare({"mean": mf.TargetEncoder(["city"])}, each, y, LogisticRegression())["mean"][1]
        for each in (X[["city"]], dated)
    ]
    assert scores[0] > 5
    assert scores[1] == pytest.approx(scores[0], abs=1)
