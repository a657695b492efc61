"""An `Aggregator` that looks back is judged on later rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import meanfold as mf
from validation.samples import shops

X, Y = shops(600, "continuous")
X["day"] = np.random.default_rng(0).permutation(600)
RECENT = mf.Aggregator("shop", "size", stats=["count", "mean"], past=mf.Past("day", window=60))
ENCODERS = [RECENT, make_pipeline(RECENT, mf.TargetEncoder())]


@pytest.mark.parametrize("encoder", ENCODERS, ids=["alone", "in a pipeline"])
def test_compare_splits_forward(encoder):
    forward = [
        (np.flatnonzero(X["day"] < start), np.flatnonzero(X["day"].between(start, start + 199)))
        for start in (200, 400)
    ]
    by_default, by_hand = (mf.compare({"a": encoder}, X, Y, Ridge(), cv) for cv in (2, forward))
    pd.testing.assert_frame_equal(by_default, by_hand)
    with pytest.raises(ValueError, match="later in 'day'"):
        mf.compare({"a": encoder}, X, Y, Ridge(), KFold(2))


@pytest.mark.parametrize("encoder", ENCODERS, ids=["alone", "in a pipeline"])
def test_audit_holds_out_the_latest_rows(encoder):
    report = mf.audit(encoder, X, Y)
    assert "the latest by 'day'" in str(report)
    assert report.leaks == []


def test_audit_names_the_keys_as_the_aggregator_does():
    aggregator = mf.Aggregator("shop", "size", stats=["count", "mean", "nunique"])
    table = mf.audit(aggregator, X, Y).table
    assert table["key"].tolist() == ["shop", "shop_size", "shop_size_nunique"]
    assert table["levels"].tolist() == [20, 20, 20]


def test_groups_that_are_given_decide_the_split():
    assert "other group" in str(mf.audit(RECENT, X, Y, groups="shop"))
