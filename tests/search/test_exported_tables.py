"""The search on tables as people export them: spelled numbers, dates, markers and empty columns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline

import meanfold as mf

START = pd.Timestamp("2009-01-01")


def readings(auto):
    columns = auto.report_[auto.report_.kind == "column"]
    return dict(zip(columns.key, columns.decision.str.removeprefix("read as "), strict=True))


def with_marker(cells, marker):
    return [marker, *cells[1:]]


def dates(x):
    return START + pd.to_timedelta(x.round() * 7, "D")


SPELLINGS = {
    "a marker": (
        lambda x: with_marker([f"{v:.2f}" for v in x], "?"),
        "measurement; 1 cell was not",
    ),
    "percent": (lambda x: [f"{v:.2f}%" for v in x], "measurement"),
    "dollars": (lambda x: [f"${100 * v:,.2f}" for v in x], "measurement"),
    "unit": (lambda x: [f"{1000 * round(v):,} kms" for v in x], "whole numbers"),
    "duration": (lambda x: pd.to_timedelta(x, "s"), "measurement"),
    "time of day": (lambda x: (START + pd.to_timedelta(x.round(), "min")).time, "whole numbers"),
    "period": (lambda x: dates(x).to_period("D"), "date"),
    "ISO and a marker": (
        lambda x: with_marker(dates(x).strftime("%Y-%m-%d"), "unknown"),
        "date; 1 cell was not",
    ),
    "month first": (lambda x: [f"{d.month}/{d.day}/{d.year}" for d in dates(x)], "date"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_signal_is_found_however_it_is_spelled(spelling):
    rng = np.random.default_rng(0)
    x = rng.uniform(10, 90, 300)
    y = x + rng.normal(0, 8, 300)
    spell, reading = SPELLINGS[spelling]
    X = pd.DataFrame({"x": spell(x)})
    auto = mf.AutoTargetEncoder()
    trees = HistGradientBoostingRegressor(max_iter=15, learning_rate=0.3)
    pipeline = make_pipeline(auto, trees).fit(X[:200], y[:200])
    assert r2_score(y[200:], pipeline.predict(X[200:])) > 0.8
    assert readings(auto) == {"x": reading}
    assert set(auto.transform(X[200:]).dtypes) == {np.dtype(float)}


def test_spelled_numbers_get_the_keys_of_plain_ones(tmp_path):
    rng = np.random.default_rng(0)
    cents = rng.choice(rng.integers(100, 900_000, 60), 900)
    plan = rng.choice(["a", "b"], 900)
    y = cents % 7 + 6 * ((cents > np.median(cents)) == (plan == "a")) + rng.normal(size=900)
    plain = pd.DataFrame({"price": cents / 100, "plan": plan})
    spelled = plain.assign(price=[f"${v:,.2f}" for v in plain.price])
    auto = mf.AutoTargetEncoder()
    found = auto.fit_transform(spelled, y)
    assert found.shape[1] > 2
    np.testing.assert_allclose(found, mf.AutoTargetEncoder().fit_transform(plain, y))
    auto.save(tmp_path / "prices.meanfold")
    loaded = mf.load(tmp_path / "prices.meanfold")
    pd.testing.assert_frame_equal(loaded.transform(plain[:5]), auto.transform(spelled[:5]))


def test_a_price_with_an_effect_of_its_own_is_a_level():
    rng = np.random.default_rng(0)
    which = rng.integers(200, size=3000)
    X = pd.DataFrame({"price": rng.uniform(1, 99, 200).round(2)[which]})
    y = rng.normal(size=200)[which] + rng.normal(size=3000) / 2
    pipeline = make_pipeline(mf.AutoTargetEncoder(), LinearRegression()).fit(X[:2000], y[:2000])
    assert mf.Exact("price") in pipeline[0].encoder_.keys
    assert r2_score(y[2000:], pipeline.predict(X[2000:])) > 0.7


def test_digits_that_were_made_text_stay_categories():
    X = pd.DataFrame({"store": np.arange(200).astype(str)[np.arange(200) % 40]})
    assert mf.AutoTargetEncoder().fit(X, np.arange(200.0) % 3).encoder_.keys == ["store"]


@pytest.mark.parametrize("strays", [["?"], ["SKU12", "239246776.1", "10452"], ["none given"] * 40])
def test_long_codes_stay_categories_beside_stray_cells(strays):
    codes = np.random.default_rng(0).integers(239_000_000, 241_000_000, 50).astype(str)
    X = pd.DataFrame({"item": [*np.tile(codes, 4), *strays]})
    assert mf.AutoTargetEncoder().fit(X, np.arange(len(X)) % 3 / 2).encoder_.keys == ["item"]


@pytest.mark.parametrize(
    "amounts",
    [
        np.tile(np.arange(18, 68), 4),
        np.tile(np.arange(20_000, 45_000, 500), 4),
        np.tile(np.arange(20_995, 70_995, 1000), 4),
        np.arange(20_001, 80_001, 301),
        np.tile(np.arange(5_001, 55_001, 1001), 4),
    ],
    ids=["short", "round", "just under round", "distinct", "of two widths"],
)
def test_whole_amounts_beside_a_marker_are_numbers(amounts):
    X = pd.DataFrame({"x": [*amounts.astype(str), "?"]})
    found = mf.AutoTargetEncoder().fit_transform(X, np.arange(len(X)) % 3 / 2)
    np.testing.assert_array_equal(found.x_number, [*amounts, np.nan])


def test_a_rare_size_in_another_unit_keeps_its_level():
    X = pd.DataFrame({"memory": ["2 GB", "4 GB"] * 49 + ["512 MB"] * 2})
    auto = mf.AutoTargetEncoder(smooth=0).fit(X, [2.0, 4.0] * 49 + [0.5] * 2)
    assert auto.transform_one({"memory": "512 MB"})["memory"] == pytest.approx(0.5)


def test_a_date_that_reads_both_ways_is_refused_and_the_remedy_works():
    X = pd.DataFrame({"day": ["01/02/2024", "03/04/2024"] * 10, "shop": list("abcd") * 5})
    y = np.arange(20) / 2
    with pytest.raises(mf.DataError, match=r"'day'.*Days\('day', format="):
        mf.AutoTargetEncoder().fit(X, y)
    found = mf.AutoTargetEncoder(mf.Days("day", format="%d/%m/%Y")).fit_transform(X, y)
    assert found.day_days[0] == (pd.Timestamp("2024-02-01") - pd.Timestamp(0)).days
    assert found.shop.dtype == float


@pytest.mark.parametrize("empty", [np.nan, None, pd.NaT, pd.Series([None] * 40, dtype="string")])
def test_an_empty_column_is_left_out(empty):
    X = pd.DataFrame({"shop": list("ab") * 20, "note": empty, "size": np.arange(40) / 2})
    auto = mf.AutoTargetEncoder()
    assert list(auto.fit_transform(X, X["size"] % 3)) == ["shop", "size"]
    assert list(auto.transform(X[:3].assign(note="late"))) == ["shop", "size"]
    assert readings(auto)["note"] == "empty"


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_an_empty_column_is_no_number_in_any_library(make):
    X = make({"shop": ["a", "b"], "note": [np.nan, np.nan], "size": [np.nan, 1.0]})
    encoder = mf.TargetEncoder("shop", remainder="numbers").fit(X, [0.5, 1.5])
    assert list(encoder.get_feature_names_out()) == ["shop", "size"]


# Dates


def daily(effect_of_day, rows_a_day=12, seed=0):
    """Rows of each day, with a target that has the day's effect, and a number that tells of it."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(len(effect_of_day)), rows_a_day)
    warmth = rng.normal(size=len(effect_of_day))[day]
    X = pd.DataFrame({"date": START + pd.to_timedelta(day, "D"), "warmth": warmth})
    return X, 2 * np.abs(warmth) + effect_of_day[day] + rng.normal(size=len(day)) / 3


