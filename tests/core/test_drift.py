"""Under a window or a half-life, ``"auto"`` sees effects that cancel over the whole history."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import meanfold as mf
from lazy_frames import ENGINES, lazy


def seasons(n_levels=10, strength=2.0, seed=0, n=7200):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"k": np.arange(n) // 360 % n_levels, "day": np.arange(n) % 360})
    effect = strength * np.sin(2 * np.pi * (rows["day"] / 90 + rows["k"] / 10))
    return rows.assign(y=effect + rng.normal(size=n)), effect


def alpha(rows, weights=None, **rule):
    return mf.TargetEncoder("k", cv=mf.Past("day", **rule)).fit(rows, "y", weights).smooth_["k"]


@pytest.mark.parametrize("n_levels", [1, 10])
@pytest.mark.parametrize("rule", [{"window": 1}, {"window": 7}, {"half_life": 4}])
def test_an_effect_that_comes_and_goes_is_kept(n_levels, rule):
    rows, effect = seasons(n_levels)
    assert alpha(rows) > 1000
    found = mf.TargetEncoder("k", cv=mf.Past("day", **rule)).fit_transform(rows, "y")["k"]
    assert np.mean((found - effect) ** 2) < 0.3 * effect.var()


def test_alpha_is_the_variance_of_labels_over_that_of_a_slow_effect():
    rows, effect = seasons(strength=0.5, n=72_000)
    assert alpha(rows, window=4) == pytest.approx(rows["y"].var() / effect.var(), rel=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_without_drift_a_window_changes_nothing(seed):
    rows, _ = seasons(strength=0, seed=seed)
    shock = np.random.default_rng(seed).normal(size=(10, 360))[rows["k"], rows["day"]]
    for y in (rows["y"], rows["y"] + rows["k"] / 5, rows["y"] + shock):  # a shock does not last
        assert alpha(rows.assign(y=y), window=[7, 30]) == alpha(rows.assign(y=y))


def test_the_scale_of_precisions_and_the_order_of_chunks_do_not_matter():
    rows, _ = seasons()
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(rows))
    assert alpha(rows, weights / 100, window=7) == pytest.approx(
        alpha(rows, weights, window=7) / 100
    )
    encoder = mf.TargetEncoder("k", cv=mf.Past("day", window=7)).fit(rows[rows["day"] > 300], "y")
    encoder.partial_fit(rows[rows["day"] <= 300], "y", reestimate=True)
    assert encoder.smooth_["k"] == pytest.approx(alpha(rows, window=7))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("classes", [False, True])
def test_engines_find_the_same_alpha(engine, classes):
    rows, rule = seasons()[0], {"window": [1, 6]}
    rows.loc[::9, "k"] = np.arange(800) + 10  # too small to take part
    if classes:
        rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows["day"], "D")
        rows["y"], rule = pd.cut(rows["y"], 3, labels=list("abc")).astype(str), {"window": "6d"}
    rows["y"] = rows["y"].mask(rows.index % 7 == 0)
    found = alpha(lazy(engine, pa.Table.from_pandas(rows)), **rule)
    assert found == pytest.approx(alpha(rows, **rule), rel=1e-6)
    assert found < 10
