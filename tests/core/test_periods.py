"""Periods of the calendar and lags, against pandas and the row-by-row reference, on every road."""

import pickle
from datetime import UTC, datetime
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

import meanfold as mf
import reference
from lazy_frames import ENGINES, LOCAL, collect, lazy
from meanfold.errors import LateLagError
from meanfold.schemes.newest import MOST_TIMES
from roads import ROADS, saved_and_loaded

TIMED_ROADS = ["memory", "one row", "file", "pickle", *LOCAL]
FREQUENCIES = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
SPANS = {"hour": "30h", "day": "20D", "week": "150D", "month": "600D", "quarter": "1500D"}


def around(centre, span, zone=None, n=150, seed=0):
    """Rows at any second near a moment in UTC. Each shop lacks some periods."""
    rng = np.random.default_rng(seed)
    seconds = (rng.uniform(-0.5, 0.5, n) * pd.Timedelta(span).total_seconds()).round()
    times = pd.Timestamp(centre) + pd.to_timedelta(seconds, "s").as_unit("us")
    if zone:
        times = times.tz_localize("UTC").tz_convert(zone)
    shops = rng.choice(list("abcde"), n)
    return pd.DataFrame({"id": range(n), "shop": shops, "t": times, "y": rng.normal(5, 2, n)})


def monthly(n=30):
    dates = pd.date_range("2022-01-01", periods=n, freq="MS", unit="us")
    return pd.DataFrame({"id": range(n), "shop": "a", "t": dates, "y": np.arange(n) + 0.5})


def arrow(rows):
    return pa.Table.from_pandas(rows, preserve_index=False)


def sums(**past):
    return mf.TargetEncoder("shop", stats="sum", cv=mf.Past("t", **past))


def totals(new_rows="events", **past):
    return mf.Aggregator("shop", of="y", stats="sum", past=mf.Past("t", **past), new_rows=new_rows)


def trained_on(road, estimator, rows):
    """What `fit_transform` gives, as columns by name."""
    target = ["y"] if isinstance(estimator, mf.TargetEncoder) else []
    if road == "memory":
        return estimator.fit_transform(arrow(rows), *target).to_pydict()
    return collect(estimator.fit_transform(lazy(road, arrow(rows)), *target)).to_pydict()


def shifted_in_pandas(rows, period, lag):
    """Each shop's total, some periods earlier by the clocks of the column's zone."""
    own = rows["t"].dt.tz_localize(None).dt.to_period(FREQUENCIES[period])
    by_period = rows.groupby(["shop", own])["y"].sum()
    return by_period.reindex(pd.MultiIndex.from_arrays([rows["shop"], own - lag])).fillna(0)


@pytest.mark.parametrize("period", FREQUENCIES)
@pytest.mark.parametrize(
    ("centre", "zone"),
    [
        ("2021-01-01", None),  # in ISO week 53
        ("2024-02-29 12:00", "Asia/Kolkata"),
        ("1970-01-01", None),
        ("1900-03-01", None),  # no leap year
        ("1965-01-01", "America/New_York"),
        ("2024-12-31 12:00", "Pacific/Auckland"),
    ],
)
def test_lags_equal_pandas_on_every_road(period, centre, zone):
    rows = around(centre, SPANS.get(period, "6000D"), zone)
    expected = {f"shop_lag{lag}": shifted_in_pandas(rows, period, lag) for lag in (1, 4)}
    assert all(0 < np.count_nonzero(values) < len(rows) for values in expected.values())
    for road in ["memory", *LOCAL]:
        encoder = sums(period=period, lags=[1, 4], zone=zone)
        found = trained_on(road, encoder, rows)
        assert list(found)[:3] == ["id", *expected]
        for name, values in expected.items():
            assert_allclose(found[name], values, atol=1e-9, err_msg=road)
    encoder = sums(period=period, lags=[1, 4]).fit(arrow(rows), "y")
    for road in TIMED_ROADS:
        found = ROADS[road](encoder, arrow(rows.head(40)))
        for name, values in expected.items():
            assert_allclose(found[name], values[:40], atol=1e-9, err_msg=road)


CHANGES_OF_CLOCKS = [
    ("2024-10-27 01:00", "Europe/Oslo"),
    ("2024-03-31 01:00", "Europe/Oslo"),
    ("2024-11-03 04:30", "America/St_Johns"),  # half an hour off
    ("2018-11-04 03:00", "America/Sao_Paulo"),  # a day without a midnight
    ("2050-03-27 01:00", "Europe/Oslo"),  # after the last change that zone files list
    ("2024-06-01", "Asia/Kathmandu"),
]


