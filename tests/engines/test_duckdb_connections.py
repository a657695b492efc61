"""An encoder that was fitted on DuckDB does not depend on what its connection does next."""

from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from lazy_frames import assert_same, hold_on_duckdb, lazy


def log(seed, n=3000):
    rng = np.random.default_rng(seed)
    keys = {"a": rng.integers(300, size=n), "b": rng.choice(list("uvw"), n)}
    return pa.table({"id": np.arange(n) + n * seed, **keys, "y": rng.integers(2, size=n)})


TRAIN, NEW = log(0), log(1).drop_columns("y")


@pytest.fixture(params=[0, 10**6], ids=["temporary tables", "held"])
def tables(request, monkeypatch):
    hold_on_duckdb(monkeypatch, request.param)


@pytest.fixture(params=[mf.Folds(5, by="id"), mf.Past("id")], ids=["folds", "past"])
def case(request, tables):
    """A connection inside a transaction, an encoder fitted on it, and what memory gives."""
    db = duckdb.connect()
    db.from_arrow(NEW).create("new")
    db.begin()
    encoder = mf.TargetEncoder(["a", "b"], cv=request.param, smooth=2)
    expected = encoder.fit(TRAIN, "y").transform(NEW)
    return db, encoder.fit(db.from_arrow(TRAIN), "y"), expected


def test_inside_a_loop_over_the_connections_result(case):
    db, encoder, expected = case
    batches = db.sql("FROM new").to_arrow_reader(500)
    assert_same(pa.concat_tables(encoder.transform(batch) for batch in batches), expected)


def test_one_row_at_a_time_between_fetches(case):
    db, encoder, expected = case
    db.execute("FROM new")
    found = []
    while rows := db.fetchmany(700):
        found += [encoder.transform_one(dict(zip(NEW.column_names, r, strict=True))) for r in rows]
    np.testing.assert_allclose([row["a"] for row in found], expected["a"])


def test_from_threads(case):
    db, encoder, expected = case
    db.commit()
    frames = [rows for _ in range(6) for rows in (NEW, db.cursor().table("new"))]
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(encoder.transform, frames):
            assert_same(result, expected)


def test_after_a_rollback(case):
    db, encoder, expected = case
    db.rollback()
    assert_same(encoder.transform(db.table("new")), expected)
    assert_same(encoder.transform(NEW), expected)


def test_after_the_connection_is_closed(case, tmp_path):
    db, encoder, expected = case
    db.close()
    encoder.save(tmp_path / "saved")
    assert_same(mf.load(tmp_path / "saved").transform(NEW), expected)
    assert_same(encoder.transform(lazy("duckdb", NEW)), expected)


def test_a_table_that_is_copied_to_disk(monkeypatch):
    monkeypatch.setattr("meanfold.engines.lazy.backends.duckdb._BYTES_IN_MEMORY", 100)
    monkeypatch.setattr("meanfold.engines.lazy.backends.duckdb._BATCH", 64)
    encoder = mf.TargetEncoder("a", smooth=2)
    expected = encoder.fit(TRAIN, "y").transform(NEW)
    assert_same(encoder.fit(lazy("duckdb", TRAIN), "y").transform(NEW), expected)


@pytest.mark.parametrize("value", ["i > 4", "[i > 4]", "i::HUGEINT", "uuid()"])
def test_types_that_a_setting_hands_over_unreadably_are_refused(value):
    connection = duckdb.connect(config={"arrow_lossless_conversion": True})
    rows = connection.sql(f"SELECT i, i % 2 AS plain, {value} AS k, i / 3 AS y FROM range(9) t(i)")
    with pytest.raises(mf.DataError, match="SET arrow_lossless_conversion = false"):
        mf.TargetEncoder(mf.Items("k") if "[" in value else "k").fit(rows, "y")
    encoder = mf.TargetEncoder("plain", stats="sum", cv=mf.Folds(2, by="i"))
    encoder.fit_transform(rows, "y").fetchall()
    assert encoder.transform_one({"plain": 0})["plain"] == pytest.approx(20 / 3)


@pytest.mark.parametrize("alias", ['a "quoted" name', "LOG"])
def test_the_alias_of_a_relation_may_be_any_text(alias):
    log = duckdb.connect().sql("SELECT i AS id, i % 3 AS k, i % 7 < 2 AS y FROM range(60) t(i)")
    rows = log.to_arrow_table()
    encoder, reference = (mf.TargetEncoder("k", cv=mf.Folds(3, by="id"), smooth=1) for _ in "ab")
    found = encoder.fit_transform(log.set_alias(alias), "y")
    assert_same(found, reference.fit_transform(rows, "y"))
    new = log.filter("id < 30").set_alias(alias.lower())
    assert_same(encoder.transform(new), reference.transform(rows[:30]))
