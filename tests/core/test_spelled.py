"""`Number`, dates in a format, the guess of either, and levels grouped by hand."""

import io
import json
import pickle
import random
import zipfile
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import meanfold as mf
import roads
from lazy_frames import LOCAL, collect, lazy
from meanfold.data.registry import Saveable
from meanfold.data.vectors import read_vector
from meanfold.extend import Member
from meanfold.keys import guess_key
from spelled_samples import AMOUNTS, DATES, days, fitted, table

pytestmark = pytest.mark.filterwarnings("ignore::meanfold.LeakageWarning")
nan = np.nan


def assert_gives(encoder, cells, expected, *, without=("sqlite",)):
    rows = table(cells)
    for name, road in roads.ROADS.items():
        if name not in without:
            found = np.array(road(encoder, rows)[encoder.get_feature_names_out()[1]], float)
            np.testing.assert_array_equal(found, np.array(expected, float), err_msg=name)


def in_memory(key, cells):
    frame = pd.DataFrame({"x": cells})
    encoder = mf.TargetEncoder(key).fit(frame, np.arange(len(frame)) / 2 + 0.1)
    values = encoder.transform(frame).iloc[:, -1].tolist()
    singly = [[*encoder.transform_one({"x": cell}).values()][-1] for cell in frame["x"]]
    np.testing.assert_array_equal(singly, values)
    return values


# Number


@pytest.mark.parametrize("name", AMOUNTS)
def test_amounts_are_read_alike_on_every_road(name):
    training, strays = AMOUNTS[name]
    encoder = fitted(mf.Number("x"), [*training])
    cases = training | strays
    assert_gives(encoder, [*cases], [*cases.values()])
    assert_gives(encoder, [8.9, None, -40.0], [8.9, nan, -40])
    assert_gives(encoder, [7, None], [7, nan])


@pytest.mark.parametrize("seed", range(2))
def test_random_text_is_read_alike_on_every_road(seed):
    rng = random.Random(seed)
    pieces = [*"-+()$ ,.'e%\xa0\u2212", "1", "0", "25", "000", "407", "Rs.", "km", "KMS", "k"]
    cells = ["".join(rng.choices(pieces, k=rng.randint(1, 5))) for _ in range(3000)]
    cells = [cell for cell in cells if "e" not in cell or "407" not in cell]
    for decimal, unit in [("point", "$"), ("comma", "km"), ("point", "rs"), ("comma", "$ k")]:
        encoder = fitted(mf.Number("x", decimal=decimal, unit=unit), cells)
        expected = encoder.transform(table(cells))["x_number"].to_numpy()
        assert_gives(encoder, cells, expected, without=("sqlite", "file", "pickle"))


def test_many_formatted_numbers_come_back():
    numbers = (np.random.default_rng(0).lognormal(5, 4, 50_000) - 100).round(2)
    for values in (numbers, np.tile(numbers[:500], 100)):
        cells = pa.array([f"${value:,.2f}" for value in values])[3:]
        found = fitted(mf.Number("x"), cells).transform(table(cells))["x_number"]
        np.testing.assert_array_equal(found, values[3:])


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["1:30", "12:05 AM", "2:05:01.5 pm", "100:00:00", "?"], [5400, 300, 50701.5, 360000, nan]),
        (["0 days 01:30:00", "-1 days +23:00:00", "1 day, 0:00:01"], [5400, -3600, 86401]),
        (["1h 30m", "45 min", "PT1M5S", "2 days", "-0:30"], [5400, 2700, 65, 172800, -1800]),
        (pd.to_timedelta([1.5, None, -2], unit="s"), [1.5, nan, -2]),
        ([time(1, 30), None, time(0, 0, 1)], [5400, nan, 1]),
        ([timedelta(hours=1), "?", "0:01"], [3600, nan, 60]),
    ],
)
def test_durations_and_times_of_day_are_seconds(cells, seconds):
    np.testing.assert_array_equal(in_memory(mf.Number("x"), cells), seconds)


