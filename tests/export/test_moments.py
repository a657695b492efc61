"""With ``at``, tables and exports give what ``transform`` gives the rows of that time."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import meanfold as mf
import roads
from export.sql_engines import on

pytestmark = pytest.mark.filterwarnings("ignore::meanfold.UnseenWarning")

SALES = pa.table({"day": [1, 1, 2, 3], "user": ["ann", "bo", "ann", "ann"], "sum": [2.0, 3, 8, 1]})


def events(n, seed, n_cards=8):
    rng = np.random.default_rng(seed)
    day = rng.integers(0, 20, n)
    return pa.table(
        {
            "id": np.arange(n),
            "day": day,
            "known": day + rng.integers(0, 4, n),
            "card": pa.array([f"c{i}" for i in rng.integers(0, n_cards, n)], mask=day == 5),
            "shop": rng.integers(0, n_cards // 2, n),
            "amount": pa.array(rng.normal(9, 3, n), mask=rng.random(n) < 0.2),
        }
    )


def rows_of(day):
    """Some have new levels."""
    rows = events(40, 1, n_cards=12)
    return rows.set_column(1, "day", pa.repeat(day, len(rows)))


def encoder(keys=("card", ("card", "shop")), **past):
    made = mf.TargetEncoder(list(keys), stats=["mean", "count", "std"], cv=mf.Past("day", **past))
    return made.fit(events(200, 0), np.random.default_rng(2).normal(size=200) + np.arange(200) % 3)


def aggregator():
    numbers = ["count", "since_last", "sum", "std", "min", "max", "ratio", "deviation"]
    stats = {"amount": numbers, "shop": "nunique"}
    made = mf.Aggregator("card", stats=stats, past=mf.Past("day", window=[3, None], delay=1))
    made.fit(events(200, 0))
    for event in events(9, 3, n_cards=10).to_pylist():
        made.observe(event)
    return made


ESTIMATORS = {
    "frozen windows": lambda: encoder(window=[4, None], delay=2),
    "late labels": lambda: encoder(known="known", half_life=3, stale="literal"),
    "trimmed": lambda: encoder(window=4, half_life=5).trim(6),
    "lags": lambda: encoder(lags=[2, 3], window=4, half_life=2, stale="literal"),
    "aggregator": aggregator,
    "trimmed aggregator": lambda: aggregator().trim(6),
}
each_estimator = pytest.mark.parametrize("make", ESTIMATORS.values(), ids=ESTIMATORS)


def assert_gives(found, estimator, rows, tolerance=0):
    expected = estimator.transform(rows)
    for name in estimator.state_.plan.encoded:
        values = np.array(found[name], float)
        np.testing.assert_allclose(values, expected[name], tolerance, tolerance, err_msg=name)


def test_a_worked_example():
    past = mf.Past("day", window=2)
    sums = mf.TargetEncoder("user", stats="sum", cv=past).fit(SALES, "sum")
    spent = mf.Aggregator("user", "sum", stats="sum", past=past).fit(SALES)
    by_day = {1: [0, 0], 2: [2, 3], 3: [10, 3], 4: [9, 0]}
    for day, expected in by_day.items():
        assert sums.table(at=day)["user_sum"].to_pylist() == expected
        assert spent.table(at=day)["user_sum_sum"].to_pylist() == expected
    assert sums.table(at=9)["user_sum"].to_pylist() == [9, 0]  # Only an encoder freezes.
    assert spent.table(at=9)["user_sum_sum"].to_pylist() == [0, 0]


@each_estimator
@pytest.mark.parametrize(("day", "stored"), [(12, False), (21, True)])
def test_in_sql(engine, make, day, stored):
    engine.check(make(), rows_of(day), stored=stored, at=day)


@each_estimator
@pytest.mark.parametrize("day", [11, 20, 99])
def test_in_onnx(make, day):
    estimator, rows = make(), rows_of(day)
    assert_gives(roads.in_onnx(estimator, rows, at=day), estimator, rows)


@on("duckdb", "postgres", "spark")
def test_hierarchies_and_items(engine):
    fitted = encoder([mf.Hierarchy("shop", "card"), mf.Items("card", sep="1")], window=5)
    engine.check(fitted, rows_of(9), tolerance=1e-14, at=9)


def test_before_all_history():
    for estimator in (encoder(window=3), aggregator()):
        assert_gives(roads.in_sql("duckdb", estimator, rows_of(-4), at=-4), estimator, rows_of(-4))


def test_a_rows_own_time_does_not_matter():
    fitted = encoder(window=3)
    assert_gives(roads.in_sql("duckdb", fitted, rows_of(2), at=9), fitted, rows_of(9))


def test_after_a_fit_on_an_engine():
    rows = duckdb.connect().from_arrow(SALES)
    sums = mf.TargetEncoder("user", stats="sum", cv=mf.Past("day")).fit(rows, "sum")
    assert sums.table(at=3)["user_sum"].to_pylist() == [10, 3]


def test_a_search():
    rows = events(200, 0).select(["id", "day", "card"])
    search = mf.AutoTargetEncoder(["card"], cv=mf.Past("day"), max_new_columns=1)
    search.fit(rows, np.arange(200) % 2)
    new = rows_of(7).select(rows.column_names)
    assert_gives(roads.in_sql("duckdb", search, new, stored=True, at=7), search.encoder_, new)
    assert_gives(roads.in_onnx(search, new, at=7), search.encoder_, new)
    assert search.table("card", at=7) == search.encoder_.table("card", at=7)


@pytest.mark.parametrize(
    ("zone", "at"),
    [
        (None, "2024-03-31"),
        (None, date(2024, 3, 31)),
        (None, np.datetime64("2024-03-31T00:00")),
        (None, pd.Timestamp("2024-03-30 23:00:01")),
        ("Europe/Oslo", "2024-03-30T23:00Z"),
        ("Europe/Oslo", datetime(2024, 3, 31, 8, tzinfo=ZoneInfo("Asia/Tokyo"))),
    ],
)
def test_spellings_of_the_time(zone, at):
    hours = pd.DataFrame({"time": pd.date_range("2024-03-30", periods=40, freq="h", tz=zone)})
    uses = mf.Aggregator("card", past=mf.Past("time")).fit(hours.assign(card="4411"))
    assert uses.table(at=at)["card_count"].tolist() == [24]


@pytest.mark.parametrize("at", [3, "monday", "2024-02-30", "2024-03-31T00:00Z", pd.NaT, [1, 2], ""])
def test_what_is_no_time_of_the_fit(at):
    rows = pa.table({"time": ["2024-03-01", "2024-03-02"], "card": ["a", "b"]})
    with pytest.raises(mf.ParameterError, match=r"at must be one datetime.*'time'"):
        mf.Aggregator("card", past=mf.Past("time")).fit(rows).table(at=at)


@pytest.mark.parametrize("zone", [None, "Pacific/Auckland"])
def test_a_periods_values_hold_for_all_of_it(zone):
    times = pd.date_range("2023-11-01", "2024-04-30 23:00", freq="13h", tz=zone)
    rng = np.random.default_rng(0)
    shops, amounts = rng.integers(0, 4, len(times)), rng.normal(size=len(times))
    rows = pa.table({"id": np.arange(len(times)), "time": times, "shop": shops, "amount": amounts})
    is_april = times.month == 4
    train, april = rows.filter(~is_april), rows.filter(is_april)
    past = mf.Past("time", period="month", lags=[1, 3], window=2)
    stats = ["since_last", "max", "ratio"]
    start = pd.Timestamp("2024-04-01", tz=zone)  # In UTC, Auckland's is still in March.
    for estimator in (
        mf.TargetEncoder("shop", cv=past).fit(train, "amount"),
        mf.Aggregator("shop", "amount", stats=stats, past=past).fit(train),
    ):
        for at in (times[-1], start.tz_convert("UTC") if zone else pd.Period("2024-04")):
            assert_gives(roads.in_sql("duckdb", estimator, april, at=at), estimator, april)
            assert_gives(roads.in_onnx(estimator, april, at=at), estimator, april)


def test_what_transform_refuses():
    with pytest.raises(mf.DataError, match="stale='error'"):
        encoder(stale="error").to_sql("events", at=20)
    with pytest.raises(mf.DataError, match="lag 1 would be empty"):
        encoder(lags=1).table("card", at=21)
    for estimator in (encoder(window=4), aggregator()):
        with pytest.raises(mf.DataError, match="trimmed before 10"):
            estimator.trim(10).to_onnx(at=11)


def test_a_time_without_a_past():
    with pytest.raises(mf.ParameterError, match="at needs a fit under Past"):
        mf.TargetEncoder("user").fit(SALES, "sum").table(at=1)


def test_a_query_fails_on_the_tables_of_another_moment():
    fitted, db = encoder(window=3), duckdb.connect()
    db.register("events", rows_of(9))
    for statement in fitted.lookup_sql("nightly_", at=8):
        db.execute(statement)
    with pytest.raises(duckdb.BinderException, match="of_fit"):
        db.sql(fitted.to_sql("events", lookup_prefix="nightly_", at=9))
