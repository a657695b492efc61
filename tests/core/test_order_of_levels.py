"""The order in which a fit stores the levels of text varies with its size, and must not show."""

import numpy as np
import pandas as pd
import pytest

import meanfold as mf
from meanfold.errors import DataError
from meanfold.levels import dictionary

N_ROWS = 40_000
"""So many rows are numbered by Arrow, unless `_FEW_TEXTS` is lowered."""


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    shops = rng.integers(8000, size=N_ROWS)
    columns = {"shop": shops.astype(str), "town": (shops % 90).astype(str)}
    amounts = rng.normal(size=8000)[shops] + rng.normal(size=N_ROWS)
    return pd.DataFrame({**columns, "day": rng.integers(300, size=N_ROWS), "amount": amounts})


@pytest.mark.parametrize("has_copies", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"noise": 0.1}, {"cv": mf.Past("day")}, {"min_count": 5}],
    ids=["noise", "blur", "pool"],
)
def test_a_seed_gives_the_same_values_in_either_order(sales, options, has_copies, monkeypatch):
    if has_copies:
        sales = pd.concat([sales[: N_ROWS // 2]] * 2, ignore_index=True)
    one, other = (mf.TargetEncoder(["shop", "town"], random_state=1, **options) for _ in range(2))
    expected = one.fit_transform(sales, "amount")
    monkeypatch.setattr(dictionary, "_FEW_TEXTS", 0)
    pd.testing.assert_frame_equal(other.fit_transform(sales, "amount"), expected, rtol=1e-9)
    pd.testing.assert_frame_equal(other.table("shop"), one.table("shop"), rtol=1e-9)


def test_a_copy_is_known_to_merge_where_new_fits_would_have_another_order(
    sales, tmp_path, monkeypatch
):
    encoder = mf.TargetEncoder("shop").fit(sales, "amount")
    encoder.save(tmp_path / "sales.meanfold")
    monkeypatch.setattr(dictionary, "_FEW_TEXTS", 0)
    copy = mf.load(tmp_path / "sales.meanfold").partial_fit(sales[:50], "amount")
    with pytest.raises(DataError, match="began as the same fit"):
        encoder.merge(copy)
