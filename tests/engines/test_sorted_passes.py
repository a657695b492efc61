"""`Past` gives the numbers of memory whether rows are sorted themselves, in blocks, or look up."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone

import meanfold as mf
from lazy_frames import ENGINES, LOCAL, as_if_large, as_if_on_a_cluster, assert_same, lazy


def log(seed, times, n=400):
    """Half of the rows have no key, a fifth have one hot key, and some have no label yet."""
    rng = np.random.default_rng(seed)
    key = np.where(rng.random(n) < 0.4, 0, rng.integers(40, size=n))
    time = rng.choice(times, n)
    return pa.table(
        {
            "id": np.arange(n),
            "key": pa.array(key, mask=rng.random(n) < 0.5),
            "top": key % 3,
            "tags": rng.choice(["u|v", "v", "", "w|u|x"], n),
            "time": time,
            "known": time + rng.integers(300, size=n),
            "weight": 10 ** rng.uniform(-9, 3, n),
            "y": pa.array(rng.normal(size=n), mask=rng.random(n) < 0.1),
        }
    )


FINE, COARSE = np.arange(2000), np.arange(0, 2000, 400)
CASES = {
    "windows": ("key", mf.Past("time", window=[7, 1900, None], delay=3)),
    "known": (mf.Hierarchy("top", "key"), mf.Past("time", known="known")),
    "items": (mf.Items("tags", sep="|"), mf.Past("time", window=90.5, stale="literal")),
    "decay": ("key", mf.Past("time", window=500, half_life=1.5)),
}


@pytest.mark.parametrize("engine", LOCAL)
@pytest.mark.parametrize("times", [FINE, COARSE], ids=["fine", "coarse"])
@pytest.mark.parametrize("case", CASES)
def test_training_rows_and_rows_within_and_after_the_history(case, times, engine, monkeypatch):
    as_if_on_a_cluster(monkeypatch, task_rows=30)
    key, past = CASES[case]
    encoder = mf.TargetEncoder(key, cv=past, stats=["mean", "count"], smooth=1)
    reference, train = clone(encoder), log(0, times)
    expected = reference.fit_transform(train, "y")
    assert_same(encoder.fit_transform(lazy(engine, train), "y"), expected)
    for new in (log(1, FINE), log(2, FINE + 1500)):
        assert_same(encoder.transform(lazy(engine, new)), reference.transform(new))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("task_rows", [30, 10**6])
def test_an_empty_window_has_no_evidence_whatever_the_weights_before_it(
    engine, task_rows, monkeypatch
):
    if engine == "spark":
        as_if_large(monkeypatch, hot=task_rows)
    as_if_on_a_cluster(monkeypatch, task_rows)
    encoder = mf.TargetEncoder("key", cv=mf.Past("time", window=4), smooth=0, unseen=np.nan)
    rows = log(0, FINE)
    expected = encoder.fit_transform(rows, "y", "weight")
    assert np.isnan(expected["key"]).mean() > 0.5
    assert_same(encoder.fit_transform(lazy(engine, rows), "y", "weight"), expected, 1e-6)


@pytest.mark.parametrize("engine", LOCAL)
def test_an_aggregator_sees_its_history_and_the_later_rows(engine, monkeypatch):
    as_if_on_a_cluster(monkeypatch, task_rows=30)
    past = mf.Past("time", window=300)
    aggregator = mf.Aggregator("key", of="y", stats=["mean", "count"], past=past)
    train, new = log(0, FINE), log(1, FINE + 1500)
    expected = clone(aggregator).fit(train).transform(new)
    assert_same(aggregator.fit(lazy(engine, train)).transform(lazy(engine, new)), expected)
