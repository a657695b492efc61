from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import meanfold as mf
from shorthand import encode, levels

START = pd.Timestamp("2024-03-25")


def days(numbers):
    return START + pd.to_timedelta(list(numbers), "D")


def test_rows_of_one_time_do_not_see_each_other():
    found = encode(*levels(a=[1, 0, 1]), cv=mf.Past("t"), t=[1, 1, 2], unseen=np.nan)
    assert_array_equal(found, [np.nan, np.nan, 0.5])


def test_a_missing_label_is_no_evidence():
    found = encode(*levels(a=[2, None, 4, 9]), cv=mf.Past("t"), t=[1, 2, 3, 4], unseen=np.nan)
    assert_array_equal(found, [np.nan, 2, 2, 3])


@pytest.mark.parametrize(("stale", "expected"), [("freeze", 16.5), ("literal", 10)])
def test_rows_long_after_the_history(stale, expected):
    encoder = mf.TargetEncoder(cv=mf.Past("t", window="7d", stale=stale), smooth=0)
    encoder.fit(pd.DataFrame({"k": "a", "t": days(range(20))}), np.arange(20) + 0.5)
    assert encoder.transform(pd.DataFrame({"k": ["a"], "t": days([50])}))["k"][0] == expected
    assert encoder.table()["k_mean"][0] == 16.5


def test_stale_rows_can_be_refused():
    X = pd.DataFrame({"k": "a", "t": [1, 2, 9]})
    encoder = mf.TargetEncoder(cv=mf.Past("t", delay=1, stale="error"))
    encoder.fit_transform(X, [0, 1, None])
    encoder.transform(X.assign(t=3))
    with pytest.raises(ValueError, match=r"In 1 row.*after the last labelled time"):
        encoder.transform(X)


@pytest.mark.parametrize(
    ("convert", "unit"),
    [
        (lambda t: t, "1d"),
        (lambda t: t.date, timedelta(days=1)),
        (lambda t: t.as_unit("s"), np.timedelta64(24, "h")),
        (lambda t: t.tz_localize("UTC").tz_convert("Europe/Berlin"), "23h 60m"),
        (lambda t: (t - START).days / 4, 0.25),
        (lambda t: t.as_unit("ns").asi8, 86_400 * 10**9),
    ],
)
def test_every_kind_of_time_gives_the_same(convert, unit):
    rng = np.random.default_rng(0)
    key, day, y = rng.integers(3, size=80), rng.integers(14, size=80), rng.normal(size=80)

    def past(length):
        return mf.Past("t", window=length, delay=length, half_life=length)

    expected = encode(key, y, cv=past(1), t=day, smooth=1)
    assert_allclose(encode(key, y, cv=past(unit), t=convert(days(day)), smooth=1), expected)


def test_times_that_are_coarse_only_at_first_are_still_sorted():
    times = np.r_[np.arange(2000)[::-1] * 10, 7, 3]
    found = encode(["a"] * 2002, np.ones(2002), cv=mf.Past("t"), t=times, stats="count")
    assert_array_equal(found, np.argsort(np.argsort(times)))


def test_several_windows_equal_one_at_a_time():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"k": rng.choice(["a", "b"], 50), "t": days(rng.integers(20, size=50))})
    y, windows = rng.normal(size=50), {"2d": "2d", "36h": timedelta(hours=36), "all": None}
    found = mf.TargetEncoder(cv=mf.Past("t", window=list(windows.values()))).fit_transform(X, y)
    for name, window in windows.items():
        alone = mf.TargetEncoder(cv=mf.Past("t", window=window)).fit_transform(X, y)
        assert_array_equal(found[f"k_{name}"], alone["k"])


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_window_sum_stays_accurate_after_a_long_history(offset):
    y = np.random.default_rng(0).random(300_000) + offset
    y[:100_000] *= 1e9
    found = encode(
        np.zeros(len(y), int), y, cv=mf.Past("t", window=2), t=np.arange(len(y)), stats="sum"
    )
    assert_allclose(found[-1000:], (y[:-2] + y[1:-1])[-1000:], rtol=1e-9)


