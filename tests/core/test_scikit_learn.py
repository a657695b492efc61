import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.validation import check_is_fitted

import meanfold as mf

MEASUREMENTS = dict.fromkeys(
    ["check_positive_only_tag_during_fit", "check_sample_weight_equivalence_on_dense_data"],
    "it passes fractional values, which are keys only when asked for",
)


@pytest.mark.on_training_rows
@estimator_checks.parametrize_with_checks(
    [mf.TargetEncoder(), mf.TargetEncoder("all")],
    expected_failed_checks=lambda encoder: {} if encoder.keys else MEASUREMENTS,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.on_training_rows
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
    ],
)
@pytest.mark.parametrize(
    "estimator",
    [
        mf.TargetEncoder("all"),
        mf.Features([mf.TargetEncoder(mf.Bins(0, 3)), mf.Aggregator(mf.Bins(1, 3))]),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_output_checks(estimator, check):
    check(type(estimator).__name__, clone(estimator))


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    city = rng.integers(20, size=600)
    X = pd.DataFrame({"city": city.astype(str), "size": rng.normal(size=600)})
    return (
        X,
        np.where(rng.normal(city % 2 * 2 - 1) > 0, "fraud", "legit"),
        rng.integers(30, size=600),
    )


ESTIMATORS = [mf.TargetEncoder, mf.AutoTargetEncoder, mf.Aggregator]


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_not_fitted(kind, data):
    estimator = kind("city")
    estimator.notes_ = {}
    for use in (lambda: estimator.transform(data[0]), estimator.summary, estimator.layout):
        with pytest.raises(NotFittedError, match=f"This {kind.__name__} instance") as refusal:
            use()
        assert isinstance(refusal.value, mf.MeanfoldError)
    with pytest.raises(NotFittedError):
        check_is_fitted(estimator)
    assert not hasattr(estimator, "n_features_in_")


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_fitted_attributes_are_those_of_the_latest_fit(kind, data):
    X, y, _ = data
    estimator = kind([0]).fit(X, y)
    check_is_fitted(estimator)
    assert estimator.feature_names_in_.tolist() == ["city", "size"]
    estimator.fit(X[["city"]].to_numpy(), y)
    assert estimator.n_features_in_ == 1
    assert not hasattr(estimator, "feature_names_in_")


def test_column_transformer_gives_the_out_of_fold_values(data):
    X, y, _ = data
    columns = ColumnTransformer([("te", mf.TargetEncoder(stats=["mean", "count"]), ["city"])])
    found = columns.set_output(transform="polars").fit_transform(pl.from_pandas(X), y)
    assert found.columns == ["te__city_mean", "te__city_count"]
    assert_allclose(found["te__city_mean"], mf.TargetEncoder().fit_transform(X, y)["city"])


def test_grid_search_in_other_processes(data):
    X, y, _ = data
    grid = {
        "targetencoder__smooth": ["auto", mf.Sigmoid()],
        "targetencoder__cv": [3, mf.Expanding()],
    }
    pipeline = make_pipeline(mf.TargetEncoder(), LogisticRegression())
    assert GridSearchCV(pipeline, grid, n_jobs=2, error_score="raise").fit(X, y).best_score_ > 0.75


@pytest.mark.on_training_rows
def test_metadata_routing(data):
    X, y, groups = data
    weight = groups % 3 + 0.5
    with sklearn.config_context(enable_metadata_routing=True):
        assert make_pipeline(mf.TargetEncoder(), LogisticRegression()).fit(X, y).score(X, y) > 0.75
        encoder = mf.TargetEncoder().set_fit_request(groups=True, sample_weight=True)
        routed = make_pipeline(encoder).fit_transform(X, y, groups=groups, sample_weight=weight)
        pipeline = make_pipeline(encoder, LogisticRegression())
        scores = cross_validate(pipeline, X, y, cv=GroupKFold(3), params={"groups": groups})
    assert routed.equals(mf.TargetEncoder().fit_transform(X, y, weight, groups))
    assert not routed.equals(mf.TargetEncoder().fit_transform(X, y, weight))
    assert scores["test_score"].min() > 0.75


@pytest.mark.on_training_rows
def test_average_models_averages_predictions(data):
    X, y, _ = data

    def pipeline(seed):
        encoder = mf.TargetEncoder(cv=mf.Expanding(), random_state=seed)
        return make_pipeline(ColumnTransformer([("te", encoder, ["city"])]), Ridge())

    y = (y == "fraud") * 1.5
    singles = [pipeline(seed).fit(X, y).predict(X) for seed in (7, 8, 9)]
    assert not np.allclose(singles[0], singles[1])
    assert_allclose(mf.average_models(pipeline(7), n=3).fit(X, y).predict(X), np.mean(singles, 0))


@pytest.mark.on_training_rows
def test_average_models_of_a_classifier(data):
    X, y, _ = data
    pipeline = make_pipeline(mf.TargetEncoder(pos_label="fraud"), LogisticRegression())
    assert mf.average_models(pipeline).fit(X, y).score(X, y) > 0.75
    with pytest.raises(ValueError, match="all copies would be the same"):
        mf.average_models(pipeline.set_params(targetencoder__cv=mf.LeaveOneOut()))


@pytest.mark.on_training_rows
def test_average_models_beside_an_aggregator(data):
    X, y, _ = data

    def pipeline(seed):
        encoder = mf.TargetEncoder(random_state=seed)
        return make_pipeline(mf.Aggregator("city"), encoder, LogisticRegression())

    singles = [pipeline(seed).fit(X, y).predict_proba(X) for seed in (0, 1)]
    averaged = mf.average_models(pipeline(0), n=2).fit(X, y)
    assert_allclose(averaged.predict_proba(X), np.mean(singles, 0))
    with pytest.raises(ValueError, match="all copies would be the same"):
        mf.average_models(make_pipeline(mf.Aggregator("city"), LogisticRegression()))


@pytest.mark.on_training_rows
def test_average_models_keeps_the_positive_class():
    rng = np.random.default_rng(0)
    debt = rng.random((600, 1))
    y = np.where(rng.random(600) < debt[:, 0], "bad", "good")
    encoder = mf.TargetEncoder(mf.OptimalBins(0, trend="ascending"), pos_label="bad")
    pipeline = make_pipeline(encoder, LogisticRegression())
    averaged = mf.average_models(pipeline, n=1)
    expected = pipeline.fit(debt, y).predict_proba(debt)
    for _ in range(2):  # a fit leaves the parameters as they were
        assert_allclose(averaged.fit(debt, y).predict_proba(debt), expected)
    with pytest.raises(mf.ParameterError, match="'bad' is not a class"):
        averaged.fit(debt, np.char.upper(y))
