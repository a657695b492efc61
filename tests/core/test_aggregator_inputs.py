"""`Aggregator` on events of several types, and on keys that hold the counted column."""

import math
import pickle
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import meanfold as mf


@pytest.mark.parametrize("past", [None, mf.Past("time")])
def test_events_may_mix_decimals_with_other_numbers(past):
    spend = mf.Aggregator(["card", mf.Bins("amount", [2])], "amount", stats="sum", past=past)
    spend.fit(pa.table({"time": [1], "card": ["a"], "amount": [1.0]}))
    for amount in (Decimal("1.25"), 4.5, Decimal(8), 16, Decimal("NaN")):
        spend.observe({"time": 2, "card": "a", "amount": amount})
    for own in (spend, pickle.loads(pickle.dumps(spend))):
        found = own.transform_one({"time": 3, "card": "a", "amount": 1})
        assert found == {"card_amount_sum": 30.75, "amount_bin_amount_sum": 2.25}


def test_long_decimal_ids_of_events_stay_apart():
    first, second = Decimal(10**25), Decimal(10**25 + 1)
    uses = mf.Aggregator("card").fit(pa.table({"card": [first]}))
    uses.observe({"card": second}).observe({"card": second}).observe({"card": first + 2})
    for own in (uses, pickle.loads(pickle.dumps(uses))):
        assert [own.transform_one({"card": c})["card_count"] for c in (first, second)] == [1, 2]


def test_an_event_that_could_not_be_saved_is_refused():
    uses = mf.Aggregator(["card", "device"]).fit(pa.table({"card": ["a"], "device": ["x"]}))
    with pytest.raises(mf.DataError, match="'device' holds text that is not valid Unicode"):
        uses.observe({"card": "a", "device": "\ud83d"})
    for own in (uses, pickle.loads(pickle.dumps(uses))):
        assert own.transform_one({"card": "a", "device": "x"})["card_count"] == 1


def test_an_engine_counts_the_values_of_a_column_that_is_also_a_key():
    rows = pa.table({"card": ["a", "b", "a", None], "device": ["x", "x", "x", "y"]})
    cards = mf.Aggregator(["device", "card"], "card", stats="nunique", remainder="drop")
    for source in (rows, duckdb.from_arrow(rows)):
        loaded = pickle.loads(pickle.dumps(cards.fit(source)))
        assert loaded.transform(rows).to_pydict() == {
            "device_card_nunique": [2, 2, 2, 0],
            "card_card_nunique": [1, 1, 1, 0],
        }


ODD_VALUES = [
    *(None, math.nan, pd.NA, pd.NaT, 2.5, 3.0, -7, True, 9999999999999999, 2**63, -(10**30)),
    *(10**400, 1e308, math.inf, Decimal("1.5"), np.float32(0.1), np.uint64(2**64 - 1), np.True_),
    *("a", "2024-03-01", "2024-03-01T23:00+05:00", b"a", UUID(int=1), (1, 2), [1], timedelta(1)),
    *(date(2024, 3, 1), datetime(3000, 1, 1), np.datetime64("2024-03-02"), np.timedelta64(1, "D")),
    *(datetime(2024, 3, 1, 23, tzinfo=UTC), pd.Timestamp("2024-03-01 23:00", tz="Asia/Tokyo")),
]
USES = {
    "key": lambda: mf.Aggregator("value"),
    "sum": lambda: mf.Aggregator("card", "value", stats=["sum", "std", "nunique"]),
    "nunique": lambda: mf.Aggregator("card", "value", stats="nunique"),
    "bins": lambda: mf.Aggregator(mf.Bins("value", [1])),
    "hour": lambda: mf.Aggregator(mf.Calendar("value", "hour")),
}
NANOSECONDS = pa.array([1], pa.timestamp("ns"))


@pytest.mark.parametrize(
    ("use", "column"),
    [
        *(("key", [value]) for value in (1, 0.5, True, "a", None, date(2024, 1, 1))),
        ("key", NANOSECONDS),
        ("nunique", [None]),
        ("nunique", [1]),
        ("sum", [1.0]),
        ("bins", [1.0]),
        ("hour", ["2024-01-01 05:00"]),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_an_event_is_refused_at_once_or_saved_as_it_was_served(use, column, seed):
    rng, accepted = np.random.default_rng(seed), []
    aggregator = USES[use]().fit(pa.table({"card": ["a"], "value": column}))
    for position in rng.permutation(len(ODD_VALUES)):
        event = {"card": "a", "value": ODD_VALUES[position]}
        with suppress(ValueError):
            aggregator.observe(event)
            accepted.append(event)
        if rng.random() < 0.2:
            aggregator.summary()  # It adds the events so far to the fit.
    loaded = pickle.loads(pickle.dumps(aggregator))
    assert len(accepted) > 4
    for event in accepted:
        assert loaded.transform_one(event) == pytest.approx(aggregator.transform_one(event)), event


def test_amounts_of_any_type_are_summed_and_those_that_would_overflow_refused():
    spend = mf.Aggregator("card", "amount", stats="sum")
    spend.fit(pa.table({"card": ["a"], "amount": [1.0]}))
    for card, amount in [("a", 2.5), ("a", True), ("b", 9999999999999999)]:
        spend.observe({"card": card, "amount": amount})
    for amount in (10**400, -1e200):
        with pytest.raises(mf.DataError, match="'amount' is infinite or beyond 1e100"):
            spend.observe({"card": "a", "amount": amount})
    with pytest.raises(mf.DataError, match="'card' holds a whole number of over 308 digits"):
        spend.observe({"card": 10**5000, "amount": 1})
    assert pickle.loads(pickle.dumps(spend)).table()["card_amount_sum"].to_pylist() == [4.5, 1e16]
