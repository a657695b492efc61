"""`Aggregator` on events of several types, and on keys that hold the counted column."""

import pickle
from decimal import Decimal

import duckdb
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
