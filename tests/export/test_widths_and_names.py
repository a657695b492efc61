"""How many columns a dialect allows, and the names that skl2onnx gives to inputs."""

import sqlite3

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.pipeline import make_pipeline

import meanfold as mf


def wide(columns):
    rows = pa.table({"k": ["a", "b"]} | {f"c{i}": [0.5, 0.5] for i in range(columns - 1)})
    return mf.TargetEncoder("k", smooth=0).fit(rows, [0, 1]), rows


@pytest.mark.parametrize(("dialect", "most"), [("postgres", 1664), ("sqlite", 2000)])
def test_a_result_that_is_too_wide_is_refused(dialect, most):
    assert wide(most)[0].to_sql("rows", dialect).count(",\n") == most - 1
    with pytest.raises(mf.DataError, match=f"{most + 1:,} columns, but .* at most {most:,}"):
        wide(most + 1)[0].to_sql("rows", dialect)


def test_sqlite_runs_its_widest_result():
    encoder, rows = wide(2000)
    db = sqlite3.connect(":memory:")
    rows.to_pandas().to_sql("events", db, index=False)
    assert [row[0] for row in db.execute(encoder.to_sql("events", "sqlite"))] == [0, 1]
    db.close()


def test_a_look_up_table_that_is_too_wide_is_refused():
    classes = [f"c{i}" for i in range(800)] * 2
    encoder = mf.TargetEncoder(stats=["mean", "sum"], smooth=1, target_type="multiclass")
    with pytest.raises(mf.DataError, match=r"table of 'x0' would have 1,601 columns.* 1,600"):
        encoder.fit([["a"]] * 1600, classes).lookup_sql("v1_", "postgres")


def test_feed_finds_the_columns_that_skl2onnx_respells():
    skl2onnx, runtime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    from meanfold.export.onnx import feed

    X = pd.DataFrame({"home city": list("aab"), "2nd (größe)": list("uvv")}, dtype=object)
    pipeline = make_pipeline(mf.TargetEncoder(smooth=0)).fit(X, [0, 1, 1])
    model = skl2onnx.to_onnx(pipeline, X[:1])
    session = runtime.InferenceSession(model.SerializeToString())
    np.testing.assert_array_equal(
        session.run(None, feed(model, X))[0], [[0.5, 0], [0.5, 1], [1, 1]]
    )
    with pytest.raises(ValueError, match="'home city', 'home_city' alike"):
        feed(model, X.assign(home_city="b"))
