"""Which columns come out beside the encoded ones, and selectors in ``keys``."""

import copy
import pickle
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import meanfold as mf
from lazy_frames import LOCAL, collect, lazy
from libraries import make


def orders(n=200, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "city": rng.choice(list("abcd"), n),
        "price": rng.normal(size=n),
        "note": rng.choice(list("xy"), n),
        "day": rng.integers(20, size=n) + 20 * seed,
        "user": rng.integers(40, size=n),
    }
    return pd.DataFrame(columns), rng.integers(2, size=n)


X, Y = orders()
NEW = orders(30, seed=1)[0]
TEXT = make_column_selector(dtype_exclude="number")
CASES = [
    ({"remainder": "drop"}, ["city"]),
    ({"remainder": "drop", "keep": True}, ["city", "city_mean"]),
    ({"remainder": "drop", "keys": [("city", "user")]}, ["city_x_user"]),
    ({"remainder": "numbers"}, ["city", "price", "day", "user"]),
    ({"remainder": "numbers", "cv": mf.Past("day")}, ["city", "price", "user"]),
    ({"remainder": "numbers", "cv": mf.Folds(by="user")}, ["city", "price", "day"]),
]


@pytest.mark.parametrize(("params", "names"), CASES)
def test_remainder_only_leaves_columns_out(params, names, tmp_path):
    params = {"keys": "city", "smooth": 2} | params
    whole = mf.TargetEncoder(**params | {"remainder": "passthrough"})
    encoder = mf.TargetEncoder(**params)
    assert encoder.fit_transform(X, Y).equals(whole.fit_transform(X, Y)[names])
    encoder.save(tmp_path / "saved")
    for one in (encoder, mf.load(tmp_path / "saved"), pickle.loads(pickle.dumps(encoder))):
        assert one.transform(NEW).equals(whole.transform(NEW)[names])
        assert one.get_feature_names_out().tolist() == names


@pytest.mark.parametrize("engine", LOCAL)
@pytest.mark.parametrize(("params", "names"), CASES)
def test_a_lazy_result_also_keeps_its_labels(engine, params, names):
    encoder = mf.TargetEncoder(**{"keys": "city", "cv": mf.LeaveOneOut()} | params)
    result = encoder.fit_transform(lazy(engine, X.assign(y=Y)), "y")
    assert collect(result).column_names == [*names, "y"]
    assert collect(encoder.transform(lazy(engine, NEW.drop(columns="note")))).column_names == names


def test_new_rows_need_no_column_that_is_left_out():
    encoder = mf.TargetEncoder("city", remainder="numbers")
    encoder.fit_transform(X, Y, groups="user")
    expected, few = encoder.transform(NEW), NEW[["city", "price", "day"]]
    assert encoder.transform(few).equals(expected)
    in_sql = duckdb.from_df(few).query("few", encoder.to_sql("few")).df()
    np.testing.assert_allclose(in_sql.sort_values("price"), expected.sort_values("price"))
    with pytest.raises(ValueError, match=r"lacks the column.*'price'"):
        encoder.transform(few.drop(columns="price"))


def test_numbers_of_every_library_pass(library):
    table = make(library, {"a": ["u", "v"] * 5, "b": ["w"] * 10, "c": [1.5] * 10})
    encoder = mf.TargetEncoder(0, remainder="numbers")
    assert encoder.fit_transform(table, [0, 1] * 5).shape == (10, 2)
    assert encoder.get_feature_names_out(["a", "b", "c"]).tolist() == ["a", "c"]


@pytest.mark.parametrize("kind", [mf.TargetEncoder, mf.AutoTargetEncoder])
def test_an_encoder_of_the_past_stands_before_a_model(kind):
    def dated(rows):
        return rows.assign(day=pd.to_datetime(rows.day, unit="D"))

    encoder = kind("city", cv=mf.Past("day"), remainder="numbers")
    model = make_pipeline(encoder, LogisticRegression()).fit(dated(X), Y)
    assert model[-1].feature_names_in_.tolist() == ["city", "price", "user"]
    assert model.predict(dated(NEW)).shape == (30,)


def test_encoders_that_pass_other_columns_do_not_merge():
    one, other = (mf.TargetEncoder("city", remainder=r).fit(X, Y) for r in ("drop", "numbers"))
    with pytest.raises(ValueError, match="differ in remainder"):
        one.merge(other)
    with pytest.raises(mf.ParameterError, match="remainder must be one of"):
        mf.TargetEncoder(remainder="all").fit(X, Y)


