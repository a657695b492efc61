"""Parts of dates, and dates as numbers, against Python's own calendar on every road."""

import sqlite3
from datetime import UTC, date, datetime, timedelta

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import meanfold as mf
from lazy_frames import ENGINES, lazy
from meanfold.export.onnx import feed

PARTS = {
    "year": lambda t: t.year,
    "month": lambda t: t.month,
    "day": lambda t: t.day,
    "weekday": lambda t: t.isoweekday(),
    "hour": lambda t: t.hour,
    "week": lambda t: t.isocalendar().week,
    "dayofyear": lambda t: t.timetuple().tm_yday,
}
KEYS = [mf.Days("at"), *(mf.Calendar("at", part) for part in PARTS)]
TEXTS = [
    *("2024-02-29", "2021-01-03 23:59", "2019-12-30T00:00:01", "1969-12-31 23:59:59.75"),
    *("1900-03-01T05:06:07Z", "2024-12-31 23:30:00-02:00", "2000-01-01T01:15+05:30", "", None),
]


def in_utc(text):
    if not text:
        return None
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


MOMENTS = [in_utc(text) for text in TEXTS]
COLUMNS = {
    "text": pa.array(TEXTS),
    "zoned": pa.array(MOMENTS, pa.timestamp("us", "Asia/Tokyo")),
    "naive": pa.array([t and t.replace(tzinfo=None) for t in MOMENTS], pa.timestamp("ns")),
    "date": pa.array([t and t.date() for t in MOMENTS]),
}


@pytest.mark.parametrize("part", PARTS)
def test_a_part_is_that_of_pythons_calendar(part):
    moments = [datetime(1, 1, 1) + timedelta(hours=hours) for hours in range(0, 87_000_000, 1009)]
    moments += [datetime(1999, 12, 1) + timedelta(days=days) for days in range(3000)]
    found = mf.Calendar("at", part).derive(pa.array(moments)).to_pylist()
    assert found == list(map(PARTS[part], moments))


@pytest.mark.parametrize("kind", ["text", "zoned", "naive"])
def test_every_spelling_is_read_in_utc(kind):
    for part, of in PARTS.items():
        found = mf.Calendar("at", part).derive(COLUMNS[kind]).to_pylist()
        assert found == [t and of(t) for t in MOMENTS]
    days = [t and t.timestamp() // 1 / 86400 for t in MOMENTS]
    assert mf.Days("at").derive(COLUMNS[kind]).to_pylist() == days


def through_duckdb_sql(encoder, rows, tmp_path):
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'America/New_York'")
    connection.register("events", rows)
    return connection.sql(encoder.to_sql("events")).df().sort_values("id")


def through_duckdb(encoder, rows, tmp_path):
    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'America/New_York'")
    return encoder.transform(connection.from_arrow(rows)).df().sort_values("id")


def through_sqlite(encoder, rows, tmp_path):
    connection = sqlite3.connect(":memory:")
    texts = [(row["id"], row["at"] and str(row["at"])) for row in rows.to_pylist()]
    connection.execute('CREATE TABLE events (id, "at")')
    connection.executemany("INSERT INTO events VALUES (?, ?)", texts)
    found = pd.read_sql(encoder.to_sql("events", "sqlite"), connection).sort_values("id")
    connection.close()
    return found


def through_polars(encoder, rows, tmp_path):
    return encoder.transform(pl.from_arrow(rows).lazy()).sort("id").collect().to_pandas()


def through_onnx(encoder, rows, tmp_path):
    model = encoder.to_onnx()
    [values] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed(model, rows))
    return pd.DataFrame(values, columns=[n for n in encoder.get_feature_names_out() if "at_" in n])


def through_a_file_by_row(encoder, rows, tmp_path):
    encoder.save(tmp_path / "dates.meanfold")
    return pd.DataFrame(map(mf.load(tmp_path / "dates.meanfold").transform_one, rows.to_pylist()))


@pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")
@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(
    "road",
    [
        through_duckdb_sql,
        through_duckdb,
        through_sqlite,
        through_polars,
        through_onnx,
        through_a_file_by_row,
    ],
)
def test_every_road_gives_the_numbers_of_transform(road, kind, tmp_path):
    rows = pa.table({"id": range(len(TEXTS)), "at": COLUMNS[kind]})
    encoder = mf.TargetEncoder(KEYS, smooth=0).fit(rows, np.arange(len(TEXTS)) ** 1.5)
    expected = encoder.transform(rows).to_pandas().drop(columns="id")
    assert list(expected) == [f"at_{name}" for name in ("days", *PARTS)]
    np.testing.assert_allclose(road(encoder, rows, tmp_path)[list(expected)], expected, rtol=1e-13)


@pytest.mark.parametrize("cv", [mf.Folds(column="fold"), mf.Past("id")])
def test_an_engine_trains_as_memory_does(cv):
    days = [str(date(2024, 1, 1) + timedelta(days=3 * step)) for step in range(60)]
    rows = pl.DataFrame(
        {"id": range(60), "at": days, "fold": [0, 1] * 30, "y": np.arange(60) ** 0.5}
    )
    keys = [mf.Days("at"), ("fold", mf.Calendar("at", "weekday")), mf.Calendar("at", "month")]
    expected = mf.TargetEncoder(keys, cv=cv, smooth=1).fit_transform(rows, "y")
    found = mf.TargetEncoder(keys, cv=cv, smooth=1).fit_transform(rows.lazy(), "y")
    np.testing.assert_allclose(found.sort("id").collect().select(expected.columns), expected)


def test_chunks_keep_the_number():
    rows = pa.table({"at": ["1970-01-02", "1970-01-09"]})
    encoder = mf.TargetEncoder([mf.Days("at"), mf.Calendar("at", "weekday")], smooth=0)
    encoder.partial_fit(rows, [1.5, 2.5]).partial_fit(rows, [3.5, 4.5])
    assert encoder.transform_one({"at": "1970-01-16"}) == {"at_days": 15.0, "at_weekday": 3.0}
    with pytest.raises(ValueError, match="cannot be merged"):
        encoder.merge(
            mf.TargetEncoder(mf.Calendar("at", "weekday"), smooth=0).fit(rows, [1.5, 2.5])
        )


@pytest.mark.parametrize("value", ["31/03/2024", "2024-02-30", "20240331", 20240331])
def test_what_is_no_date_is_refused(value):
    encoder = mf.TargetEncoder(mf.Calendar("at", "month"))
    with pytest.raises(ValueError, match="'at'"):
        encoder.fit(pa.table({"at": [value] * 2}), [0, 1])
    with pytest.raises(ValueError, match="'at'"):
        encoder.fit(pa.table({"at": ["2024-03-31"] * 2}), [0, 1]).transform_one({"at": value})


@pytest.mark.parametrize("clock", ["02:05 PM", "14:05:00 EST", "2:05", "25:00", "14:05:00,5"])
@pytest.mark.parametrize(
    "road", [through_duckdb_sql, through_duckdb, through_polars, through_a_file_by_row]
)
def test_no_road_guesses_at_a_time_that_is_not_iso(road, clock, tmp_path):
    rows = pa.table({"id": [0, 1], "at": ["2024-03-31 14:05", f"2024-03-31 {clock}"]})
    encoder = mf.TargetEncoder(mf.Days("at")).fit(rows.take([0, 0]), [0, 1])
    with pytest.raises((ValueError, duckdb.Error, pl.exceptions.PolarsError), match="ISO"):
        road(encoder, rows, tmp_path)


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "sqlite", "spark"])
def test_writing_sql_logs_nothing(dialect, caplog):
    encoder = mf.TargetEncoder(mf.Days("at")).fit(pa.table({"at": TEXTS[:2]}), [0, 1])
    encoder.to_sql("events", dialect)
    assert not caplog.records


def test_an_unknown_part_is_refused():
    with pytest.raises(ValueError, match="weekday"):
        mf.Calendar("at", "weakday")


