"""Where the data goes: what is fetched, what is kept in the engine, and what one task gets."""

import gc
import time

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import meanfold as mf
from lazy_frames import ENGINES, as_if_large, assert_same, collect, hold_on_duckdb, lazy
from meanfold.engines.lazy import backends
from spark_session import on_spark, session

BY_ID = mf.Folds(5, by="id")
SCHEMES = pytest.mark.parametrize("scheme", [BY_ID, mf.Past("id")], ids=["folds", "past"])


def log(n=6000, seed=0):
    """Half of the rows have no key, and the others have thousands."""
    rng = np.random.default_rng(seed)
    key = pa.array(rng.integers(n // 2, size=n), mask=np.arange(n) % 2 == 0)
    return pa.table(
        {"id": np.arange(n), "k": key, "x": rng.random(n), "y": rng.integers(2, size=n)}
    )


@pytest.mark.parametrize("engine", ENGINES)
@SCHEMES
def test_neither_rows_nor_levels_pass_through_python(engine, scheme, monkeypatch):
    frame, fetched = lazy(engine, log()), []
    kind = type(backends.engine_of(frame))
    to_arrow = kind._to_arrow

    def counting(self, query):
        fetched.append(len(table := to_arrow(self, query)))
        return table

    monkeypatch.setattr(kind, "_to_arrow", counting)
    encoder = mf.TargetEncoder(["k", mf.Bins("x")], cv=scheme)
    encoder.fit_transform(frame, "y")
    encoder.transform(frame)
    repr(encoder.state_)
    assert 0 < max(fetched) < 50
    assert len(encoder.table("k")) > 1000


@pytest.mark.parametrize("engine", ENGINES)
@SCHEMES
def test_a_fitted_encoder_does_not_need_its_source(engine, scheme, tmp_path):
    path, train, new = tmp_path / "rows.parquet", log(60), log(60, seed=1)
    pq.write_table(train, path)
    db = duckdb.connect()
    read = {"polars": pl.scan_parquet, "duckdb": db.read_parquet}.get(
        engine
    ) or session().read.parquet
    encoder = mf.TargetEncoder("k", cv=scheme, smooth=1)
    encoder.fit_transform(read(str(path)), "y")
    expected = mf.TargetEncoder("k", cv=scheme, smooth=1).fit(train, "y").transform(new)
    pq.write_table(new, path)
    assert_same(encoder.transform(read(str(path))), expected)
    path.unlink()
    assert_same(encoder.transform(new), expected)


def queried(db, relation):
    return db.sql("SELECT * FROM relation")


def temporary(db):
    gc.collect()
    return len(db.sql("FROM information_schema.tables WHERE table_catalog = 'temp'").fetchall())


@SCHEMES
def test_duckdb_keeps_tables_as_long_as_anything_needs_them(scheme, tmp_path, monkeypatch):
    hold_on_duckdb(monkeypatch, 0)
    rows = log(60)
    with duckdb.connect(tmp_path / "mine.db") as db:
        db.from_arrow(rows).create("events")
    db = duckdb.connect(tmp_path / "mine.db", read_only=True)
    encoder = mf.TargetEncoder(["k", mf.Bins("x")], cv=scheme)
    result = encoder.fit_transform(db.table("events"), "y")
    derived = queried(db, result)
    expected = collect(result)
    del result, encoder
    assert temporary(db)
    assert_same(derived, expected)
    del derived
    assert not temporary(db)


@SCHEMES
def test_duckdb_makes_temporary_tables_only_for_what_it_cannot_hold(scheme, monkeypatch):
    rows, counts = log(60), []
    encoder = mf.TargetEncoder(["k", mf.Bins("x")], stats=["mean", "count"], cv=scheme)
    expected = encoder.fit_transform(rows, "y")
    for n_values in (0, 900, 10_000):
        hold_on_duckdb(monkeypatch, n_values)
        db = duckdb.connect()
        result = encoder.fit_transform(db.from_arrow(rows), "y")
        assert_same(result, expected)
        counts.append(temporary(db))
    assert counts[0] > counts[1] > counts[2] == 0


def test_duckdb_releases_tables_on_a_refit_and_after_a_failure(monkeypatch):
    hold_on_duckdb(monkeypatch, 0)
    db = duckdb.connect()
    frame, encoder = db.from_arrow(log(60)), mf.TargetEncoder(["k", mf.Bins("x")])
    for _ in range(2):
        encoder.fit(frame, "y")
        assert temporary(db) == 2  # one for each key
    with pytest.raises(ValueError, match="median"):
        encoder.set_params(stats="median").fit(frame, "y")
    assert temporary(db) == 2


def test_releasing_tables_does_not_disturb_a_running_query(monkeypatch):
    hold_on_duckdb(monkeypatch, 0)
    db = duckdb.connect()
    encoder = mf.TargetEncoder("k").fit(db.from_arrow(log(60)), "y")
    db.execute("FROM range(100000)")
    del encoder
    gc.collect()
    assert len(db.fetchall()) == 100000
    mf.TargetEncoder("k").fit(db.from_arrow(log(60)), "y")
    assert not temporary(db)


@on_spark
def test_spark_releases_tables():
    context, frame = session().sparkContext, lazy("spark", log(60))

    def stored():
        return {each.id() for each in context._jsc.sc().getRDDStorageInfo()}

    before = stored()
    encoder = mf.TargetEncoder("k", cv=BY_ID)
    result = encoder.fit_transform(frame, "y")
    assert stored() - before
    del encoder, result
    deadline = time.monotonic() + 60
    while stored() - before and time.monotonic() < deadline:
        gc.collect()
        context._jvm.System.gc()
        time.sleep(0.5)
    assert not stored() - before


@on_spark
@pytest.mark.parametrize(
    "scheme", [BY_ID, mf.LeaveOneOut(), mf.Past("id")], ids=["folds", "others", "past"]
)
def test_spark_gives_no_task_all_rows_of_a_hot_level(scheme, monkeypatch):
    """Measured by the records that each task of each stage read from a shuffle."""
    spark, rows = session(), log()
    as_if_large(monkeypatch, hot=300)
    frame = lazy("spark", rows).repartition(12).localCheckpoint()
    context, group = spark.sparkContext, f"hot level, {scheme}"
    settings = {"spark.sql.shuffle.partitions": "16", "spark.sql.autoBroadcastJoinThreshold": "-1"}
    earlier = {name: spark.conf.get(name) for name in settings}
    encoder = mf.TargetEncoder("k", cv=scheme, smooth=1)
    try:
        for name, value in settings.items():
            spark.conf.set(name, value)
        context.setJobGroup(group, "")
        result = collect(encoder.fit_transform(frame, "y"))
    finally:
        context.setJobGroup("", "")
        for name, value in earlier.items():
            spark.conf.set(name, value)
    assert_same(result, encoder.fit_transform(rows, "y"))

    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker, store, read = context.statusTracker(), context._jsc.sc().statusStore(), []
    for job in tracker.getJobIdsForGroup(group):
        for stage in tracker.getJobInfo(job).stageIds:
            tasks = store.taskList(stage, 0, 100)
            metrics = (tasks.apply(i).taskMetrics().get() for i in range(tasks.size()))
            read += [each.shuffleReadMetrics().recordsRead() for each in metrics]
    assert 300 < max(read) < rows["k"].null_count
