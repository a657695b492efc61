"""What a fit under `Past` refuses about its times, and the ordinary times that it must take."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge

import meanfold as mf
from lazy_frames import ENGINES, LOCAL, lazy

ROADS = ["memory", *LOCAL]
MONTHS = pd.date_range("2022-01-01", periods=26, freq="MS")
DAYS = pd.date_range("2021-01-01", "2023-12-31")


def table(times):
    return pa.table({"k": ["a"] * len(times), "t": times, "y": np.arange(len(times)) + 0.5})


def fit(times, road="memory", **durations):
    rows = table(times) if road == "memory" else lazy(road, table(times))
    return mf.TargetEncoder("k", stats="count", cv=mf.Past("t", **durations)).fit(rows, "y")


def counts(times, **durations):
    encoder = mf.TargetEncoder("k", stats="count", cv=mf.Past("t", **durations))
    return encoder.fit_transform(table(times), "y")["k"].to_pylist()


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize(
    ("times", "spelling"),
    [
        ([20240130, 20240131, 20240201, 20240202], "%Y%m%d"),
        ([20240130.0, 20240201.0], "%Y%m%d"),
        ([202311, 202312, 202401], "%Y%m"),
        ([2024013123, 2024020100], "%Y%m%d%H"),
        ([20240131235959, 20240201000000], "%Y%m%d%H%M%S"),
    ],
)
def test_numbers_that_spell_dates_are_refused(times, spelling, road):
    with pytest.raises(mf.DataError, match=f"'t' holds whole numbers that all spell.*'{spelling}'"):
        fit(times, road, delay=7)
    rows = table(times) if road == "memory" else lazy(road, table(times))
    with pytest.raises(mf.DataError, match="spell dates"):
        mf.Aggregator("k", past=mf.Past("t", window=7)).fit(rows)


def test_the_remedies_for_spelled_dates_work():
    dates = pd.to_datetime(["20240130", "20240131", "20240201", "20240202"], format="%Y%m%d")
    assert counts(dates, delay="1d") == [0, 0, 1, 2]
    assert counts(np.arange(200001, 200005) - 200001, delay=1) == [0, 0, 1, 2]


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize(
    "times",
    [
        [1, 2, 3],
        [2022, 2023, 2024],
        [1_706_659_200, 1_706_745_600],
        [2_001_010_100 + 60 * minute for minute in range(3)],
        [1_706_659_200_000, 1_706_745_600_000],
        [20240130.5, 20240131.5],
        [-202401, 202402],
        list(range(200_001, 200_014)),
        list(range(20_240_101, 20_240_140)),
        list(MONTHS.year * 12 + MONTHS.month),
    ],
)
def test_other_numbers_are_times(times, road):
    encoder = fit(times, road)
    assert encoder.transform_one({"k": "a", "t": times[-1]}) == {"k": len(times) - 1}


def test_only_the_first_fit_judges_the_times():
    counter = fit(range(199_990, 200_001), window=3).partial_fit(table([200_001, 200_002]), "y")
    assert counter.transform_one({"k": "a", "t": 200_002}) == {"k": 3}
    hours = pd.date_range("2021-12-31 20:00", periods=4, freq="h")
    hourly = fit(hours, window="90m", stale="literal").partial_fit(table(MONTHS), "y")
    assert hourly.transform_one({"k": "a", "t": "2022-01-01 00:30"}) == {"k": 2}


def spellings(dates):
    return {
        "datetime": dates,
        "date": dates.date,
        "text": dates.strftime("%Y-%m-%d"),
        "west": dates.tz_localize("America/New_York"),
        "east": dates.tz_localize("Pacific/Auckland"),
    }


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize("spelling", spellings(DAYS))
@pytest.mark.parametrize("parameter", ["window", "delay", "half_life"])
def test_minutes_on_whole_dates_are_refused(parameter, spelling, road):
    with pytest.raises(mf.ParameterError, match=f"period in 't' is a day.*{parameter}='3m'.*minut"):
        fit(spellings(DAYS)[spelling], road, **{parameter: "3m"})


@pytest.mark.parametrize("spelling", spellings(MONTHS))
@pytest.mark.parametrize("dates", [MONTHS, MONTHS - pd.Timedelta(days=1), MONTHS.shift(14, "D")])
def test_days_that_do_not_fit_monthly_rows_are_refused(dates, spelling):
    for durations in (
        {"window": "30d"},
        {"window": ["4w", "365d"]},
        {"window": "3m"},
        {"delay": "30d"},
        {"delay": "3m"},
        {"half_life": "3m"},
    ):
        with pytest.raises(mf.ParameterError, match=r"period in 't' is a month.*period='month'"):
            fit(spellings(dates)[spelling], **durations)


@pytest.mark.parametrize("road", ["memory", *ENGINES])
def test_quarters_and_missing_months_have_a_period_too(road):
    with pytest.raises(mf.ParameterError, match="is 3 months"):
        fit(MONTHS[::3].date, road, window="90d")
    with pytest.raises(mf.ParameterError, match="is a month"):
        fit(MONTHS.delete([3, 4, 9]).date, road, window="30d")


def test_an_aggregator_refuses_them_too():
    with pytest.raises(mf.ParameterError, match="is a month"):
        mf.Aggregator("k", past=mf.Past("t", window="30d")).fit_transform(table(MONTHS))


def test_durations_are_judged_on_the_times_of_labels():
    rows = table(DAYS[:5]).append_column("known", pa.array(DAYS[:5] + pd.Timedelta(hours=23)))
    encoder = mf.TargetEncoder("k", stats="count", cv=mf.Past("t", known="known", window="2h"))
    assert encoder.fit_transform(rows, "y")["k"].to_pylist() == [0, 1, 1, 1, 1]


def test_counting_the_months_gives_whole_months():
    with pytest.raises(ValueError, match="period='month'") as refusal:
        mf.Past("t", window="1mo")
    assert "30d" not in str(refusal.value)
    assert counts(MONTHS, period="month", window=3) == [0, 1, 2, *[3] * 23]


def test_durations_that_the_times_resolve_are_taken():
    assert counts(MONTHS, window="31d") == [0, *[1] * 25]
    assert counts(MONTHS, window="30d", delay="1d") == [0, *[1] * 25]
    assert counts(MONTHS[:3], half_life="31d")[1] == 0.5
    assert counts(DAYS[:4], window="1d", delay="12h") == [0, 1, 1, 1]
    assert counts(pd.date_range("2024-01-01", periods=30, freq="30D"), window="30d")[-1] == 1
    assert counts(DAYS[:2], window="1h") == [0, 0]
    late_clock = DAYS[:50].append(DAYS[49:50] + pd.Timedelta(minutes=1))
    assert counts(late_clock, window="3m")[-1] == 1


A_YEAR_LATE = DAYS.append(pd.to_datetime(["2024-12-30"]))
NAMING_THE_TIME = "'t' has a few labelled rows from 2024-12-30T00:00:00 on.*end at 2023-12-31"


@pytest.mark.parametrize("road", ["memory", *ENGINES])
@pytest.mark.parametrize("durations", [{"window": ["30d", None]}, {"half_life": "30d"}])
def test_a_date_a_year_late_is_refused(durations, road):
    with pytest.raises(mf.DataError, match=NAMING_THE_TIME):
        fit(A_YEAR_LATE, road, **durations)


@pytest.mark.parametrize("road", ROADS)
def test_several_late_dates_do_not_hide_each_other(road):
    times = A_YEAR_LATE.append(pd.to_datetime(["2025-06-01", "2026-12-30"]))
    with pytest.raises(mf.DataError, match=NAMING_THE_TIME):
        fit(times, road, window="30d")


@pytest.mark.parametrize("road", ROADS)
def test_a_late_date_is_refused_when_it_is_added(road):
    encoder, late = fit(DAYS, road, window="30d"), A_YEAR_LATE[-1:]
    with pytest.raises(mf.DataError, match=NAMING_THE_TIME):
        encoder.partial_fit(table(late), "y")
    with pytest.raises(mf.DataError, match=NAMING_THE_TIME):
        encoder.merge(fit(late, road, window="30d"))
    with pytest.raises(mf.DataError, match=NAMING_THE_TIME):
        fit(late, road, window="30d").merge(encoder)
    assert encoder.transform_one({"k": "a", "t": "2024-01-15"}) == {"k": 30}


def ordinary_times():
    rng, dense = np.random.default_rng(0), np.arange(1000)
    return {
        "a holiday just before the end": [*dense, 1014, 1015],
        "a pause, and then a month of rows": [*dense, *range(1100, 1130)],
        "a closure every year": [*(day for day in range(1096) if day % 365 < 300)],
        "a few early rows": [-5000, -900, *dense],
        "rows that thin out": [*dense, 1003, 1010, 1030, 1090, 1300],
        "sparse rows": np.cumsum(rng.geometric(0.05, 200)),
        "a handful of rows": [1, 2, 3, 4, 5, 6, 60],
    }


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize("name", ordinary_times())
def test_ordinary_gaps_are_taken(name, road):
    times = np.array(ordinary_times()[name])
    encoder = fit(times, road, window=7)
    frozen = encoder.transform_one({"k": "a", "t": int(times[-1]) + 50})
    assert frozen == {"k": np.count_nonzero(times > times[-1] - 7)}


def test_a_late_date_is_taken_where_it_empties_no_window():
    assert counts(A_YEAR_LATE, window="400d")[-1] == 36
    assert counts(A_YEAR_LATE)[-1] == len(DAYS)
    assert counts(A_YEAR_LATE, window="30d", stale="literal")[-1] == 0
    encoder = mf.TargetEncoder("k", stats="count", cv=mf.Past("t", window="30d"))
    unlabelled = encoder.fit_transform(table(A_YEAR_LATE).drop(["y"]), [*DAYS.day + 0.5, np.nan])
    assert_array_equal(unlabelled["k"][-2:], [30, 30])


def test_compare_refreshes_a_literal_history_across_a_gap():
    rows = table(A_YEAR_LATE)
    encoders = {"literal": mf.TargetEncoder("k", cv=mf.Past("t", window="30d", stale="literal"))}
    scores = mf.compare(encoders, rows, "y", model=Ridge(), cv=2, history="refreshed")
    assert np.isfinite(scores["mean"]).all()


def test_a_trim_does_not_hide_a_late_date():
    encoder = fit(DAYS, window="30d").trim("2023-11-01")
    with pytest.raises(mf.DataError, match=NAMING_THE_TIME):
        encoder.partial_fit(table(A_YEAR_LATE[-1:]), "y")


def test_a_gap_that_was_taken_once_is_not_refused_again(tmp_path):
    encoder = fit(A_YEAR_LATE, window="30d", stale="literal")
    encoder.set_params(cv=mf.Past("t", window="30d")).save(tmp_path / "encoder")
    loaded = mf.load(tmp_path / "encoder").partial_fit(table(["2024-12-31"]), "y")
    assert loaded.transform_one({"k": "a", "t": "2025-06-01"}) == {"k": 2}
