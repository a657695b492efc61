"""The information value in `summary` says how well a key predicts new rows."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, logit

import meanfold as mf


def summary_iv(keys, ids, y, **params):
    encoder = mf.TargetEncoder(keys, **params).fit(pa.table({"id": ids.astype(str)}), y)
    return encoder.summary()["iv"][0].as_py()


@pytest.mark.parametrize("rate", [0.5, 0.05])
@pytest.mark.parametrize("levels", [100, 2000, 10**9])
@pytest.mark.parametrize(
    ("keys", "smooth"), [("id", "auto"), ("id", 0), (mf.OptimalBins("id"), "auto")]
)
def test_an_id_of_pure_noise_has_none(rate, levels, keys, smooth):
    rng = np.random.default_rng(0)
    ids, y = rng.integers(levels, size=4000), rng.random(4000) < rate
    assert summary_iv(keys, ids, y, smooth=smooth) < 0.02


def reported_and_true(levels, seed):
    rng = np.random.default_rng(seed)
    chance = expit(logit(0.3) + rng.normal(0, 0.7, levels))
    ids = rng.integers(levels, size=20_000)
    y = rng.random(len(ids)) < chance[ids]
    encoder = mf.TargetEncoder().fit(pa.table({"id": ids.astype(str)}), y)
    encoded = encoder.transform(pa.table({"id": np.arange(levels).astype(str)}))["id"].to_numpy()
    bins = np.array_split(chance[np.argsort(encoded)], 25)
    p = np.array([own.sum() for own in bins]) / chance.sum()
    q = np.array([(1 - own).sum() for own in bins]) / (1 - chance).sum()
    return encoder.summary()["iv"][0].as_py(), (p - q) @ np.log(p / q)


@pytest.mark.parametrize("levels", [50, 4000])
def test_it_is_what_the_encoded_column_has_on_new_rows(levels):
    reported, true = np.mean([reported_and_true(levels, seed) for seed in range(10)], axis=0)
    assert reported == pytest.approx(true, rel=0.1)


def test_many_merged_levels_have_no_figure_unless_the_folds_checked_them():
    rng = np.random.default_rng(0)
    ids, y = rng.integers(500, size=2000), rng.integers(2, size=2000)
    assert summary_iv(mf.OptimalBins("id"), ids, y, smooth=0) is None