@pytest.mark.parametrize(("period", "span"), [("hour", "10h"), ("day", "4D")])
@pytest.mark.parametrize(("centre", "zone"), CHANGES_OF_CLOCKS)
def test_a_change_of_clocks_neither_skips_nor_joins_periods(period, span, centre, zone):
    rows = around(centre, span, "UTC")
    local = [time.to_pydatetime().astimezone(ZoneInfo(zone)) for time in rows["t"]]
    numbers = np.array([reference.period_of(time, period) for time in local])
    expected = [
        rows["y"][(numbers == number - 1) & (rows["shop"] == shop)].sum()
        for number, shop in zip(numbers, rows["shop"], strict=True)
    ]
    as_text = rows.assign(t=[time.isoformat() for time in local])
    for table in (rows, as_text):
        aggregator = totals(period=period, lags=1, zone=zone).fit(arrow(table))
        for road in TIMED_ROADS:
            found = ROADS[road](aggregator, arrow(table))["shop_y_sum_lag1"]
            assert_allclose(found, expected, atol=1e-9, err_msg=road)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("period", ["hour", "week", "quarter"])
def test_an_engine_cuts_times_as_memory_does(engine, period):
    rows = around("1969-10-26 06:00", SPANS[period], "America/New_York")
    past = {"period": period, "lags": 2, "window": 3, "half_life": 2, "zone": "America/New_York"}
    found, expected = (trained_on(road, sums(**past), rows) for road in (engine, "memory"))
    for name in ("shop_lag2", "shop_3"):
        assert_allclose(found[name], expected[name], atol=1e-9)


def test_the_zone_of_the_fit_holds_for_rows_in_any_other():
    rows = around("2024-06-01", "6D", "Asia/Tokyo")
    encoder = sums(period="day", lags=1)
    expected = encoder.fit_transform(rows, "y")["shop_lag1"]
    elsewhere = rows.assign(t=rows["t"].dt.tz_convert("America/Denver"))
    for road in TIMED_ROADS:
        assert_allclose(ROADS[road](encoder, arrow(elsewhere))["shop_lag1"], expected, atol=1e-9)
    in_chunks = sums(period="day", lags=1).fit(rows[:70], "y").partial_fit(elsewhere[70:], "y")
    assert_allclose(in_chunks.transform(rows)["shop_lag1"], expected, atol=1e-9)
    assert_allclose(encoder.drop_columns(["id"]).transform(rows)["shop_lag1"], expected)
    with pytest.raises(mf.MeanfoldError, match="Denver"):
        sums(period="day", lags=1).fit(rows, "y").merge(
            sums(period="day", lags=1).fit(elsewhere, "y")
        )


@pytest.mark.parametrize("road", ["memory", *LOCAL])
def test_text_brings_its_offset_unless_it_has_several(road):
    rows = around("2024-06-01", "6D", "Asia/Kolkata")
    as_text = rows.assign(t=rows["t"].map(pd.Timestamp.isoformat))
    found = trained_on(road, sums(period="day", lags=1), as_text)["shop_lag1"]
    assert_allclose(found, shifted_in_pandas(rows, "day", 1), atol=1e-9)
    as_text.loc[100, "t"] = "2024-06-01T10:00:00Z"
    with pytest.raises(mf.MeanfoldError, match=r"several offsets.*\+05:30 and UTC.*zone="):
        trained_on(road, sums(period="day", lags=1), as_text)


@pytest.mark.parametrize("period", FREQUENCIES)
def test_a_pandas_period_brings_its_own(period):
    rows = around("2021-01-01", SPANS.get(period, "6000D"))
    expected = shifted_in_pandas(rows, period, 2)
    periods = rows.assign(t=rows["t"].dt.to_period(FREQUENCIES[period]))
    encoder = sums(lags=2, window=3)
    found = encoder.fit_transform(periods, "y")
    assert_allclose(found["shop_lag2"], expected, atol=1e-9)
    assert found["t"].equals(periods["t"])
    loaded = saved_and_loaded(encoder)
    for table in (periods, rows):
        assert_allclose(loaded.transform(table)["shop_lag2"], expected, atol=1e-9)
        one_by_one = [loaded.transform_one(row)["shop_lag2"] for row in table.to_dict("records")]
        assert_allclose(one_by_one, expected, atol=1e-9)
    assert_allclose(totals(lags=2).fit_transform(periods)["shop_y_sum_lag2"], expected, atol=1e-9)


