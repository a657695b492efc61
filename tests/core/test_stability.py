"""``psi`` is high where a key has changed, and low on a fresh sample of the same rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import meanfold as mf
from lazy_frames import ENGINES, lazy


def sample(n_rows, n_levels, seed, skew=0):
    chances = 1 / np.arange(1, n_levels + 1) ** skew
    levels = np.random.default_rng(seed).choice(n_levels, n_rows, p=chances / chances.sum())
    return pd.DataFrame({"k": levels.astype(float)})


def fit(rows, keys="k", **options):
    return mf.TargetEncoder(keys, smooth=5, **options).fit(rows, np.arange(len(rows)) % 2)


def psi(encoder, rows):
    return encoder.drift(rows)["psi"].item()


def textbook(before, after):
    before, after = np.divide(before, sum(before)), np.divide(after, sum(after))
    return ((after - before) * np.log(after / before)).sum()


@pytest.mark.parametrize("n_levels", [1000, 2500, 1_000_000])
def test_a_key_of_many_levels_that_collapses_has_changed(n_levels):
    rows = sample(5000, n_levels, seed=0)
    encoder, smallest = fit(rows), rows["k"].value_counts().index[-1]
    assert psi(encoder, rows) == pytest.approx(0, abs=1e-9)
    assert psi(encoder, rows.assign(k=np.nan)) > 0.25
    assert psi(encoder, rows.assign(k=smallest)) > 0.25
    assert psi(encoder, rows.assign(k=rows["k"].mask(rows.index % 5 == 0))) > 0.25


@pytest.mark.parametrize("n_levels", [1000, 2500])
def test_new_levels_beyond_what_the_fit_predicts_are_a_change(n_levels):
    encoder, rows = fit(sample(5000, n_levels, seed=0)), sample(1000, n_levels, seed=1)
    assert psi(encoder, rows.assign(k=rows["k"] + n_levels // 2)) > 0.25


def test_items_that_all_go_missing_have_changed():
    rows = pd.DataFrame({"tags": ["a;b", "b", "", "c"] * 50})
    assert psi(fit(rows, mf.Items("tags", ";")), rows.assign(tags="")) > 0.25


@pytest.mark.parametrize("min_count", [1, 5])
@pytest.mark.parametrize(("n_old", "n_new"), [(500, 5000), (5000, 200), (20_000, 20_000)])
@pytest.mark.parametrize(
    ("n_levels", "skew"), [(50, 0), (50, 2), (2500, 0), (2500, 1), (100_000, 0), (100_000, 1)]
)
def test_a_fresh_sample_is_stable(n_levels, skew, n_old, n_new, min_count):
    encoder = fit(sample(n_old, n_levels, 0, skew), min_count=min_count)
    indexes = [psi(encoder, sample(n_new, n_levels, seed, skew)) for seed in range(1, 6)]
    assert max(indexes) < 0.1


def test_missing_and_unseen_are_buckets_of_their_own():
    old = pd.DataFrame({"k": np.repeat(["a", "b", None], [500, 400, 100])})
    new = pd.DataFrame({"k": np.repeat(["a", "b", None, "c", "d"], [300, 400, 200, 60, 40])})
    before, after = np.array([0.5, 0.4, 0.1, 0.0005]), np.array([0.3, 0.4, 0.2, 0.1])
    assert psi(fit(old), new) == pytest.approx((after - before) @ np.log(after / before))


def test_few_rows_are_compared_over_runs_of_neighbouring_levels():
    old = pd.DataFrame({"k": np.random.default_rng(0).permutation(np.arange(1000) % 100)})
    new = pd.DataFrame({"k": np.repeat([3, 25, 47, 79, 80], [40, 30, 15, 10, 5])})
    assert psi(fit(old), new) == pytest.approx(textbook([200] * 5, [40, 30, 15, 10, 5]))


@pytest.mark.parametrize("engine", ENGINES)
def test_engines_tell_missing_from_unseen_alike(engine):
    old = sample(600, 400, seed=0).assign(side=["left", "right"] * 300)
    new = sample(300, 500, seed=1).assign(side=["left", "right", None] * 100)
    new.loc[::4, "k"] = np.nan
    encoder = fit(old, ["k", ("k", "side"), mf.Bins("k", 4)])
    on_engine = encoder.drift(lazy(engine, pa.table(new)))
    pd.testing.assert_frame_equal(on_engine, encoder.drift(new))
    assert (on_engine["psi"] > 0.25).all()
