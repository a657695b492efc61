"""Rows served one by one from a long history, from the tail of its refreshes, and from events."""

import copy
import pickle
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import aggregates_reference
import meanfold as mf
import reference
from meanfold.extend import Statistic
from meanfold.refresh import tail
from meanfold.state import fitted

WINDOWS = [40, 700, None]
STATS = {
    "amount": ["count", "since_last", "sum", "mean", "std", "min", "max", "deviation"],
    "shop": ["nunique"],
}


@pytest.fixture(autouse=True)
def joins(monkeypatch):
    """A few hundred rows pass for a long history. The list grows whenever a tail is joined."""
    monkeypatch.setattr(fitted, "LONG_HISTORY", 500)
    monkeypatch.setattr(tail, "_TIMES_SHORTER", 2)
    calls, joined = [], tail.joined
    monkeypatch.setattr(tail, "joined", lambda *states: calls.append(1) or joined(*states))
    return calls


def draw(rng, n, first, last, cards="aaaab"):
    return [
        {
            "time": rng.randint(first, last),
            "card": rng.choice(cards),
            "shop": rng.choice([None, *range(last // 4)]),
            "amount": None if rng.random() < 0.1 else round(rng.uniform(-5, 90), 2),
        }
        for _ in range(n)
    ]


def table(rows):
    types = {"time": pa.int64(), "card": pa.string(), "shop": pa.int64(), "amount": pa.float64()}
    return pa.Table.from_pylist(rows, pa.schema(types))


def labels(rows):
    return [row["time"] * 0.37 % 5 + 1e6 for row in rows]


def approx(values):
    return pytest.approx(values, rel=1e-9, abs=1e-9, nan_ok=True)


def test_an_aggregator_with_a_tail_and_many_events_in_any_order(joins):
    rng = random.Random(0)
    rows = draw(rng, 1500, 0, 1000)
    aggregator = mf.Aggregator("card", stats=STATS, past=mf.Past("time", window=WINDOWS, delay=3))
    aggregator.fit(table(rows))

    def expected(row, new=()):
        return aggregates_reference.outputs(row, rows, [("card",)], STATS, WINDOWS, 3, new)

    for now in range(1000, 1400, 50):
        events = draw(rng, 60, now - 90, now + 50, "aaaabc")
        rows += events
        if now < 1100:
            aggregator.observe(events[0]).partial_fit(table(events[1:]))
        else:
            for event in events:
                aggregator.observe(event)
        for row in [*draw(rng, 2, now, now + 9, "a"), *draw(rng, 1, 0, now, "abcd")]:
            assert aggregator.transform_one(row) == approx(expected(row))
    new = [*draw(rng, 12, 1390, 1450, "acd"), rows[0], rows[1510], rows[-1]]
    for row, found in zip(
        new, copy.copy(aggregator).transform(table(new)).to_pylist(), strict=True
    ):
        wanted = expected(row, new)
        assert {name: found[name] for name in wanted} == approx(wanted)
    assert not joins


@pytest.mark.parametrize("window", [None, 150])
def test_many_events_fade_as_fitted_rows_do(window):
    rng, stats = random.Random(1), ["count", "sum", "mean", "std"]
    past = mf.Past("time", window=window, half_life=30)
    rows, events = draw(rng, 50, 0, 100), draw(rng, 400, 50, 400)
    live = mf.Aggregator("card", "amount", stats=stats, past=past).fit(table(rows))
    at_once = mf.Aggregator("card", "amount", stats=stats, past=past).fit(table(rows + events))
    for event in events:
        live.observe(event).transform_one(event)
    for row in draw(rng, 10, 0, 600):
        assert live.transform_one(row) == approx(at_once.transform_one(row))


def test_a_huge_event_costs_later_windows_no_digits():
    spend = mf.Aggregator("card", "amount", stats=["sum", "std"], past=mf.Past("time", window=100))
    spend.fit(table([{"time": 0, "card": "a", "amount": 1.0}]))
    for time, amount in enumerate([1e30, *[1.0, 3.0] * 100], start=1):
        spend.observe({"time": time, "card": "a", "amount": amount})
    served = spend.transform_one({"time": 202, "card": "a"})
    assert served == {"card_amount_sum": 200, "card_amount_std": 1}


@pytest.mark.parametrize("stale", ["freeze", "literal"])
@pytest.mark.parametrize("timing", [{"window": 90, "delay": 5}, {"window": 90, "half_life": 20}])
def test_an_encoder_with_a_tail(joins, stale, timing):
    rng = random.Random(2)
    rows = draw(rng, 600, 0, 1000)
    past = mf.Past("time", stale=stale, **timing)
    encoder = mf.TargetEncoder("card", stats=["mean", "std", "count"], smooth=2, cv=past)
    encoder.fit(table(rows), labels(rows))
    for last in (990, 1030, 1060):
        chunk = draw(rng, 20, 950, last, "abc")
        encoder.partial_fit(table(chunk), labels(chunk))
        rows += chunk
    assert encoder.target_mean_ == approx(np.mean(labels(rows)))
    new = draw(rng, 8, 900, 1060, "abcd") + draw(rng, 2, 1070, 1100, "ac")
    times, y = [row["time"] for row in rows], np.array(labels(rows))
    for row, found in zip(new, encoder.transform(table(new)).to_pylist(), strict=True):
        sees = reference.past(times, [True] * len(rows), [row["time"]], stale=stale, **timing)(0)
        path = [reference.rows_like(row, table(rows).to_pydict(), ["card"])]
        for stat in ("mean", "std", "count"):
            wanted = reference.value(stat, path, sees, y, np.ones(len(y)), 2)
            assert found[f"card_{stat}"] == pytest.approx(wanted, rel=1e-7)
    assert not joins
    assert encoder.table()["card"].to_pylist() == ["a", "b", "c"]


@pytest.mark.parametrize("timing", [{"window": WINDOWS}, {"window": 30, "half_life": 9.5}])
def test_a_row_has_the_digits_of_the_backtest(timing):
    rows = draw(random.Random(3), 600, 0, 1000, "abcdefgh")
    past = mf.Past("time", blur=0, **timing)
    keys = mf.Hierarchy("card", "shop")
    encoder = mf.TargetEncoder(keys, stats=["mean", "woe", "var"], cv=past)
    classes = ["x" if row["card"] == "a" else "xyzzzzz"[row["time"] % 7] for row in rows]
    backtest = encoder.fit_transform(table(rows), classes).to_pylist()
    for row, wanted in zip(rows, backtest, strict=True):
        assert encoder.transform_one(row).items() <= wanted.items()


def test_a_tail_changes_what_is_refused(joins):
    rng = random.Random(4)
    rows = [*draw(rng, 600, 0, 999), *draw(rng, 1, 1000, 1000)]
    chunk = draw(rng, 3, 1005, 1005, "c")
    for past, error in [
        (mf.Past("time", lags=2), "lag 2 would be empty"),
        (mf.Past("time", delay=1, stale="error"), "after the last labelled time"),
    ]:
        encoder = mf.TargetEncoder("card", stats="count", unseen="error", cv=past)
        encoder.fit(table(rows), labels(rows)).partial_fit(table(chunk), labels(chunk))
        for serve in (encoder.transform_one, lambda row: encoder.transform(table([row]))):  # noqa: B023
            serve({"time": 1006, "card": "c"})
            with pytest.raises(mf.MeanfoldError, match=error):
                serve({"time": 1008, "card": "c"})
            with pytest.raises(mf.MeanfoldError, match="'d'"):
                serve({"time": 1006, "card": "d"})
    assert not joins


def test_a_small_chunk_is_refused_at_once_as_a_large_one_is():
    rows = draw(random.Random(5), 600, 0, 1000)
    encoder = mf.TargetEncoder("card", cv=mf.Past("time", window=50))
    encoder.fit(table(rows), labels(rows))
    with pytest.raises(mf.DataError, match="long after all others"):
        encoder.partial_fit(table([{"time": 10**6, "card": "a"}]), [1e6])
    with pytest.raises(mf.DataError, match="held text"):
        encoder.partial_fit(table(rows[:1]).set_column(1, "card", [[7]]), [1e6])


def test_copies_that_differ_only_in_their_tails_are_not_merged():
    rng = random.Random(6)
    base = mf.Aggregator("card", past=mf.Past("time")).fit(table(draw(rng, 900, 0, 1000)))
    one, other = (copy.copy(base).partial_fit(table(draw(rng, 5, 0, 9))) for _ in range(2))
    with pytest.raises(mf.DataError, match="count its rows twice"):
        pickle.loads(pickle.dumps(one)).merge(other)


class RootOfCount(Statistic):
    def estimate(self, level, prior, context):
        return np.sqrt(level.weight)


class RawMean(Statistic):
    def estimate(self, level, prior, context):
        return level.total / level.weight


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(("statistic", "wanted"), [(RootOfCount, [2, 0]), (RawMean, [2.5, np.nan])])
def test_a_statistic_that_counts_on_numpy_is_served(statistic, wanted):
    encoder = mf.TargetEncoder("card", stats=[statistic("own")], cv=mf.Past("time"))
    encoder.fit(pa.table({"time": [1, 2, 3, 4, 9], "card": ["a"] * 5}), [1.5, 2.5, 2.5, 3.5, 0.5])
    served = [encoder.transform_one({"time": 5, "card": card})["card_own"] for card in "ab"]
    assert served == approx(wanted)


@pytest.mark.parametrize(
    ("formula", "wanted"),
    [
        (lambda n, ops: ops.clip(n, 1, None), [4, 1]),
        (lambda n, ops: ops.clip(n, None, 3), [3, 0]),
        (lambda n, ops: (n > 0) + (n > 1), [1, 0]),
        (lambda n, ops: (n > 0) * (n > 1) + True, [1, 1]),
        (lambda n, ops: ops.where(n > 9, False, n > 0) + (n > 1), [1, 0]),
        (lambda n, ops: 1.0 * (n > 0) + (n > 1), [2, 0]),
        (lambda n, ops: (n > 0) + 1, [2, 1]),
        (lambda n, ops: n * np.array([2.0]), [8, 0]),
        (lambda n, ops: pd.Series(n).fillna(0).to_numpy(), [4, 0]),
    ],
)
def test_a_statistic_gives_a_row_what_it_gave_in_training(formula, wanted):
    class Own(Statistic):
        def estimate(self, level, prior, context):
            return formula(level.weight, context.ops)

    encoder = mf.TargetEncoder("card", stats=[Own("own")], cv=mf.Past("time"))
    rows = pa.table({"time": [1, 2, 3, 4, 5, 5], "card": list("aaaaab")})
    trained = encoder.fit_transform(rows, [0, 1, 0, 1, 0, 1])["card_own"].to_pylist()
    assert trained[-2:] == wanted
    assert [encoder.transform_one(row)["card_own"] for row in rows.to_pylist()[-2:]] == wanted
    assert encoder.transform(rows[-2:])["card_own"].to_pylist() == wanted