NOON = datetime(2024, 3, 1, 12)
ZONES = {
    False: [pa.array([NOON]), pa.array([NOON.date()]), pa.array(["2024-03-01"])],
    True: [pa.array([NOON], pa.timestamp("us", "Asia/Tokyo")), pa.array(["2024-03-01 12:00-05"])],
}


def in_memory(encoder, rows, tmp_path):
    return encoder.transform(rows)


@pytest.mark.parametrize("key", [mf.Calendar("at", "hour"), mf.Days("at")], ids=repr)
@pytest.mark.parametrize("zoned", [True, False])
@pytest.mark.parametrize(
    "road",
    [in_memory, through_duckdb, through_polars, through_onnx, through_a_file_by_row],
)
def test_a_zone_can_neither_appear_nor_go(road, zoned, key, tmp_path):
    encoder = mf.TargetEncoder(key).fit(pa.table({"id": [0], "at": ZONES[zoned][0]}), [0.5])
    for same in [*ZONES[zoned], pa.nulls(1, ZONES[not zoned][0].type)]:
        road(encoder, pa.table({"id": [1], "at": same}), tmp_path)
    for other in ZONES[not zoned]:
        with pytest.raises(
            (ValueError, duckdb.Error, pl.exceptions.PolarsError), match="time zone"
        ):
            road(encoder, pa.table({"id": [1], "at": other}), tmp_path)


@pytest.mark.parametrize("engine", ["memory", *ENGINES])
def test_a_fit_settles_the_zone_by_all_of_its_rows(engine):
    def fit(times):
        rows = pa.table({"at": times, "y": np.arange(len(times)) + 0.5})
        encoder = mf.TargetEncoder(mf.Calendar("at", "hour"), smooth=0)
        return encoder.fit(rows if engine == "memory" else lazy(engine, rows), "y")

    zoned = fit([None, "", "2024-03-01 12:00+01:00"])
    with pytest.raises(mf.DataError, match="'at' held times with a time zone at fit"):
        zoned.transform_one({"at": pd.Timestamp(NOON)})
    with pytest.raises(mf.DataError, match="time zone"):
        zoned.partial_fit(pa.table({"at": [NOON], "y": [1.5]}), "y")
    with pytest.raises(mf.DataError, match="cannot be merged"):
        zoned.merge(fit([NOON]))
    mixed = fit(["2024-03-01 11:00", "2024-03-01 12:00+01:00"])
    assert mixed.transform_one({"at": "2024-03-05 11:00"}) == {"at_hour": 1.0}
    assert mixed.transform_one({"at": "2024-03-05 11:00Z"}) == {"at_hour": 1.0}


def test_events_and_the_search_keep_to_the_zone():
    rows = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=60, freq="h", tz="UTC")})
    counts = mf.Aggregator(mf.Calendar("at", "hour")).fit(rows)
    with pytest.raises(mf.DataError, match="time zone"):
        counts.observe({"at": NOON})
    search = mf.AutoTargetEncoder().fit(rows.assign(k=["a", "b"] * 30), np.arange(60) + 0.5)
    with pytest.raises(mf.DataError, match="time zone"):
        search.transform_one({"at": NOON, "k": "a"})


def test_feed_checks_the_zone_of_a_plain_key_too():
    model = mf.TargetEncoder("at").fit(pa.table({"at": ZONES[True][0]}), [0.5]).to_onnx()
    with pytest.raises(mf.DataError, match="time zone"):
        feed(model, pa.table({"at": [NOON]}))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("part", PARTS)
def test_more_rows_than_hours_around_1970_have_the_parts_of_python(part, unit):
    nanoseconds = np.random.default_rng(0).integers(-(10**15), 10**15, 1000)
    times = nanoseconds.astype("M8[ns]").astype(f"M8[{unit}]")
    expected = [PARTS[part](time) for time in times.astype("M8[us]").tolist()]
    column = pa.array([None, *times, None], pa.timestamp(unit))[1:]
    assert mf.Calendar("at", part).values(column).to_pylist() == [*expected, None]