@pytest.mark.parametrize("stale", ["freeze", "literal"])
@pytest.mark.parametrize("half_life", [None, 2])
@pytest.mark.parametrize("delay", [0, 2])
def test_windows_beside_lags_equal_the_reference(delay, half_life, stale):
    rows = around("2024-01-01", "500D", n=90)
    months = [reference.period_of(time, "month") for time in rows["t"]]
    is_known = np.array(months) <= max(months) - 4
    y, weights = rows["y"].to_numpy(), is_known.astype(float)
    rows["y"] = rows["y"].where(is_known)
    shared = {"delay": delay, "half_life": half_life, "stale": stale}
    past = mf.Past("t", period="month", lags=[4, 12], window=[3, None], **shared)
    encoder = mf.TargetEncoder("shop", stats=["mean", "sum"], smooth=2, cv=past)
    results = [trained_on(road, encoder, rows) for road in [*LOCAL, "memory"]]
    results += [ROADS[road](encoder, arrow(rows)) for road in TIMED_ROADS]
    stretches = {"lag4": {"lag": 4}, "lag12": {"lag": 12}, "3": {"window": 3}, "all": {}}
    for label, stretch in stretches.items():
        sees = reference.past_periods(months, is_known, months, **stretch, **shared)
        for stat in ("mean", "sum"):
            expected = [
                reference.value(
                    stat, [set(rows.index[rows["shop"] == shop])], sees(i), y, weights, 2
                )
                for i, shop in enumerate(rows["shop"])
            ]
            for found in results:
                assert_allclose(found[f"shop_{stat}_{label}"], expected, atol=1e-9)


@pytest.mark.parametrize("road", ["memory", *LOCAL])
def test_a_numeric_time_is_cut_to_whole_numbers(road):
    rows = pd.DataFrame(
        {"id": range(5), "shop": "a", "t": [-1.5, -1, -0.5, 0.9, 2], "y": 2.0 ** np.arange(5) + 0.5}
    )
    encoder = sums(lags=1)
    assert trained_on(road, encoder, rows)["shop_lag1"] == [0, 1.5, 1.5, 7, 0]
    assert encoder.transform_one({"shop": "a", "t": 1.99}) == {"shop_lag1": 8.5}


@pytest.mark.parametrize("road", ["memory", *LOCAL])
def test_a_late_label_counts_from_the_period_after_it_arrived(road):
    rows = monthly(4).assign(
        known=pd.to_datetime(["2022-02-27", "2022-02-01", "2022-04-09", "2022-04-01"])
    )
    found = trained_on(road, sums(period="month", window=1, known="known"), rows)
    assert found["shop"] == [0, 0, 2, 0]


def test_only_a_given_blur_reaches_lags():
    rows = seasonal(40)
    for blur, blurred in [("auto", ["shop_12"]), (0.1, ["shop_lag12", "shop_12"])]:
        past = mf.Past("t", period="month", lags=12, window=12, blur=blur)
        encoder = mf.TargetEncoder("shop", cv=past, remainder="drop")
        differs = (encoder.fit_transform(rows, "y") - encoder.transform(rows)).abs().max() > 1e-9
        assert differs.index[differs].tolist() == blurred


def test_an_empty_lag_is_like_an_empty_window():
    rows = around("2024-01-01", "600D", n=60)
    for options in ({}, {"smooth": 3}, {"unseen": np.nan}):
        past = mf.Past("t", period="month", lags=1, window=1, blur=0)
        found = mf.TargetEncoder("shop", stats=["mean", "count"], cv=past, **options).fit_transform(
            rows, "y"
        )
        assert (found["shop_count_lag1"] == 0).any()
        assert_array_equal(found["shop_mean_lag1"], found["shop_mean_1"])


@pytest.mark.parametrize("road", TIMED_ROADS)
def test_a_lag_after_the_last_label_is_refused_with_the_lags_that_suit(road):
    rows = monthly()
    encoder = sums(period="month", lags=[1, 12]).fit(arrow(rows[:24]), "y")
    assert ROADS[road](encoder, arrow(rows[24:25]))["shop_lag1"] == [23.5]
    with pytest.raises(
        LateLagError, match=r"2023-12.*2024-03, 3 periods.*lags of 3 or more and delay=2"
    ):
        ROADS[road](encoder, arrow(rows[26:27]))
    suited = sums(period="month", lags=[3, 12], delay=2, stale="error").fit(arrow(rows[:24]), "y")
    assert ROADS[road](suited, arrow(rows[24:27]))["shop_lag3"] == [21.5, 22.5, 23.5]
    encoder.set_params(cv=mf.Past("t", period="month", lags=[1, 12], stale="literal"))
    assert ROADS[road](encoder, arrow(rows[24:27]))["shop_lag1"] == [23.5, 0, 0]
    aggregator = totals("queries", period="month", lags=1).fit(arrow(rows[:24]))
    assert ROADS[road](aggregator, arrow(rows[24:27]))["shop_y_sum_lag1"] == [23.5, 0, 0]


