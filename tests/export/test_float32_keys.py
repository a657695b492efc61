"""Exports match a float32 key with the float64 that it prints as, and the reverse."""

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest

import meanfold as mf
from lazy_frames import ENGINES, collect, lazy
from meanfold.export.onnx import feed


@pytest.mark.parametrize(("first", "later"), [("float32", "float64"), ("float64", "float32")])
@pytest.mark.parametrize("key", ["k", ("k", "j"), mf.Items("lists", reduce="max")])
def test_either_width_finds_its_level(key, first, later):
    def rows(values, dtype):
        X = pd.DataFrame({"k": values, "j": 0.3}, dtype=dtype)
        return X.assign(lists=list(X[["k"]].to_numpy()), row=range(len(X)))

    encoder = mf.TargetEncoder([key], smooth=0, unseen=-1, keep=True)
    encoder.fit(rows([0.1, 0.1, 0.7, 0.7, 0.5, 0.5], first), [1, 0, 1, 1, 0, 0])
    new, expected = rows([0.1, 0.7, 0.5, 0.2], later), [0.5, 1, 0, -1]
    [name] = set(encoder.get_feature_names_out()) - set(new)
    found = duckdb.from_df(new).query("rows", encoder.to_sql("rows")).order("row").df()
    assert list(found[name]) == list(encoder.transform(new)[name]) == expected
    if not isinstance(key, mf.Items):
        model = encoder.to_onnx()
        session = onnxruntime.InferenceSession(model.SerializeToString())
        assert list(session.run(None, feed(model, new))[0][:, 0]) == expected


def merged_levels(first, later):
    """Bins of categories that are floats, new rows in another type, and their values."""
    sizes = pd.Categorical(np.array([0.1, 0.7, 2.0] * 40, first))
    encoder = mf.TargetEncoder(mf.OptimalBins("size"), smooth=0, unseen=-1)
    encoder.fit(pd.DataFrame({"id": range(120), "size": sizes}), [0, 1, 1] * 40)
    if later == "int64":
        return encoder, pa.table({"id": [0, 1], "size": [2, 3]}), [1, -1]
    new = pa.table({"id": range(4), "size": np.array([0.1, 0.7, 2.0, 0.3], later)})
    return encoder, new, [0, 1, 1, -1]


WIDTHS = pytest.mark.parametrize(
    ("first", "later"), [("float32", "float64"), ("float64", "float32"), ("float64", "int64")]
)


@WIDTHS
def test_either_width_finds_its_merged_bin_in_sql(engine, first, later):
    encoder, new, expected = merged_levels(first, later)
    result = engine.check(encoder, new)
    assert np.array(result["size_bin"])[np.argsort(result["id"])].tolist() == expected


@WIDTHS
@pytest.mark.parametrize("name", ENGINES)
def test_either_width_finds_its_merged_bin_on_an_engine(name, first, later):
    encoder, new, expected = merged_levels(first, later)
    assert collect(encoder.transform(lazy(name, new)))["size_bin"].to_pylist() == expected
