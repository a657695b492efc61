"""Dates in SQL and on lazy engines: Python's own calendar or a failure, under any settings."""

from datetime import UTC, date, datetime

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import meanfold as mf
from core.test_calendar import COLUMNS, KEYS, PARTS, TEXTS, ZONES, in_utc
from export.sql_engines import on
from lazy_frames import ENGINES, assert_same, collect, lazy

pytestmark = pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")

EDGES = [
    *("2024-12-31 23:59:59.999999", "2024-12-31T23:59:59.9999999", "9999-12-31 23:59:59.999999"),
    *("1969-12-31 23:59:59.999999999", "2024-12-31 23:59:59.9999999999Z", "0001-02-03"),
    *("2024-03-31 00:05:00+00", "2024-03-31 00:05+02", "2024-03-31T23:05:00.5-0230"),
    *("2024-03-31T00:05+0200", "1582-10-10 12:00Z", "1850-06-01 23:59:30+14:00"),
]
NO_DATES = [
    *("31/03/2024", "01/02/2024", "today", "now", "20240331", "2024-3-1", "2024-02-30"),
    *("2023-02-29 10:00", "2024-03-31 14:05:00 EST", "2024-03-31 02:05 PM", "2024-03-31 24:00"),
    *("2024-03-31 14", "2024-03-31 14:05:60", "2024-03-31 14:05:00.", "2024-03-31 14:05:00.1.2"),
    *("2024-03-31Z", "2024-03-31 14:05+2", "2024-03-31 14:05+02:", "0000-00-00", " "),
]
SETTINGS = {
    "duckdb": {"integer_division": "true", "TimeZone": "'America/New_York'"},
    "postgres": {"DateStyle": "'SQL, DMY'", "TimeZone": "'Asia/Kolkata'"},
    "sqlite": {},
    "spark": {
        "spark.sql.ansi.enabled": "false",
        "spark.sql.timestampType": "TIMESTAMP_NTZ",
        "spark.sql.session.timeZone": "America/New_York",
    },
}


@pytest.fixture
def unusual(engine):
    """The engine, under settings that change how it reads, prints and divides."""
    with engine.settings(SETTINGS[engine.dialect]):
        yield engine


def rows(values):
    return pa.table({"id": range(len(values)), "at": values})


def fitted(values, keys=KEYS):
    return mf.TargetEncoder(keys, smooth=0).fit(rows(values), np.arange(len(values)) ** 1.5 + 0.5)


def column(kind):
    """The common dates and the edges, in a type that every engine has."""
    moments = [in_utc(text) for text in (*TEXTS, *EDGES) if not text or text[:4] >= "1583"]
    return {
        "text": pa.array([*TEXTS, *EDGES]),
        "zoned": pa.array([t if not t or t.year < 9999 else None for t in moments]),
        "naive": pa.array([t and t.replace(tzinfo=None) for t in moments]),
        "date": COLUMNS["date"],
    }[kind]


@pytest.mark.parametrize("part", PARTS)
def test_memory_cuts_a_fraction_of_a_second(part):
    expected = [PARTS[part](in_utc(text)) for text in EDGES]
    assert mf.Calendar("at", part).derive(pa.array(EDGES)).to_pylist() == expected


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_query_reads_dates_as_memory_does(engine, kind):
    engine.check(fitted(column(kind)), rows(column(kind)))


@on("duckdb", "postgres", "spark")
@pytest.mark.parametrize("kind", COLUMNS)
def test_settings_change_no_date_in_a_query(unusual, kind):
    keys = [mf.Days("at"), mf.Calendar("at", "hour"), mf.Exact("at")]
    unusual.check(fitted(column(kind), keys), rows(column(kind)))


@on("duckdb", "spark")
@pytest.mark.parametrize("kind", COLUMNS)
def test_settings_change_no_date_in_a_frame(unusual, kind):
    encoder, new = fitted(column(kind)), rows(column(kind))
    frame = unusual.connection.table(unusual.load(new))
    assert_same(encoder.transform(frame), encoder.transform(new), 1e-15)


def test_a_query_fails_on_what_is_no_date(unusual):
    encoder = fitted(TEXTS, mf.Days("at"))
    source = unusual.load(rows(NO_DATES))
    for number, text in enumerate(NO_DATES):
        with pytest.raises(ValueError, match="'at'"):
            encoder.transform(rows([text]))
        query = f"{encoder.to_sql(source, unusual.dialect)} WHERE id = {number}"
        # PostgreSQL has its own words for a day that does not exist.
        with pytest.raises(unusual.errors, match=f'column at holds what is not|range: "{text}"'):
            unusual.run(query)


@on("duckdb", "spark")
@pytest.mark.parametrize("text", ["31/03/2024", "2024-02-30"])
def test_a_frame_fails_on_what_is_no_date(unusual, text):
    frame = unusual.connection.table(unusual.load(rows(["2024-03-31", text])))
    with pytest.raises(unusual.errors, match=f"'at' needs ISO dates .* but holds {text}"):
        collect(fitted(TEXTS, mf.Calendar("at", "month")).transform(frame))