@pytest.mark.parametrize("road", ["memory", *LOCAL])
def test_training_rows_without_labels_are_held_to_the_same_horizon(road):
    rows = monthly()
    rows.loc[28:, "y"] = np.nan
    with pytest.raises(LateLagError, match="delay=1"):
        trained_on(road, sums(period="month", lags=1), rows)
    sums(period="month", lags=1).fit(rows if road == "memory" else lazy(road, arrow(rows)), "y")


def test_refreshing_and_trimming_equal_one_fit():
    rows = around("2024-01-01", "900D", "Europe/Oslo", n=200)
    past = {"period": "month", "lags": [1, 3], "window": [2, None], "half_life": 4}
    late = rows[rows["t"] >= "2024-10-01"]
    expected = sums(**past).fit(rows, "y").transform(late)
    extra = around("2024-01-01", "300D", "Europe/Oslo", seed=1)
    refreshed = [
        sums(**past).fit(rows[:90], "y").partial_fit(rows[90:], "y"),
        sums(**past).fit(rows[:90], "y").merge(sums(**past).fit(rows[90:], "y")),
        sums(**past).fit(pd.concat([rows, extra]), "y").retract(extra, "y"),
        sums(**past).fit(rows, "y").trim(before="2024-07-20T12:00+02:00"),
    ]
    for encoder in refreshed:
        pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(encoder)).transform(late), expected)
    with pytest.raises(mf.MeanfoldError, match=r"from 2024-06 on.*trimmed before 2024-07\b"):
        encoder.transform_one({"shop": "a", "t": datetime(2024, 9, 5, tzinfo=UTC)})
    with pytest.raises(mf.MeanfoldError, match="2042-07, far past the end"):
        encoder.trim(before="2042-07-20T12:00+02:00")


def seasonal(n_items=150, n_months=48, rows_each=1):
    """Each item has its own season, and no lasting effect. Neighbouring months are unrelated."""
    rng = np.random.default_rng(0)
    item, month, _ = np.indices((n_items, n_months, rows_each)).reshape(3, -1)
    season = rng.normal(size=(n_items, 12))
    season -= season.mean(axis=1, keepdims=True)
    dates = pd.date_range("2020-01-01", periods=n_months, freq="MS", unit="us")
    y = season[item, month % 12] + rng.normal(0, 0.5, len(item))
    return pd.DataFrame({"id": range(len(y)), "shop": item, "t": dates[month], "y": y})


@pytest.mark.parametrize("road", ["memory", *LOCAL])
def test_default_smoothing_finds_a_season_at_its_lag(road):
    rows = seasonal()
    encoder = mf.TargetEncoder("shop", cv=mf.Past("t", period="month", lags=[1, 12]))
    found = np.array(trained_on(road, encoder, rows)["shop_lag12"])
    assert encoder.smooth_["shop"] == pytest.approx(0.25, abs=0.07)  # noise over effect
    has_a_year = rows["t"] >= "2021-01-01"
    assert np.std((rows["y"] - found)[has_a_year]) < 0.7  # 1.08 without the lag


def test_compare_and_audit_give_lags_the_labels_as_they_arrive():
    rows = seasonal(40).drop(columns="id")
    encoder = mf.TargetEncoder("shop", cv=mf.Past("t", period="month", lags=[1, 12]))
    as_periods = rows.assign(t=rows["t"].dt.to_period("M"))
    skills = []
    for table, history in [(rows, "frozen"), (rows, "refreshed"), (as_periods, "frozen")]:
        found = mf.compare({"lags": encoder}, table, "y", model=Ridge(), cv=2, history=history)
        skills.append(found.set_index("encoder")["mean"]["lags"])
    assert skills[0] == skills[1] > 30
    assert skills[2] == pytest.approx(skills[0], abs=1)
    report = mf.audit(encoder, rows, "y")
    assert not report.leaks
    assert "shop" in str(report)


