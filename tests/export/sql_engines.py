"""Real SQL engines behind one small interface."""

import os
import sqlite3
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from itertools import count

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from spark_session import on_spark, session


class Engine:
    """Tables are loaded through each driver, never through SQL that the export wrote."""

    numbers = count()

    def fresh_name(self):
        return f"t{os.getpid()}_{next(self.numbers)}"

    def load(self, table, name=None):
        name = name or self.fresh_name()
        self.create(name, table)
        return name

    def run(self, sql):
        """The columns of a result, by name."""
        cursor = self.connection.execute(sql)
        names = [each[0] for each in cursor.description or ()]
        rows = cursor.fetchall() if names else []
        return {name: [row[i] for row in rows] for i, name in enumerate(names)}

    @contextmanager
    def settings(self, values):
        """These go with the connection, which a test has to itself."""
        for name, value in values.items():
            self.run(f"SET {name} = {value}")
        yield

    def declare(self, name, table, types):
        columns = ", ".join(f"{quoted(f.name)} {types(f.type)}" for f in table.schema)
        self.connection.execute(f"CREATE TABLE {quoted(name)} ({columns})")
        return zip(*(column.to_pylist() for column in table.columns), strict=True)

    def check(self, encoder, new, *, stored=False, tolerance=0, at=None):
        """The query gives what ``transform`` gives. Rows are told apart by the column ``id``."""
        prefix = self.fresh_name() + "_" if stored else None
        for statement in encoder.lookup_sql(prefix, self.dialect, at=at) if stored else ():
            self.run(statement)
        result = self.run(encoder.to_sql(self.load(new), self.dialect, lookup_prefix=prefix, at=at))
        for name in encoder.lookup_tables(prefix, self.dialect, at=at) if stored else ():
            self.run(f"DROP TABLE {name}")  # Spark's outlive its session
        expected = encoder.transform(new)
        assert list(result) == expected.column_names
        order = np.argsort(result["id"])
        assert np.array(result["id"])[order].tolist() == expected["id"].to_pylist()
        for name in encoder.state_.plan.encoded:
            wanted = expected[name].to_numpy()
            # A driver may give a float32 as the shortest digits that identify it.
            found = np.array(result[name], float if self.dialect != "postgres" else wanted.dtype)
            np.testing.assert_allclose(found[order], wanted, tolerance, tolerance, err_msg=name)
        return result


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class DuckDB(Engine):
    dialect, errors = "duckdb", duckdb.Error

    def __init__(self):
        self.connection = duckdb.connect(config={"threads": 1})
        self.connection.execute("SET TimeZone = 'Asia/Tokyo'")

    def create(self, name, table):
        self.connection.register("given", table)
        self.connection.execute(f"CREATE TABLE {quoted(name)} AS FROM given")

    def run(self, sql):
        result = self.connection.sql(sql)
        return {} if result is None else result.to_arrow_table().to_pydict()


class SQLite(Engine):
    dialect, errors = "sqlite", sqlite3.Error

    def __init__(self):
        self.connection = sqlite3.connect(":memory:")

    def create(self, name, table):
        def stored(value):
            if isinstance(value, Decimal):
                return float(value)
            return value.isoformat() if isinstance(value, date) else value

        def types(kind):
            if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
                return "REAL"
            return "INTEGER" if pa.types.is_integer(kind) or kind == pa.bool_() else "TEXT"

        rows = [tuple(map(stored, row)) for row in self.declare(name, table, types)]
        marks = ", ".join("?" * table.num_columns)
        self.connection.executemany(f"INSERT INTO {quoted(name)} VALUES ({marks})", rows)


class Postgres(Engine):
    dialect = "postgres"

    def __init__(self):
        if not (dsn := os.environ.get("MEANFOLD_TEST_POSTGRES")):
            pytest.skip("no PostgreSQL server: set MEANFOLD_TEST_POSTGRES, as .ci/run does")
        import psycopg

        self.errors = psycopg.Error
        self.connection = psycopg.connect(dsn, autocommit=True)
        self.connection.execute("SET search_path = pg_temp")  # tables go with the connection
        self.connection.execute("SET TimeZone = 'Asia/Tokyo'")

    def create(self, name, table):
        def types(kind):
            if pa.types.is_list(kind):
                return types(kind.value_type) + "[]"
            if pa.types.is_timestamp(kind):
                return "timestamptz" if kind.tz else "timestamp"
            if pa.types.is_decimal(kind) or kind == pa.uint64():
                return "numeric"
            names = {"int32": "int", "int64": "bigint", "double": "float8", "float": "real"}
            names |= {"int8": "smallint", "binary": "bytea"}
            return (names | {"bool": "bool", "date32[day]": "date"}).get(str(kind), "text")

        rows = self.declare(name, table, types)
        with self.connection.cursor().copy(f"COPY {quoted(name)} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


class Spark(Engine):
    dialect = "spark"

    def __init__(self):
        self.connection = session()
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        self.errors = PySparkException, Py4JJavaError  # the second, if it arose in a broadcast

    def create(self, name, table):
        from pyspark.sql.pandas.types import from_arrow_schema

        fields = [
            f.with_type(pa.decimal128(20, 0)) if f.type == pa.uint64() else f for f in table.schema
        ]
        table = table.cast(pa.schema(fields))
        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        view = "`" + name.replace("`", "``") + "`"
        self.connection.createDataFrame(table, schema).createTempView(view)

    @contextmanager
    def settings(self, values):
        conf = self.connection.conf
        before = {name: conf.get(name) for name in values}
        try:
            for name, value in values.items():
                conf.set(name, value)
            yield
        finally:
            for name, value in before.items():
                conf.set(name, value)

    def run(self, sql):
        return self.connection.sql(sql).toArrow().to_pydict()


ENGINES = {each.dialect: each for each in (DuckDB, SQLite, Postgres, Spark)}


def params(dialects=ENGINES):
    return [pytest.param(each, marks=[on_spark] * (each == "spark")) for each in dialects]


def on(*dialects):
    """Runs a test on these engines only."""
    return pytest.mark.parametrize("engine", params(dialects), indirect=True)
