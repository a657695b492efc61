"""The encoded columns of some rows, by every road that a fitted encoder can take.

A road takes the encoder and an Arrow table whose first column rises. It returns columns by name.
"""

import json
import pickle
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import pyarrow as pa

import meanfold as mf
from export import sql_engines
from lazy_frames import collect, lazy
from meanfold.export.onnx import feed


def in_order(table, rows):
    """The columns of an engine's result, whose rows may have come in any order."""
    table = pa.table(table).sort_by(rows.column_names[0])
    assert table[rows.column_names[0]].to_pylist() == rows.column(0).to_pylist()
    return table.to_pydict()


def without_categories(table):
    """The table as a database or a file holds it, with plain values in place of categories."""
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            table = table.set_column(place, field.name, table[place].cast(field.type.value_type))
    return table


def in_memory(encoder, rows):
    return encoder.transform(rows).to_pydict()


def row_by_row(encoder, rows):
    return pa.Table.from_pylist([*map(encoder.transform_one, rows.to_pylist())]).to_pydict()


def saved_and_loaded(encoder):
    with TemporaryDirectory() as folder:
        encoder.save(Path(folder, "saved.meanfold"))
        return mf.load(Path(folder, "saved.meanfold"))


def from_a_file(encoder, rows):
    return in_memory(saved_and_loaded(encoder), rows)


def from_a_pickle(encoder, rows):
    return in_memory(pickle.loads(pickle.dumps(encoder)), rows)


def on_engine(engine, encoder, rows):
    return in_order(collect(encoder.transform(lazy(engine, rows))), rows)


@cache
def database(dialect):
    return sql_engines.ENGINES[dialect]()


def in_sql(dialect, encoder, rows, *, stored=False, at=None):
    """With ``stored``, the levels are in look-up tables and not in the query."""
    engine = database(dialect)
    source = engine.fresh_name()
    prefix = engine.fresh_name() + "_" if stored else None
    query = encoder.to_sql(source, dialect, lookup_prefix=prefix, at=at)
    for statement in encoder.lookup_sql(prefix, dialect, at=at) if stored else ():
        engine.run(statement)
    engine.load(without_categories(rows), source)
    result = engine.run(query)
    for name in encoder.lookup_tables(prefix, dialect, at=at) if stored else ():
        engine.run(f"DROP TABLE {name}")
    return in_order(result, rows)


def in_onnx(encoder, rows, *, at=None):
    model, options = encoder.to_onnx(at=at), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = json.loads({entry.key: entry.value for entry in model.metadata_props}["columns"])
    return dict(zip(names, session.run(None, feed(model, rows))[0].T, strict=True))


ROADS = {
    "memory": in_memory,
    "one row": row_by_row,
    "file": from_a_file,
    "pickle": from_a_pickle,
    "polars": partial(on_engine, "polars"),
    "duckdb": partial(on_engine, "duckdb"),
    "sql": partial(in_sql, "duckdb"),
    "sqlite": partial(in_sql, "sqlite"),
    "onnx": in_onnx,
}


def by_every_road(encoder, rows, *, onnx=True, sqlite=True):
    """A matrix by the road's name. ``rows`` is an Arrow table with a rising ``id``."""
    rows = rows.select(["id", *(name for name in rows.column_names if name != "id")])
    names, found = list(encoder.transform_one(rows.to_pylist()[0])), {}
    for name, road in ROADS.items():
        if {"onnx": onnx, "sqlite": sqlite}.get(name, True):
            columns = road(encoder, rows)
            found[name] = np.array([columns[name] for name in names], float).T
    return found
