"""``transform_one`` equals ``transform``, in its values and in what it refuses."""

import copy
import pickle
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn.exceptions import NotFittedError

import meanfold as mf


def outcome(call):
    try:
        return pytest.approx(call(), rel=1e-12, abs=1e-12, nan_ok=True)
    except ValueError as error:
        return str(error).split(", such as")[0]


def assert_as_in_a_frame(encoder, row):
    def in_frame():
        frame = pd.DataFrame({name: pd.Series([v], dtype=object) for name, v in row.items()})
        result = encoder.transform(frame)
        return {name: result[name].item() for name in encoder.state_.plan.encoded}

    served = outcome(lambda: encoder.transform_one(row))
    assert getattr(served, "expected", served) == outcome(in_frame), row


def test_every_key_scheme_and_statistic(case):
    encoder = case.fitted()
    expected = encoder.transform(case.new)
    served = pd.DataFrame([encoder.transform_one(row) for row in case.new.to_dict("records")])
    outputs = [name for name in expected if expected[name].dtype == encoder.dtype]
    passed = [
        name for name in case.new if name in expected and expected[name].equals(case.new[name])
    ]
    assert list(served) == [name for name in outputs if name not in passed]
    np.testing.assert_allclose(served, expected[list(served)], rtol=1e-12, atol=1e-12)


class Colour(StrEnum):
    A = "a"


NOON = datetime(2024, 1, 1, 12)
VALUES = [
    *(None, np.nan, np.float32("nan"), pd.NA, pd.NaT, Decimal("NaN")),
    *("a", "", "1", "new", np.str_("a"), Colour.A, b"a"),
    *(0, 1, 1.0, -0.0, 0.5, True, np.True_, np.int8(1), np.float32(0.5), np.inf, Decimal(1)),
    *(2**53, 2**53 + 1, float(2**53), np.int64(2**53 + 1), np.uint64(2**64 - 1), 10**30, -1),
    *(date(2024, 1, 1), NOON, pd.Timestamp(NOON), np.datetime64(NOON), NOON.replace(tzinfo=UTC)),
    *(NOON.replace(hour=13, tzinfo=ZoneInfo("Europe/Berlin")), timedelta(1)),
    *([], ["a"], [1, 1, 7, 8], ["a", " a", "x", "y", ""], ["a", None], [1.0], ["a", 1], ("a",)),
    *(np.array(["a", "b"]), "a; b;;a", "x;y;a"),
]
COLUMNS = {
    "text": ["a", "", None],
    "integers": [0, 1, 2**53 + 1],
    "unsigned": np.array([0, 1, 2**64 - 1], np.uint64),
    "floats": [0.5, 2.0**53, np.nan],
    "booleans": [True, False, True],
    "mixed": [1, "1", "a"],
    "missing": [None] * 3,
    "dates": [date(2024, 1, 1), date(2024, 1, 2), None],
    "datetimes": [NOON, datetime(2024, 1, 1), None],
    "zoned": [NOON.replace(tzinfo=UTC), None, None],
    "durations": [timedelta(1), timedelta(2), None],
    "text lists": [["a", "b"], ["b"], []],
    "integer lists": [[1, 2], [2], None],
}
KEYS = [("k", column) for column in COLUMNS]
KEYS += [(mf.Bins("k", [0, 0.5, 2**53]), "floats"), (mf.Items("k", ";"), "text")]


@pytest.mark.parametrize("unseen", ["prior", "error"])
@pytest.mark.parametrize(("key", "column"), KEYS)
def test_every_value_against_every_kind_of_level(key, column, unseen):
    encoder = mf.TargetEncoder(key, smooth=0, unseen=unseen)
    encoder.fit(pd.DataFrame({"k": COLUMNS[column]}), [1.5, 10.5, 100.5])
    for value in VALUES:
        assert_as_in_a_frame(encoder, {"k": value})


def test_numbers_are_levels_by_value_and_text_is_refused():
    encoder = mf.TargetEncoder(smooth=0).fit(pa.table({"k": [1, 2, None]}), [1.5, 2.5, 8.0])
    served = [encoder.transform_one({"k": each})["k"] for each in (1, 1.0, 1.5, None, pd.NA)]
    assert served == [1.5, 1.5, 4, 8, 8]
    with pytest.raises(ValueError, match="'k' held integers at fit but holds text"):
        encoder.transform_one({"k": "1"})


def test_python_and_arrow_strip_the_same_characters():
    characters = [chr(each) for each in range(0x10000) if not 0xD800 <= each < 0xE000]
    stripped = pc.utf8_trim_whitespace(pa.array(characters)).to_pylist()
    assert stripped == [each.strip() for each in characters]


