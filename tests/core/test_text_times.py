"""ISO 8601 text as the time of `Past` gives what the same times give as datetimes."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import meanfold as mf
from lazy_frames import ENGINES, LOCAL, assert_same, collect, lazy

NAIVE = [
    *("1969-12-31 23:59:59.75", "2024-02-28", "2024-02-28T00:00", "2024-02-28 00:00:00.000000001"),
    *("2024-02-29 09:30", "2024-02-29T08:15:07.5", "2024-03-01 08:15:07.4999999999", "2024-03-02"),
]
ZONED = [
    *("1969-12-31 23:59:59.75Z", "2024-02-28T01:00+01", "2024-02-28T00:00Z"),
    *("2024-02-27 19:00:00.000000001-05:00", "2024-02-29 15:00+0530", "2024-02-29T08:15:07.5Z"),
    *("2024-03-01 06:15:07.4999999999-02:00", "2024-03-02 00:00Z"),
]
SPELLINGS = pytest.mark.parametrize("texts", [NAIVE, ZONED], ids=["naive", "zoned"])
SUMS = [0, 0, 0, 6, 32, 0, 48, 64]
"""Of the labels 1, 2, 4, ... within a day before each time."""


def table(times):
    return pa.table({"id": range(len(times)), "k": ["a"] * len(times), "t": times})


def labelled(times):
    return table(times).append_column("y", [2.0 ** np.arange(len(times))])


def encoder(**options):
    past = mf.Past("t", window="1d", stale="literal", **options)
    return mf.TargetEncoder("k", stats="sum", cv=past, target_type="continuous")


def aggregator():
    return mf.Aggregator("k", "y", stats="sum", past=mf.Past("t", window="1d"))


@SPELLINGS
def test_in_memory_and_by_row(texts):
    fitted = encoder()
    assert fitted.fit_transform(labelled(texts), "y")["k"].to_pylist() == SUMS
    typed = pd.to_datetime(texts, format="ISO8601", utc=texts is ZONED)
    for times in (texts, pa.array(texts).dictionary_encode(), typed):
        assert fitted.transform(table(times))["k"].to_pylist() == SUMS
    on_datetimes = encoder().fit(labelled(typed), "y")
    assert [on_datetimes.transform_one({"k": "a", "t": text})["k"] for text in texts] == SUMS


@SPELLINGS
@pytest.mark.parametrize("engine", ENGINES)
def test_on_engines(texts, engine):
    fitted = encoder()
    assert (
        collect(fitted.fit_transform(lazy(engine, labelled(texts)), "y"))["k"].to_pylist() == SUMS
    )
    assert fitted.transform(table(texts))["k"].to_pylist() == SUMS


@SPELLINGS
@pytest.mark.parametrize("engine", LOCAL)
def test_new_rows_and_aggregates_on_engines(texts, engine):
    fitted = encoder().fit(labelled(texts), "y")
    assert collect(fitted.transform(lazy(engine, table(texts))))["k"].to_pylist() == SUMS
    assert not len(collect(fitted.transform(lazy(engine, table(texts)[:0]))))
    found = collect(aggregator().fit_transform(lazy(engine, labelled(texts))))
    assert found["k_y_sum"].to_pylist() == SUMS


@SPELLINGS
def test_chunks_events_and_trim(texts, tmp_path):
    rows = labelled(texts)
    chunked = encoder().fit(rows[:3], "y").partial_fit(rows[3:], "y")
    assert chunked.transform(table(texts))["k"].to_pylist() == SUMS
    assert chunked.trim(texts[4]).transform(table(texts[-1:]))["k"].to_pylist() == SUMS[-1:]
    events = aggregator().fit(rows[:2]).partial_fit(rows[2:4])
    for row in rows[4:].to_pylist():
        events.observe(row)
    assert [events.transform_one(row)["k_y_sum"] for row in rows.to_pylist()] == SUMS
    events.save(tmp_path / "events")
    assert mf.load(tmp_path / "events").transform(rows)["k_y_sum"].to_pylist() == SUMS


@pytest.mark.parametrize("engine", LOCAL)
@pytest.mark.parametrize("as_text", [True, False])
def test_the_times_of_labels(as_text, engine):
    days = pd.date_range("2024-01-01", periods=4)
    rows = table(days.strftime("%Y-%m-%d") if as_text else days)
    rows = rows.append_column("known", [["2024-01-02 12:00", "open", "2024-01-03", "2024-01-09"]])
    rows = rows.append_column("y", [[1.0, None, 4.0, 8.0]])
    expected = encoder(known="known").fit_transform(rows, "y")
    assert expected["k"].to_pylist() == [0, 0, 1, 4]
    assert_same(encoder(known="known").fit_transform(lazy(engine, rows), "y"), expected)


@pytest.mark.parametrize("road", ["memory", *LOCAL])
@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("31/01/2024", "no ISO 8601 time, such as '31/01/2024'"),
        ("2024-02", "such as '2024-02'.*a month as its first day"),
        ("2024-02-30", "does not exist"),
        ("9999-12-31", "1678 to 2261"),
        ("2024-02-01 10:00Z", "with a time zone, such as '2024-02-01 10:00Z', and without"),
        ("", "missing or infinite in 1 row"),
        (None, "missing or infinite in 1 row"),
    ],
)
def test_bad_text_is_refused(other, message, road):
    rows = labelled(["2024-01-30", other])
    with pytest.raises(ValueError, match=f"'t' .*{message}"):
        encoder().fit(rows if road == "memory" else lazy(road, rows), "y")


@pytest.mark.parametrize(
    ("value", "message"),
    [("soon", "no ISO"), ("2024-02-30", "does not exist"), (ZONED[2], "zoned"), ("", "missing")],
)
def test_bad_text_is_refused_in_one_row(value, message):
    with pytest.raises(ValueError, match=message):
        encoder().fit(labelled(NAIVE), "y").transform_one({"k": "a", "t": value})
    with pytest.raises(ValueError, match=message):
        aggregator().fit(labelled(NAIVE)).observe({"k": "a", "t": value, "y": 1.0})


def test_compare_audit_and_the_search_go_by_the_instant():
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(rng.permutation(600), "h")
    zones = ["Asia/Tokyo", "America/Lima"]
    texts = [time.tz_convert(zones[row % 2]).isoformat() for row, time in enumerate(times)]
    key = rng.integers(10, size=600)
    X, y = pd.DataFrame({"k": key.astype(str)}), key + rng.normal(size=600)
    past = mf.Past("t", window="3d")
    plain = mf.TargetEncoder("k", cv=past, random_state=0)
    results = []
    for rows in (X.assign(t=times), X.assign(t=texts)):
        scores = mf.compare({"past": plain}, rows, y, random_state=0)
        searched = mf.AutoTargetEncoder(cv=past, random_state=0).fit_transform(rows, y)
        results.append((scores["mean"].iloc[-1], searched, str(mf.audit(plain, rows, y))))
    assert_allclose(results[0][0], results[1][0])
    pd.testing.assert_frame_equal(results[0][1], results[1][1])
    assert results[0][2] == results[1][2]