@pytest.mark.parametrize("seed", range(3))
def test_the_effects_of_single_days_are_not_memorised(seed):
    X, y = daily(np.random.default_rng(seed + 9).normal(size=120) / 2, seed=seed)
    X["day_number"] = X.date.dt.day_of_year

    def score(encoder):
        pipeline = make_pipeline(encoder, HistGradientBoostingRegressor(max_iter=30))
        return r2_score(y[1080:], pipeline.fit(X[:1080], y[:1080]).predict(X[1080:]))

    auto = mf.AutoTargetEncoder()
    assert score(auto) > score(mf.TargetEncoder(mf.Days("date"))) - 0.1
    assert not [name for name in auto.get_feature_names_out()[3:] if "da" in name]


def test_a_key_that_names_the_date_asks_for_the_exact_day():
    X, y = daily(np.random.default_rng(9).normal(size=90))
    X["shop"] = np.tile(["a", "b"], 540)
    y = np.where(X.shop == "a", y, -y)
    keys = ["shop", mf.Days("date"), mf.Exact("date")]
    found = mf.AutoTargetEncoder(keys).fit_transform(X.drop(columns="warmth"), y)
    assert np.corrcoef(found.shop_x_date_exact, y)[0, 1] > 0.9


def test_a_month_is_a_key_only_if_it_comes_round_again():
    def keys(n_days):
        months = pd.date_range(START, periods=n_days).month
        X, y = daily(np.random.default_rng(1).normal(size=13)[months], rows_a_day=2)
        return mf.AutoTargetEncoder(max_depth=1).fit(X, y).encoder_.keys

    assert mf.Calendar("date", "month") in keys(1100)
    assert not [key for key in keys(360) if isinstance(key, mf.Calendar)]


