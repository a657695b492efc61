"""Which values are the same level."""

import pickle
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import meanfold as mf
from meanfold.data.objects import from_objects
from meanfold.data.values import canonical
from meanfold.data.vectors import read_vector
from meanfold.levels import Dictionary, Levels

UNSEEN = -1


def table(column):
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({"k": column})
    if isinstance(column, pl.Series):
        return column.to_frame("k")
    return pd.DataFrame({"k": objects(*column) if isinstance(column, list) else column})


def objects(*values):
    return pd.Series(values, dtype=object)


def matches(fitted, new):
    """For each new value, the position of the fitted value whose level it has."""
    encoder = mf.TargetEncoder("k", smooth=0, unseen=UNSEEN, target_type="continuous")
    encoder.fit_transform(table(fitted), np.arange(len(fitted)))
    return np.asarray(encoder.transform(table(new))).ravel().tolist()


MISSING = [None, np.nan, pd.NA, pd.NaT]
DAYS = np.array(["2024-01-01", "2024-01-02"], "M8[D]")
MOMENT = datetime(2024, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("missing", MISSING)
@pytest.mark.parametrize("others", [["", "a"], [1, 2], [1, "a"]])
def test_every_kind_of_missing_is_one_level(missing, others):
    assert matches([missing, *others], [*MISSING, *others]) == [0, 0, 0, 0, 1, 2]


@pytest.mark.parametrize(
    ("fitted", "new", "expected"),
    [
        (pl.Series([1.0, None]), pl.Series([np.nan, 1.0]), [1, 0]),
        (pa.array([np.nan, 1.0]), pa.array([None, 1]), [0, 1]),
        (np.array([1, 2]), np.array([2.0, 1.5, np.nan, np.inf]), [1, UNSEEN, UNSEEN, UNSEEN]),
        (np.array([2.0**53, 0.0]), np.array([2**53 + 1, 2**53, 0]), [UNSEEN, 0, 1]),
        (np.array([2**53, 2**53 + 1]), np.array([2**53 + 1, 2**53 + 2]), [1, UNSEEN]),
        ([2**53, 2**53 + 1, None], pd.array([2**53 + 1, None]), [1, 2]),
        (np.array([-1, 5]), np.array([2**64 - 1, 5], np.uint64), [UNSEEN, 1]),
        (np.array([2**64 - 1, 5], np.uint64), np.array([-1, 5], np.int8), [UNSEEN, 1]),
        ([2**70, 2**70 + 1], [2**70 + 1], [1]),
        (np.array([0.0, 1.0]), np.array([-0.0]), [0]),
        ([Decimal("0.1"), Decimal("2")], np.array([0.1, 2]), [0, 1]),
        (np.array([False, True]), [True, None], [1, UNSEEN]),
        (np.array([False, True]), np.array([1, 2]), [1, UNSEEN]),
        (["007", "7"], ["7", "007", "07"], [1, 0, UNSEEN]),
        (["a", "a\0", "é"], ["a\0", "é", "a\0\0", "a" * 99], [1, 2, UNSEEN, UNSEEN]),
        ([1, "1", 2.5, b"\xff"], ["1", 1.0, b"\xff", 2.5], [1, 0, 3, 2]),
        ([b"\xff", b"a"], [b"a"], [1]),
        (pd.cut([1, 5, np.nan], [0, 2, 9]), pd.cut([1, 5], [0, 2, 9]), [0, 1]),
        ([1, "1"], np.array([1]), [0]),
        (["a", "b"], ["b", 3], [1, UNSEEN]),
        (DAYS.astype("M8[s]"), DAYS + np.array([0, 1], "m8[ns]"), [0, UNSEEN]),
        ([date(2024, 1, 2)], DAYS.astype("M8[us]"), [UNSEEN, 0]),
        ([MOMENT], pd.Series([MOMENT]).dt.tz_convert("Asia/Tokyo"), [0]),
        (pd.Categorical(["a", "b"], ["z", "b", "a"]), pd.Categorical(["b", "z"]), [1, UNSEEN]),
        (pd.Categorical(["a", None, "b"]), ["b", None], [2, 1]),
        (pd.Categorical([1, "a"]), ["a"], [1]),
        (["a", None], pl.Series([None, "a", "a"], dtype=pl.Categorical), [1, 0, 0]),
        (pl.Series(["b", "a"], dtype=pl.Enum(["a", "b", "c"])), ["a"], [1]),
        (pa.chunked_array([pa.array([each]).dictionary_encode() for each in "ab"]), ["b"], [1]),
        (pa.array(["x", "a", "b"], pa.string_view())[1:], pa.array(["a", "b"])[1:], [1]),
        (pd.cut([1, 5], [0, 2, 9]), pd.cut([7], [0, 2, 9]), [1]),
        (
            pd.period_range("2024-01", periods=2, freq="M"),
            pd.PeriodIndex(["2024-02"], freq="M"),
            [1],
        ),
        (np.array([1, 2]), [None, None], [UNSEEN, UNSEEN]),
        (["a", None], np.array([np.nan]), [1]),
        (np.array([b"a", b"b"]), ["b"], [1]),
        ([date(2024, 1, 1), datetime(2024, 1, 1, 5)], DAYS.astype("M8[s]"), [0, UNSEEN]),
        ([datetime(2024, 1, 1), MOMENT], [MOMENT], [1]),
        ([DAYS[0], np.int64(1)], np.array([1]), [1]),
        (list(DAYS), [date(2024, 1, 2)], [1]),
        ([None], ["a", None], [UNSEEN, 0]),
    ],
)
def test_values_match_by_value(fitted, new, expected):
    assert matches(fitted, new) == expected


@pytest.mark.parametrize(
    ("fitted", "new", "message"),
    [
        (np.array([1, 2]), ["1"], "'k' held integers at fit but holds text"),
        (["1"], np.array([1.0]), "'k' held text values at fit but holds floats"),
        (DAYS.astype("M8[s]"), [MOMENT], "datetime values at fit but holds zoned"),
        (pd.PeriodIndex(["2024-02"], freq="M"), ["2024-02"], "holds text"),
        (["a"], [["a"]], "holds list"),
    ],
)
def test_another_type_is_refused(fitted, new, message):
    with pytest.raises(ValueError, match=message):
        matches(fitted, new)


def test_crosses_do_not_glue_text_together():
    X = pd.DataFrame({"a": ["x_y", "x"], "b": ["z", "y_z"]})
    assert len(mf.TargetEncoder([("a", "b")]).fit(X, [0, 1]).table()) == 2


def test_six_columns_of_a_million_levels_do_not_overflow():
    rng = np.random.default_rng(0)
    million = Dictionary(pa.array(np.arange(2**20)))
    codes = [np.tile(rng.integers(2**20, size=1000), 2) for _ in range(6)]
    codes[0][1000:] ^= 2**19  # the rows differ only in bits that one word would lose
    levels, found = Levels.of([(million, each) for each in codes])
    assert len(levels) == 2000
    assert_array_equal(levels.find(codes), found)


@pytest.mark.parametrize(
    "spell",
    [
        lambda n: n,
        lambda n: n * 2**40 - 2**62,
        lambda n: n / 7,
        str,
        lambda n: "".join(f"-------{digit}" for digit in str(n)),
        lambda n: f"{n:>70}",
        lambda n: n % 9 or None,
    ],
)
def test_hashing_agrees_with_a_python_dict(spell):
    rng = np.random.default_rng(0)
    old, new = (
        [spell(n) for n in rng.integers(top, size=150_000).tolist()] for top in (90_000, 99_000)
    )
    dictionary, codes = Dictionary.of(pa.array(old))
    position = {value: code for code, value in enumerate(dictionary.values.to_pylist())}
    assert len(position) == len(dictionary) == len(set(old))
    assert codes.tolist() == [position[value] for value in old]
    for batch in (new, new[:50]):
        expected = [position.get(value, len(position)) for value in batch]
        assert dictionary.find(pa.array(batch), "k").tolist() == expected


@pytest.mark.parametrize(
    ("known", "new"),
    [
        (["a", "", "né", "eight ch", None], ["né", "", "eight ch", "eight cha", "b", None]),
        ([0, -1, 2**62], [2**62, 2**62 + 1, -1, 0, None]),
        ([0.0, 0.1, float("inf")], [-0.0, float(np.float32(0.1)), float("inf"), 0.2]),
        ([True, None], [False, True, None]),
        ([1, 2], [1.0, 1.5, 2.0, 1e300]),
        (pa.array([2**63, 1], pa.uint64()), [1, -(2**63)]),
    ],
)
def test_few_values_are_found_as_many_are(known, new):
    dictionary, _ = Dictionary.of(pa.array(known))
    of_many = dictionary.find(pa.array(new * 200), "key")
    assert dictionary.find(pa.array(new), "key").tolist() == of_many[: len(new)].tolist()
    assert len(pickle.loads(pickle.dumps(dictionary))) == len(dictionary)


IDS = [UUID(int=0), UUID(int=2**128 - 1), UUID("0123abcd-45ef-6789-a0b1-c2d3e4f5a6b7")]


@pytest.mark.parametrize("missing", [[], [None], [np.nan], [pd.NA, pd.NaT, None]])
@pytest.mark.parametrize(
    "present",
    [
        IDS,
        [date(1, 1, 1), date(1969, 12, 31), date(9999, 12, 31)],
        [datetime(2024, 2, 29, 1, 2, 3, 4), datetime(1900, 1, 1)],
        [pd.Timestamp("2024-02-29 01:02", tz="UTC")],
    ],
)
def test_objects_of_one_class_keep_their_values(present, missing):
    expected = [str(value) if isinstance(value, UUID) else value for value in present]
    values = from_objects([*missing, *present, *missing]).to_pylist()
    assert values == [None] * len(missing) + expected + [None] * len(missing)


def test_a_number_among_ids_is_not_missing():
    assert from_objects([*IDS, 1.5]).null_count == 0


def test_arrow_ids_are_read_as_their_text():
    ids = pa.array([*(id_.bytes for id_ in IDS), None], pa.uuid())
    assert canonical(ids[1:]).to_pylist() == [*map(str, IDS[1:]), None]


@pytest.mark.parametrize("share_missing", [0, 0.3, 1])
def test_a_long_categorical_of_polars_is_read_as_polars_gives_it(share_missing):
    rng = np.random.default_rng(0)
    texts = pa.array(rng.integers(5000, size=201_000), mask=rng.random(201_000) < share_missing)
    series = pl.Series(texts.cast(pa.string())).cast(pl.Categorical)[1000:].reverse()
    assert read_vector(series).to_pylist() == series.to_list()


@pytest.mark.parametrize(("n_columns", "n_values"), [(2, 30), (3, 7), (9, 300)])
def test_combinations_are_counted_with_those_that_have_no_counted_row(n_columns, n_values):
    """Nine columns of so many values do not fit one word."""
    rng = np.random.default_rng(0)
    columns, counted = rng.integers(n_values, size=(n_columns, 1000)), rng.random(1000) < 0.5
    levels, counts = Levels.counted([Dictionary.of(pa.array(each)) for each in columns], counted)
    found = zip(*(column.to_pylist() for column in levels.columns()), strict=True)
    expected = pd.Series(counted).groupby(list(columns)).sum()
    assert sorted(zip(found, counts, strict=True)) == list(expected.items())


@pytest.mark.parametrize(
    "distinct",
    [
        [UUID(int=7), None, UUID(int=2**100), UUID(int=7)],
        [np.nan, date(2024, 1, 2), date(2024, 1, 1)],
        [date(2024, 1, 2), datetime(2024, 1, 2, 3), pd.NaT],
        [True, None, False],
        [1, "1", 1.5, (1, 2), None],
        [Decimal("1.5"), Decimal(2)],
        [["a", "b"], [], None],
        [None],
    ],
    ids=repr,
)
def test_many_rows_that_share_their_objects_read_as_a_list_of_them_does(distinct):
    rows = np.random.default_rng(0).integers(len(distinct), size=60_000)
    column = np.fromiter(distinct, object)[rows][::-2]
    assert from_objects(column).equals(from_objects(column.tolist()))


@pytest.mark.parametrize("n_rows", [40_000, 250_000])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_many_texts_get_the_codes_of_their_values_in_any_order(dtype, n_rows):
    numbers = np.random.default_rng(0).integers(n_rows // 3, size=n_rows)
    texts = [f"id {number}" if number % 50 else None for number in numbers]
    dictionary, codes = Dictionary.of(read_vector(pl.Series(texts, dtype=dtype)), in_any_order=True)
    assert len(dictionary) == len(set(texts))
    assert dictionary.values.take(codes).to_pylist() == texts
    assert dictionary.values[-1].as_py() is None
