"""Exports match a float32 key with the float64 that it prints as, and the reverse."""

import duckdb
import onnxruntime
import pandas as pd
import pytest

import meanfold as mf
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
