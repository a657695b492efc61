"""Columns that only pass through are not converted, and a copy of the target is refused."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import meanfold as mf
from libraries import make
from meanfold.data.frames import Frame

LIBRARIES = ["pandas", "polars", "pyarrow"]
COPY = "'churn' is also a column of X"


@pytest.fixture
def converted(monkeypatch):
    """The names of the columns that were converted whole."""
    names = set()
    column = Frame.column

    def noting(frame, name):
        names.add(name)
        return column(frame, name)

    monkeypatch.setattr(Frame, "column", noting)
    return names


def customers(n_rows=200, **more):
    rng = np.random.default_rng(0)
    columns = {"city": rng.choice(list("abcde"), n_rows), "x": rng.random(n_rows)} | more
    return {name: np.asarray(values).tolist() for name, values in columns.items()}


@pytest.mark.parametrize("library", LIBRARIES)
def test_default_keys_convert_no_column_of_numbers(library, converted):
    rng = np.random.default_rng(1)
    floats = {f"f{number}": rng.random(12_000) for number in range(5)}
    X = make(library, customers(12_000, age=rng.integers(90, size=12_000), **floats))
    encoder = mf.TargetEncoder()
    encoder.fit_transform(X, rng.integers(2, size=12_000))
    with pytest.warns(mf.LeakageWarning):
        encoder.transform(X)
    assert converted == {"city"}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_numbers_of_an_array_pass_through_unconverted(dtype, order, converted):
    X = np.random.default_rng(0).integers(9, size=(12_000, 6)).astype(dtype, order=order)
    encoder = mf.TargetEncoder([1, 4], stats={"x1": ["mean", "count"]})
    result = encoder.fit_transform(X, np.arange(12_000) % 2)
    assert_array_equal(result[:, [0, 3, 4, 6]], X[:, [0, 2, 3, 5]])
    assert converted == {"x1", "x4"}


def test_floats_among_the_objects_of_an_array_are_not_converted(converted):
    X = pd.DataFrame(customers(12_000, late=np.zeros(12_000))).to_numpy()
    X[-1, 2] = "none"
    result = mf.TargetEncoder().fit_transform(X, np.arange(12_000) % 2)
    assert_array_equal(result[:, 1], X[:, 1].astype(float), strict=True)
    assert converted == {"x0", "x2"}


def test_results_do_not_share_their_labels():
    X = pd.DataFrame(customers())
    encoder = mf.TargetEncoder().fit(X, np.arange(200) % 2)
    first = encoder.transform(X[:1])
    first.columns.name = "changed"
    assert encoder.transform(X[:1]).columns.name is None


@pytest.mark.skipif(pd.__version__ < "3", reason="pandas shares columns only under copy on write")
def test_floats_around_a_named_target_are_not_copied():
    X = pd.DataFrame(np.random.default_rng(0).random((2000, 6)), columns=list("abycde"))
    X["city"] = list("pq") * 1000
    result = mf.TargetEncoder().fit_transform(X, "y")
    assert list(result) == [*"abcde", "city"]
    assert all(np.shares_memory(result[name].to_numpy(), X[name].to_numpy()) for name in "abcde")
    result.iloc[0, 0] = -1
    assert X.iloc[0, 0] > 0


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "yes"), (0.5, 1.25, 7.0)])
@pytest.mark.parametrize("keys", [None, "city"])
def test_a_copy_of_a_target_without_a_name_is_refused(library, labels, keys):
    y = np.random.default_rng(1).choice(labels, 200)
    with pytest.raises(mf.DataError, match=COPY) as refusal:
        mf.TargetEncoder(keys).fit_transform(make(library, customers(churn=y)), y)
    assert refusal.value.column == "churn"


@pytest.mark.parametrize("dtype", ["category", "Int8", "float32", object])
@pytest.mark.parametrize("given", [list, pd.Series, pa.array, np.vstack])
def test_a_copy_is_found_in_any_type_and_in_sorted_rows(dtype, given):
    y = np.repeat([0, 1], [180, 20])
    X = pd.DataFrame(customers(churn=y)).astype({"churn": dtype})
    with pytest.raises(mf.DataError, match=COPY):
        mf.TargetEncoder().fit(X, given(y))


@pytest.mark.parametrize("counts", [(6, 6), (181, 19)])
def test_a_match_that_could_be_chance_is_taken(counts):
    y = np.repeat([0, 1], counts)
    X = pd.DataFrame(customers(len(y), flag=y))
    assert_array_equal(mf.TargetEncoder().fit_transform(X, y)["flag"], y)


def test_a_column_that_differs_in_one_row_or_is_dropped_is_taken():
    y = np.arange(200) % 2
    X = pd.DataFrame(customers(churn=y))
    assert list(mf.TargetEncoder("city", remainder="drop").fit_transform(X, y)) == ["city"]
    X.loc[150, "churn"] = 1
    assert "churn" in mf.TargetEncoder("city").fit_transform(X, y)


def test_columns_that_begin_as_a_rare_target_does_are_not_converted(converted):
    y = np.repeat([0, 1], [170, 30])
    mf.TargetEncoder("city").fit(pd.DataFrame(customers(flag=np.zeros(200))), y)
    assert converted == {"city"}


def test_an_audit_reports_a_copy():
    y = np.random.default_rng(1).choice(["no", "yes"], 400)
    report = mf.audit(mf.TargetEncoder(), pd.DataFrame(customers(400, churn=y)), y)
    assert report.table.set_index("key")["verdict"]["churn"] == "too good"