def test_decay_over_thousands_of_half_lives():
    times, y = np.r_[np.arange(5000), 50_000], np.r_[np.tile([0.0, 3.0], 2500), 0.5]
    options = {"cv": mf.Past("t", half_life=1, stale="literal"), "t": times}
    assert_allclose(encode(["a"] * 5001, y, **options)[-3:], [2, 1, 2])
    assert_allclose(encode(["a"] * 5001, y, stats="count", **options)[-2:], [1, 0], atol=1e-12)


def test_a_window_longer_than_64_bits_does_not_wrap():
    found = encode(*levels(a=[1.5, 2.5]), cv=mf.Past("t", window="200000d"), t=days([-40_000, 0]))
    assert found[1] == 1.5


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([1, None], {}, "'t' is missing or infinite in 1 row"),
        ([1, np.inf], {}, "'t' is missing or infinite in 1 row"),
        ([START, pd.NaT], {}, "'t' is missing"),
        (["01/01/2024", "02/01/2024"], {}, "no ISO 8601 time"),
        ([1, 2], {"window": "7d"}, "must be a number"),
        (days([1, 2]), {"delay": 7}, "such as '7d'"),
        (days([1, 2]), {"window": "1M"}, "not a duration"),
        (days([1, 2]).date, {"window": "6m"}, "'m' is minutes"),
        ([1, 2], {"window": 0}, "above 0"),
        ([1, 2], {"delay": -1}, "0 or more"),
        ([1, 2], {"stale": "keep"}, "stale must be"),
        (np.array(["2024-01-01", "9999-01-01"], "M8[s]"), {}, "years 1678 to 2261"),
    ],
)
def test_bad_times(times, options, message):
    with pytest.raises(ValueError, match=message):
        encode(*levels(a=[0, 1]), cv=mf.Past("t", **options), t=times)


def test_a_time_zone_cannot_appear_later():
    X = pd.DataFrame({"k": "a", "t": days([1, 2])})
    encoder = mf.TargetEncoder(cv=mf.Past("t")).fit(X, [0, 1])
    with pytest.raises(ValueError, match="time zone"):
        encoder.transform(X.assign(t=X["t"].dt.tz_localize("UTC")))


@pytest.mark.parametrize("delay", [0, 3])
@pytest.mark.parametrize("n_times", [40, 10**6])
def test_windows_of_many_rows_with_a_hot_level_and_ties(n_times, delay):
    rng, n, window = np.random.default_rng(0), 150_000, n_times // 10
    key, time = rng.integers(50, size=n) * rng.integers(2, size=n), rng.integers(n_times, size=n)
    y, past = rng.integers(2, size=n), mf.Past("t", window=window, delay=delay)
    place = key * 2 * n_times + time  # levels lie apart on one axis
    positives = np.sort(place[y == 1])
    stop, start = (np.searchsorted(positives, place - delay - back) for back in (0, window))
    assert_array_equal(encode(key, y, cv=past, t=time, stats="sum"), stop - start)


@pytest.mark.parametrize("timing", [{"window": [5, 20]}, {"half_life": 7, "delay": 2}])
@pytest.mark.parametrize("key", ["a", mf.Hierarchy("b", "a"), mf.Items("a", sep="0")], ids=repr)
def test_frozen_rows_get_the_same_beside_a_row_that_is_not_frozen(key, timing):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.integers(150, size=600).astype(str), "t": np.arange(600) // 4})
    rows["b"] = rows["a"].str[0]
    encoder = mf.TargetEncoder(key, cv=mf.Past("t", **timing), smooth=2, remainder="drop")
    encoder.fit(rows[:200], rng.random(200))
    frozen = encoder.transform(rows[300:])
    mixed = encoder.transform(pd.concat([rows[300:], rows[:1]]))
    pd.testing.assert_frame_equal(frozen, mixed[:-1])
