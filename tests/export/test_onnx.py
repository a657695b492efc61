"""Models are run in onnxruntime and compared with ``transform`` or with the whole pipeline."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
import skl2onnx
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import meanfold as mf
from meanfold.export.onnx import feed

pytestmark = pytest.mark.filterwarnings("error::UserWarning:skl2onnx")


def run(model, inputs):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, inputs)[-1]


def check(encoder, new):
    model = encoder.to_onnx()
    names = json.loads(model.metadata_props[0].value)
    expected = encoder.transform(new)
    assert names == [name for name in expected.column_names if name in encoder.state_.plan.encoded]
    wanted = np.column_stack([expected[name].to_numpy() for name in names])
    np.testing.assert_array_equal(run(model, feed(model, new)), wanted, strict=True)


def test_worked_example_with_plain_arrays():
    train = pa.table({"key": ["A", "B", "B", "A", "B"], "n": [1, None, 1, 1, None], "x": [0.0] * 5})
    model = mf.TargetEncoder(["key", "n"], smooth=5).fit(train, [1, 0, 0, 0, 1]).to_onnx()
    inputs = {"key": np.array([["A"], ["B"], ["C"]]), "n": np.array([[1], [-(2**63)], [2]])}
    assert [each.name for each in model.graph.input] == ["key", "n"]
    expected = [[3 / 7, 3 / 8], [3 / 8, 3 / 7], [2 / 5, 2 / 5]]
    np.testing.assert_allclose(run(model, inputs), expected, atol=1e-15)


def test_keys_statistics_and_options(case):
    encoder, new = case
    check(encoder, new)
    check(encoder, new[:1])
    check(encoder, new[:0])


@pytest.mark.on_training_rows
def test_kinds_of_level(levels_case):
    check(*levels_case[1:])


@pytest.mark.parametrize("n_edges", [0, 1, 2, 3, 4, 7, 8, 1000])
@pytest.mark.on_training_rows
def test_bins_at_their_edges(n_edges):
    edges = np.arange(n_edges) / 10
    x = np.concatenate([edges, np.nextafter(edges, 1e9), [np.nan, np.inf, -np.inf]])
    encoder = mf.TargetEncoder(mf.Bins("x", edges), stats="sum")
    check(encoder.fit(pa.table({"x": x}), np.arange(len(x)) + 0.5), pa.table({"x": x[::-1]}))


def test_a_column_that_is_both_a_key_and_binned():
    encoder = mf.TargetEncoder(["n", mf.Bins("n", [1.5])], smooth=0)
    encoder.fit(pa.table({"n": [1, 2, 2**60 + 1, None]}), [0.5, 1, 2, 4])
    check(encoder, pa.table({"n": [None, 2**60, 2**60 + 1, 0, 2]}))


@pytest.mark.on_training_rows
def test_a_cross_too_wide_for_one_integer():
    rng = np.random.default_rng(0)
    train = pa.table({f"c{i}": rng.permutation(3000) for i in range(7)})
    encoder = mf.TargetEncoder(mf.Cross(*train.column_names), smooth=0)
    new = pa.concat_tables([train[:50], train[:50].set_column(3, "c3", train["c3"][50:100])])
    check(encoder.fit(train, rng.normal(size=3000)), new)


def test_names():
    names = ["encoded", "meanfold_constant_1", "meanfold_LabelEncoder_1", "a b\n😀"]
    train = pa.table({name: ["u", "v"] for name in names})
    check(mf.TargetEncoder(smooth=0).fit(train, [0, 1]), train[:1])


@pytest.mark.parametrize("key", [mf.Hierarchy("a", "b"), mf.Joint("a", "b")], ids=str)
def test_unseen_error(key):
    train = pa.table({"a": ["x", "x", None], "b": ["u", "v", "u"]})
    encoder = mf.TargetEncoder(key, unseen="error").fit(train, [0, 1, 1])
    check(encoder, train[1:])
    model = encoder.to_onnx()
    with pytest.raises(Exception, match="the key b has a value not seen at fit"):
        run(model, feed(model, pa.table({"a": ["x"], "b": ["new"]})))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"n": [1]}, "lacks the model's input 'city'"),
        ({"city": [7], "n": [1]}, "'city' held text values at fit but holds integers"),
        ({"city": ["a"], "n": [1.5]}, r"'n' holds 1\.5"),
        ({"city": ["__missing__"], "n": [1]}, "stands for a missing value"),
    ],
)
def test_feed_refuses_what_would_be_misread(columns, message):
    model = (
        mf.TargetEncoder("all").fit(pa.table({"city": ["a", "b"], "n": [1, 2]}), [0, 1]).to_onnx()
    )
    with pytest.raises(ValueError, match=message):
        feed(model, pa.table(columns))


def make_frame(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "city": rng.choice(list("abcde"[: 4 + seed]), n),
            "user": 2**60 + rng.integers(0, 8 + seed, n),
            "age": rng.integers(0, 90, n) / 10,
            "price": rng.normal(size=n),
        }
    )
    X.loc[5::9, "city"] = None
    return X, (X["city"] == "a") ^ (X["user"] % 2 == 0) ^ (rng.random(n) < 0.1)


(TRAIN, Y), (NEW, _) = make_frame(300, 0), make_frame(100, 1)
KEYS = ["city", "user", ("city", "user"), mf.Bins("age", 5)]


def check_pipeline(pipeline, train=TRAIN, new=NEW, tolerance=1e-6):
    is_classifier = hasattr(pipeline.fit(train, Y.astype(int)), "predict_proba")
    model = skl2onnx.to_onnx(
        pipeline, train[:1], options={"zipmap": False} if is_classifier else {}
    )
    expected = pipeline.predict_proba(new) if is_classifier else pipeline.predict(new)[:, None]
    np.testing.assert_allclose(run(model, feed(model, new)), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "last",
    [
        LogisticRegression(),
        RandomForestClassifier(3, random_state=0),
        GradientBoostingRegressor(n_estimators=5, random_state=0),
    ],
    ids=lambda last: type(last).__name__,
)
def test_pipeline(last):
    check_pipeline(make_pipeline(mf.TargetEncoder(KEYS), last))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_column_transformer(dtype):
    columns = make_column_transformer(
        (mf.TargetEncoder(KEYS), ["age", "user", "city"]), (StandardScaler(), ["price"])
    )
    train, new = (each.astype({"price": dtype}) for each in (TRAIN, NEW))
    tolerance = 1e-12 if dtype == "float64" else 1e-6
    check_pipeline(make_pipeline(columns, LogisticRegression()), train, new, tolerance)


def test_long_ids_beside_floats_keep_their_digits():
    columns = make_column_transformer((mf.TargetEncoder(["user"], smooth=1), ["user", "age"]))
    check_pipeline(make_pipeline(columns, Ridge()), TRAIN[["user", "age"]])


def test_auto_encoder():
    auto = mf.AutoTargetEncoder(["city", "user"])
    check_pipeline(make_pipeline(auto, LogisticRegression()))
    assert any(len(key.members) > 1 for key in auto.encoder_.state_.plan.keys)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_as_the_last_step_it_is_exact_and_matches_by_name(dtype):
    encoder = mf.TargetEncoder(KEYS, dtype=dtype).fit(TRAIN, Y)
    model = skl2onnx.to_onnx(encoder, TRAIN[TRAIN.columns[::-1]][:1])
    expected = encoder.transform(NEW).to_numpy(dtype)
    np.testing.assert_array_equal(run(model, feed(model, NEW)), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64, str])
def test_one_matrix_is_matched_by_position(dtype):
    X = np.random.default_rng(0).integers(0, 9, (100, 3)).astype(dtype)
    encoder = mf.TargetEncoder("all", smooth=1).fit(X[:20], np.arange(20) + 0.5)
    model = skl2onnx.to_onnx(encoder, X[:1])
    np.testing.assert_array_equal(run(model, {"X": X}), encoder.transform(X))


@pytest.mark.parametrize(
    ("keys", "inputs", "message"),
    [
        (["user"], {"city": StringTensorType, "user": Int64TensorType}, "passes the text.*'city'"),
        ("all", {"city": StringTensorType, "user": FloatTensorType}, "'user' held values such as"),
        ("all", {"city": StringTensorType, "user": StringTensorType}, "'user' held integers"),
        ("all", {"city": Int64TensorType, "user": Int64TensorType}, "'city' held text"),
        ("all", {"city": StringTensorType}, "Give each column an input of its name"),
        ("all", {"user": Int64TensorType, "town": StringTensorType}, "an input of its name"),
    ],
)
def test_inputs_that_cannot_work_are_refused(keys, inputs, message):
    encoder = mf.TargetEncoder(keys).fit(TRAIN[["city", "user"]], Y)
    types = [(name, kind([None, 1])) for name, kind in inputs.items()]
    with pytest.raises(ValueError, match=message):
        skl2onnx.convert_sklearn(encoder, initial_types=types)


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64()], ids=str)
def test_a_missing_integer_is_not_computed_with(kind):
    train = pa.table({"shop": list("aabb"), "n": pa.array([1, 3, 4, 8], kind)})
    new = pa.table({"shop": list("ab"), "n": pa.array([None, 3], kind)})
    aggregator = mf.Aggregator(["shop", "n"], "n", stats=["deviation", "ratio"]).fit(train)
    model = aggregator.to_onnx()
    assert feed(model, new)["n"].dtype.kind in "iu"
    np.testing.assert_array_equal(run(model, feed(model, new))[:, :2], [[np.nan] * 2, [-3, 0.5]])
    check(aggregator, new)


def test_a_missing_integer_passes_through_as_nan():
    train = pd.DataFrame({"shop": list("aabb"), "n": [1, 3, 4, 8]})
    model = skl2onnx.to_onnx(mf.TargetEncoder("shop", smooth=0).fit(train, [0, 1, 1, 1]), train[:1])
    new = pa.table({"shop": list("ab"), "n": [None, 3]})
    np.testing.assert_array_equal(run(model, feed(model, new)), [[0.5, np.nan], [1, 3]])


def test_a_missing_integer_cannot_go_round_the_encoder():
    train = pd.DataFrame({"shop": [1, 1, 2, 2] * 5, "size": [0.5, 1] * 10, "n": range(20)})
    encoder = mf.TargetEncoder(["shop", "size"])
    columns = make_column_transformer((encoder, ["shop", "size"]), remainder="passthrough")
    pipeline = make_pipeline(columns, Ridge()).fit(train, np.sqrt(train["n"]))
    model = skl2onnx.to_onnx(pipeline, train[:1])
    new = pd.DataFrame({"shop": [np.nan], "size": [0.5], "n": [3]})
    np.testing.assert_allclose(run(model, feed(model, new))[0], pipeline.predict(new), rtol=1e-5)
    with pytest.raises(mf.DataError, match="'n' has missing values, but goes round"):
        feed(model, new.assign(n=np.nan))


@pytest.mark.parametrize("key", [mf.Calendar("day", "month"), mf.Days("day")], ids=str)
def test_text_cannot_be_both_a_key_and_a_date(key):
    train = pa.table({"day": ["2024-03-31", "2024-04-01"]})
    encoder = mf.TargetEncoder([mf.Exact("day"), key])
    with pytest.raises(mf.DataError, match=r"'day'.*as text and another as dates"):
        encoder.fit(train, [0, 1]).to_onnx()
    typed = train.cast(pa.schema({"day": pa.date32()}))
    check(encoder.fit(typed, [0, 1]), typed[:1])


def test_not_fitted():
    with pytest.raises(NotFittedError):
        skl2onnx.to_onnx(mf.TargetEncoder(), TRAIN[:1])
