"""A refresh leaves the keys that the search gave only a count, and adds to the rest."""

import pickle
import warnings
from copy import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import meanfold as mf


def orders(n_rows, seed):
    """Sellers have a few usual buyers, and an order by any other is risky, as a count shows."""
    rng = np.random.default_rng(seed)
    is_unusual = rng.random(n_rows) < 0.4
    seller, shop = rng.integers(100, size=n_rows), rng.integers(8, size=n_rows)
    usual = (seller * 7 + rng.integers(8, size=n_rows)) % 100
    buyer = np.where(is_unusual, rng.integers(100, size=n_rows), usual)
    X = "id" + pd.DataFrame({"seller": seller, "buyer": buyer, "shop": shop}).astype(str)
    return X, (rng.random(n_rows) < 0.1 + 0.2 * is_unusual + 0.05 * shop).astype(int)


@pytest.fixture(scope="module", params=[1, 5], ids="min_count={}".format)
def encoder(request):
    keys = ["shop", mf.Cross("shop", "seller")]
    fitted = mf.TargetEncoder(keys, stats={"shop_x_seller": "count"}, min_count=request.param)
    fitted.fit_transform(*orders(3000, seed=0))
    fitted._fix_keys(["shop_x_seller"])
    return fitted


def test_the_search_fixes_its_counts_in_a_file_and_a_pickle_too(tmp_path):
    X, y = orders(6000, seed=0)
    auto = mf.AutoTargetEncoder(tokens=False)
    auto.fit_transform(X, y)
    assert auto.encoder_.stats["seller_x_buyer"] == ["count"]
    auto.save(tmp_path / "orders.meanfold")

    new, _ = orders(200, seed=2)
    before = auto.transform(new)
    for served in (mf.load(tmp_path / "orders.meanfold"), pickle.loads(pickle.dumps(auto)), auto):
        after = served.partial_fit(*orders(1000, seed=1)).transform(new)
        assert after["seller_x_buyer_count"].equals(before["seller_x_buyer_count"])
        assert served.table("shop")["count"].sum() == 7000


def test_counts_that_the_user_asked_for_grow():
    X, y = orders(2000, seed=0)
    auto = mf.AutoTargetEncoder(["shop"], stats="count").fit(X, y)
    assert auto.partial_fit(X[:100], y[:100]).table("shop")["count"].sum() == 2100


@pytest.mark.parametrize("road", ["partial_fit", "weights", "reestimate", "retract", "merge"])
def test_no_refresh_changes_a_fixed_key_or_warns_of_it(encoder, road, tmp_path):
    (X, y), (more, more_y), (new, _) = orders(3000, seed=0), orders(2000, seed=1), orders(99, 2)
    unfixed = clone(encoder)
    unfixed.fit_transform(X, y)
    refresh = {
        "partial_fit": lambda old: old.partial_fit(more, more_y),
        "weights": lambda old: old.partial_fit(more, more_y, 0.5 + np.arange(2000) % 2),
        "reestimate": lambda old: old.partial_fit(more, more_y, reestimate=True),
        "retract": lambda old: old.retract(X[:500], y[:500]),
        "merge": lambda old: old.merge(clone(old).fit(more, more_y)),
    }[road]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        refresh(copy(encoder)).save(tmp_path / "orders.meanfold")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = refresh(unfixed).transform(new)
    counts = encoder.transform(new)["shop_x_seller"]
    assert (expected["shop_x_seller"] != counts).any()
    expected["shop_x_seller"] = counts
    pd.testing.assert_frame_equal(mf.load(tmp_path / "orders.meanfold").transform(new), expected)


def test_forget_takes_a_value_out_of_a_fixed_key(encoder):
    refreshed = copy(encoder).partial_fit(*orders(500, seed=1)).forget("shop", ["id0"])
    assert "id0" not in set(refreshed.table("shop_x_seller")["shop"])
