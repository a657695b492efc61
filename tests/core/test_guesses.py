"""What the encoder makes of columns and targets that nobody described, and what it says of them."""

import warnings
from contextlib import contextmanager
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import meanfold as mf

pytestmark = pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")

CITIES, Y = list("aabbcc"), [1, 0, 1, 1, 0, 0]
MEANS = [0.5, 0.5, 1, 1, 0, 0]
ROADS = {"memory": lambda frame: frame, "duckdb": duckdb.from_df}


@contextmanager
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


def encode(X, keys=None, **params):
    return mf.TargetEncoder(keys, smooth=0, **params).fit(X, Y).transform(X)


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize(
    ("label", "pos_label", "value"),
    [
        *[(label, None, 0) for label in ("no", "No", "N", "FALSE", "0", 0, False)],
        *[(label, None, 1) for label in ("yes", "True", "spam", 1)],
        ("ham", "spam", 0),
        ("no", "no", 1),
    ],
)
def test_one_class(label, pos_label, value, road):
    rows = ROADS[road](pd.DataFrame({"k": CITIES, "y": label}))
    with pytest.warns(UserWarning, match=f"one class, {label!r}, which counts as {value}"):
        encoder = mf.TargetEncoder(pos_label=pos_label).fit(rows, "y")
    assert encoder.transform_one({"k": "a"}) == {"k": value}


def test_a_first_chunk_without_a_yes():
    with pytest.warns(UserWarning, match="one class"):
        encoder = mf.TargetEncoder(smooth=0).partial_fit([["a"], ["b"]], ["No", "No"])
    encoder.partial_fit([["a"]], ["Yes"])
    assert encoder.transform([["a"], ["b"]]).ravel().tolist() == [0.5, 0]
    with quiet():
        mf.TargetEncoder().partial_fit([["a"]], ["ham"], classes=["ham", "spam"])


def labelled(y):
    return pd.DataFrame({"k": "a", "y": y})


@pytest.mark.parametrize("road", ROADS)
def test_prices_as_classes_are_said_aloud(road):
    rows = ROADS[road](labelled(np.tile(np.arange(5, 101, 5), 10)))
    with pytest.warns(UserWarning, match="read as 20 classes.*target_type='continuous'"):
        mf.TargetEncoder().fit(rows, "y")
    with quiet():
        mf.TargetEncoder(target_type="multiclass").fit(rows, "y")


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize("mean", [0.3, 1, 3, 6])
def test_counts_as_classes_are_said_aloud(mean, road):
    for seed in range(5):
        y = np.random.default_rng(seed).poisson(mean, 5000)
        with pytest.warns(UserWarning, match="read as .* classes"):
            mf.TargetEncoder().fit(ROADS[road](labelled(y)), "y")


@pytest.mark.parametrize(
    ("first", "counts"),
    [(0, [50] * 20), (-1, [30, 40, 30]), (1, [5, 5, 10, 30, 50]), (0, [900, 90, 10])],
)
def test_codes_of_classes_are_quiet(first, counts):
    y = np.repeat(np.arange(len(counts)) + first, counts)
    with quiet():
        assert mf.TargetEncoder().fit(labelled(y), "y").target_type_ == "multiclass"


