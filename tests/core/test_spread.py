"""Spread is measured within levels, however far apart they lie."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import meanfold as mf


def two_levels(seed, far=1000.0):
    rng = np.random.default_rng(seed)
    y = np.r_[rng.normal(10, 1, 100), rng.normal(far, 10, 100)]
    return pd.DataFrame({"k": np.repeat(["a", "b"], 100), "id": rng.permutation(200)}), y


@pytest.mark.parametrize("seed", range(10))
def test_each_level_keeps_its_own_spread(seed):
    X, y = two_levels(seed)
    encoder = mf.TargetEncoder("k", stats=["std", "q10", "q90"])
    train, table, by_level = encoder.fit_transform(X, y), encoder.table(), y.reshape(2, 100)
    assert_allclose(table["k_std"], by_level.std(axis=1), rtol=0.02)
    for name, share in [("k_q10", 0.1), ("k_q90", 0.9)]:
        assert (abs(table[name] - np.quantile(by_level, share, axis=1)) < [0.05, 0.5]).all()
    assert_allclose(train["k_std"], np.repeat([1, 10], 100), rtol=0.3)
    assert_allclose(train["k_q90"] - train["k_q10"], np.repeat([2.56, 25.6], 100), rtol=0.4)


@pytest.mark.parametrize("keys", ["k", mf.Hierarchy("top", "k")], ids=repr)
def test_small_levels_are_pulled_toward_what_is_typical_within_one(keys):
    rng = np.random.default_rng(0)
    level = rng.integers(1000, size=4000)
    y = rng.normal(0, 100, 1000)[level] + rng.normal(0, 2, 4000)
    X = pd.DataFrame({"k": level, "top": level % 9})
    table = mf.TargetEncoder(keys, stats=["mean", "std", "q90"]).fit(X, y).table("k")
    assert table["k_std"].mean() == pytest.approx(2, rel=0.05)
    assert table["k_std"].between(1.1, 3.3).all()
    assert (table["k_q90"] - table["k_mean"]).between(0.8, 4).all()


def test_an_outlier_leaves_other_levels_and_low_quantiles_alone():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"k": np.arange(5000) % 50}), rng.normal(10, 1, 5000)
    y[0] = 1e5
    table = mf.TargetEncoder(stats=["std", "q10"]).fit(X, y).table()
    assert table["k_std"][1:].between(0.7, 1.3).all()
    assert table["k_q10"].between(8, 10).all()


@pytest.mark.parametrize("far", [5e7, -1e12])
@pytest.mark.parametrize("engine", ["memory", "duckdb"])
@pytest.mark.parametrize(
    "cv", [mf.Folds(3, by="id"), mf.LeaveOneOut(), mf.Past("id", window=90)], ids=repr
)
def test_moving_a_level_does_not_change_its_spread(far, engine, cv):
    def encoded(far):
        X, y = two_levels(0, far)
        encoder = mf.TargetEncoder("k", stats="std", cv=cv, smooth=0, unseen=0)
        if engine == "memory":
            return encoder.fit_transform(X, y).sort_values("id")["k"]
        rows = duckdb.connect().from_df(X.assign(y=y))
        return encoder.fit_transform(rows, "y").df().sort_values("id")["k"]

    assert_allclose(encoded(far), encoded(0.0), atol=1e-3)


@pytest.mark.parametrize("cv", [5, mf.Past("id")], ids=repr)
def test_far_levels_keep_their_spread_through_chunks_and_files(cv, tmp_path):
    X, y = two_levels(0, 5e9)
    encoder = mf.TargetEncoder("k", stats="std", cv=cv, smooth=0)
    for rows in np.array_split(np.random.default_rng(0).permutation(200), 4):
        encoder.partial_fit(X.iloc[rows], y[rows]).save(tmp_path / "encoder")
        encoder = mf.load(tmp_path / "encoder")
    assert_allclose(encoder.table()["k_std"], y.reshape(2, 100).std(axis=1), rtol=1e-6)


def test_quantiles_of_many_small_levels_cover_their_share_of_new_rows():
    rng = np.random.default_rng(0)
    level = rng.integers(9000, size=20_000)
    y = np.exp(rng.normal(0, 0.4, 9000)[level] + rng.normal(0, 0.6, 20_000))
    X = pd.DataFrame({"k": level})
    encoder = mf.TargetEncoder(stats=["q10", "median", "q90"]).fit(X[:10_000], y[:10_000])
    low, middle, high = encoder.transform(X[10_000:]).to_numpy().T
    assert np.mean((low < middle) & (middle < high)) > 0.99
    assert np.mean(y[10_000:] < low) == pytest.approx(0.1, abs=0.06)
    assert np.mean(y[10_000:] < high) == pytest.approx(0.9, abs=0.06)