def test_the_search_keeps_a_key_for_its_lag():
    rows = seasonal(40).drop(columns="id").astype({"shop": str})
    rows["t"] = rows["t"].dt.to_period("M")
    search = mf.AutoTargetEncoder(cv=mf.Past("t", lags=12), progress=False)
    found = search.fit_transform(rows, "y").filter(like="lag12")
    assert found.corrwith(rows["y"]).max() > 0.6
    later = rows.assign(t=rows["t"] + 12).drop(columns="y")
    assert search.transform(later).filter(like="lag12").corrwith(rows["y"]).max() > 0.9


@pytest.mark.parametrize("rows_each", [1, 3])
def test_many_rows_on_a_grid_with_holes_equal_pandas(rows_each):
    rows = seasonal(rows_each=rows_each).sample(frac=0.6, random_state=0)
    encoder = sums(period="month", lags=[1, 12], window=2)
    found = encoder.fit_transform(rows, "y")
    last, before = (shifted_in_pandas(rows, "month", lag).to_numpy() for lag in (1, 2))
    assert_allclose(found["shop_lag1"], last, atol=1e-9)
    assert_allclose(found["shop_2"], last + before, atol=1e-9)
    some_unseen = rows.assign(shop=rows["shop"].where(rows["shop"] > 2, 999))
    assert_allclose(
        encoder.transform(some_unseen)["shop_lag1"], last * (rows["shop"] > 2), atol=1e-9
    )


@pytest.mark.parametrize(
    "start", ["memory", *LOCAL, "in chunks", "observed", "saved", "a long history"]
)
def test_new_rows_in_a_period_that_is_still_running_count_as_events(start):
    rows = around("2024-03-01", "4D", n=200).sort_values("t").assign(id=range(200))
    if start == "a long history":
        rows = pd.concat(
            [
                around("2020-01-01", "2000D", n=200_000)
                .assign(shop=np.arange(200_000) % 999)
                .astype({"shop": str}),
                rows,
            ]
        )
        rows["id"] = range(len(rows))
    old, new = rows[:-120], rows[-120:]
    assert old["t"].max().date() == new["t"].min().date()
    past = mf.Past("t", period="day", lags=1)
    aggregator = mf.Aggregator("shop", of="y", stats=["count", "std"], past=past)
    expected = aggregator.fit_transform(rows).drop(columns=rows.columns)
    if start in LOCAL:
        aggregator.fit(lazy(start, arrow(old)))
    elif start == "in chunks":
        aggregator.fit(old[-9:]).partial_fit(old[:-9])
    elif start == "memory":
        aggregator.fit(old)
    else:
        aggregator.fit(old[:-9]).partial_fit(old[-9:-5])
        for row in old[-5:].to_dict("records"):
            aggregator.observe(row)
    if start == "saved":
        aggregator = saved_and_loaded(aggregator)
    for road in ["memory"] if start == "a long history" else ["memory", *LOCAL]:
        for n_rows in (120, 140):  # The first 20 of those are in the history already.
            found = ROADS[road](aggregator, arrow(rows[-n_rows:]))
            for name in expected:
                assert_allclose(found[name], expected[name][-n_rows:], atol=1e-6, err_msg=road)


def test_an_aggregator_serves_its_backtest_event_by_event():
    rows = around("2024-10-27", "8D", "Europe/Oslo").sort_values("t")
    past = mf.Past("t", period="day", lags=[1, 2], window=3)
    stats = ["count", "sum", "max", "since_last", "nunique"]
    aggregator = mf.Aggregator("shop", of="y", stats=stats, past=past)
    expected = aggregator.fit_transform(rows).drop(columns=rows.columns)
    assert set(expected["shop_since_last_lag2"].dropna()) == {2}  # in periods
    aggregator.fit(rows[:30])
    served = []
    for row in rows[30:].to_dict("records"):
        row["t"] = row["t"].tz_convert("UTC").isoformat()
        served.append(aggregator.transform_one(row))
        aggregator.observe(row)
    assert_allclose(pd.DataFrame(served)[expected.columns], expected[30:], atol=1e-9)
    assert_allclose(saved_and_loaded(aggregator).transform(rows)[expected.columns], expected)


@pytest.mark.parametrize(
    ("past", "message"),
    [
        ({"period": "months"}, "period must be"),
        ({"period": "day", "window": "7d"}, "whole numbers of periods"),
        ({"period": "day", "half_life": 1.5}, "whole numbers of periods"),
        ({"lags": 2, "delay": 0.5}, "whole numbers of periods"),
        *[({"lags": lags}, "lags must be") for lags in (0, [], [1, 1], 1.5, "1", True, [None])],
        ({"lags": [1, 3], "delay": 2}, "lag 1 are not known yet.*lags of 3 or more"),
        ({"lags": 1, "known": "k"}, "Use delay in place of known"),
        ({"lags": 1, "half_life": 2}, "lags do not fade"),
        ({"zone": "UTC"}, "with period"),
        ({"period": "day", "zone": "Europe/Olso"}, "not a known time zone"),
    ],
)
def test_parameters_that_make_no_sense_are_refused(past, message):
    with pytest.raises(mf.ParameterError, match=message):
        mf.Past("t", **past)