def shop_rows(seed, n=6000):
    """Of these whole numbers, only ``store`` has an effect that its order does not explain."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "store": rng.integers(1000, size=n),
            "city": rng.choice(CITIES, n),
            "row": range(n),
            "zip_id": rng.integers(10_000, 10_300, n),
            "age": rng.integers(18, 90, n),
            "month": rng.integers(1, 13, n),
            "visits": rng.poisson(1, n),
            "income": rng.integers(20_000, 90_000, n),
        }
    )
    curves = ((rows.age - 50) / 25) ** 2 + np.sin(rows.month / 2) + 2 * (rows.visits > 0)
    return rows.assign(y=rng.normal(size=1000)[rows.store] + curves + rng.normal(size=n))


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "label",
    [np.exp, lambda y: y > 2, lambda y: pd.qcut(y, 3, list("abc")).astype(str)],
    ids=["skewed amounts", "binary", "classes"],
)
def test_numbers_that_act_as_ids_are_named(label, seed, road):
    rows = shop_rows(seed)
    rows = rows.assign(y=label(rows.y), store=rows.store.where(rows.row > 99))
    said = r"numbers in 'store' look like ids.*keys=\['store', 'city'\]"
    with pytest.warns(UserWarning, match=said):
        mf.TargetEncoder().fit(ROADS[road](rows), "y")
    with quiet():
        mf.TargetEncoder("city").fit(ROADS[road](rows), "y")
        mf.TargetEncoder().fit(ROADS[road](rows.drop(columns="store")), "y")


@pytest.mark.parametrize("n_rows", [3000, 30_000])
def test_oversampling_makes_no_id_of_a_measurement(n_rows):
    rng = np.random.default_rng(0)
    store = rng.integers(100, size=n_rows)
    rows = pd.DataFrame({"store": store, "miles": rng.integers(10**5, size=n_rows)})
    rows["city"] = rng.choice(list("abcdef"), n_rows)
    rows["y"] = rng.random(n_rows) < 0.5 * rng.random(100)[store] ** 3
    oversampled = pd.concat([rows, *[rows[rows.y]] * 5], ignore_index=True)
    with pytest.warns(UserWarning, match="numbers in 'store' look like ids"):
        mf.TargetEncoder().fit(oversampled, "y")


def test_ids_are_found_in_a_long_table_that_is_sorted_by_them():
    rng = np.random.default_rng(0)
    store = np.arange(100).repeat(2000)
    y = rng.normal(size=100)[store] + rng.normal(size=len(store))
    with pytest.warns(UserWarning, match="'store' look like ids"):
        mf.TargetEncoder().fit(pd.DataFrame({"store": store, "city": "a"}), y)


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize(
    ("spelling", "count"),
    [
        *[(form, 4) for form in ("{}.25%", " {} %", "${},100", "(${}.50)", "-{},5 €", "{}.5")],
        *[(form, 40) for form in ("{}", "{} kms", "{}.0", "EUR{}", "Rs. {}")],
        ("USD {}.5", 4),
    ],
)
def test_amounts_as_text_are_no_classes(spelling, count, road):
    texts = [spelling.format(number + 1) for number in range(count)]
    rows = ROADS[road](labelled([*texts, "?"] * 5))
    with pytest.raises(mf.DataError, match="'y' is text that reads as amounts"):
        mf.TargetEncoder().fit(rows, "y")
    assert len(mf.TargetEncoder(target_type="multiclass").fit(rows, "y").classes_) == count + 1


@pytest.mark.parametrize("road", ROADS)
def test_a_text_that_seldom_repeats_is_no_class(road):
    texts = [f"note {number}" for number in range(31)]
    with pytest.raises(mf.DataError, match="31 different texts in 60 rows"):
        mf.TargetEncoder().fit(ROADS[road](labelled((texts * 2)[:60])), "y")
    assert len(mf.TargetEncoder().fit(ROADS[road](labelled(texts * 2)), "y").classes_) == 31


@pytest.mark.parametrize(
    "classes",
    [
        list("0123456789"),
        ["0.0", "1.0"],
        ["36 months", "60 months"],
        ["<=50K", ">50K"],
        ["CAD 1", "CAD 2"],
        ["ICD 10.5", "ICD 11.5"],
        ["0-10%", "10-20%", "over 20%"],
        [f"{number:03}" for number in range(40)],
    ],
)
def test_classes_may_be_named_by_numbers(classes):
    assert list(mf.TargetEncoder().fit(labelled(classes * 2), "y").classes_) == classes


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7, 7, 8, 8, None, None], MEANS),
        ([True, True, False, False, None, None], MEANS),
        ([None] * 6, [0.5] * 6),
        ([0.5, 1.5, 2, 3, 4, 5], [0.5, 1.5, 2, 3, 4, 5]),
        ([7, 7, 7, 8, 9, 10], [7, 7, 7, 8, 9, 10]),
        ([7, 8, None, None, None, None], [7, 8, None, None, None, None]),
        ([None, *map(Decimal, "77788")], [None, 7, 7, 7, 8, 8]),
    ],
)
def test_objects_beside_text_are_keys_if_they_are_whole_numbers_that_repeat(values, expected):
    X = pd.DataFrame({"city": CITIES, "k": pd.Series(values, dtype=object)})
    assert list(encode(X)["k"]) == expected


@pytest.mark.parametrize("estimator", [mf.TargetEncoder, mf.AutoTargetEncoder])
@pytest.mark.parametrize("kind", [int, float, Decimal])
def test_salaries_as_objects_stay_numbers(kind, estimator):
    rng = np.random.default_rng(0)
    salary = rng.integers(20_000, 90_000, 300)
    objects = pd.Series([np.nan, *map(kind, salary[1:].tolist())], dtype=object)
    X = pd.DataFrame({"city": rng.choice(CITIES, 300), "salary": objects})
    encoded = estimator(remainder="numbers").fit_transform(X, salary + rng.normal(size=300))
    assert encoded["salary"].tolist()[1:] == salary[1:].tolist()


@pytest.mark.parametrize(
    "vector", [pd.Series, pd.Categorical, pl.Series, pa.array, np.array, list, tuple]
)
def test_a_vector_is_one_column(vector):
    assert np.asarray(encode(vector(CITIES))).tolist() == [[mean] for mean in MEANS]


def test_a_series_keeps_its_name_and_index():
    X = pd.Series(CITIES, range(10, 16), name="city")
    pd.testing.assert_frame_equal(encode(X), pd.DataFrame({"city": MEANS}, X.index))


@pytest.mark.parametrize("X", [np.arange(6) / 2, [["a"], ["a", "b"]] * 3])
def test_what_may_not_be_one_column_is_refused(X):
    with pytest.raises(ValueError, match="Reshape your data"):
        encode(X)


def test_the_name_of_a_file_is_refused():
    with pytest.raises(ValueError, match="Read the file first"):
        encode("cities.csv")


def test_nested_column_labels_are_kept():
    X = pd.DataFrame({("shop", "city"): CITIES, ("shop", "size"): 1.5})
    X.columns.names = ["of", "what"]
    pd.testing.assert_index_equal(encode(X).columns, X.columns)
    found = encode(X, [("shop", "city")], stats=["mean"])
    assert list(found) == [("shop", "city_mean"), ("shop", "size")]
    assert list(found["shop", "city_mean"]) == MEANS


def test_complex_numbers_pass_through():
    X = pd.DataFrame({"city": CITIES, "z": 1 + 2j})
    pd.testing.assert_frame_equal(encode(X), X.assign(city=MEANS))
    with pytest.raises(ValueError, match="column 'z' can only pass through"):
        encode(X, "z")


def test_the_table_shows_intervals_as_written_and_in_order():
    X = pd.DataFrame({"k": pd.cut([1, 1, 7, 7, 15, np.nan], [0, 5, 10, 20])})
    table = mf.TargetEncoder().fit(X, Y).table()
    assert list(table["k"].dropna()) == ["(0, 5]", "(5, 10]", "(10, 20]"]


def test_the_table_lists_levels_without_evidence():
    X = pd.DataFrame({"k": CITIES, "t": range(6)})
    weighted = mf.TargetEncoder(smooth=0).fit(X, Y, sample_weight=[1, 1, 1, 1, 0, 0])
    waiting = mf.TargetEncoder(smooth=0, cv=mf.Past("t")).fit(X, [1, 0, 1, 1, None, None])
    for encoder in (weighted, waiting):
        expected = {"k": ["a", "b", "c"], "count": [2, 2, 0], "k_mean": [0.5, 1, 0.75]}
        assert encoder.table().to_dict("list") == expected


def test_messages_name_the_remedy():
    X = pd.DataFrame({"k": CITIES, "j": CITIES, "lat": range(6), "lon": range(6)})
    with pytest.raises(ValueError, match=r"several keys, so name one, as in table\('k'\)"):
        mf.TargetEncoder().fit(X, Y).table()
    for pattern in (r"\s+", "[,;]", r"\|"):
        with pytest.raises(ValueError, match=r"plain text, not a pattern.*sep=' '"):
            encode(X, mf.Items("k", sep=pattern))
    assert "k_mean" in encode(X, mf.Items("k", sep="[SEP]"))
    grids = [(mf.Bins("lat", count), mf.Bins("lon", count)) for count in (2, 3)]
    with pytest.raises(ValueError, match=r"Bins\('lat', 3, name='lat_2'\)"):
        encode(X, grids)
    grids[1] = (mf.Bins("lat", 3, name="lat_2"), mf.Bins("lon", 3))
    assert list(encode(X, grids))[-2:] == ["lat_bin_x_lon_bin", "lat_2_x_lon_bin"]


def test_no_keys_leave_the_table_unchanged(tmp_path):
    X = pd.DataFrame({"k": CITIES, "t": range(6)})
    for cv in (2, mf.Past("t"), mf.LeaveOneOut()):
        encoder = mf.TargetEncoder([], cv=cv)
        pd.testing.assert_frame_equal(encoder.fit_transform(X, Y), X)
        encoder.partial_fit(X, Y).save(tmp_path / "saved")
        pd.testing.assert_frame_equal(mf.load(tmp_path / "saved").transform(X), X)
        assert encoder.transform_one({"t": 9}) == {}
    lazy = mf.TargetEncoder([], cv=mf.Folds(2, by="t"))
    found = lazy.fit_transform(duckdb.from_df(X.assign(y=Y)), "y").project("k, t")
    assert sorted(found.fetchall()) == list(zip(CITIES, range(6), strict=True))
    query = mf.TargetEncoder([]).fit(X, Y).to_sql("rows")
    assert duckdb.from_df(X).query("rows", query).fetchall() == sorted(found.fetchall())
    with pytest.raises(ValueError, match="no keys"):
        lazy.to_onnx()


def test_a_complex_column_stops_neither_search_nor_audit():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"k": rng.choice(CITIES, 200), "z": 1j}), rng.integers(2, size=200)
    assert mf.AutoTargetEncoder().fit_transform(X, y)["z"].equals(X["z"])
    assert "k" in str(mf.audit(mf.TargetEncoder(), X, y))
