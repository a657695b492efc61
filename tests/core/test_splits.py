"""Splits that are folds, and those that only nearly are, against a loop in pandas."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import meanfold as mf

ROWS = 90
FOLDS = list(KFold(3, shuffle=True, random_state=0).split(np.arange(ROWS)))
(TRAIN, TEST), *OTHERS = FOLDS
SPLITS = {
    "folds": FOLDS,
    "a row is left out of a train part": [(TRAIN[1:], TEST), *OTHERS],
    "a row trains twice in place of another": [(np.r_[TRAIN[1], TRAIN[1:]], TEST), *OTHERS],
    "a fold is not tested": OTHERS,
}


@pytest.mark.parametrize("splits", SPLITS.values(), ids=SPLITS)
@pytest.mark.parametrize("stats", [["mean"], ["mean", "median", "min", "max"]])
def test_a_row_sees_exactly_its_train_part(splits, stats):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"key": rng.integers(25, size=ROWS), "y": rng.normal(size=ROWS)})
    found = mf.TargetEncoder("key", stats=stats, cv=splits, smooth=0).fit_transform(rows, "y")
    for train, test in splits:
        seen = rows.iloc[train]
        by_level = seen.groupby("key")["y"].agg(stats)
        expected = by_level.reindex(rows["key"][test]).fillna(seen["y"].agg(stats))
        np.testing.assert_allclose(found.iloc[test], expected, atol=1e-12)


def test_many_values_fall_into_the_bins_that_few_do():
    values = np.tile([-np.inf, 0.5, 1, 1.5, 2, 3, np.inf, np.nan], 500)
    rows = pd.DataFrame({"x": values, "y": np.tile([0.5, 0.5, 0.5, 2, 2, 3, 3, 9], 500)})
    encoder = mf.TargetEncoder(mf.Bins("x", [1, 2]), smooth=0).fit(rows, "y")
    assert sorted(encoder.table()["count"]) == [500, 1000, 1000, 1500]
    np.testing.assert_allclose(encoder.transform(rows[:8])["x_bin"], rows["y"][:8])
