"""``Past(blur=...)``, and the clocks that the search keeps from a model."""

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


def encode(engine, rows, *, blur="auto", window=None, **params):
    encoder = mf.TargetEncoder(cv=mf.Past("day", window=window, blur=blur), **params)
    if engine == "memory":
        return encoder.fit_transform(rows, "y")
    result = encoder.fit_transform(lazy(engine, pa.Table.from_pandas(rows)), "y")
    return collect(result).to_pandas().sort_values("id", ignore_index=True).drop(columns="y")


@pytest.mark.parametrize("engine", ["memory", *LOCAL])
def test_the_default_is_a_twentieth_of_the_least_deviation_within_levels(engine):
    rows = flights(storms=0, n=4000).assign(route=lambda rows: rows["id"] % 40)
    rows["y"] += rows["route"] / 4
    rows["ticket"] = np.maximum(rows["id"], 1)  # its one repeat must not decide
    rows.loc[1, "y"] = rows.loc[0, "y"]
    params = {"keys": ["airport", "route", "ticket"], "window": [5, None]}
    noise = encode(engine, rows, **params) - encode(engine, rows, blur=0, **params)
    within = (rows["y"] - rows.groupby("route")["y"].transform("mean")).std()
    assert within < rows["y"].std() / 2
    assert_allclose(noise[["airport_5", "route_5", "route_all"]].std(), 0.05 * within, rtol=0.06)


def test_the_order_of_the_columns_does_not_change_the_blur():
    rows = flights(n=1000).assign(route=lambda rows: rows["airport"] * 2 + rows["id"] % 2)
    result = encode("memory", rows, keys=["airport", "route"])
    backwards = encode("memory", rows.iloc[:, ::-1], keys=["route", "airport"])
    assert result.equals(backwards[list(result)])


@pytest.mark.parametrize("smooth", [2, mf.Sigmoid(), {"airport": 2}], ids=repr)
def test_a_given_smoothing_is_not_blurred(smooth):
    rows, params = flights(n=1000), {"keys": "airport", "smooth": smooth}
    assert encode("memory", rows, **params).equals(encode("memory", rows, blur=0, **params))


def test_what_is_built_on_a_mean_moves_as_far_as_the_mean_would_move_it():
    rows = flights(n=4000).assign(y=lambda rows: rows["y"] > 1)
    params = {"keys": "airport", "stats": ["mean", "woe", "woe100", "diff", "count"]}
    noise = (encode("memory", rows, **params) - encode("memory", rows, blur=0, **params)).std()
    slope = 1 / rows["y"].var()  # of the log odds, at the overall rate
    assert noise["airport_woe"] == pytest.approx(slope * noise["airport_mean"], rel=0.06)
    assert noise["airport_woe100"] == pytest.approx(100 * noise["airport_woe"], rel=0.06)
    assert noise["airport_diff"] == noise["airport_count"] == 0


def test_rare_events_are_not_drowned():
    rows = flights(storms=0, n=40_000).assign(y=lambda rows: rows["y"] > 3.4)
    assert 0 < rows["y"].mean() < 0.005
    params = {"keys": "airport", "stats": ["mean", "woe"]}
    exact = encode("memory", rows, blur=0, **params)
    low = exact["airport_mean"] < 0.005
    assert exact["airport_mean"][low].nunique() > 100
    assert encode("memory", rows, **params)[low].equals(exact[low])


@pytest.mark.parametrize("engine", ["memory", *LOCAL])
@pytest.mark.parametrize("unseen", [-1, np.nan])
def test_rates_stay_rates_and_rows_without_evidence_keep_their_mark(engine, unseen):
    rows = flights(n=2000).assign(y=lambda rows: (rows["airport"] > 0) & (rows["y"] > 0))
    rates = encode(engine, rows, keys="airport", window=3, unseen=unseen)["airport"]
    assert_allclose(rates[rows["day"] == 0], unseen)
    later = rates[rows["day"] > 0]
    assert later.between(0, 1).all()
    assert later.nunique() > 1000


@pytest.mark.parametrize("kind", [mf.TargetEncoder, mf.AutoTargetEncoder])
def test_the_default_keeps_trees_from_learning_the_weather(kind):
    rows = flights().drop(columns=["id", "none"])
    train, test = rows[:9000], rows[9000:]

    def error(past):
        encoder = kind("airport", cv=past)
        features = encoder.fit_transform(train, "y").drop(columns="day")
        assert list(features) == ["airport"]  # and no count, which would be a clock
        model = HistGradientBoostingRegressor(max_iter=40, random_state=0).fit(features, train["y"])
        refreshed = getattr(encoder, "encoder_", encoder).partial_fit(test, "y")
        later = refreshed.transform(test).drop(columns="day")
        return np.mean((model.predict(later) - test["y"]) ** 2)

    assert error(mf.Past("day")) < 0.95 * error(mf.Past("day", blur=0))


def test_the_search_still_blurs_where_a_heavy_tail_makes_it_give_the_alphas():
    rows = flights(storms=0, n=3000)[["airport", "day", "y"]]
    rows = rows.assign(airport=rows["airport"].astype(str), y=np.exp(2 * rows["y"]))
    encoder = mf.AutoTargetEncoder(cv=mf.Past("day")).fit(rows, "y").encoder_
    assert list(encoder.smooth) == ["airport"]
    assert encoder.cv == mf.Past("day", blur=0.05)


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