def test_a_level_that_drifts_carries_its_latest_value_forward():
    rng = np.random.default_rng(0)
    day, shop = np.divmod(np.arange(4400), 20)
    level = rng.normal(size=(220, 20)).cumsum(axis=0)
    X = pd.DataFrame({"date": START + pd.to_timedelta(day, "D"), "shop": [f"s{s}" for s in shop]})
    y = level[day, shop] + rng.normal(size=4400)
    pipeline = make_pipeline(mf.AutoTargetEncoder(), LinearRegression()).fit(X[:4000], y[:4000])
    assert r2_score(y[4000:], pipeline.predict(X[4000:])) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_an_effect_that_passes_is_not_carried_forward(seed):
    """Each shop has good and bad weeks, which say nothing of the months after them."""
    rng = np.random.default_rng(seed)
    day, shop = np.divmod(np.arange(6000), 20)
    X = pd.DataFrame({"date": START + pd.to_timedelta(day, "D"), "shop": [f"s{s}" for s in shop]})
    y = rng.normal(size=20)[shop] + rng.normal(size=(30, 20))[day // 10, shop]
    y += rng.normal(size=6000) / 2

    def score(encoder):
        pipeline = make_pipeline(encoder, LinearRegression()).fit(X[:4800], y[:4800])
        return r2_score(y[4800:], pipeline.predict(X[4800:]))

    assert score(mf.AutoTargetEncoder()) > score(mf.TargetEncoder(["shop", mf.Days("date")])) - 0.01


def test_spans_serve_only_in_crosses():
    rng = np.random.default_rng(0)
    day, shop = np.divmod(np.arange(2000), 10)
    level = rng.normal(size=(200, 10)).cumsum(axis=0) + 10 * np.sin(np.arange(200) / 15)[:, None]
    X = pd.DataFrame({"date": START + pd.to_timedelta(day, "D"), "shop": [f"s{s}" for s in shop]})
    report = mf.AutoTargetEncoder().fit(X, level[day, shop]).report_
    spans = report[report.key.str.contains("_span") & (report.decision != "no gain")]
    assert "added" in set(spans.decision)
    assert "in joint" not in set(spans.decision)
    assert spans.key.str.startswith("shop_x_").all()


@pytest.mark.parametrize(
    ("when", "is_added"),
    [
        ("one day a pair", False),
        ("any day", True),
        ("always one day", True),
        ("seldom known", True),
    ],
)
def test_a_cross_that_stands_in_for_the_date_is_not_added(when, is_added):
    rng = np.random.default_rng(0)
    pair = np.sort(rng.integers(225, size=2000))
    day_of_pair = rng.permutation(225)[pair]
    day = {
        "one day a pair": day_of_pair,
        "any day": rng.integers(225, size=2000),
        "always one day": np.zeros(2000),
        "seldom known": np.where(rng.random(2000) < 0.1, day_of_pair, np.nan),
    }[when]
    X = pd.DataFrame({"agent": pair // 15, "room": pair % 15}).astype("category")
    X["date"] = START + pd.to_timedelta(day, "D")
    y = rng.normal(size=225)[pair] + rng.normal(size=2000)
    assert ("agent_x_room" in mf.AutoTargetEncoder().fit_transform(X, y)) == is_added


def test_spans_by_hand():
    days = [
        "2020-05-05",
        "2024-03-01",
        "2024-03-07 23:59",
        "2024-03-08",
        "2024-03-15",
        "2030-01-01",
    ]
    X = pd.DataFrame({"date": [*days, None]})
    encoder = mf.TargetEncoder(mf.Spans("date", 7, "2024-03-01", 3)).fit(X, np.arange(7) / 2)
    table = encoder.table()
    assert table["count"].tolist() == [3, 1, 2, 1]
    assert [str(day)[:10] for day in table.date_span7[:3]] == [days[1], days[3], days[4]]
    for wrong in [(0, "2024-03-01", 3), (7, "March", 3), (7, "2024-03-01", 2.5)]:
        with pytest.raises(mf.ParameterError, match=r"Spans\('date'\)"):
            mf.Spans("date", *wrong)
