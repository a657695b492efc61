"""`Features` under `compare`, `audit` and `average_models`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import meanfold as mf
from validation.samples import shops

N = 1200
IS_EARLY = np.arange(N) < 800
SPLIT = [(np.flatnonzero(IS_EARLY), np.flatnonzero(~IS_EARLY))]
VISITS = mf.Aggregator("user", past=mf.Past("day", window=10))


def sales():
    """Shops have seasons, and busy users buy more. Most rows never get a label."""
    rng, day, shop = np.random.default_rng(0), np.arange(N) // 10, np.arange(N) % 5
    rows = pd.DataFrame({"shop": shop.astype(str), "user": rng.zipf(2, N).clip(0, 9).astype(str)})
    rows["day"] = day
    busy = VISITS.fit_transform(rows)["user_count"]
    y = 2 * np.sin(2 * np.pi * (day / 60 + shop / 5)) + busy / 10 + rng.normal(size=N)
    return rows.assign(y=y.where(rng.random(N) < 0.4), known=day + 1 + 3 * (y < 2))


def features(kind=mf.TargetEncoder, **params):
    rates = kind("shop", cv=mf.Past("day", known="known", window=8), smooth=2, **params)
    return mf.Features([rates, VISITS], remainder="numbers")


def r2(encoder, rows, **arguments):
    found = mf.compare({"it": encoder}, rows, "y", Ridge(), SPLIT, scoring="r2", **arguments)
    return found["mean"][1]


def r2_by_hand(columns, y):
    train, test = IS_EARLY & y.notna(), ~IS_EARLY & y.notna()
    return r2_score(y[test], Ridge().fit(columns[train], y[train]).predict(columns[test]))


@pytest.mark.parametrize(
    "encoder",
    [features(), features(mf.AutoTargetEncoder, max_new_columns=0)],
    ids=["plain", "auto"],
)
def test_a_refreshed_score_is_that_of_a_backfill_in_which_every_row_is_an_event(encoder):
    rows = sales()
    should = r2_by_hand(features().fit_transform(rows, "y"), rows["y"])
    assert r2(encoder, rows, history="refreshed") == pytest.approx(should, abs=1e-3)
    assert r2(encoder, rows) < should - 0.05


def test_rows_without_a_label_are_events_for_an_aggregator_by_itself():
    rows, visits = sales().drop(columns="known"), mf.Aggregator(**VISITS.get_params(deep=False))
    visits.set_params(remainder="drop")
    encoders = {"visits": visits, "rates": mf.TargetEncoder("shop", cv=mf.Past("day"))}
    found = mf.compare(encoders, rows, "y", Ridge(), SPLIT, scoring="r2")["mean"][1]
    assert found == pytest.approx(r2_by_hand(visits.fit_transform(rows), rows["y"]))


def test_it_is_refreshed_as_a_step_of_a_pipeline():
    rows = sales().assign(y=lambda rows: rows["y"].fillna(0))
    alone, inside = (
        r2(each, rows, history="refreshed") for each in (features(), make_pipeline(features()))
    )
    assert inside == pytest.approx(alone)


def test_audit_judges_the_keys_of_all_parts():
    report = mf.audit(features(), sales(), "y")
    assert report.table["key"].tolist() == ["shop", "user"]
    assert (report.leaks, report.table["verdict"][1]) == ([], "useful")


def test_audit_finds_the_part_that_leaks():
    X, y = shops(600, "binary")
    X["mall"] = X["shop"]
    leaking = mf.TargetEncoder("mall", cv=mf.LeaveOneOut(), smooth=0)
    parts = [mf.TargetEncoder("shop"), mf.Aggregator("shop"), leaking]
    report = mf.audit(mf.Features(parts), X, y)
    assert (report.table["key"].tolist(), report.leaks) == (["shop", "mall"], ["mall"])


def test_groups_and_weights_reach_the_encoders():
    X, y = shops(600, "continuous")
    X = X.assign(user=np.arange(600) // 6, weight=np.linspace(0.5, 2, 600))
    encoder = mf.TargetEncoder("shop", remainder="numbers")
    encoders = {"alone": encoder, "part": mf.Features([encoder], remainder="numbers")}
    found = mf.compare(encoders, X, y, Ridge(), groups="user", sample_weight="weight")
    assert found["mean"][2] == pytest.approx(found["mean"][1], rel=1e-12)


def test_average_models_gives_each_part_new_seeds():
    X, y = shops(300, "continuous")

    def pipeline(seed):
        means = mf.TargetEncoder("shop", random_state=seed)
        sums = mf.TargetEncoder("shop", stats=["sum"], random_state=seed + 7)
        parts = [means, mf.Aggregator("shop"), sums]
        return make_pipeline(mf.Features(parts, remainder="numbers"), Ridge())

    new = X[:9].assign(size=1.0)
    found = mf.average_models(pipeline(0), n=2).fit(X, y).predict(new)
    each = [pipeline(seed).fit(X, y).predict(new) for seed in (0, 1)]
    assert not np.allclose(*each)
    np.testing.assert_allclose(found, np.mean(each, axis=0))
