"""``compare`` in time: held-out rows that see labels as they become known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import meanfold as mf
from libraries import make

N = 1200
SPLIT = [(np.arange(800), np.arange(800, N))]


def sales(strength=2.0):
    """Seasons by shop. High labels come sooner, so the time of a label gives it away."""
    rng, day, shop = np.random.default_rng(0), np.arange(N) // 10, np.arange(N) % 5
    y = strength * np.sin(2 * np.pi * (day / 60 + shop / 5)) + rng.normal(size=N)
    columns = {"shop": np.array(list("abcde"))[shop], "day": day, "known": day + 1 + 3 * (y < 0)}
    return pd.DataFrame(columns | {"y": y, "w": rng.uniform(0.5, 1.5, N)})


def recent(kind=mf.TargetEncoder, **rule):
    return kind("shop", cv=mf.Past("day", window=5, **rule), smooth=2)


def scores(encoders, rows, history="refreshed", **arguments):
    found = mf.compare(encoders, rows, "y", Ridge(), SPLIT, history=history, **arguments)
    return dict(zip(*(np.asarray(found[name]) for name in ("encoder", "mean")), strict=True))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("rule", [{"delay": 2}, {"known": "known"}])
def test_the_score_is_that_of_a_backfill(rule, library):
    rows = sales()[["shop", "day", "y", "w", *["known"] * ("known" in rule)]]
    features = recent(**rule).fit_transform(rows, "y", "w")[["shop", "day"]]
    [(train, test)], y, w = SPLIT, rows["y"], rows["w"]
    # The earliest rows get the mean of the training labels, not that of all.
    early = recent(**rule).fit_transform(rows.iloc[train], "y", "w")[["shop", "day"]]
    predicted = Ridge().fit(early, y[train], w[train]).predict(features.iloc[test])
    table = make(library, rows.to_dict("list"))
    found = scores({"past": recent(**rule)}, table, sample_weight="w")["past"]
    assert found == pytest.approx(100 * r2_score(y[test], predicted, sample_weight=w[test]))
    assert found > 30 > scores({"past": recent(**rule)}, table, "frozen", sample_weight="w")["past"]


def test_a_pipeline_and_a_search_are_refreshed_too():
    past = recent(known="known")
    encoders = {
        "alone": past,
        "pipeline": make_pipeline(FunctionTransformer(), past),
        "search": recent(mf.AutoTargetEncoder, known="known"),
    }
    found = scores(encoders, sales())
    assert found["pipeline"] == pytest.approx(found["alone"])
    assert found["search"] > 30


@pytest.mark.parametrize("history", ["frozen", "refreshed"])
def test_neither_later_labels_nor_their_times_reach_a_model(history):
    def wait(X):
        return (X["known"] - X["day"]).to_frame("wait")

    encoders = {
        "past": recent(known="known"),
        "folds": mf.TargetEncoder("shop"),
        "waits": FunctionTransformer(wait),
    }
    assert max(scores(encoders, sales(strength=0), history).values()) < 2


def test_an_audit_takes_late_labels():
    assert mf.audit(recent(known="known"), sales(), "y").leaks == []


@pytest.mark.parametrize(
    ("encoder", "history", "message"),
    [
        (recent(), "fresh", "must be 'frozen' or 'refreshed'"),
        (mf.TargetEncoder(), "refreshed", "no encoder"),
        (make_column_transformer((recent(), ["shop", "day"])), "refreshed", "ColumnTransformer"),
    ],
)
def test_what_cannot_be_refreshed_is_refused(encoder, history, message):
    with pytest.raises(mf.ParameterError, match=message):
        scores({"it": encoder}, sales(), history)