def test_durations_reach_onnx_and_are_refused_by_name_elsewhere():
    encoder = fitted(mf.Number("x"), ["1:30", "0:01"])
    elsewhere = ("polars", "duckdb", "sql", "sqlite")
    for cells in (["1:00"], [timedelta(hours=1)], [3600]):
        assert_gives(encoder, cells, [3600], without=elsewhere)
    for road in elsewhere:
        with pytest.raises(mf.ParameterError, match=r"'x_number'.*durations"):
            roads.ROADS[road](encoder, table(["1:00"]))
    with pytest.raises(mf.DataError, match="not in seconds"):
        fitted(mf.Number("x"), ["90 min", "5 min"]).transform(table([timedelta(hours=1)]))


def test_numbers_among_text_keep_their_value_under_a_decimal_comma():
    found = in_memory(mf.Number("x"), [1.234, "1.234,5", "?", 7, None])
    np.testing.assert_array_equal(found, [1.234, 1234.5, nan, 7, nan])


@pytest.mark.parametrize("cells", [["5 kg", "3 lb"], ["$5", "€5"], ["900", "1.2k"], ["$9", "$1M"]])
def test_mixed_units_are_refused(cells):
    with pytest.raises(mf.DataError, match="'x' mixes the units"):
        fitted(mf.Number("x"), cells)


def test_a_stated_or_nearly_unanimous_unit_makes_the_others_missing():
    np.testing.assert_array_equal(in_memory(mf.Number("x", unit="KG"), ["5 kg", "3 lb"]), [5, nan])
    np.testing.assert_array_equal(in_memory(mf.Number("x"), ["5"] * 30 + ["3k"])[-2:], [5, nan])


def test_bins_and_values_of_a_number_are_those_of_the_numbers():
    numbers = np.random.default_rng(0).choice([-40, 0, 9.99, 1250.5, 80, nan], 200)
    cells = ["?" if np.isnan(number) else f"${number:,.2f}" for number in numbers]

    def keys(column):
        bins = mf.Bins(column, 3, special=[0])
        return [bins, mf.Exact(column), (mf.Bins(column, [5], name="sign"), mf.Exact(column))]

    of_numbers, of_text = fitted(keys("x"), numbers), fitted(keys(mf.Number("x")), cells)
    expected = roads.by_every_road(of_numbers, table(numbers))["memory"]
    for rows in (table(cells), table(numbers)):
        for road, found in roads.by_every_road(of_text, rows, sqlite=False).items():
            np.testing.assert_allclose(found, expected, err_msg=road)
    assert repr(of_text.keys[:2]) == "[Bins(Number('x'), 3, special=[0]), Exact(Number('x'))]"
    with pytest.raises(mf.DataError, match=r"SQLite.*'x'"):
        of_text.to_sql("rows", "sqlite")


def test_the_first_chunk_settles_the_marks_and_a_merge_needs_the_same():
    keys = [mf.Number("x"), mf.Exact(mf.Number("x"))]
    encoder = fitted(keys, ["1,5", "2,25"]).partial_fit(table(["1.000", "1,5"]), [0.5, 1.5])
    assert encoder.table()["x_exact"].to_pylist() == [1.5, 2.25, 1000]
    with pytest.raises(mf.DataError, match="same decimal and unit"):
        fitted(mf.Number("x"), ["$1", "$2"]).merge(fitted(mf.Number("x"), ["€1", "€2"]))


@pytest.mark.parametrize("engine", LOCAL)
def test_a_lazy_fit_settles_text(engine):
    rows = table(["1.000 €", "2,5 €", "?"]).append_column("y", [[0.5, 1.5, 2.5]])
    keys = [mf.Number("x"), mf.Bins(mf.Number("x"), [10])]
    encoder = mf.TargetEncoder(keys, smooth=0).fit(lazy(engine, rows), "y")
    found = collect(encoder.transform(lazy(engine, rows)))
    np.testing.assert_array_equal(
        [found["x_number"], found["x_bin"]], [[1000, 2.5, nan], rows["y"]]
    )
    with pytest.raises(mf.DataError, match="State the edges"):
        mf.TargetEncoder(mf.Bins(mf.Number("x"), 3)).fit(lazy(engine, rows), "y")


