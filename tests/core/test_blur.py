"""``Past(blur=...)``, and the search's choice of it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor

import meanfold as mf
from lazy_frames import LOCAL, collect, lazy


def flights(storms=1.0, n=12_000):
    """Each day has weather of its own, which says nothing of the next."""
    rng, day = np.random.default_rng(0), np.arange(n) // 100
    airport = rng.integers(3, size=n)
    y = airport / 2 + storms * rng.normal(size=n)[day] + rng.normal(size=n)
    return pd.DataFrame({"id": range(n), "airport": airport, "none": 0, "day": day, "y": y})


@pytest.mark.parametrize("engine", ["memory", *LOCAL])
def test_only_training_means_that_vary_are_blurred(engine):
    rows = flights(n=4000)

    def encoded(blur):
        past = mf.Past("day", blur=blur)
        encoder = mf.TargetEncoder(["airport", "none"], stats=["mean", "sum"], cv=past)
        if engine == "memory":
            return encoder.fit_transform(rows, "y"), encoder
        found = encoder.fit_transform(lazy(engine, pa.Table.from_pandas(rows)), "y")
        return collect(found).to_pandas().drop(columns="y"), encoder

    (exact, _), (blurred, encoder) = encoded(0), encoded(0.1)
    noise = blurred - exact
    assert noise["airport_mean"].std() == pytest.approx(0.1 * rows["y"].std(), rel=0.05)
    assert abs(noise["airport_mean"].mean()) < 0.01
    assert_allclose(noise.drop(columns="airport_mean"), 0, atol=1e-9)
    assert_allclose(encoder.transform(rows), exact, atol=1e-9)


def test_the_search_keeps_trees_from_learning_the_weather():
    rows = flights().drop(columns=["id", "none"])
    train, test = rows[:9000], rows[9000:]

    def error(encoder, refreshed):
        features = encoder.fit_transform(train, "y").drop(columns="day")
        model = HistGradientBoostingRegressor(max_iter=40, random_state=0).fit(features, train["y"])
        later = refreshed(encoder).partial_fit(test, "y").transform(test).drop(columns="day")
        return np.mean((model.predict(later) - test["y"]) ** 2)

    auto, plain = (
        kind("airport", cv=mf.Past("day")) for kind in (mf.AutoTargetEncoder, mf.TargetEncoder)
    )
    assert error(auto, lambda auto: auto.encoder_) < 0.95 * error(plain, lambda plain: plain)
    assert (auto.encoder_.cv, auto.encoder_.stats) == (mf.Past("day", blur=0.05), "mean")


def test_the_search_does_not_blur_where_time_tells_nothing():
    auto = mf.AutoTargetEncoder("airport", cv=mf.Past("day")).fit(flights(0, 3000), "y")
    assert auto.encoder_.cv == mf.Past("day")


@pytest.mark.parametrize(
    ("storms", "known", "dates"),
    [(1, None, []), (0, None, ["day_days"]), (0, "seen", ["day_days"])],
)
def test_a_raw_table_gives_a_model_no_clock_and_no_time_of_a_label(storms, known, dates):
    rows = flights(storms, 2000)[["airport", "day", "y"]].astype({"airport": str})
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows["day"], "D")
    auto = mf.AutoTargetEncoder(cv=mf.Past("day", known=known), max_new_columns=0)
    found = auto.fit_transform(rows.assign(seen=rows["day"]) if known else rows, "y")
    assert list(found) == list(auto.transform(rows.drop(columns="y"))) == ["airport", *dates]


def test_a_blurred_encoder_can_switch_its_rule_for_stale_rows():
    encoder = mf.TargetEncoder("airport", stats="count", cv=mf.Past("day", window=2, blur=0.05))
    encoder.fit(flights(n=500), "y").set_params(cv=mf.Past("day", window=2, stale="literal"))
    assert encoder.transform_one({"airport": 0, "day": 50}) == {"airport": 0}


@pytest.mark.parametrize("blur", [-1, np.nan, "much"])
def test_a_bad_blur(blur):
    with pytest.raises(mf.ParameterError, match="blur"):
        mf.Past("day", blur=blur)
