"""Later rows of a raw table, which are not always written as the training rows were."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import meanfold as mf

LIBRARIES = {
    "pandas": lambda table: table,
    "polars": lambda table: pl.DataFrame(table.to_dict("list")),
    "pyarrow": lambda table: pa.table(table.to_dict("list")),
}
DAYS = pd.date_range("2024-01-01", periods=200)


@pytest.fixture(scope="module")
def searched():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"store": rng.integers(30, size=600), "size": rng.uniform(size=600)})
    X["open"] = rng.random(600) < 0.5
    y = rng.normal(size=30)[X.store] + rng.normal(size=600) / 10
    return mf.AutoTargetEncoder().fit(X, y)


@pytest.mark.parametrize("library", LIBRARIES)
def test_markers_in_a_column_that_was_numbers_are_missing(searched, library, tmp_path):
    assert "store" in searched.layout().inputs  # A key reads it, too.
    written = {"store": ["3", "?", "7"], "size": ["?", "0.5", ""], "open": ["True", "FALSE", "?"]}
    meant = {"store": [3, np.nan, 7], "size": [np.nan, 0.5, np.nan], "open": [1, 0, np.nan]}
    expected = searched.transform(pd.DataFrame(meant))
    searched.save(tmp_path / "encoder.meanfold")
    for encoder in (searched, mf.load(tmp_path / "encoder.meanfold")):
        result = pa.table(encoder.transform(LIBRARIES[library](pd.DataFrame(written))))
        pd.testing.assert_frame_equal(result.to_pandas(), expected)


@pytest.mark.parametrize(("written", "meant"), [("?", None), ("", None), (" 3", 3), ("7.0", 7)])
def test_one_row_reads_markers_as_a_table_does(searched, written, meant):
    row = {"store": written, "size": 0.5, "open": True}
    assert searched.transform_one(row) == searched.transform_one(row | {"store": meant})
    assert row["store"] == written


@pytest.mark.parametrize("as_type", [str, object])
def test_long_ids_beside_a_marker_find_their_levels(as_type):
    rng = np.random.default_rng(0)
    user = rng.integers(50, size=2000)
    X = pd.DataFrame({"user": rng.integers(2**60, 2**62, 50)[user]})
    y = rng.normal(size=50)[user] + rng.normal(size=2000)
    auto = mf.AutoTargetEncoder(bins=2).fit(X, y)
    expected = auto.transform(X[:3]).user_exact.tolist()
    marked = pd.DataFrame({"user": [*X.user[:3], "?"]}).astype(as_type)
    assert auto.transform(marked).user_exact[:3].tolist() == expected
    assert auto.transform_one({"user": str(X.user[0])})["user_exact"] == expected[0]


def test_one_row_with_a_marker_falls_in_the_bin_of_missing_values():
    X = pd.DataFrame({"size": [1, 9, np.nan]})
    encoder = mf.TargetEncoder(mf.Bins("size", [5]), smooth=0, remainder="numbers")
    encoder.fit(X, [0.5, 1.5, 4.0])
    assert [encoder.transform_one({"size": cell})["size_bin"] for cell in "?9"] == [4.0, 1.5]


@pytest.mark.parametrize(
    ("cv", "groups"),
    [(5, "part"), (mf.Folds(column="part"), None), (mf.Past("part"), None)],
    ids=["groups", "folds", "time"],
)
def test_markers_are_missing_beside_a_column_that_the_scheme_reads(cv, groups, tmp_path):
    X = pd.DataFrame({"part": np.arange(40) // 4, "shop": list("ab") * 20, "dose": 0.5})
    auto = mf.AutoTargetEncoder(cv=cv).fit(X, np.arange(40) % 3 / 2, groups=groups)
    auto.save(tmp_path / "encoder.meanfold")
    later = pd.DataFrame({"part": 10, "shop": "a", "dose": ["?", "2.5"]})
    for encoder in (auto, mf.load(tmp_path / "encoder.meanfold")):
        result = encoder.transform(later)
        np.testing.assert_array_equal(result[["part", "dose"]], [[10, np.nan], [10, 2.5]])


CODES = ["239246776", "12345678901234", "239246776.1", "SKU1"]


@pytest.mark.parametrize("cv", [5, mf.Past("day")], ids=["folds", "time"])
@pytest.mark.parametrize(
    ("later", "written"),
    [
        ([239246776, 12345678901234, 7], [*CODES[:2], "7"]),
        ([239246776.0, 12345678901234.0, 239246776.1, np.nan], [*CODES[:3], None]),
        ([239246776, "SKU1"], [CODES[0], CODES[3]]),
    ],
    ids=["integers", "floats", "mixed"],
)
def test_codes_that_were_text_for_a_stray_cell_may_come_as_numbers(later, written, cv, tmp_path):
    X = pd.DataFrame({"item": CODES * 10, "day": range(40)})
    mf.AutoTargetEncoder(cv=cv).fit(X, [0.5, 2, 4, 9] * 10).save(tmp_path / "encoder.meanfold")
    encoder = mf.load(tmp_path / "encoder.meanfold")
    rows, as_text = (pd.DataFrame({"item": cells, "day": 40}) for cells in (later, written))
    expected = encoder.transform(as_text)["item"].tolist()
    assert len(set(expected)) == len(expected)
    assert encoder.transform(rows)["item"].tolist() == expected
    singly = [encoder.transform_one({"item": cell, "day": 40})["item"] for cell in later]
    assert singly == pytest.approx(expected)
    labels = np.arange(len(later)) / 2
    twin = mf.load(tmp_path / "encoder.meanfold").partial_fit(as_text, labels)
    pd.testing.assert_frame_equal(encoder.partial_fit(rows, labels).table(), twin.table())


@pytest.mark.parametrize("levels", [["7", "007"], ["red", "green"], ["7|8", "7|08", "8|08"]])
def test_numbers_are_refused_where_they_cannot_stand_for_the_text(levels):
    X = pd.DataFrame({"x": levels * 10})
    auto = mf.AutoTargetEncoder().fit(X, np.arange(len(X)) / 2)
    with pytest.raises(mf.DataError, match="'x' held text"):
        auto.transform(pd.DataFrame({"x": [2134, 94107]}))


def read_back(cells):
    return pd.read_csv(io.StringIO(pd.DataFrame({"x": cells}).to_csv(index=False)))


@pytest.mark.parametrize(
    ("cells", "later"),
    [
        (["S", "M", "L", "38"], "38"),
        (["428|250", "428|V57", "250|V57|38"], "428"),
        ([*DAYS.strftime("%Y%m%d"), "?"], "20240801"),
        ([*map(str, range(100, 400)), "250.01", "V45", "V57", "V58", "E909"], "250.01"),
        (["02134", "94107", "K1A"], "02134"),
        (["True", "False", "?"], "True"),
        (["TRUE", "FALSE", "unknown"], "FALSE"),
    ],
    ids=["sizes", "items", "dates", "diagnoses", "zip codes", "booleans", "capitals"],
)
def test_a_single_row_may_be_typed_by_its_own_read_csv(cells, later):
    X = read_back(cells * 8)
    auto = mf.AutoTargetEncoder().fit(X, np.arange(len(X)) % len(cells) + 0.5)
    expected, row = auto.transform(pd.DataFrame({"x": [later]})), read_back([later])
    assert row["x"].dtype.kind in "ifb"
    assert expected.notna().all(axis=None)
    pd.testing.assert_frame_equal(auto.transform(row), expected)
    assert auto.transform_one(row.iloc[0].to_dict()) == pytest.approx(expected.iloc[0].to_dict())


def test_feed_reads_typed_columns_as_transform_does():
    onnx = pytest.importorskip("meanfold.export.onnx")
    prices = [f"{row}.500" for row in range(1, 60)]
    X = pd.DataFrame({"zip": ["02134", "94107"] * 30, "price": [*prices, "950"]})
    model = mf.AutoTargetEncoder(serve="onnx").fit(X, np.arange(60) / 2).to_onnx()
    inputs = onnx.feed(model, pd.DataFrame({"zip": [2134], "price": ["12.500"]}))
    assert (inputs["zip"].item(), inputs["price"].item()) == ("02134", 12_500)
    with pytest.raises(mf.DataError, match="may stand for 12500"):
        onnx.feed(model, pd.DataFrame({"zip": [2134], "price": [12.5]}))


@pytest.mark.parametrize(
    ("lettered", "reading"),
    [(["V45", "V57", "V58.6", "E909"], "read as text"), (["O12"], "read as whole numbers")],
)
def test_several_codes_with_a_letter_make_codes_of_the_numbers_beside_them(lettered, reading):
    X = read_back([*map(str, range(100, 400)), *lettered] * 3)
    auto = mf.AutoTargetEncoder().fit(X, np.random.default_rng(0).normal(size=len(X)))
    assert auto.report_["decision"].iloc[-1].startswith(reading)


def test_thousands_that_read_csv_took_for_fractions_are_refused(tmp_path):
    prices = [f"{price:,}".replace(",", ".") for price in [950, 1_250_000, *range(2000, 9000, 50)]]
    auto = mf.AutoTargetEncoder().fit(read_back(prices), np.arange(len(prices)) / 2)
    auto.save(tmp_path / "encoder.meanfold")
    encoder, misread = mf.load(tmp_path / "encoder.meanfold"), read_back(["12.500", "950"])
    for use in (encoder.transform, lambda rows: encoder.partial_fit(rows, [0.5, 1])):
        with pytest.raises(mf.DataError, match=r"'x' held text with a point.*dtype=str"):
            use(misread)
    with pytest.raises(mf.DataError, match=r"12\.5 may stand for 12500"):
        encoder.transform_one({"x": 12.5})
    for cells in (["12.500", "950"], [12_500, 950], [12_500.0, 950.0]):
        assert encoder.transform(pd.DataFrame({"x": cells}))["x_number"].tolist() == [12_500, 950]
    assert np.isnan(encoder.transform_one({"x": np.nan})["x_number"])


def test_a_chunk_with_markers_refreshes_as_one_with_gaps(searched, tmp_path):
    searched.save(tmp_path / "encoder.meanfold")
    tables = []
    for stores in (["3", "?"], [3, np.nan]):
        chunk = pd.DataFrame({"store": stores, "size": 0.5, "open": True})
        encoder = mf.load(tmp_path / "encoder.meanfold").partial_fit(chunk, [9.5, 0.5])
        tables.append(encoder.transform(chunk.assign(size=0.25)))
    pd.testing.assert_frame_equal(*tables)


def test_numbers_that_come_back_with_a_unit_give_a_warning(searched):
    later = pd.DataFrame({"store": [1, 2, 3], "size": ["0.5 kg", "2 kg", "1 kg"], "open": True})
    with pytest.warns(mf.UnseenWarning, match=r"'size' is read as plain numbers.*100%.*'0.5 kg'"):
        assert searched.transform(later)["size"].isna().all()


def test_a_named_group_column_passes_through_unless_only_numbers_may():
    X = pd.DataFrame({"patient": list("abcdefghij") * 4, "dose": np.arange(40) / 2})
    y = np.arange(40) % 3 / 2
    passed = mf.AutoTargetEncoder().fit_transform(X, y, groups="patient")
    assert passed["patient"].equals(X["patient"])
    numbers = mf.AutoTargetEncoder(remainder="numbers").fit_transform(X, y, groups="patient")
    assert "patient" not in numbers


def test_text_that_is_kept_beside_its_key_stays_text():
    X = pd.DataFrame({"city": ["Oslo", "Rome"], "size": [1.5, 2.5]})
    encoder = mf.TargetEncoder("city", keep=True, remainder="numbers").fit(X, [0.5, 1.5])
    result = encoder.transform(pd.DataFrame({"city": ["Oslo"], "size": ["3.5"]}))
    assert (result["city"][0], result["size"][0]) == ("Oslo", 3.5)


RESPELT = {
    "format": (mf.Days("x", errors="coerce"), DAYS.strftime("%F"), DAYS.strftime("%d.%m.%Y")),
    "order": (
        mf.Calendar("x", "month", format="%d/%m/%Y", errors="coerce"),
        DAYS.strftime("%d/%m/%Y"),
        DAYS.strftime("%m/%d/%Y"),
    ),
    "marks": (mf.Number("x"), [f"1,{n:03}.5" for n in range(200)], ["1.234,5"] * 3),
    "unit": (mf.Bins(mf.Number("x"), 4), [f"{n} km" for n in range(200)], ["5 km", "7 mi"] * 9),
}


@pytest.mark.parametrize("change", RESPELT)
def test_a_batch_in_another_spelling_gives_a_warning(change):
    key, at_fit, later = RESPELT[change]
    encoder = mf.TargetEncoder(key).fit(pd.DataFrame({"x": at_fit}), np.arange(200) / 7)
    batch = pd.DataFrame({"x": later})
    message = r"Column 'x' is read as in .*such as '.+'\. They become NaN\. Write them as at fit"
    with warnings.catch_warnings(action="error", category=mf.UnseenWarning):
        with pytest.raises(mf.UnseenWarning, match=message):
            encoder.transform(batch)
        with pytest.raises(mf.UnseenWarning, match=message):
            encoder.partial_fit(batch, np.arange(len(batch)) / 7)


def test_as_many_markers_as_at_fit_give_no_warning(tmp_path):
    def prices(start):
        return pd.DataFrame({"x": [f"${n}" if n % 3 else "ask" for n in range(start, start + 300)]})

    mf.TargetEncoder(mf.Number("x")).fit(prices(0), np.arange(300) / 7).save(tmp_path / "e")
    encoder = mf.load(tmp_path / "e")
    with warnings.catch_warnings(action="error"):
        assert encoder.transform(prices(300))["x_number"].isna().sum() == 100
        encoder.transform(pd.DataFrame({"x": ["?", "N/A", " ", None] * 20}))
    with pytest.warns(mf.UnseenWarning, match="'ask'"):
        encoder.transform(pd.DataFrame({"x": ["ask"] * 50}))
