import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.regression.mixed_linear_model import MixedLM

import meanfold as mf
from shorthand import encode_new, levels


def random_effects(seed, n_levels=300, n_rows=6000, spread=0.5):
    rng = np.random.default_rng(seed)
    key = rng.choice(n_levels, n_rows, p=rng.dirichlet(np.ones(n_levels)))
    return key, rng.normal(0, spread, n_levels)[key] + rng.normal(size=n_rows)


def alpha(key, y, weight=None):
    return mf.TargetEncoder().fit(pd.DataFrame({"k": key}), y, weight).smooth_["k"]


@pytest.mark.parametrize("spread", [0.3, 1, 3])
def test_auto_is_the_variance_ratio_of_a_mixed_model(spread):
    key, y = random_effects(0, spread=spread)
    model = MixedLM(y, np.ones(len(y)), key).fit(reml=True, method="powell")
    assert alpha(key, y) == pytest.approx(model.scale / model.cov_re[0, 0], rel=0.005)


def test_a_level_seen_once_is_shrunk():
    assert 0.4 <= encode_new(*levels(a=[1], b=[0, 0, 1, 0]), ["a"], smooth="auto")[0] < 0.7


@pytest.mark.parametrize("duplicates", [0, 1, 5])
@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.on_training_rows
def test_unique_ids_do_not_hand_back_their_labels(duplicates, binary):
    rng = np.random.default_rng(0)
    key = np.r_[np.arange(10_000), np.arange(duplicates)]
    y = (rng.integers(2, size=10_000) if binary else rng.normal(size=10_000))[key]
    assert np.ptp(encode_new(key, y, key, smooth="auto")) < 1e-3


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.on_training_rows
def test_a_column_of_noise_is_almost_constant(seed):
    key, y = random_effects(seed, spread=0)
    assert encode_new(key, y, key, smooth="auto").std() < 0.04


def test_a_key_that_decides_the_target_is_trusted():
    assert_allclose(
        encode_new(*levels(a=[1] * 9, b=[0] * 9), ["a", "b"], smooth="auto"), [1, 0], atol=1e-5
    )


def test_whole_weights_are_repeated_rows():
    key, y = random_effects(1)
    weight = np.random.default_rng(0).integers(4, size=len(y))
    assert alpha(key, y, weight) == pytest.approx(alpha(key.repeat(weight), y.repeat(weight)))


@pytest.mark.parametrize("scale", [1 / 6000, 0.5, 1234.5])
def test_fractional_weights_have_no_unit(scale):
    key, y = random_effects(1)
    assert alpha(key, y, np.full(len(y), scale)) == pytest.approx(alpha(key, y) * scale)


def test_exposures_are_precisions():
    rng = np.random.default_rng(0)
    key, exposure = rng.integers(2000, size=40_000), rng.uniform(0.05, 1, 40_000)
    y = rng.normal(0, 0.5, 2000)[key] + rng.normal(size=40_000) / np.sqrt(exposure)
    assert alpha(key, y, exposure) == pytest.approx(4, rel=0.1)


def test_each_target_has_its_own_alpha():
    (key, y), noise = random_effects(0), np.random.default_rng(1).normal(size=6000)
    both = alpha(key, pd.DataFrame({"y": y, "noise": noise}))
    assert both == pytest.approx({"y": alpha(key, y), "noise": alpha(key, noise)})


def test_a_hierarchy_estimates_the_spread_around_the_parent():
    rng = np.random.default_rng(0)
    town = rng.integers(3000, size=60_000)
    y = rng.normal(0, 3, 1000)[town // 3] + rng.normal(0, 0.5, 3000)[town] + rng.normal(size=60_000)
    X = pd.DataFrame({"state": town // 3, "town": town % 3})
    found = mf.TargetEncoder(mf.Hierarchy("state", "town")).fit(X, y).smooth_
    assert found == pytest.approx({"state": 1.2 / 9, "town": 4}, rel=0.2)


def test_woe_of_a_small_clean_level_is_below_zero():
    assert -2 < encode_new(*levels(a=[0, 0], b=[1] + [0] * 997), ["a"], stats="woe")[0] < 0


@pytest.mark.parametrize("sigmoid", [mf.Sigmoid(20, 10), mf.Sigmoid(1e4, 1e-3)])
def test_sigmoid_does_not_overflow(sigmoid):
    found = encode_new(*levels(a=[1] * 100_000, b=[0]), ["a", "b"], smooth=sigmoid)
    assert found[0] == pytest.approx(1)
    assert 0.8 < found[1] <= 1


@pytest.mark.on_training_rows
def test_weights_that_sum_to_one_leave_the_spread_of_levels():
    key, y = random_effects(0)
    options = {"stats": "std", "smooth": "auto"}
    weighted = encode_new(key, y, key, sample_weight=np.full(len(y), 1 / len(y)), **options)
    assert_allclose(weighted, encode_new(key, y, key, **options))
