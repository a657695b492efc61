"""Making and reading frames of every lazy engine, and comparing them with tables in memory."""

from dataclasses import replace

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import meanfold as mf
from meanfold.engines.lazy.backends import Engine
from spark_session import on_spark, session

LOCAL = ["polars", "duckdb"]
ENGINES = [*LOCAL, pytest.param("spark", marks=on_spark)]


def lazy(engine, table):
    """A lazy frame from an Arrow table or a dict of columns. DuckDB gets its own connection."""
    table = pa.table(table)
    if engine == "polars":
        return pl.from_arrow(table).lazy()
    if engine == "duckdb":
        return duckdb.connect().from_arrow(table)
    spark = session()  # first, as it skips the test where there is no Spark
    from pyspark.sql.pandas.types import from_arrow_schema

    schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
    if not (len(table) and hasattr(session().range(0), "toArrow")):  # as on Spark 3.5
        table = list(zip(*table.to_pydict().values(), strict=True))
    return spark.createDataFrame(table, schema).localCheckpoint()


def as_if_large(monkeypatch, hot):
    """Make Spark treat small tables as too large to broadcast, and so many rows as hot."""
    session()
    monkeypatch.setattr("meanfold.engines.lazy.backends.spark.HOT", hot)
    monkeypatch.setattr("meanfold.engines.lazy.backends.spark.TASK_ROWS", hot)
    monkeypatch.setattr("meanfold.engines.lazy.backends.spark._BROADCAST_VALUES", 0)


def hold_on_duckdb(monkeypatch, n_values):
    """Make DuckDB use temporary tables, as for a large fit, once it holds so many values."""
    monkeypatch.setattr("meanfold.engines.lazy.backends.duckdb._VALUES_HELD", n_values)


def as_if_on_a_cluster(monkeypatch, task_rows):
    """Make polars and DuckDB plan their sorted passes as Spark does, with so many rows a task."""

    def block_edges(engine, frame, column, blocks):
        values = engine.fetch(frame, [column])[column].to_numpy().astype(float)
        return np.quantile(values, np.arange(1, blocks) / blocks, method="lower").tolist()

    monkeypatch.setattr(Engine, "task_rows", task_rows)
    monkeypatch.setattr(Engine, "block_edges", block_edges)


def collect(frame):
    """An Arrow table, in the order of its ``id`` column if it has one."""
    if isinstance(frame, pl.LazyFrame):
        table = frame.collect().to_arrow()
    elif isinstance(frame, duckdb.DuckDBPyRelation):
        table = frame.to_arrow_table()
    elif hasattr(frame, "toArrow"):
        table = frame.toArrow()
    else:
        table = pa.Table.from_batches(frame._collect_as_arrow())
    return table.take(pa.compute.sort_indices(table["id"])) if "id" in table.schema.names else table


def comparable_on(engine, encoder):
    """Spark numbers rows in its own way, and so draws another blur than memory does."""
    if engine == "spark" and isinstance(encoder.cv, mf.Past):
        return encoder.set_params(cv=replace(encoder.cv, blur=0))
    return encoder


def assert_same(found, expected, tolerance=1e-9):
    """A lazy result has the rows and columns of one in memory, and then perhaps the labels."""
    found = found if isinstance(found, pa.Table) else collect(found)
    assert found.column_names[: expected.num_columns] == expected.column_names
    assert found.num_rows == expected.num_rows
    for name in expected.column_names:
        if pa.types.is_floating(expected[name].type):
            assert found[name].type == expected[name].type
            assert found[name].null_count == expected[name].null_count
            absolute = max(tolerance, 1e-6 * ("_std" in name))  # the root of a rounding error
            actual, desired = found[name].to_numpy(), expected[name].to_numpy()
            np.testing.assert_allclose(actual, desired, tolerance, absolute, err_msg=name)
        elif name == "id":
            assert found[name].to_pylist() == expected[name].to_pylist()
