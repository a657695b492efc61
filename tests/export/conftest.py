"""The engines, and the encoders that every export is tried on."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import meanfold as mf
from export.sql_engines import ENGINES, params


@pytest.fixture(params=params())
def engine(request):
    engine = ENGINES[request.param]()
    yield engine
    if engine.dialect != "spark":  # whose session is shared
        engine.connection.close()


def make_rows(n, seed, spread):
    """A larger spread brings levels that a smaller one has not."""
    rng = np.random.default_rng(seed)

    def column(values):
        return pa.array(values, mask=rng.random(n) < 0.1)

    def draw(levels):
        return rng.integers(0, levels + spread, n)

    return pa.table(
        {
            "id": np.arange(n),
            "state": column(np.char.add("s", draw(3).astype(str))),
            "city": column(np.char.add("c", draw(8).astype(str))),
            "shop": column(draw(6) - 2),
            "full": draw(4),
            "size": column(np.where(rng.random(n) < 0.1, np.nan, draw(5) / 10)),
            "age": column(np.where(rng.random(n) < 0.1, np.nan, (draw(60) - spread / 2) / 7)),
        }
    )


_KEYS = [
    mf.Hierarchy("state", "city", "shop"),
    "size",
    mf.Bins("age", 4),
    ("city", "full", mf.Bins("age", 3, name="thirds")),
    mf.Joint("full", mf.Cross("state", "size"), mf.Bins("age", 40), name="score"),
]
_STATS = ["mean", "count", "std", "sum", "median", "max"]
_ENCODERS = {
    "binary": ("binary", {"stats": ["mean", "woe", "diff"]}),
    "statistics": ("continuous", {"stats": _STATS, "smooth": 2, "keep": True}),
    "classes": ("classes", {"drop_class": "first", "smooth": mf.Sigmoid(3, 2)}),
    "targets": ("two", {"stats": {"shop": ["mean", "std"], "state": "count"}, "smooth": 1}),
    "unseen number": ("continuous", {"stats": ["mean", "count"], "unseen": -1.5}),
    "unseen nan": ("binary", {"unseen": np.nan, "smooth": 0}),
    "float32": ("continuous", {"keys": _KEYS[:-1], "dtype": "float32", "smooth": 1}),
}


@pytest.fixture(scope="module", params=_ENCODERS)
def case(request):
    """An encoder with every kind of key that both exports have, and new rows for it."""
    kind, options = _ENCODERS[request.param]
    train, rng = make_rows(150, 0, 0), np.random.default_rng(1)
    signal = train["full"].to_numpy() + rng.normal(size=150)
    y = {
        "binary": signal > 1,
        "continuous": signal * 1e3,
        "classes": np.array(["low", "mid", "top"])[np.digitize(signal, [1, 2])],
        "two": pa.table({"p": signal, "q": signal > 2}),
    }[kind]
    weight = np.where(train["full"].to_numpy() == 3, 0, rng.random(150))  # levels with no evidence
    encoder = mf.TargetEncoder(**{"keys": _KEYS} | options).fit(train, y, weight)
    return encoder, make_rows(300, 2, 2)


_TEXTS = [
    *["", " ", "a", "A", "a ", "0", "007", "7", "NULL", "NaN", "nan", "None", "e\u0301", "\u00e9"],
    *["it's", "''", '"', "`", "\\", "\\'", "a\\nb", "\\u0041", "a\nb", "a\r\nb", "\t", "\x1b[0m"],
    *["😀", "Тверь", "a.b", "${x}", "${spark.app.name}", "$", "$$", "{x}", "100%", "%s", "%(a)s"],
    *["?", ":a", "$1", "--", "/*", "'); DROP TABLE t; --", "\x85\u2028", "x\n" * 9, None],
]
_DAYS = [datetime(2024, 2, 29), datetime(1969, 7, 20), datetime(2024, 2, 29, 12, 30, 1, 5000)]
_LEVELS = {
    "text": (pa.array(_TEXTS), pa.array([*_TEXTS, "new", "a\n", "B"])),
    "nul": (pa.array(["a\0b", "a\0c", "a", "\0"]), pa.array(["a\0b", "a", "\0", "", "a\0"])),
    "categories": (pa.array(["b", None, "a"]).dictionary_encode(), pa.array(["a", "c", None])),
    "missing is new": (pa.array(["", "0"]), pa.array([None, "", "0"])),
    "zero and missing": (pa.array([0, None, 1]), pa.array([None, 0, 1, 2], pa.int32())),
    "integers as floats": (pa.array([1, 2, None]), pa.array([1.0, 2.0, np.nan, None, 3.0])),
    "floats as integers": (pa.array([1.0, 2.5, np.nan]), pa.array([1, 2, 3, None])),
    "floats": (
        pa.array([0.1, 0.1 + 2**-56, -0.0, 1e22, 1 / 3, np.inf, -np.inf, None]),
        pa.array([0.1, 0.1 + 2**-56, 0.0, -0.0, 1e22, 1 / 3, np.inf, -np.inf, np.nan, None, 0.3]),
    ),
    "float32": (pa.array([0.1, 0.2], pa.float32()), pa.array([0.2, 0.1, 0.3], pa.float32())),
    "float32, then float64": (
        pa.array([0.1, 0.7, None], pa.float32()),
        pa.array([0.7, 0.1, 0.3, None]),
    ),
    "float64, then float32": (pa.array([0.1, 0.7]), pa.array([0.7, 0.1, 0.3], pa.float32())),
    "decimals": (
        pa.array([Decimal("0.10"), Decimal("1.15")]),
        pa.array([Decimal("1.15"), Decimal("0.10"), Decimal("1.00"), None]),
    ),
    "long ids": (
        pa.array([2**53, 2**53 + 1, 2**63 - 1, 1 - 2**63, None]),
        pa.array([2**53 + 1, 2**53 + 2, 2**53, 2**63 - 1, 2**63 - 2, 1 - 2**63, None]),
    ),
    "unsigned": (
        pa.array([2**64 - 1, 2**64 - 2, 1, None], pa.uint64()),
        pa.array([2**64 - 2, 2**64 - 3, 1, None, 2**64 - 1], pa.uint64()),
    ),
    "booleans": (pa.array([True, False, None]), pa.array([None, False, True])),
    "dates": (
        pa.array([date(2024, 2, 29), date(1970, 1, 1), None]),
        pa.array([date(1970, 1, 1), None, date(2024, 2, 29), date(2024, 3, 1)]),
    ),
    "dates as datetimes": (pa.array([date(2024, 2, 29), date(1970, 1, 1)]), pa.array(_DAYS)),
    "datetimes": (
        pa.array([*_DAYS, None], pa.timestamp("ns")),
        pa.array([None, *_DAYS, _DAYS[2].replace(microsecond=5001)]),
    ),
    "zoned": (
        pa.array([each.replace(tzinfo=UTC) for each in _DAYS], pa.timestamp("ms", "Europe/Oslo")),
        pa.array([each.replace(tzinfo=UTC) for each in (*_DAYS, datetime(2024, 2, 29, 1))]),
    ),
    "empty at fit, then text": (pa.nulls(2), pa.array(["a", "nan", None])),
}


@pytest.fixture(params=_LEVELS)
def levels_case(request):
    """The name of a kind of level, an encoder that gives each its own value, and new rows."""
    levels, new = _LEVELS[request.param]
    train = pa.table({"id": np.arange(len(levels)), "key": levels})
    encoder = mf.TargetEncoder("key", stats=["mean", "count"], smooth=0, target_type="continuous")
    encoder.fit(train, np.sqrt(np.arange(len(levels)) + 2))
    return request.param, encoder, pa.table({"id": np.arange(len(new)), "key": new})
