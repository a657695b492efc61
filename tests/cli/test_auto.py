"""``encode --auto`` on a raw file, against the library on what read_csv makes of it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import meanfold as mf


def orders(n, seed):
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(2, 60))
    store, words = rng.integers(60, size=n), rng.integers(60, size=(n, 5))
    day = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D")
    y = effects[0, store] + effects[1, words].sum(axis=1) / 2 + 2 * (day.day_of_week >= 5)
    note = [" ".join(f"word{word}x" for word in row) for row in words]
    return pd.DataFrame({"store": store, "note": note, "day": day, "x": rng.random(n), "y": y})


@pytest.mark.parametrize("columns", [["store", "note", "day", "x", "y"], ["store", "x", "y"]])
def test_it_does_what_the_library_does(meanfold, columns):
    orders(900, 0)[columns].to_csv("train.csv", index=False)
    orders(80, 1)[columns[:-1]].to_csv("test.csv", index=False)
    meanfold("encode train.csv --test test.csv --target y --auto --out out")
    auto = mf.AutoTargetEncoder()
    read = partial(pd.read_csv, float_precision="round_trip")  # the default misses last digits
    expected = auto.fit_transform(read("train.csv"), "y")
    assert "store_exact" in expected
    pd.testing.assert_frame_equal(read("out/train.csv").drop(columns="y"), expected, rtol=1e-12)
    pd.testing.assert_frame_equal(
        read("out/test.csv"), auto.transform(read("test.csv")), rtol=1e-12
    )


def test_a_text_row_id_passes_through_also_in_python(meanfold):
    rows = orders(200, 0)[["store", "x", "y"]].assign(id=[f"r{n}" for n in range(200)], empty=None)
    rows[:150].to_csv("train.csv", index=False)
    meanfold("encode train.csv --target y --auto --out out")
    assert pd.read_csv("out/train.csv")["id"].equals(rows["id"][:150])
    result = mf.load("out/encoder.meanfold").transform(rows[150:])
    assert result["id"].equals(rows["id"][150:])
    assert "empty" not in result


def test_it_exports_without_tokens(meanfold, refused):
    orders(600, 0).to_csv("train.csv", index=False)
    meanfold("encode train.csv --target y --auto --out out")
    assert "--no-tokens" in refused("export out/encoder.meanfold --sql duckdb")
    meanfold("encode train.csv --target y --auto --no-tokens --out plain")
    assert "day_days" in meanfold("export plain/encoder.meanfold --sql duckdb").out


def test_it_gives_no_hint_about_ids_that_it_has_tried(meanfold):
    rows = orders(1200, 0)
    rows.assign(kind=["a", "b"] * 600)[["store", "kind", "y"]].to_csv("train.csv", index=False)
    for options, is_hinted in (("--out plain", True), ("--auto --out auto", False)):
        said = meanfold(f"encode train.csv --target y {options}")
        assert ("look like ids: store. --add-keys" in said.out + said.err) == is_hinted


def test_it_searches_forward_in_time_where_labels_vary_by_day(meanfold):
    rng = np.random.default_rng(0)
    day, shop = np.repeat(np.arange(60), 10), rng.choice(list("abcde"), 600)
    y = 3 * rng.normal(size=60)[day] + (shop == "a") + rng.normal(size=600)
    pd.DataFrame({"day": day, "shop": shop, "y": y}).to_csv("train.csv", index=False)
    meanfold("encode train.csv --target y --time day --auto --out out")
    read = pd.read_csv("train.csv")
    expected = mf.AutoTargetEncoder(cv=mf.Past("day")).fit_transform(read, "y")
    assert pd.read_csv("out/train.csv")["shop"].tolist() == pytest.approx(expected["shop"].tolist())


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("floors", [[1, 2, 3], [0.5, 1.5, None], [20240131, 20240201, 20240202]])
def test_added_keys_join_the_search_of_a_raw_table(meanfold, refused, ending, floors):
    rows = orders(300, 0).drop(columns="note").assign(floor=floors * 100)
    getattr(rows, f"to_{ending}")(f"train.{ending}", index=False)
    options = f"train.{ending} --target y --auto --add-keys"
    said = meanfold(f"encode {options} floor --test train.{ending} --format csv --out out")
    assert "floor" in mf.load("out/encoder.meanfold").keys
    assert "day_days" in said.out
    for name in ("train", "test"):
        result = pd.read_csv(f"out/{name}.csv")
        assert "day_days" in result
        assert result["floor"].between(rows["y"].min(), rows["y"].max()).all()
    assert "'day' as dates" in refused(f"encode {options} day --out other")


def test_an_audit_of_the_search_has_the_added_keys(meanfold):
    rows = orders(300, 0).assign(floor=[1, 2, 3] * 100)
    rows[["x", "floor", "y"]].to_parquet("train.parquet")
    assert "floor" in meanfold("audit train.parquet --target y --auto --add-keys floor").out


def test_it_searches_only_what_it_can_serve(meanfold, refused):
    orders(600, 0).to_csv("train.csv", index=False)
    meanfold("encode train.csv --target y --auto --serve sql,lazy --out out")
    assert "day_days" in meanfold("export out/encoder.meanfold --sql duckdb").out
    assert "--serve" in refused("encode train.csv --target y --auto --serve java --out other")
    assert "--auto" in refused("encode train.csv --target y --serve sql --out other")


@pytest.mark.parametrize("separator", [",", ";"])
def test_its_encoder_takes_what_pandas_reads_of_an_untidy_file(meanfold, separator):
    rows = orders(200, 0).drop(columns="note")
    untidy = rows.assign(
        day=["unknown", *rows.day.dt.strftime("%d-%b-%y")[1:]],
        x=["-", *(f"{x:.3f}".replace(".", "," if separator == ";" else ".") for x in rows.x[1:])],
        income=[f"${9000 * x:,.0f} " for x in rows.x],
        unused=None,
        member=rows.x > rows.x.median(),
        postcode=["02134", "94107"] * 100,
    )
    untidy.to_csv("train.csv", sep=separator, index=False)
    untidy[:9].drop(columns="y").to_csv("test.csv", sep=separator, index=False)
    meanfold("encode train.csv --test test.csv --target y --auto --format parquet --out out")
    written = pd.read_parquet("out/test.parquet")
    assert written.select_dtypes("number").shape == written.shape
    assert "unused" not in written
    days, x, income = (
        written.filter(regex=f"^{n}(_days|_number)?$") for n in ("day", "x", "income")
    )
    np.testing.assert_array_equal(days[1:].squeeze(), (rows.day - pd.Timestamp(0)).dt.days[1:9])
    np.testing.assert_allclose(x.squeeze(), [np.nan, *rows.x[1:9]], atol=1e-3)
    np.testing.assert_allclose(income.squeeze(), 9000 * rows.x[:9], atol=0.5)
    found = mf.load("out/encoder.meanfold").transform(pd.read_csv("test.csv", sep=separator))
    pd.testing.assert_frame_equal(found, written)


def test_dates_that_read_both_ways_need_their_format(meanfold, refused):
    rows = pd.DataFrame({"day": ["01/02/2024", "03/04/2024"] * 10, "y": np.arange(20) / 2})
    rows.to_csv("train.csv", index=False)
    assert "--date-format" in refused("encode train.csv --target y --auto --out out")
    meanfold("encode train.csv --target y --auto --date-format %d/%m/%Y --out out")
    assert mf.load("out/encoder.meanfold").transform_one({"day": "02/01/1970"})["day_days"] == 1