def test_a_class_of_the_user_named_number_opens_from_version_2(monkeypatch, tmp_path):
    monkeypatch.setattr(Saveable, "by_name", dict(Saveable.by_name))

    @dataclass(frozen=True)
    class Number(Member):
        def values(self, column):
            return column

    encoder = fitted(Number("x"), ["a", "b"])
    encoder.save(tmp_path / "new.meanfold")
    old = io.BytesIO()
    with zipfile.ZipFile(tmp_path / "new.meanfold") as new, zipfile.ZipFile(old, "w") as archive:
        for name in new.namelist():
            content = new.read(name)
            if name.endswith(".json"):
                description = json.loads(content.replace(b"custom.Number", b"Number"))
                content = json.dumps(description | {"version": 2})
            archive.writestr(name, content)
    (tmp_path / "old.meanfold").write_bytes(old.getvalue())
    loaded = mf.load(tmp_path / "old.meanfold")
    assert loaded.keys == Number("x")
    assert loaded.transform_one({"x": "b"}) == encoder.transform_one({"x": "b"})


# Dates in a format


@pytest.mark.parametrize("date_format", DATES)
def test_dates_in_a_format_are_read_alike_on_every_road(date_format):
    cases = DATES[date_format] | {"2024-03-31 06:00": datetime(2024, 3, 31, 6), None: None}
    encoder = fitted(mf.Days("x", format=date_format, first_year=1930), [*cases])
    assert_gives(encoder, [*cases], days(cases.values()))
    assert_gives(encoder, [date(1970, 1, 3)], [2])


@pytest.mark.parametrize(
    "date_format",
    ["%d/%m/%Y", "%a %d %B %y %I:%M:%S %p", "%Y-%j", "%G-W%V-%u", "%Y %U %w", "%Y %W %a", "%Y%m%d"],
)
def test_formats_read_what_python_writes(date_format):
    seconds = np.random.default_rng(0).integers(0, 3 * 10**9, 500).tolist()
    cells = [f"{datetime(1969, 1, 1) + timedelta(seconds=n):{date_format}}" for n in seconds]
    expected = days(datetime.strptime(cell, date_format) for cell in cells)
    assert in_memory(mf.Days("x", format=date_format), cells) == expected


@pytest.mark.parametrize("date_format", [None, "%d/%m/%Y"])
@pytest.mark.parametrize("bad", ["unknown", "31/02/2024", "2024-02-31", "1/1/2024 24:00"])
def test_what_is_no_date_is_refused_or_missing(date_format, bad):
    lenient = fitted(mf.Days("x", format=date_format, errors="coerce"), ["1970-01-02", bad])
    assert_gives(lenient, ["1970-01-02", bad], [1, nan], without=["sqlite"] if date_format else [])
    strict = fitted(mf.Days("x", format=date_format), ["1970-01-02", "1970-01-03"])
    for road in ("memory", "one row", "polars", "duckdb", "sql", "onnx"):
        with pytest.raises(Exception, match=r"olumn '?x"):
            roads.ROADS[road](strict, table([bad]))


def test_a_format_with_a_zone_is_read_in_utc_and_refused_on_engines():
    encoder = fitted(mf.Days("x", format="%d/%m/%Y %H:%M%z"), ["02/01/1970 08:00+02:00", None])
    elsewhere = ("polars", "duckdb", "sql", "sqlite")
    assert_gives(encoder, ["02/01/1970 08:00+0200"], [1.25], without=elsewhere)
    with pytest.raises(mf.DataError, match="time zone"):
        encoder.transform_one({"x": "1970-01-02"})
    with pytest.raises(mf.ParameterError, match=r"'x_days'.*only in memory"):
        encoder.to_sql("rows")


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h"])
def test_a_period_is_its_start(frequency):
    periods = pd.period_range("2023-11-30", periods=5, freq=frequency)
    assert in_memory(mf.Days("x"), periods) == days(periods.start_time)


