"""A few tests that reach all of the Spark backend. ``make test-spark`` runs them on each kind."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from lazy_frames import as_if_large, assert_same, collect, lazy
from spark_session import on_spark, session

pytestmark = on_spark


def log(seed, n=150):
    rng = np.random.default_rng(seed)
    times = [
        datetime(2024, 3, 29 + seed) + timedelta(hours=int(h)) for h in rng.integers(48, size=n)
    ]
    return pa.table(
        {
            "id": np.arange(n),
            "site": pa.array(rng.choice(list("abcdef"), n), mask=rng.random(n) < 0.1),
            "user": rng.integers(8, size=n),
            "price": pa.array(rng.normal(size=n), mask=rng.random(n) < 0.1),
            "tags": [";".join(rng.choice(list("xyz"), size)) for size in rng.integers(3, size=n)],
            "time": times,
            "hour": [time.replace(hour=time.hour // 12, day=1, tzinfo=UTC) for time in times],
            "y": rng.integers(2, size=n),
        }
    )


TRAIN, NEW = log(0), log(1).drop_columns("y")
KEYS = ["hour", ("site", "user"), mf.Bins("price", 4), mf.Items("tags", sep=";")]
CASES = {
    "folds": {"keys": KEYS, "cv": mf.Folds(3, by="id")},
    "others": {"keys": mf.Hierarchy("site", "user"), "cv": mf.LeaveOneOut(), "stats": "woe"},
    "past": {"keys": "site", "cv": mf.Past("time", window="12h"), "stats": ["mean", "count"]},
}


@pytest.mark.parametrize("case", CASES)
def test_spark_gives_the_numbers_of_memory(case):
    in_memory, on_engine = (mf.TargetEncoder(smooth=2, **CASES[case]) for _ in range(2))
    expected = in_memory.fit_transform(TRAIN, "y")
    assert_same(on_engine.fit_transform(lazy("spark", TRAIN), "y"), expected)
    expected, new = in_memory.transform(NEW), lazy("spark", NEW)
    assert_same(on_engine.transform(NEW), expected)
    assert_same(in_memory.transform(new), expected)


def test_spark_estimates_alpha_and_joins_large_tables(monkeypatch):
    as_if_large(monkeypatch, hot=20)
    rows = TRAIN.drop_columns("y").append_column(
        "y", [TRAIN["user"].to_numpy() + np.arange(150) / 50]
    )
    encoder = mf.TargetEncoder("user", cv=mf.Folds(3, by="id"))
    found = collect(encoder.fit_transform(lazy("spark", rows), "y"))
    assert_same(found, encoder.fit_transform(rows, "y"), 1e-6)


def test_spark_passes_intervals_through():
    span = "make_interval(1, 2, 3)" if session().version >= "4" else "1"  # 3.5 has no such type
    rows = session().sql(
        "SELECT id, string(id % 2) AS k, id % 2 AS y, INTERVAL '1-2' YEAR TO MONTH AS term, "
        f"{span} AS span, INTERVAL '1' DAY AS wait FROM range(20)"
    )
    result = mf.TargetEncoder(cv=mf.LeaveOneOut(), smooth=0).fit_transform(rows, "y")
    assert result.dtypes[2:5] == rows.dtypes[3:]
    assert result.where("k = y AND term = INTERVAL '14' MONTH").count() == 20
    with pytest.raises(ValueError, match=r"'term'.*Cast it"):
        mf.TargetEncoder("term").fit(rows, "y")


def test_spark_passes_any_column_through_a_sort_in_blocks(monkeypatch):
    as_if_large(monkeypatch, hot=30)
    rows = session().sql(
        "SELECT id, id % 2 AS k, id % 2 AS y, map('a', id) AS map, struct(id, 'b') AS pair, "
        "array(id) AS list, INTERVAL '1-2' YEAR TO MONTH AS term, NULL AS void FROM range(100)"
    )
    result = mf.TargetEncoder("k", cv=mf.Past("id"), smooth=0).fit_transform(rows, "y")
    passed = ["id", "map", "pair", "list", "term", "void"]
    assert result.select(passed).dtypes == rows.select(passed).dtypes
    assert result.where("k = y AND map['a'] = id AND pair.id = list[0] AND id > 1").count() == 98


def test_spark_writes_to_the_checkpoint_folder_of_its_context(tmp_path):
    if "connect" in type(session()).__module__:
        pytest.skip("Spark Connect has no context")
    context = session().sparkContext
    context.setCheckpointDir(str(tmp_path))
    try:
        encoder = mf.TargetEncoder("user").fit(lazy("spark", TRAIN), "y")
    finally:
        context._jsc.sc().setCheckpointDir(None)
    assert list(tmp_path.rglob("part-*"))
    assert len(encoder.table()) == 8
