"""Copies of a row share a fold, and rows that repeat by nature are left alone."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import meanfold as mf

COPIED = {
    "oversampled": lambda rng, y: np.r_[: len(y), rng.choice(np.flatnonzero(y), 8 * y.sum())],
    "bootstrap": lambda rng, y: rng.integers(len(y), size=len(y)),
    "doubled": lambda rng, y: np.r_[: len(y), : len(y)],
    "loaded five times": lambda rng, y: np.tile(np.arange(len(y)), 5),
    "a bootstrap of thrice the size": lambda rng, y: rng.integers(len(y), size=3 * len(y)),
    "doubled, then split": lambda rng, y: rng.permutation(2 * len(y))[: len(y)] // 2,
    "partly loaded twice": lambda rng, y: np.r_[: len(y), : len(y) // 2],
    "one class repeated": lambda rng, y: np.repeat(np.arange(len(y)), np.where(y, 4, 1)),
}


def noise(rng, n_rows=3000, positives=0.1):
    X = pd.DataFrame({"key": rng.integers(2 * n_rows, size=n_rows).astype(str)})
    return X.assign(size=rng.normal(size=n_rows)), rng.random(n_rows) < positives


def assert_copies_agree(values, origins):
    """Copies that share a fold see the same rows. In different folds, they see each other."""
    assert pd.Series(np.asarray(values)).groupby(origins).nunique().max() == 1


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("how", COPIED)
def test_copies_of_noise_leak_nothing(how, numbered):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = noise(rng)
        rows = COPIED[how](rng, y)
        X, y = X.iloc[rows], y[rows]
        X = X.assign(row=range(len(y)), turn=rng.random(len(y))) if numbered else X
        values = mf.TargetEncoder("key").fit_transform(X, y)["key"]
        assert_copies_agree(values, rows)
        assert roc_auc_score(y, values) == pytest.approx(0.5, abs=0.07)


def test_a_handful_of_rows_oversampled_to_balance():
    rng = np.random.default_rng(0)
    X, y = noise(rng)[0], np.arange(3000) < 8
    rows = np.r_[:3000, rng.integers(8, size=2984)]
    assert_copies_agree(mf.TargetEncoder().fit_transform(X.iloc[rows], y[rows])["key"], rows)


def test_the_search_keeps_copies_together_though_it_adds_nothing():
    rng = np.random.default_rng(0)
    X, y = noise(rng)
    rows = COPIED["oversampled"](rng, y)
    result = mf.AutoTargetEncoder().fit_transform(X.iloc[rows], y[rows])
    assert list(result) == ["key", "size"]
    assert_copies_agree(result["key"], rows)


@pytest.mark.parametrize("how", ["oversampled", "bootstrap", "one class repeated"])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_large_table_with_a_rare_class_is_judged_by_a_part(library, how):
    rng = np.random.default_rng(0)
    X, y = noise(rng, 30_000, positives=0.005)
    rows = COPIED[how](rng, y)
    table = library(X.assign(y=np.where(y, "yes", "no")).iloc[rows].to_dict("list"))
    assert_copies_agree(mf.TargetEncoder("key").fit_transform(table, "y")["key"], rows)


@pytest.mark.parametrize("columns", [["key"], ["key", "size"]], ids=str)
@pytest.mark.parametrize("n_rows", [3000, 20_000])
def test_copies_of_amounts(columns, n_rows):
    rng = np.random.default_rng(0)
    X, y = noise(rng, n_rows)[0][columns], rng.normal(size=n_rows)
    rows = COPIED["bootstrap"](rng, y)
    assert_copies_agree(mf.TargetEncoder("key").fit_transform(X.iloc[rows], y[rows])["key"], rows)


def test_a_doubled_table_of_one_key_keeps_its_signal_and_leaks_nothing():
    rng = np.random.default_rng(0)
    key, chance = rng.integers(600, size=6000), rng.uniform(0.2, 0.8, 600)
    X, y = pd.DataFrame({"key": key.astype(str)}), rng.random(6000) < chance[key]
    rows, encoder = np.r_[:3000, :3000], mf.TargetEncoder()
    train = roc_auc_score(y[rows], encoder.fit_transform(X.iloc[rows], y[rows]))
    assert train == pytest.approx(roc_auc_score(y[3000:], encoder.transform(X[3000:])), abs=0.03)
    assert train > 0.57


def test_a_key_that_was_unique_before_copying_gives_no_warning_about_groups(recwarn):
    rng = np.random.default_rng(0)
    X, y = noise(rng)
    rows = COPIED["bootstrap"](rng, y)
    X["name"] = [f"name {number}" for number in range(len(y))]
    mf.TargetEncoder().fit_transform(X.iloc[rows], y[rows])
    assert not recwarn


def catalogue(rng, sizes):
    shop, item = rng.integers(500, size=2000), rng.integers(700, size=2000)
    X = pd.DataFrame({"shop": shop, "item": item}).astype(str).assign(price=rng.random(2000))
    y = rng.random(2000) < rng.random(500)[shop]
    rows = rng.permutation(np.repeat(np.arange(2000), sizes))
    return X.iloc[rows[: len(rows) * 2 // 3]], y[rows[: len(rows) * 2 // 3]]


def test_oversampling_shows_among_natural_repeats():
    rng = np.random.default_rng(0)
    X, _ = catalogue(rng, np.minimum(rng.zipf(2.5, 2000), 60))
    y = rng.random(len(X)) < 0.1
    rows = COPIED["oversampled"](rng, y)
    values = mf.TargetEncoder("shop").fit_transform(X.iloc[rows], y[rows])["shop"]
    assert_copies_agree(values, rows)


def rare_positives(rng):
    X = pd.DataFrame(rng.integers(8, size=(5000, 3)), columns=list("abc")).astype(str)
    return X, rng.random(5000) < 0.03


def routine_and_odd(rng):
    """The rows of one class are much alike by nature, but for their measurements."""
    is_odd, team = rng.random(3000) < 0.5, rng.integers(60, size=(3000, 1))
    ids = np.where(is_odd[:, None], rng.integers(60, size=(3000, 3)), team)
    return pd.DataFrame(ids, columns=list("abc")).astype(str).assign(x=rng.random(3000)), is_odd


def nested(rng, n_cities, strength):
    city = rng.integers(n_cities, size=3000)
    X = pd.DataFrame({"city": city, "state": city // 10}).astype(str)
    return X, rng.logistic(size=3000) < strength * rng.normal(size=n_cities)[city]


NATURAL = {
    "zipf": lambda rng: catalogue(rng, np.minimum(rng.zipf(2.2, 2000), 60)),
    "zipf, often capped": lambda rng: catalogue(rng, np.minimum(rng.zipf(1.6, 2000), 60)),
    "lognormal": lambda rng: catalogue(rng, np.ceil(rng.lognormal(0, 1.2, 2000)).astype(int)),
    "few levels, in which only the common class repeats": rare_positives,
    "a class of routine rows": routine_and_odd,
    "nested keys": lambda rng: nested(rng, 1500, strength=3),
    "a label that follows the key": lambda rng: nested(rng, 300, strength=1000),
    "a measurement that differs in every row": noise,
}


@pytest.mark.parametrize("kind", NATURAL)
def test_natural_repeats_get_the_folds_of_independent_rows(kind):
    for seed in range(8):
        X, y = NATURAL[kind](np.random.default_rng(seed))
        keys = list(X.select_dtypes(exclude="number"))
        apart = X.assign(**{f"unique{i}": range(len(y)) for i in range(4)})  # too many to be ids
        expected = mf.TargetEncoder(keys).fit_transform(apart, y)[list(X)]
        assert_frame_equal(mf.TargetEncoder(keys).fit_transform(X, y), expected)


def test_columns_that_cannot_be_compared_pass_through():
    rng = np.random.default_rng(0)
    X, y = noise(rng, 12_000)
    X["lists"], X["records"] = [[1, 2]] * len(y), [{"a": 1}] * len(y)
    X["complex"], X["period"] = 1j, pd.Period("2024-01")
    rows = COPIED["bootstrap"](rng, y)
    assert_copies_agree(mf.TargetEncoder("key").fit_transform(X.iloc[rows], y[rows])["key"], rows)
