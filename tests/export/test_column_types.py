"""An encoder fitted on what a driver fetches gives the same numbers on the table itself."""

from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import meanfold as mf
from export.sql_engines import on

pytestmark = pytest.mark.filterwarnings(
    "ignore:pandas only supports SQLAlchemy", "ignore::meanfold.LeakageWarning"
)

UUIDS = [f"6f1c2a34-0000-4000-8000-00000000000{last}" for last in "abc"]
FRACTIONS = ["0.2", "0.7", "123456792"]
POSTGRES = {
    "char(5)": ["ab", "abcde", ""],
    "varchar(5)": ["ab", "ab ", ""],
    "real": FRACTIONS,
    "share": FRACTIONS,
    "float8": ["0.2", "0.20000000298023224", "0.7"],
    "numeric(12, 2)": FRACTIONS,
    "inet": ["10.0.0.1", "10.0.0.1/24", "::ffff:1.2.3.4"],
    "cidr": ["10.0.0.1/32", "10.0.0.0/24", "2001:db8::/32"],
    "macaddr": ["08002b010203", "08002b010204", "08002b010205"],
    "uuid": UUIDS,
    "town": ["a", "b", "nan"],
    "citext": ["a", "A", "b"],
}


def store(engine, kind, values):
    """A table with each value and NULL twice."""
    name = engine.fresh_name()
    cells = [*(f"'{each}'" for each in values), "NULL"] * 2
    rows = ", ".join(f"({i}, CAST({cell} AS {kind}))" for i, cell in enumerate(cells))
    engine.run(f"CREATE TABLE {name} (id int, k {kind})")
    engine.run(f"INSERT INTO {name} VALUES {rows}")
    return name


def assert_agrees(engine, name, rows, key, levels):
    encoder = mf.TargetEncoder(key, smooth=0, target_type="continuous")
    encoder.fit(rows, np.sqrt(np.arange(8) + 2))
    expected = np.asarray(pa.table(encoder.transform(rows)).columns[-1]).tolist()
    result = engine.run(encoder.to_sql(name, engine.dialect) + " ORDER BY source.id")
    assert list(result.values())[-1] == expected
    assert len(set(expected)) == levels


@on("postgres")
@pytest.mark.parametrize("kind", POSTGRES)
def test_postgres_keys(engine, kind):
    with engine.connection.transaction(force_rollback=True):
        engine.run("CREATE TYPE town AS ENUM ('b', 'a', 'nan'); CREATE DOMAIN share AS real")
        if kind == "citext":
            engine.run("CREATE EXTENSION IF NOT EXISTS citext SCHEMA public")
            engine.run("SET LOCAL search_path = pg_temp, public")
        name = store(engine, kind, POSTGRES[kind])
        rows = pd.read_sql(f"SELECT * FROM {name} ORDER BY id", engine.connection)
        assert_agrees(engine, name, rows, "k", 4)


@on("postgres")
@pytest.mark.parametrize("kind", ["inet", "cidr", "uuid"])
def test_a_driver_that_gives_text(engine, kind):
    from psycopg.types.string import TextLoader

    engine.connection.adapters.register_loader(kind, TextLoader)
    name = store(engine, kind, POSTGRES[kind])
    rows = pd.read_sql(f"SELECT * FROM {name} ORDER BY id", engine.connection)
    assert_agrees(engine, name, rows, "k", 4)


@on("postgres")
@pytest.mark.parametrize(
    ("kind", "dtype"), [("real", "float64"), ("real", "float32"), ("numeric(12, 2)", "float64")]
)
@pytest.mark.parametrize("key", ["k", mf.Bins("k", [0.2, 0.7]), mf.Bins("k", 5)], ids=str)
def test_postgres_fractions(engine, kind, dtype, key):
    name = store(engine, kind, FRACTIONS)
    rows = pd.read_sql(f"SELECT * FROM {name} ORDER BY id", engine.connection)
    assert_agrees(engine, name, rows.astype({"k": dtype}), key, 4)


@on("duckdb")
@pytest.mark.parametrize(
    ("kind", "key"),
    [
        ("FLOAT", "k"),
        ("FLOAT", mf.Bins("k", 5)),
        ("DECIMAL(12, 2)", "k"),
        ("DECIMAL(38, 10)", "k"),
        ("UUID", "k"),
    ],
)
@pytest.mark.parametrize("fetch", ["df", "to_arrow_table"])
def test_duckdb(engine, kind, key, fetch):
    name = store(engine, kind, UUIDS if kind == "UUID" else FRACTIONS)
    assert_agrees(engine, name, getattr(engine.connection.table(name), fetch)(), key, 4)


@on("duckdb", "postgres")
def test_uuids_among_levels_of_other_types(engine):
    rows = pd.DataFrame({"id": [0, 1], "k": [UUID(UUIDS[0]), 7]})
    encoder = mf.TargetEncoder("k", stats="sum").fit(rows, [0.5, 2])
    result = engine.run(encoder.to_sql(store(engine, "uuid", UUIDS[:1]), engine.dialect))
    assert sorted(result["k"]) == [0, 0, 0.5, 0.5]


@on("spark")
@pytest.mark.parametrize("kind", ["CHAR(9)", "FLOAT"])
def test_spark(engine, kind):
    name = store(engine, kind, FRACTIONS)
    rows = engine.connection.table(name).orderBy("id").toArrow()
    try:
        assert_agrees(engine, name, rows, "k", 4)
    finally:
        engine.run(f"DROP TABLE {name}")


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("texts", [["é", "b", "a\\x41"], ["it's", "b", ""], ["a", "b", "c"]])
def test_a_column_of_bytes_is_read_as_the_fit_reads_it(engine, texts, stored):
    cells = [*(text.encode() for text in texts), None]
    rows = pa.table({"id": range(4), "k": cells})
    encoder = mf.TargetEncoder("k", smooth=0).fit(rows, [1.5, 2.5, 4.5, 8.5])
    result = engine.check(encoder, rows, stored=stored)
    assert sorted(result["k"]) == [1.5, 2.5, 4.5, 8.5]
