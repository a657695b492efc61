"""The measure of gain, against least squares refitted from scratch."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from meanfold.search.gain import GainModel, screen
from meanfold.targets.labels import Labels
from meanfold.targets.target import Target, Targets


def model_of(y, weight=None):
    return GainModel(Labels(Targets((Target("y", "continuous"),)), (y,), weight))


@pytest.mark.parametrize("weighted", [False, True])
def test_gain_is_the_rise_in_r_squared(weighted):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(25, 400)) + rng.normal(size=400)
    y = rng.normal(size=25) @ columns + rng.normal(size=400)
    weight = rng.uniform(0.1, 3, 400) if weighted else np.ones(400)
    model, before = model_of(y, weight if weighted else None), 0.0
    for index, column in enumerate(columns):
        after = sm.WLS(y, sm.add_constant(columns[: index + 1].T), weight).fit().rsquared
        assert model.gain(column[None]).share == pytest.approx(after - before, abs=1e-5)
        model.add(column[None])
        before = after
    assert model.gain((3 * columns[4] - columns[20] + 7)[None]).share == 0


def test_clusters_give_the_cluster_robust_test():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(30), 20)
    x = rng.normal(size=30)[clusters]
    y = 0.5 * x + rng.normal(size=30)[clusters]
    fit = sm.OLS(y, sm.add_constant(x)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    expected = stats.norm.isf(stats.t.sf(fit.tvalues[1], 29))
    assert model_of(y).gain(x[None], clusters).z == pytest.approx(expected, rel=0.01)
    assert model_of(y).gain(x[None]).z > 2 * expected


@pytest.mark.parametrize("blocked", [False, True])
def test_the_screen_equals_a_row_by_row_reference(blocked):
    rng = np.random.default_rng(0)
    residual, codes = rng.normal(size=(2, 90)), rng.integers(12, size=90)
    blocks = rng.integers(5, size=90) if blocked else np.arange(90)
    seen = (codes[:, None] == codes) & (blocks[:, None] != blocks)
    foretold = residual @ seen / (seen.sum(axis=0) + 4)
    expected = (foretold * residual).sum() / np.linalg.norm(foretold)
    assert screen(residual, codes, 12, blocks if blocked else None) == pytest.approx(expected)
