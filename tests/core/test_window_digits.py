"""A window's sums depend on the values within it alone, on every road."""

import math

import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone

import meanfold as mf
from lazy_frames import ENGINES, collect, lazy

ROADS = ["memory", "later rows", "chunks", "one row", "events", *ENGINES]


def payments(amounts, cards=None):
    times = range(len(amounts))
    cards = cards or ["a"] * len(amounts)
    return pa.table({"id": times, "time": times, "card": cards, "amount": amounts})


def by_road(road, aggregator, rows):
    """The outputs by name. On most roads only the first row is fitted."""
    if road == "memory":
        return aggregator.fit_transform(rows).to_pydict()
    if road == "later rows":
        return aggregator.fit(rows[:1]).transform(rows).to_pydict()
    if road == "chunks":
        for start in range(0, len(rows), 25):
            aggregator.partial_fit(rows[start : start + 25])
        return aggregator.transform(rows).to_pydict()
    if road not in ("one row", "events"):
        return collect(aggregator.fit(rows[:1]).transform(lazy(road, rows))).to_pydict()
    aggregator.fit(rows[:1] if road == "events" else rows)
    for row in rows[1:].to_pylist() if road == "events" else ():
        aggregator.observe(row)
    return pa.Table.from_pylist(list(map(aggregator.transform_one, rows.to_pylist()))).to_pydict()


def sums_and_deviations(rows, window, half_life):
    rows, sums, deviations = rows.to_pylist(), [], []
    for row in rows:
        seen = [
            (0.5 ** ((row["time"] - other["time"]) / (half_life or math.inf)), other["amount"])
            for other in rows
            if other["card"] == row["card"] and 0 < row["time"] - other["time"] <= window
        ]
        weight = math.fsum(share for share, _ in seen) or math.nan
        sums.append(math.fsum(share * amount for share, amount in seen))
        squares = (share * (amount - sums[-1] / weight) ** 2 for share, amount in seen)
        deviations.append(math.sqrt(math.fsum(squares) / weight) if len(seen) != 1 else 0)
    return sums, deviations


def with_outliers(outlier):
    """The first card opens with one, and meets it again. The second has none."""
    amounts = np.random.default_rng(0).normal(5, 20, 90).round(2)
    amounts[::2] = np.abs(amounts[::2]) + 3
    amounts[[0, 40]] = outlier, outlier / 3
    return payments(amounts, ["a", "b"] * 45)


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize("half_life", [None, 3])
@pytest.mark.parametrize("outlier", [1e9 + 0.37, 1.234567e18])
def test_a_huge_amount_changes_only_the_windows_that_hold_it(outlier, half_life, road):
    rows, past = with_outliers(outlier), mf.Past("time", window=14, half_life=half_life)
    result = by_road(road, mf.Aggregator("card", "amount", stats=["sum", "std"], past=past), rows)
    sums, deviations = sums_and_deviations(rows, 14, half_life)
    np.testing.assert_allclose(result["card_amount_sum"], sums, rtol=1e-9)
    np.testing.assert_allclose(result["card_amount_std"], deviations, rtol=1e-9, atol=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("half_life", [None, 3])
def test_so_does_a_huge_label(half_life, engine):
    rows, past = with_outliers(1.234567e18), mf.Past("time", window=14, half_life=half_life)
    encoder = mf.TargetEncoder("card", stats="sum", cv=past, smooth=0)
    sums, _ = sums_and_deviations(rows, 14, half_life)
    on_engine = collect(clone(encoder).fit_transform(lazy(engine, rows), "amount"))
    for result in (encoder.fit_transform(rows, "amount"), on_engine):
        np.testing.assert_allclose(result["card"], sums, rtol=1e-9)


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize("half_life", [None, 3])
def test_a_sum_of_zeros_is_zero_and_has_no_ratio(half_life, road):
    past = mf.Past("time", window=2, half_life=half_life)
    aggregator = mf.Aggregator("card", "amount", stats=["sum", "ratio"], past=past)
    result = by_road(road, aggregator, payments([20.1, 5.3, 0, 0, 7]))
    assert result["card_amount_sum"][-1] == 0
    assert math.isnan(result["card_amount_ratio"][-1])


@pytest.mark.parametrize("road", ROADS)
@pytest.mark.parametrize("window", [None, 3])
@pytest.mark.parametrize(("refund", "ratio"), [(-25, math.nan), (-24.99, 2100)])
def test_amounts_that_cancel_have_no_ratio_but_a_cent_has(refund, ratio, window, road):
    aggregator = mf.Aggregator("card", "amount", stats="ratio", past=mf.Past("time", window=window))
    result = by_road(road, aggregator, payments([19.99, 5.01, refund, 7]))
    assert result["card_amount_ratio"][-1] == pytest.approx(ratio, nan_ok=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_nor_have_they_without_a_past(engine):
    rows, aggregator = payments([19.99, 5.01, -25]), mf.Aggregator("card", "amount", stats="ratio")
    for result in (aggregator.fit_transform(rows), aggregator.fit_transform(lazy(engine, rows))):
        result = result if isinstance(result, pa.Table) else collect(result)
        assert np.isnan(result["card_amount_ratio"]).all()


@pytest.mark.filterwarnings("ignore:The retracted values")
def test_zeros_that_remain_after_retract_sum_to_zero():
    rows = payments([0.1, 0.2, 0.7, 0.0])
    aggregator = mf.Aggregator("card", "amount", stats=["sum", "ratio"]).fit(rows)
    for position in (0, 2, 1):
        aggregator.retract(rows[position : position + 1])
    result = aggregator.transform_one({"card": "a", "amount": 7})
    assert result["card_amount_sum"] == 0
    assert math.isnan(result["card_amount_ratio"])