@pytest.mark.parametrize(
    "make",
    [
        lambda: mf.Days("x", format="%Q"),
        lambda: mf.Days("x", format="dd/mm/yyyy"),
        lambda: mf.Calendar("x", "day", errors="ignore"),
        lambda: mf.Days("x", first_year=30),
        lambda: mf.Number("x", decimal=","),
        lambda: mf.Bins(mf.Days("x")),
        lambda: mf.Bins("x", [["a"], ["a"]]),
        lambda: mf.Bins("x", [["a"], [1]]),
        lambda: mf.Bins("x", [["a", None]]),
        lambda: mf.Bins("x", [1, [2]]),
        lambda: mf.Bins("x", [[1]], special=[2]),
    ],
)
def test_bad_parameters_are_refused(make):
    with pytest.raises(mf.ParameterError, match="'x'"):
        make()


# The guess

MANY = [f"{number}.5" for number in range(100)]
COERCE = {"errors": "coerce"}


@pytest.mark.parametrize(
    ("cells", "key", "n_unread"),
    [
        ([*MANY, "?", None, ""], mf.Number("x", decimal="point", unit=""), 1),
        (MANY + ["Ask for price"] * 30, mf.Number("x", decimal="point", unit=""), 30),
        (["192.168.100.256", "10.200.130.117"], mf.Number("x", decimal="comma", unit=""), 0),
        (["+1 234 567", "-2 345 678"], mf.Number("x", decimal="point", unit=""), 0),
        (["120 000 000", "250 500 000"], mf.Number("x", decimal="point", unit=""), 0),
        (["601 234 567", "22 901 118"], mf.Number("x", decimal="point", unit=""), 0),
        (["8,9%", "12%"], mf.Number("x", decimal="comma", unit="%"), 0),
        (["950 €", "1.250 €"], mf.Number("x", decimal="comma", unit="€"), 0),
        (["1.659 €", "2 €"], mf.Number("x", decimal="point", unit="€"), 0),
        (["10/2022", "5/2021"], mf.Days("x", format="%m/%Y", **COERCE), 0),
        (["Saturday, May 22, 2021"], mf.Days("x", format="%A, %B %d, %Y", **COERCE), 0),
        (
            [f"2024-01-{day}" for day in range(10, 32)] + ["0000-00-00"] * 9,
            mf.Days("x", **COERCE),
            9,
        ),
        (["1:30", "2:45"], mf.Number("x", decimal="point", unit="seconds"), 0),
        (["2024-01-31"] * 30 + ["unknown"], mf.Days("x", **COERCE), 1),
        (["12/7/2009", "1/13/2010", "NULL"], mf.Days("x", format="%m/%d/%Y", **COERCE), 1),
        (["20240131", "20231201"], mf.Days("x", format="%Y%m%d", **COERCE), 0),
        (["Dec-2011", "Jan-2012"], mf.Days("x", format="%b-%Y", **COERCE), 0),
        (["16-Mar-39", "1-May-83"], mf.Days("x", format="%d-%b-%y", first_year=1912, **COERCE), 0),
        (pd.period_range("2024-01", periods=2, freq="M"), mf.Days("x", **COERCE), 0),
    ],
)
def test_the_guess_names_the_key_and_counts_the_rest(cells, key, n_unread):
    assert guess_key(read_vector(pd.Series(cells)), "x") == (key, n_unread)


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "94107"],
        ["10001", "94107"],
        ["A12", "A13"],
        ["12A", "14C"],
        ["5 kg", "3 lb"],
        ["2", "4", "more"],
        ["735-739", "715-719"],
        ["1.2.10", "1.3.11"],
        ["+49 453 431 461", "+49 301 555 120", "?"],
        ["601 234 567", "722 901 118"],
        ["192.168.100.254", "10.200.130.117"],
        [f"{years} years" for years in range(2, 10)] * 3 + ["10+ years"],
        ["7", "12", "7", "12"],
        ["1", "1-", "2", "2-"],
        ["?", "NA"],
        [1.5, 2.5],
        [None, None],
    ],
)
def test_codes_words_and_mixed_units_get_no_key(cells):
    assert guess_key(read_vector(pd.Series(cells)), "x") is None


