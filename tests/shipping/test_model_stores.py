"""Pipelines through skops, and through MLflow's default flavour, which uses it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import meanfold as mf

skops = pytest.importorskip("skops.io")

PLAIN, AUTO = "meanfold.encoder.TargetEncoder", "meanfold.search.auto.AutoTargetEncoder"
KEYS = ["city", ("city", "shop"), mf.Bins("price", 3), mf.Joint("city", "shop")]
CASES = {
    "defaults": (mf.TargetEncoder(), [PLAIN]),
    "keys": (mf.TargetEncoder(KEYS, stats={"city": ["mean", "woe"]}, remainder="drop"), [PLAIN]),
    "past": (mf.TargetEncoder(cv=mf.Past("day", window=[5, 50]), remainder="numbers"), [PLAIN]),
    "selector": (mf.TargetEncoder(make_column_selector("city|shop"), smooth={"city": 2}), [PLAIN]),
    "splitter": (mf.TargetEncoder(cv=KFold(3)), [PLAIN, "sklearn.model_selection._split.KFold"]),
    "aggregator": (
        mf.Aggregator("city", of="price", stats="sum", past=mf.Past("day"), remainder="numbers"),
        ["meanfold.aggregator.Aggregator"],
    ),
    "auto": (mf.AutoTargetEncoder(), [PLAIN, AUTO]),
}


def sales(seed, n=400):
    rng = np.random.default_rng(seed)
    city, shop = rng.choice(list("ab"), (2, n))
    numbers = {"price": rng.normal(size=n), "day": rng.integers(100, size=n) + 100.0 * seed}
    return pd.DataFrame({"city": city, "shop": shop, **numbers}), (city == shop).astype(int)


X, Y = sales(0)
NEW = sales(1)[0]


@pytest.mark.parametrize("case", CASES)
def test_skops_needs_to_trust_only_the_estimators(case):
    encoder, trusted = CASES[case]
    pipeline = make_pipeline(encoder, LogisticRegression()).fit(X, Y)
    data = skops.dumps(pipeline)
    assert skops.get_untrusted_types(data=data) == trusted
    loaded = skops.loads(data, trusted=trusted)
    np.testing.assert_array_equal(loaded.predict_proba(NEW), pipeline.predict_proba(NEW))
    if case == "auto":
        assert loaded[0].report_.equals(encoder.report_)
    refitted = loaded.fit(X, Y)
    np.testing.assert_array_equal(refitted.predict_proba(NEW), pipeline.predict_proba(NEW))


@pytest.mark.parametrize("case", ["keys", "auto"])
@pytest.mark.filterwarnings("ignore:codecs.open:DeprecationWarning")  # MLflow calls it.
def test_mlflow_saves_and_serves_a_pipeline(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mlflow = pytest.importorskip("mlflow")
    encoder, trusted = CASES[case]
    pipeline = make_pipeline(encoder, LogisticRegression()).fit(X, Y)
    mlflow.sklearn.save_model(pipeline, "model", skops_trusted_types=trusted, pip_requirements=[])
    assert (tmp_path / "model" / "model.skops").exists()
    assert mlflow.pyfunc.load_model("model").predict(NEW).tolist() == pipeline.predict(NEW).tolist()
