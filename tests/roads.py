"""The encoded columns of some rows, by every road that a fitted encoder can take."""

import pickle
import sqlite3

import duckdb
import numpy as np
import onnxruntime
import polars as pl
import pyarrow as pa


def by_every_road(encoder, rows, *, onnx=True, sqlite=True):
    """By the road's name. ``rows`` is an Arrow table with a rising ``id``."""
    records = rows.to_pylist()
    names = list(encoder.transform_one(records[0]))
    tables = {
        "memory": encoder.transform(rows),
        "pickle": pickle.loads(pickle.dumps(encoder)).transform(rows),
        "polars": encoder.transform(pl.from_arrow(rows).lazy()).collect().to_arrow(),
        "duckdb": encoder.transform(duckdb.from_arrow(rows)).to_arrow_table(),
        "sql": duckdb.connect().register("t", rows).sql(encoder.to_sql("t")).to_arrow_table(),
    }
    if sqlite:
        connection = sqlite3.connect(":memory:")
        rows.to_pandas().to_sql("t", connection, index=False)
        cursor = connection.execute(encoder.to_sql("t", "sqlite"))
        columns = zip(*cursor.fetchall(), strict=True)
        tables["sqlite"] = pa.table(list(columns), [column[0] for column in cursor.description])
        connection.close()
    found = {road: np.column_stack(t.sort_by("id").select(names)) for road, t in tables.items()}
    found["one row"] = np.array([list(encoder.transform_one(row).values()) for row in records])
    if onnx:
        session = onnxruntime.InferenceSession(encoder.to_onnx().SerializeToString())
        inputs = {port.name: _input(rows[port.name], port.type) for port in session.get_inputs()}
        found["onnx"] = session.run(None, inputs)[0]
    return found


def _input(column, kind):
    from meanfold.export.onnx.inputs import MISSING_TEXT

    if kind == "tensor(string)":
        return column.fill_null(MISSING_TEXT).to_numpy()[:, None]
    return column.to_numpy().astype(np.int64 if "int" in kind else float)[:, None]
