"""``transform_one`` where a key has too many levels for a Python dict."""

import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from meanfold.levels.index import MOST_IN_DICT

SIZE = MOST_IN_DICT + 100
IDS = np.random.default_rng(0).choice(10**12, SIZE, replace=False).tolist()
NUMBERS = [0, -0.0, True, 1.5, -1, 2**53, 2**53 + 1, 2.0**63, -(2**63), 2**64 - 1, 10**400, np.inf]
TEXTS = ["", "a", "a\0", "é", "\ud800", "x" * 16, "x" * 17, "x" * 99]

KINDS = {
    "integers": (pa.int64(), [*IDS, 0, -1, 2**53 + 1, -(2**63)], NUMBERS),
    "unsigned": (pa.uint64(), [*IDS, 1, 2**63, 2**64 - 1], NUMBERS),
    "floats": (pa.float64(), [*map(float, IDS), 0.0, 1.5, 2.0**53, np.inf], NUMBERS),
    "short text": (pa.string(), [*map(str, range(SIZE)), "", "a"], TEXTS),
    "text": (pa.string(), [*map(str, IDS), "a\0", "é", "x" * 16], TEXTS),
    "wide text": (pa.string(), [*(f"{each:040}" for each in IDS), "x" * 17], TEXTS),
    "long text": (pa.string(), [*map(str, IDS), "x" * 99], TEXTS),
}


def numbered(table, keys):
    """An encoder that gives each level its row's number, and any other -1."""
    labels = np.arange(len(table))
    return mf.TargetEncoder(keys, smooth=0, unseen=-1, target_type="continuous").fit(table, labels)


@pytest.mark.parametrize("kind", KINDS)
def test_values_are_found_as_in_a_dict(kind):
    arrow_type, values, odd = KINDS[kind]
    values = [*values, None]
    encoder = numbered(pa.table({"k": pa.array(values, arrow_type)}), "k")
    expected = {value: number for number, value in enumerate(values)}
    near = [value + type(value)(1) for value in values[:2000]]
    for value in [*values[::20], *near, *odd, None]:
        assert encoder.transform_one({"k": value}) == {"k": expected.get(value, -1)}, value


def test_a_float32_finds_its_level():
    encoder = numbered(pa.table({"k": [0.1, *map(float, IDS)]}), "k")
    assert encoder.transform_one({"k": np.float32(0.1)}) == {"k": 0}


def test_combinations_are_found():
    numbers = np.arange(SIZE)
    encoder = numbered(pa.table({"a": numbers // 500, "b": numbers % 500}), [("a", "b")])
    for number in range(0, SIZE + 2000, 37):
        [found] = encoder.transform_one({"a": number // 500, "b": number % 500}).values()
        assert found == (number if number < SIZE else -1)