@pytest.mark.parametrize("road", ["memory", *LOCAL])
@pytest.mark.parametrize(
    ("times", "past", "message"),
    [
        (monthly()["t"], {"lags": 1}, "lags need a period"),
        (monthly()["t"], {"window": 3}, "give period"),
        (monthly()["t"], {"period": "week", "lags": 1}, "is a month.*period='month'"),
        (monthly()["t"], {"period": "month", "zone": "UTC"}, "no time zone"),
        (pd.date_range("2024-01-01", periods=30), {"period": "hour"}, "is a day.*period='day'"),
        (pd.date_range("2020-01-01", periods=30, freq="QE"), {"period": "month"}, "is a quarter"),
        (range(30), {"period": "day"}, "holds numbers, but period needs dates"),
        ([202401] * 15 + [202402] * 15, {"lags": 1}, "%Y%m.*give period"),
        (["2024-01-01"] * 29 + ["soon"], {"period": "day"}, "no ISO 8601 time"),
        (["2024-01-01"] * 29 + [None], {"period": "day"}, "missing"),
    ],
)
def test_times_that_do_not_suit_are_refused(road, times, past, message):
    with pytest.raises(mf.MeanfoldError, match=message):
        trained_on(road, sums(**past), monthly().assign(t=times))


def test_pandas_periods_that_do_not_suit_are_refused():
    rows = monthly()
    with pytest.raises(mf.MeanfoldError, match=r"'Y-JUN'.*astype"):
        sums(lags=1).fit(rows.assign(t=rows["t"].dt.to_period("Y-JUN")), "y")
    with pytest.raises(mf.MeanfoldError, match="is a month"):
        sums(period="day").fit(rows.assign(t=rows["t"].dt.to_period("M")), "y")
    with pytest.raises(mf.MeanfoldError, match="missing"):
        sums(lags=1).fit(rows.assign(t=rows["t"].dt.to_period("M").shift()), "y")


@pytest.mark.parametrize(
    ("period", "frequency"),
    [("month", "Q"), ("month", "Y"), ("month", "2M"), ("year", "Y-JUN"), ("day", "W")],
)
def test_later_periods_that_span_several_of_the_fit_are_refused(period, frequency):
    rows = around("2022-01-01", "900D")
    coarse = rows.assign(t=rows["t"].dt.to_period(frequency))
    [row] = coarse[:1].to_dict("records")
    encoder = sums(period=period, window=2).fit(rows, "y")
    aggregator = totals(period=period, window=2).fit(rows)
    calls = [partial(aggregator.observe, row)]
    for fitted, y in [(encoder, "y"), (aggregator, None)]:
        calls += [
            partial(fitted.transform, coarse),
            partial(fitted.transform, coarse[:2]),
            partial(fitted.transform_one, row),
            partial(fitted.partial_fit, coarse, y),
            partial(fitted.retract, coarse, y),
            partial(fitted.table, at=row["t"]),
            partial(fitted.trim, row["t"]),
        ]
    for call in calls:
        with pytest.raises(mf.DataError, match=rf"periods of '{frequency}.*counted in {period}s"):
            call()


def test_labels_known_in_a_longer_period_are_refused():
    rows = monthly()
    rows["known"] = rows["t"].dt.to_period("Q") + 1
    with pytest.raises(mf.DataError, match="'known' holds pandas periods of 'Q-DEC'"):
        sums(period="month", known="known").fit(rows, "y")


def test_later_periods_that_are_shorter_are_cut_down():
    rows = monthly(6)
    encoder = sums(period="quarter", lags=1).fit(rows, "y")
    months = rows.assign(t=rows["t"].dt.to_period("M"))
    assert encoder.transform(months)["shop_lag1"].tolist() == [0, 0, 0, 4.5, 4.5, 4.5]
    assert encoder.transform_one(months.iloc[-1])["shop_lag1"] == 4.5


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_a_retracted_row_with_a_mistyped_year_leaves_later_events_counted(zone, tmp_path):
    days = pd.date_range("2024-01-01", "2024-03-01", tz=zone)
    rows = pd.DataFrame({"shop": "a", "t": days, "y": 1.0})
    mistyped = rows[:1].assign(t=pd.Timestamp("2042-01-01", tz=zone))
    fitted = totals(period="month", lags=1).fit(rows[:31])
    fitted.partial_fit(mistyped).retract(mistyped).save(tmp_path / "totals.meanfold")
    fitted = mf.load(tmp_path / "totals.meanfold")
    assert fitted.transform(rows[:32])["shop_y_sum_lag1"].iloc[-1] == 31
    fitted.partial_fit(rows[31:40])
    assert fitted.transform(rows[40:])["shop_y_sum_lag1"].iloc[-1] == 29