@pytest.mark.parametrize(
    ("keys", "meant"),
    [
        (TEXT, ["city", "note"]),
        ([TEXT, "user", ("city", "note")], ["city", "note", "user", ("city", "note")]),
        ([TEXT, "note", TEXT], ["city", "note"]),
        ([TEXT, mf.Hierarchy("note", "user")], ["city", mf.Hierarchy("note", "user")]),
        (lambda X: X.columns.str.startswith("c"), ["city"]),
        (lambda X: [0, 4], ["city", "user"]),
        (lambda X: "note", ["note"]),
        (
            lambda X: [mf.Bins("price", [0]), ("city", "note")],
            [mf.Bins("price", [0]), ("city", "note")],
        ),
        ([TEXT, lambda X: []], ["city", "note"]),
    ],
)
def test_a_selector_stands_for_what_it_selects(keys, meant, tmp_path):
    encoder, named = mf.TargetEncoder(keys), mf.TargetEncoder(meant)
    assert encoder.fit_transform(X, Y).equals(named.fit_transform(X, Y))
    assert encoder.keys is keys
    encoder.save(tmp_path / "saved")
    for again in (mf.load(tmp_path / "saved"), pickle.loads(pickle.dumps(encoder))):
        assert again.keys == meant
        assert again.transform(NEW).equals(named.transform(NEW))


def test_a_selector_skips_the_target_and_the_columns_of_the_scheme():
    rows = X.drop(columns="price").assign(y=Y)
    encoder = mf.TargetEncoder(lambda X: X.columns, cv=mf.Past("day"))
    assert list(encoder.fit(rows, "y").smooth_) == ["city", "note", "user"]
    assert list(encoder.fit(lazy("duckdb", rows), "y").smooth_) == ["city", "note", "user"]


def test_the_first_chunk_settles_the_selection():
    encoder = copy.deepcopy(mf.TargetEncoder([TEXT], smooth=2).partial_fit(X[:100], Y[:100]))
    encoder.partial_fit(X[100:150], Y[100:150])
    merged = encoder.merge(mf.TargetEncoder(TEXT, smooth=2).fit(X[150:], Y[150:]))
    expected = mf.TargetEncoder(smooth=2, keys=["city", "note"]).fit(X, Y).transform(NEW)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(merged)).transform(NEW), expected)


def test_a_selector_set_after_the_fit_is_pickled_as_it_is():
    encoder = mf.TargetEncoder(TEXT).fit(X, Y).set_params(keys=make_column_selector("user"))
    assert list(pickle.loads(pickle.dumps(encoder)).fit(X, Y).smooth_) == ["user"]


def test_a_search_from_a_selector_pickles():
    auto = mf.AutoTargetEncoder(lambda X: ["note"]).fit(X, Y)
    again = pickle.loads(pickle.dumps(auto))
    assert again.keys == again.encoder_.keys[:1] == ["note"]
    assert again.transform(NEW).equals(auto.transform(NEW))


def test_a_mask_of_another_length_is_refused():
    with pytest.raises(mf.ParameterError, match="2 booleans for 5 columns"):
        mf.TargetEncoder(lambda X: [True, False]).fit(X, Y)


@pytest.mark.parametrize("kind", [mf.TargetEncoder, mf.AutoTargetEncoder, mf.Aggregator])
def test_a_selector_that_misses_the_text_warns(kind):
    rows = X.astype({"city": "string", "note": "category"})
    with pytest.warns(UserWarning, match="selected no column.*'city', 'note'"):
        result = kind(make_column_selector(dtype_include=bool)).fit_transform(rows, Y)
    assert result.city.equals(rows.city)


@pytest.mark.filterwarnings("error")
def test_an_empty_selection_is_quiet_without_categories():
    assert mf.TargetEncoder(TEXT).fit_transform(X[["price"]], Y).equals(X[["price"]])
    dated = X[["price"]].assign(when=[f"2024-01-{day + 1:02}" for day in X.day])
    assert "price" in mf.AutoTargetEncoder().fit_transform(dated, Y)


def test_numbers_held_as_objects_reach_a_model_as_floats():
    rows = pd.DataFrame(
        {"city": ["a", "b"] * 5, "paid": [True, None] * 5, "sum": [Decimal("1.5"), None] * 5}
    )
    encoder = mf.TargetEncoder("city", remainder="numbers")
    expected = pd.DataFrame({"paid": [1, np.nan] * 5, "sum": [1.5, np.nan] * 5})
    assert encoder.fit_transform(rows, Y[:10])[["paid", "sum"]].equals(expected)
    assert encoder.transform(rows[1:2])[["paid", "sum"]].equals(expected[1:2])
    assert rows.paid.dtype == object