def test_polars_fails_on_a_day_that_does_not_exist():
    frame = lazy("polars", rows(["2024-03-31", "2024-02-30"]))
    with pytest.raises(pl.exceptions.PolarsError, match=r"needs ISO dates .* holds 2024-02-30"):
        collect(fitted(TEXTS).transform(frame))


@on("duckdb", "postgres")
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_an_infinite_date_fails(engine, kind):
    engine.run(f"CREATE TABLE endless AS SELECT 0 AS id, 'infinity'::{kind} AS \"at\"")
    encoder = fitted(column("zoned" if kind == "timestamptz" else "naive"))
    with pytest.raises(engine.errors, match="column at holds what is not"):
        engine.run(encoder.to_sql("endless", engine.dialect))
    if engine.dialect == "duckdb":
        with pytest.raises(duckdb.Error, match="'at' holds an infinite date"):
            collect(encoder.transform(engine.connection.table("endless")))


@pytest.mark.parametrize("road", ["polars", "duckdb", "sql"])
def test_the_last_nanosecond_of_a_year_is_in_that_year(road):
    last = np.array(["2025", "1970", "1960"], "datetime64[ns]") - np.timedelta64(1, "ns")
    encoder, new = fitted(last, mf.Days("at")), rows(last)
    if road == "sql":
        result = duckdb.connect().from_arrow(new).query("events", encoder.to_sql("events"))
    else:
        result = encoder.transform(lazy(road, new))
    seconds = np.round(collect(result)["at_days"].to_numpy() * 86_400)
    assert list(seconds) == list(last.astype("datetime64[s]").astype(int))


@on("duckdb", "postgres", "spark")
def test_an_offset_can_lead_into_the_year_before_the_first(engine):
    texts = ["0001-01-01T00:00:00+01:00", "0001-01-01T00:00:00Z"]
    assert mf.Calendar("at", "year").derive(pa.array(texts)).to_pylist() == [0, 1]
    engine.check(fitted(texts), rows(texts))


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("kind", [pa.int32(), pa.float64(), pa.string()], ids=str)
def test_an_empty_column_of_any_type_is_missing_dates(name, kind):
    encoder = fitted(TEXTS, [mf.Days("at"), mf.Calendar("at", "week")])
    new = rows(pa.nulls(2, kind))
    assert_same(encoder.transform(lazy(name, new)), encoder.transform(new))


def test_a_query_takes_an_empty_column_of_numbers(engine):
    engine.check(fitted(TEXTS, mf.Days("at")), rows(pa.nulls(2, pa.int32())))


def test_a_week_on_duckdb_is_a_short_query():
    days = [date(2024, 1, day) for day in range(1, 21)]
    result = fitted(days, mf.Calendar("at", "week")).transform(lazy("duckdb", rows(days)))
    assert len(result.sql_query()) < 10_000


@on("sqlite")
def test_sqlite_finds_a_time_under_every_offset(engine):
    encoder = fitted([datetime(2024, 3, 31, hour, tzinfo=UTC) for hour in (12, 13)], "at")
    texts = ["2024-03-31 12:00:00+00", "2024-03-31T14:00+0200", "2024-03-31 09:30:00.0-02:30"]
    assert engine.run(encoder.to_sql(engine.load(rows(texts)), "sqlite"))["at"] == [0.5] * 3


@pytest.mark.parametrize("zoned", [True, False])
def test_a_query_fails_where_a_zone_appears_or_goes(engine, zoned):
    encoder = fitted(ZONES[zoned][0], mf.Calendar("at", "hour"))
    for same in ZONES[zoned]:
        engine.check(encoder, rows(same))
    for other in ZONES[not zoned]:
        with pytest.raises(engine.errors, match="a time zone, as at fit"):
            engine.run(encoder.to_sql(engine.load(rows(other)), engine.dialect))


@pytest.mark.parametrize("zoned", [True, False])
def test_a_plain_key_keeps_to_its_zone_too(engine, zoned):
    encoder, source = fitted(ZONES[zoned][0], "at"), engine.load(rows(ZONES[not zoned][0]))
    if engine.dialect == "spark" and not zoned:
        with engine.settings({"spark.sql.session.timeZone": "America/New_York"}):
            local = engine.connection.table(source).toPandas()
            encoder = mf.TargetEncoder("at", unseen=-1).fit(local, [0.5])
            assert engine.run(encoder.to_sql(source, "spark"))["at"] == [0.5]
        return
    with pytest.raises(engine.errors, match=r"column at held times with(out)? a zone at fit"):
        engine.run(encoder.to_sql(source, engine.dialect))


def test_sqlite_cannot_round_days_to_float32():
    encoder = mf.TargetEncoder(mf.Days("at"), dtype="float32").fit(rows(TEXTS[:2]), [0, 1])
    with pytest.raises(ValueError, match=r"'at_days'.*float32"):
        encoder.to_sql("events", "sqlite")
