"""Encoders that were fitted on an engine, or chosen by the search, ship like any other."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

import meanfold as mf

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({name: RNG.choice(list("abcd"), 600) for name in "pq"}).assign(
    day=RNG.integers(9, size=600), weight=RNG.random(600), tags=lambda d: d["p"] + ";" + d["q"]
)
ROWS["y"] = 1000 + RNG.normal(size=600) + 3 * ((ROWS["p"] < "c") ^ (ROWS["q"] < "c"))
NEW = ROWS[:12].drop(columns=["y", "weight"]).assign(p=list("abcz") * 3, day=range(12))
KEYS = [mf.Hierarchy("p", "q"), ("p", mf.Bins("day", [3])), mf.Items("tags", ";")]


@pytest.mark.parametrize("cv", [5, mf.Past("day", window=3)], ids=repr)
@pytest.mark.parametrize("engine", ["duckdb", "polars"])
def test_a_fit_on_an_engine_is_saved_added_to_merged_and_served(engine, cv, tmp_path):
    def encoder():
        return mf.TargetEncoder(KEYS, stats=["mean", "std"], cv=cv)

    def on_engine(rows):
        lazy = connection.from_df(rows) if engine == "duckdb" else pl.from_pandas(rows).lazy()
        return encoder().fit(lazy, "y", "weight")

    with duckdb.connect() as connection:
        on_engine(ROWS).save(tmp_path / "encoder")
        added = on_engine(ROWS[:300]).partial_fit(ROWS[300:], "y", "weight", reestimate=True)
        merged = on_engine(ROWS[:300]).merge(on_engine(ROWS[300:]), reestimate=True)
        served = on_engine(ROWS).transform_one(NEW.iloc[-1])
    expected = encoder().fit(ROWS, "y", "weight").transform(NEW)
    for each in (mf.load(tmp_path / "encoder"), added, merged):
        assert_frame_equal(each.transform(NEW), expected, rtol=1e-9)
    assert served == pytest.approx(expected.iloc[-1][list(served)].to_dict(), rel=1e-9)


def test_what_the_search_chose_is_saved_and_served(tmp_path):
    auto = mf.AutoTargetEncoder().fit(ROWS[["p", "q", "y"]], "y")
    auto.encoder_.save(tmp_path / "encoder")
    loaded, expected = mf.load(tmp_path / "encoder"), auto.transform(NEW)
    assert "p_x_q" in loaded.smooth_
    assert loaded.get_params() == auto.encoder_.get_params()
    assert_frame_equal(loaded.transform(NEW), expected, check_exact=True)
    assert loaded.transform_one(NEW.iloc[0]) == pytest.approx(expected.iloc[0].to_dict())