@pytest.mark.parametrize("times", [[1, 1, 2, 2, 3], [1.0, 1.9, 2.1, 2.5, 3.0]])
def test_a_retracted_row_of_a_numeric_time_leaves_each_event_counted_once(times):
    rows = pd.DataFrame({"shop": "a", "t": times, "y": 1.0})
    mistyped = rows[:1].assign(t=rows["t"] + 90)
    fitted = totals(lags=1).fit(rows[:2]).partial_fit(mistyped).retract(mistyped)
    assert fitted.transform(rows)["shop_y_sum_lag1"].tolist() == [0, 0, 2, 2, 2]


def assert_like_a_refit(aggregator, remaining, rows, roads):
    refit = clone(aggregator).fit(remaining)
    for road in roads:
        # Single rows do not see each other.
        expected = ROADS["one row" if road == "one row" else "memory"](refit, arrow(rows))
        found = ROADS[road](aggregator, arrow(rows))
        for name in set(expected) - set(rows):
            assert_allclose(found[name], expected[name], atol=1e-9, err_msg=f"{road}, {name}")


@pytest.mark.parametrize("start", ["memory", *LOCAL, "in chunks", "merged", "observed", "saved"])
@pytest.mark.parametrize("n_kept", [80, 40])
def test_retracting_the_newest_rows_in_mid_period_equals_a_refit(start, n_kept):
    rows = around("2024-03-01", "4D", n=200).sort_values("t").assign(id=range(200))
    old = rows[:95]
    assert rows["t"].iloc[n_kept - 1].date() == rows["t"].iloc[n_kept].date()
    past = mf.Past("t", period="day", lags=1)
    aggregator = mf.Aggregator("shop", of="y", stats=["count", "sum", "nunique"], past=past)
    if start in LOCAL:
        aggregator.set_params(stats=["count", "sum"]).fit(lazy(start, arrow(old)))
    elif start == "in chunks":
        aggregator.fit(old[1::2]).partial_fit(old[::2])
    elif start == "merged":
        aggregator = aggregator.fit(old[1::2]).merge(clone(aggregator).fit(old[::2]))
    elif start == "observed":
        aggregator.fit(old[:30])
        for row in old[30:].to_dict("records"):
            aggregator.observe(row)
    else:
        aggregator.fit(old)
    if start == "saved":
        aggregator = saved_and_loaded(aggregator)
    aggregator.retract(old[90:]).retract(old[n_kept:90])
    roads = TIMED_ROADS if start in LOCAL else ["memory", "one row", "file", "pickle"]
    for first in (n_kept, n_kept - 20):  # In the second case, the history holds some of the rows.
        assert_like_a_refit(aggregator, rows[:n_kept], rows[first:], roads)


def by_the_second(n):
    """Rows that begin on the first of January, and ten more on the day after."""
    seconds = np.append(np.arange(n), 86_400 + np.arange(10))
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s").as_unit("us")
    return pd.DataFrame({"id": range(n + 10), "shop": np.arange(n + 10) % n, "t": times, "y": 1.0})


def test_a_long_history_and_its_tail_know_their_last_row_after_a_retract():
    rows = by_the_second(30_000).assign(shop=lambda rows: rows["shop"] % 29_900)
    aggregator = totals(period="day", lags=1).fit(rows[:29_950]).partial_fit(rows[29_950:29_990])
    aggregator.retract(rows[29_905:29_990]).partial_fit(rows[29_905:29_910])
    new = rows[29_900:].assign(shop=np.arange(110) % 10)
    # Each shop has its first row, one of the ten that are held, and nine new ones.
    assert aggregator.transform(new)["shop_y_sum_lag1"][-10:].tolist() == [11] * 10
    assert_like_a_refit(aggregator, rows[:29_910], new, ["memory", "one row", "file"])


