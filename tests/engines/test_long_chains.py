"""What the rows look up is made before the look-ups, and does not follow a changing source."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from lazy_frames import assert_same, lazy
from meanfold.engines.lazy.backends.duckdb import DuckDBEngine
from meanfold.extend import Statistic

WINDOW = mf.Past("id", window=9)
ESTIMATORS = {
    "folds": lambda keys: mf.TargetEncoder(keys, cv=mf.Folds(5, by="id")),
    "past": lambda keys: mf.TargetEncoder(keys, cv=mf.Past("id")),
    "window": lambda keys: mf.TargetEncoder(keys, cv=WINDOW),
    "decay": lambda keys: mf.TargetEncoder(keys, cv=mf.Past("id", half_life=9)),
    "aggregator": lambda keys: mf.Aggregator(keys, "x", stats="mean", past=WINDOW),
}


@pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")
@pytest.mark.parametrize("case", ESTIMATORS)
def test_duckdb_gets_no_new_table_between_the_look_ups_of_two_keys(case, monkeypatch):
    """Each would have it check all earlier look-ups again."""
    rng, keys = np.random.default_rng(0), ["a", "b", "c"]
    columns = {name: rng.integers(5, size=60) for name in [*keys, "x"]}
    rows = pa.table({**columns, "id": np.arange(60), "y": rng.random(60)})
    estimator = ESTIMATORS[case](keys).fit(rows, "y")
    calls = []

    def record(name):
        method = getattr(DuckDBEngine, name)
        monkeypatch.setattr(DuckDBEngine, name, lambda *args: calls.append(name) or method(*args))

    for name in ("keep", "upload", "look_up"):
        record(name)
    assert_same(estimator.transform(lazy("duckdb", rows)), estimator.transform(rows))
    assert calls[-3:] == ["look_up"] * 3
    calls.clear()
    estimator.fit_transform(lazy("duckdb", rows), "y")
    assert calls[-3:] == ["look_up"] * 3


@pytest.mark.parametrize("key", ["k", mf.Items("k", sep=";")], ids=repr)
def test_duckdb_can_group_the_result_of_long_formulas(key):
    """Its optimiser would write them all into one, and never finish."""
    rng = np.random.default_rng(0)
    level = rng.integers(3, size=90)
    labels = np.where(rng.random(90) < 0.7, level, rng.integers(3, size=90))
    rows = pa.table({"id": np.arange(90), "k": np.array(["p", "q;r", "r;s"])[level], "y": labels})
    encoder = mf.TargetEncoder(key, stats="woe", cv=mf.Past("id", window=[20, 50]))
    expected = encoder.fit_transform(rows, "y")
    names = list(encoder.layout().outputs["k"])
    sums = ", ".join(f"sum({name})" for name in names)
    [totals] = encoder.fit_transform(lazy("duckdb", rows), "y").aggregate(sums).fetchall()
    assert totals == pytest.approx([expected[name].to_numpy().sum() for name in names], abs=1e-4)


def test_under_folds_a_later_row_gets_the_value_of_its_level_and_fold():
    db = duckdb.connect()
    db.sql("CREATE TABLE log AS SELECT i AS id, i % 3 AS key, i % 7 < 2 AS y FROM range(99) t(i)")
    encoded = mf.TargetEncoder("key", cv=mf.Folds(5, by="id")).fit_transform(db.table("log"), "y")
    before = encoded.order("id").fetchall()
    db.sql("INSERT INTO log VALUES (98, 2, false)")
    assert encoded.order("id, y DESC").fetchall() == [*before, (98, before[-1][1], False)]


@pytest.mark.parametrize("scheme", [mf.Folds(3, by="id"), mf.Past("id", window=9)], ids=repr)
def test_ending_a_chain_of_joins_changes_no_type_or_value(scheme, monkeypatch):
    frame = duckdb.connect().sql("""
        SELECT i % 2 = 0 AS flag, i AS id, ['a', 'A', 'b'][i % 3 + 1] COLLATE nocase AS k,
            i % 4 AS j, 'x'::ENUM('x', 'y') AS kind, {'day': DATE '2020-01-01'} AS nested,
            (hash(i) % 2)::INT AS y
        FROM range(60) t(i)
    """)
    encoder = mf.TargetEncoder(["k", "j"], cv=scheme, smooth=1)
    expected = encoder.fit_transform(frame, "y").order("id")
    monkeypatch.setattr("meanfold.engines.lazy.backends.duckdb._JOINS_PLANNED_TOGETHER", 1)
    found = encoder.fit_transform(frame, "y").order("id")
    assert found.sql_query().count("UNION ALL") > expected.sql_query().count("UNION ALL")
    assert found.types == expected.types
    assert found.fetchall() == expected.fetchall()


class Tangle(Statistic):
    """A formula with every kind of operator, whose steps are made and used in no tidy order."""

    needs_classes = True
    builds_on_mean = True

    def estimate(self, level, prior, context):
        ops = context.ops
        deep = ops.named(ops.exp(-ops.log(1 + ops.clip(context.mean, 0.1, 0.9))))
        shallow = ops.named(np.float64(2) / (level.weight + 1))
        is_chosen = (deep >= 0.7) & ~(level.total == 0) | (shallow < 0.05)
        return ops.where(is_chosen, 2**deep - shallow, ops.named(shallow * deep) ** 2 - prior)


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
@pytest.mark.parametrize("scheme", [mf.Folds(3, by="id"), mf.LeaveOneOut()], ids=repr)
def test_each_step_of_a_formula_follows_the_steps_that_it_reads(engine, scheme):
    rng = np.random.default_rng(0)
    level = rng.geometric(0.3, size=200)
    rows = pa.table({"id": np.arange(200), "k": level, "y": rng.random(200) < 1 / (1 + level)})
    encoder = mf.TargetEncoder("k", stats=[Tangle("tangle"), "mean"], cv=scheme, smooth=2)
    expected = encoder.fit_transform(rows, "y")
    assert_same(encoder.fit_transform(lazy(engine, rows), "y"), expected)
