"""Times without a zone mean the same in every session."""

from datetime import datetime

import pyarrow as pa
import pytest

import meanfold as mf
from lazy_frames import assert_same, collect, lazy
from spark_session import on_spark, session

# New York skips the hour from 02:00 on the first day, and repeats that from 01:00 on the second.
TIMES = [
    datetime(2024, 3, 10, 2, 30),
    datetime(2024, 3, 10, 3, 10),
    datetime(2024, 3, 10, 3, 30),
    datetime(2024, 3, 10, 3, 30, 0, 1),
    datetime(2024, 11, 3, 1, 30),
]
ROWS = pa.table({"id": range(5), "k": ["a"] * 5, "t": TIMES, "y": [1.5, 2, 4, 8, 16]})


@pytest.fixture
def new_york():
    session().conf.set("spark.sql.session.timeZone", "America/New_York")
    yield
    session().conf.set("spark.sql.session.timeZone", "UTC")


@on_spark
def test_a_row_in_a_skipped_hour_sees_no_later_row(new_york):
    encoder = mf.TargetEncoder("k", stats="sum", cv=mf.Past("t"))
    found = collect(encoder.fit_transform(lazy("spark", ROWS), "y"))
    assert found["k"].to_pylist() == [0, 1.5, 3.5, 7.5, 15.5]


@on_spark
def test_a_skipped_hour_is_a_level_of_its_own(new_york):
    encoder = mf.TargetEncoder("t", stats="sum", cv=mf.Folds(2, by="id"))
    encoder.fit(lazy("spark", ROWS), "y")
    new = ROWS.drop_columns("y")
    expected = new.set_column(2, "t", ROWS["y"])
    assert_same(encoder.transform(new), expected)
    in_memory = mf.TargetEncoder("t", stats="sum").fit(ROWS, "y")
    assert_same(in_memory.transform(lazy("spark", new)), expected)
    lazy("spark", new).createOrReplaceTempView("skipped_hours")
    assert_same(session().sql(in_memory.to_sql("skipped_hours", "spark")), expected)