def test_retracting_a_batch_that_was_sent_twice_keeps_the_last_row():
    rows = by_the_second(2 * MOST_TIMES).assign(shop="a")
    aggregator = totals(period="day", lags=1).fit(rows[:-15]).partial_fit(rows[5:-15])
    found = aggregator.retract(rows[5:-15]).transform(rows[-20:])
    assert found["shop_y_sum_lag1"].iloc[-1] == 2 * MOST_TIMES


@pytest.mark.parametrize("road", ["memory", "file", *LOCAL])
@pytest.mark.parametrize("n_rows", [MOST_TIMES + 20, 3 * MOST_TIMES + 20])
def test_rows_that_may_be_old_or_new_after_a_large_retract_are_refused(road, n_rows):
    rows = by_the_second(n_rows)
    n_kept = n_rows - MOST_TIMES - 10
    aggregator = totals(period="day", lags=1).fit(rows[:-10]).retract(rows[n_kept:-10])
    in_doubt = pd.concat([rows[n_kept : n_kept + 5], rows[-10:]])
    with pytest.raises(mf.DataError, match=r"'t' is in 2024-01-01 may thus be old or new"):
        ROADS[road](aggregator, arrow(in_doubt))
    surely_new = rows[-20:].assign(shop=0)
    for clear in (in_doubt[:5], in_doubt[5:], surely_new):
        assert_like_a_refit(aggregator, rows[:n_kept], clear, [road])
    aggregator.partial_fit(rows[n_kept:-15])
    assert_like_a_refit(aggregator, rows[:-15], pd.concat([in_doubt[:5], surely_new]), [road])


def test_a_large_retract_of_a_mistyped_year_leaves_later_events_counted():
    rows = by_the_second(MOST_TIMES + 5).assign(shop="a")
    mistyped = rows.assign(t=rows["t"] + pd.Timedelta("7000D"))
    aggregator = totals(period="day", lags=1).fit(rows[:5]).partial_fit(mistyped).retract(mistyped)
    aggregator.partial_fit(rows[-10:-5])
    later = pd.concat([rows[-7:], rows[-1:].assign(t=pd.Timestamp("2024-01-03"))])
    assert aggregator.transform(later)["shop_y_sum_lag1"].tolist() == [5] * 7 + [10]


def test_retract_refuses_another_time_of_the_same_period():
    rows = by_the_second(5).assign(shop="a")
    aggregator = totals(period="day", lags=1).fit(rows)
    with pytest.raises(mf.DataError, match=r"cannot have been added.*exact times"):
        aggregator.retract(rows[-1:].assign(t=pd.Timestamp("2024-01-02 12:00")))


@pytest.mark.parametrize("zone", ["America/Sao_Paulo", "Pacific/Auckland", "+05:30"])
@pytest.mark.parametrize("day", ["2018-11-04", "2018-11-04 23:59", pd.Period("2018-11-04", "D")])
def test_a_moment_without_a_zone_is_read_in_the_zone_of_the_periods(zone, day):
    # São Paulo skipped the midnight that begins this day.
    noons = pd.date_range("2018-11-01 12:00", periods=6, tz=zone)
    rows = pd.DataFrame({"shop": "a", "t": noons, "y": noons.day + 0.5})
    fitted = sums(period="day", lags=1).fit(rows, "y")
    assert fitted.table(at=day)["shop_lag1"].tolist() == [3.5]
    fitted.trim(before=day)
    assert fitted.transform(rows[4:])["shop_lag1"].tolist() == [4.5, 5.5]
    with pytest.raises(mf.DataError, match="trimmed before 2018-11-04"):
        fitted.transform(rows[3:])


@pytest.mark.parametrize("road", ["memory", *LOCAL])
def test_days_are_refused_for_weekly_rows(road):
    rows = monthly(6).assign(t=pd.date_range("2024-01-07", periods=6, freq="W", unit="us"))
    given = rows if road == "memory" else lazy(road, arrow(rows))
    with pytest.raises(mf.ParameterError, match=r"is a week.*period='week'"):
        sums(period="day", lags=1).fit(given, "y")
    by_week = sums(period="week", lags=1).fit(given, "y")
    assert by_week.transform(rows)["shop_lag1"].tolist() == [0, 0.5, 1.5, 2.5, 3.5, 4.5]


@pytest.mark.parametrize("windows", [range(1, 3), np.array([1, 2])])
def test_windows_are_listed_as_lags_are(windows, tmp_path):
    sums(period="month", window=windows).fit(monthly(4), "y").save(tmp_path / "sums.meanfold")
    last = mf.load(tmp_path / "sums.meanfold").transform(monthly(4)).iloc[-1]
    assert (last["shop_1"], last["shop_2"]) == (2.5, 4.0)