@pytest.mark.parametrize(
    "date_format",
    [
        "%d%b%Y",
        "%d. %m. %Y",
        "%Y年%m月%d日",
        "%a, %d %b %Y",
        "%a %b %d %H:%M:%S %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a, %d %b %Y %H:%M:%S +0000",
    ],
)
def test_the_guess_reads_the_dates_of_other_programs_and_countries(date_format):
    step = timedelta(days=17, seconds=4321 if "%H" in date_format else 0)
    moments = [datetime(2023, 3, 5) + step * row for row in range(30)]
    cells = [f"{moment:{date_format}}" for moment in moments]
    assert in_memory(guess_key(pa.array(cells), "x").key, cells) == days(moments)


def test_dates_that_read_both_ways_are_refused():
    with pytest.raises(mf.DataError, match=r"'x'.*%d/%m/%Y.*%m/%d/%Y"):
        guess_key(pa.array(["1/2/2024", "3/4/2024", "?"]), "x")


# Levels grouped by hand


@pytest.mark.parametrize("levels", [["car", "home", "study", "boat", "new"], [1, 2, 3.5, 4, 5]])
def test_groups_are_bins_and_other_levels_share_one(levels):
    car, home, study, boat, new = levels
    key = mf.Bins("x", [[car, home], [study], []])
    encoder = mf.TargetEncoder(key, smooth=0)
    encoder.fit(table([car, home, study, boat, None]), [1.0, 2.0, 4.5, 8.0, 16.0])
    for road, found in roads.by_every_road(encoder, table([home, study, new, None])).items():
        assert found.ravel().tolist() == [1.5, 4.5, 8, 16], road
    assert pickle.loads(pickle.dumps(encoder)).keys == key
    with pytest.raises(mf.ParameterError, match="bins"):
        encoder.forget("x", [car])  # The parameter would still name it.


def test_the_levels_in_no_group_are_not_small_for_that():
    encoder = mf.TargetEncoder(mf.Bins("x", [["a"]]), smooth=0, min_count=2, unseen=-1)
    encoder.fit(table(["a", "a", "b", "c"]), [0.5, 0.5, 2.0, 4.0])
    assert encoder.transform_one({"x": "b"}) == {"x_bin": 3.0}


def test_merged_optimal_bins_print_as_bins_that_can_be_pasted():
    rows, y = table(["a", "b", "c", "d"] * 20), [0, 0, 1, 1] * 19 + [1, 1, 0, 0]
    chosen = mf.TargetEncoder(mf.OptimalBins("x", max_bins=2), smooth=1).fit(rows, y)
    member = chosen.layout().bins["x_bin"]
    assert repr(member) == "Bins('x', [['a', 'b'], ['c', 'd']])"
    pasted = mf.TargetEncoder(eval(f"mf.{member!r}"), smooth=1).fit(rows, y)
    assert pasted.table() == chosen.table()


@pytest.mark.parametrize("dtype", ["string", "category"])
def test_a_long_column_of_few_amounts_is_settled_by_its_rows(dtype):
    """Most distinct cells are in miles, but nearly all rows are in kilometres."""
    cells = [*(f"{number} mi" for number in range(9)), *["1,5 km", None, "20 km"] * 15_000]
    X = pd.DataFrame({"way": pd.Series(cells, dtype=dtype)})
    found = mf.TargetEncoder(mf.Number("way")).fit_transform(X, np.arange(len(X)) % 2)
    np.testing.assert_array_equal(found["way_number"], [np.nan] * 9 + [1.5, np.nan, 20] * 15_000)