@pytest.mark.parametrize("stale", ["freeze", "literal", "error"])
@pytest.mark.parametrize("window", [None, 2])
@pytest.mark.parametrize("kind", ["number", "datetime", "zoned"])
def test_times_around_the_end_of_history(kind, window, stale):
    unit = 1 if kind == "number" else timedelta(1)
    start = {"number": 0, "datetime": NOON, "zoned": NOON.replace(tzinfo=UTC)}[kind]
    past = mf.Past("t", window=window and window * unit, delay=unit, stale=stale)
    train = pd.DataFrame({"k": list("abaab"), "t": [start + day * unit for day in range(5)]})
    encoder = mf.TargetEncoder(cv=past, smooth=1).fit(train, [1.5, 2.5, 4.5, 8.5, None])
    times = [start + day * unit for day in (-1, 2, 3.5, 4, 4.001, 5, 99)]
    odd = [None, np.nan, np.inf, "today", 2**63, 9, np.int32(9), date(2024, 2, 1), pd.NaT]
    odd += [pd.Timestamp("2024-02-01"), datetime(9999, 1, 1), datetime(2024, 2, 1, tzinfo=UTC)]
    for time in times + odd:
        assert_as_in_a_frame(encoder, {"k": "a", "t": time})


def test_a_cross_too_wide_for_one_integer():
    train = pd.DataFrame(np.random.default_rng(0).integers(1000, size=(500, 9)))
    encoder = mf.TargetEncoder([tuple(range(9))], smooth=0).fit(train, np.arange(500) + 0.5)
    row = train.iloc[7]
    assert list(encoder.transform_one(row).values()) == [7.5]
    assert list(encoder.transform_one({**row, 8: train[8][0]}).values()) == [250]


def test_the_row_needs_only_the_keys_and_all_of_them():
    train = pa.table({"city": ["a", "b"], "size": [1, 2]})
    encoder = mf.TargetEncoder(smooth=0).fit(train, [1.5, 2.5])
    assert encoder.transform_one({"city": "a", "extra": object()}) == {"city": 1.5}
    for row in ({"City": "a"}, defaultdict(str, City="a")):
        with pytest.raises(ValueError, match=r"lacks 'city'.*Did you mean 'City'"):
            encoder.transform_one(row)
    with pytest.raises(TypeError, match="takes a dict"):
        encoder.transform_one(["a", 1])
    with pytest.raises(NotFittedError):
        mf.TargetEncoder().transform_one({"city": "a"})


def test_columns_without_names_go_by_position_or_default_name():
    encoder = mf.TargetEncoder(smooth=0).fit([[1, "a"], [2, "b"]], [1.5, 2.5])
    assert encoder.transform_one({1: "b"}) == encoder.transform_one({"x1": "b"}) == {"x1": 2.5}


def test_serving_survives_copying_and_follows_a_refit():
    encoder = mf.TargetEncoder(smooth=0).fit([["a"], ["b"]], [1.5, 2.5])
    encoder.transform_one({0: "a"})["x0"] = 99
    for each in (encoder, pickle.loads(pickle.dumps(encoder)), copy.deepcopy(encoder)):
        assert each.transform_one({0: "a"}) == {"x0": 1.5}
    assert encoder.fit([["a"], ["b"]], [7.5, 2.5]).transform_one({0: "a"}) == {"x0": 7.5}


def test_threads_see_one_whole_state_during_a_refresh():
    chunk = pa.table({name: [f"level{i}" for i in range(500)] for name in "abc"})
    y = np.arange(500) + 0.5
    encoder = mf.TargetEncoder(stats="sum").fit(chunk, y)

    def serve(level):
        row = dict.fromkeys("abc", f"level{level}")
        return {
            tuple(v / y[level] for v in encoder.transform_one(row).values()) for _ in range(900)
        }

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            answers = pool.map(serve, range(24))
            for _ in range(5):
                encoder.partial_fit(chunk, y)
            seen = set().union(*answers)
    finally:
        sys.setswitchinterval(interval)
    assert seen <= {(times,) * 3 for times in range(1, 7)}
    assert serve(3) == {(6, 6, 6)}


def test_a_data_frame_is_pointed_to_transform():
    X = pd.DataFrame({"city": ["a", "b"]})
    encoder = mf.TargetEncoder(smooth=0).fit(X, [0, 1])
    with pytest.raises(TypeError, match=r"not DataFrame.*use transform"):
        encoder.transform_one(X[1:])
    assert encoder.transform_one(X.iloc[1]) == {"city": 1}
