"""`Aggregator` against the row-by-row reference, on every road."""

import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import meanfold as mf
from aggregates_reference import OF_NUMBERS, OF_ROWS, outputs
from lazy_frames import ENGINES, collect, lazy
from meanfold.export.onnx import feed

SCHEMA = pa.schema(
    {
        "time": pa.int64(),
        "card": pa.string(),
        "shop": pa.int64(),
        "amount": pa.float64(),
        "device": pa.string(),
    }
)
KEYS = [("card",), ("card", "shop")]
WINDOWS = [1, 3, None]
TIMED = {"amount": [*OF_ROWS, *OF_NUMBERS, "nunique"], "device": ["nunique"]}
UNTIMED = {"amount": ["count", *OF_NUMBERS, "nunique"], "device": ["nunique"]}
SUMS = {"amount": ["count", "sum", "mean", "std", "deviation", "ratio"]}
SUBTRACTING = {"amount": [*SUMS["amount"], "since_last"], "device": ["nunique"]}


@pytest.fixture(params=range(20))
def rng(request):
    return np.random.default_rng(request.param)


def few_rows(rng):
    """Of few and close times, so that ties and the edges of windows are the rule."""
    choices = {
        "time": range(10),
        "card": ["a", "b", "c", None],
        "shop": [1, 2],
        "amount": [None, -2.0, 0.0, 0.5, 2.0, 7.25],
        "device": [None, "x", "y", "z"],
    }
    return [
        {name: own[rng.integers(len(own))] for name, own in choices.items()}
        for _ in range(rng.choice([1, 2, 5, 20]))
    ]


def table(rows):
    return pa.Table.from_pylist(rows, SCHEMA)


def payments(n, seed=0, start=0):
    rng = np.random.default_rng(seed)
    return [
        {
            "time": start + int(rng.integers(20)),
            "card": [None, *"abcdefg"][rng.integers(8)],
            "shop": int(rng.integers(3)),
            "amount": None if rng.random() < 0.2 else float(rng.integers(-8, 40)) / 4,
            "device": [None, *"uvwxyz"][rng.integers(7)],
        }
        for _ in range(n)
    ]


def make(stats, windows=None, delay=0):
    past = windows and mf.Past("time", window=windows, delay=delay)
    return mf.Aggregator(["card", ("card", "shop")], stats=stats, past=past)


def assert_right(found, rows, history, stats, windows=None, delay=0):
    """A table comes of one ``transform``, whose rows see each other, and a list of single rows."""
    new = () if isinstance(found, list) else rows
    found = found if isinstance(found, list) else found.drop_columns(SCHEMA.names).to_pylist()
    for own, row in zip(found, rows, strict=True):
        expected = outputs(row, history, KEYS, stats, windows, delay, new)
        assert own == pytest.approx(expected, nan_ok=True, abs=1e-9), row


def test_rows_see_strictly_earlier_rows_and_new_events_see_each_other(rng):
    old, new = few_rows(rng), few_rows(rng)
    delay, shift = rng.integers([3, 9]).tolist()
    new = [row | {"time": row["time"] + shift} for row in new]
    aggregator, rule = make(TIMED, WINDOWS, delay), (TIMED, WINDOWS, delay)
    assert_right(aggregator.fit_transform(table(old)), old, old, *rule)
    assert_right(aggregator.transform(table(old)), old, old, *rule)
    assert_right(aggregator.transform(table(new)), new, old, *rule)
    assert_right([aggregator.transform_one(row) for row in new], new, old, *rule)


def test_without_past_rows_see_all_fitted_rows(rng):
    old, new = few_rows(rng), few_rows(rng)
    aggregator = make(UNTIMED)
    assert_right(aggregator.fit_transform(table(old)), old, old, UNTIMED)
    assert_right(aggregator.transform(table(new)), new, old, UNTIMED)
    assert_right([aggregator.transform_one(row) for row in new], new, old, UNTIMED)


@pytest.mark.parametrize("rule", [(TIMED, WINDOWS), (UNTIMED,)], ids=["past", "all"])
def test_observed_events_count_at_once_in_any_order_and_are_saved(rule, rng):
    old, events = few_rows(rng), few_rows(rng)
    aggregator, history = make(*rule).fit(table(old)), list(old)
    for number, event in enumerate(events):
        assert_right([aggregator.transform_one(event)], [event], history, *rule)
        aggregator.observe(event)
        history.append(event)
        if number == 3:
            aggregator.transform(table(old))  # which folds the events so far
    for own in (aggregator, pickle.loads(pickle.dumps(aggregator))):
        assert_right(own.transform(table(history)), history, history, *rule)


@pytest.mark.parametrize("rule", [(TIMED, WINDOWS), (UNTIMED,)], ids=["past", "all"])
def test_chunks_and_merges_equal_one_fit(rule, rng):
    first, second = few_rows(rng), few_rows(rng)
    both, one = first + second, make(*rule).partial_fit(table(first))
    merged = one.merge(make(*rule).fit(table(second)))
    for own in (merged, one.partial_fit(table(second))):
        assert_right(own.transform(table(both)), both, both, *rule)


def test_retracting_a_chunk_equals_never_having_added_it(rng):
    kept, gone = few_rows(rng), few_rows(rng)
    aggregator = make(SUBTRACTING, WINDOWS).fit(table(gone + kept)).retract(table(gone))
    rows = gone + kept
    found = [aggregator.transform_one(row) for row in rows]
    assert_right(found, rows, kept, SUBTRACTING, WINDOWS)
    assert_right(aggregator.transform(table(rows)), rows, kept, SUBTRACTING, WINDOWS)


def test_a_trim_keeps_the_numbers_of_later_rows(rng):
    old, new = few_rows(rng), few_rows(rng)
    before = int(rng.integers(13))
    aggregator = pickle.loads(pickle.dumps(make(TIMED, WINDOWS).fit(table(old)).trim(before)))
    new = [row | {"time": row["time"] + before + 3} for row in new]
    assert_right(aggregator.transform(table(new)), new, old, TIMED, WINDOWS)
    assert_right([aggregator.transform_one(row) for row in new], new, old, TIMED, WINDOWS)
    early = new[0] | {"time": before + 2}
    for call, rows in ((aggregator.transform, table([early])), (aggregator.transform_one, early)):
        with pytest.raises(mf.DataError, match="trimmed before"):
            call(rows)


def test_a_few_new_rows_of_a_long_history():
    old, new = payments(600), payments(12, 1, start=15)
    new[0]["card"] = "unseen"
    found = make(TIMED, WINDOWS).fit(table(old)).transform(table(new))
    assert_right(found, new, old, TIMED, WINDOWS)


def numbered(engine, rows):
    return lazy(engine, table(rows).append_column("id", pa.array(range(len(rows)))))


def collected(frame):
    return collect(frame).drop_columns("id")


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_many_keys_on_an_engine_each_read_their_own_column(engine):
    columns = {f"k{i}": ["a", "a", "a", "b"] for i in range(14)}
    rows = {"id": range(4), "x": [1.0, None, 3.0, 7.0], "tag": ["u", "v", None, "u"], **columns}
    aggregator = mf.Aggregator(list(columns), stats={"x": "mean", "tag": "nunique"})
    found = collect(aggregator.fit_transform(lazy(engine, rows)))
    assert found["k13_x_mean"].to_pylist() == [2, 2, 2, 7]
    assert found["k13_tag_nunique"].to_pylist() == [2, 2, 2, 1]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("windows", [None, [3, None]], ids=["all", "past"])
def test_sums_run_on_the_engines(engine, windows):
    stats = SUMS if windows else SUMS | {"device": ["nunique"]}
    old, new, aggregator = payments(80), payments(40, 1, start=12), make(stats, windows)
    found = aggregator.fit_transform(numbered(engine, old))
    assert_right(collected(found), old, old, stats, windows)
    for own in (aggregator, pickle.loads(pickle.dumps(aggregator))):
        found = own.transform(numbered(engine, new))
        assert_right(collected(found), new, old, stats, windows)
    assert_right([aggregator.transform_one(row) for row in new], new, old, stats, windows)


def test_every_statistic_without_past_is_exported_to_onnx():
    old, new = payments(30), payments(40, 1)
    aggregator = make(UNTIMED).fit(table(old[1:])).observe(old[0])
    model = aggregator.to_onnx()
    assert [port.name for port in model.graph.input] == ["card", "shop", "amount"]
    session = onnxruntime.InferenceSession(model.SerializeToString())
    [values] = session.run(None, feed(model, table(new)))
    names = aggregator.get_feature_names_out()[5:]
    assert_right([dict(zip(names, row, strict=True)) for row in values], new, old, UNTIMED)


def test_std_keeps_its_digits_far_from_zero():
    rows = pd.DataFrame({"time": range(5), "card": "a", "amount": 1e12 + np.array([0, 1, 2, 3, 4])})
    aggregator = mf.Aggregator("card", "amount", stats="std", past=mf.Past("time", window=2))
    aggregator.fit(rows[:2])
    in_memory = aggregator.transform(rows[2:])["card_amount_std"]
    on_engine = aggregator.transform(pl.from_pandas(rows[2:]).lazy()).collect()["card_amount_std"]
    one = aggregator.observe(rows.to_dict("records")[2]).transform_one({"time": 3, "card": "a"})
    assert [*in_memory, *on_engine, *one.values()] == pytest.approx([0.5] * 7)


@pytest.mark.parametrize(
    "start", [datetime(2024, 3, 1), datetime(2024, 3, 1, tzinfo=UTC), date(2024, 3, 1)]
)
def test_datetimes_give_seconds_and_names_with_the_window(start, tmp_path):
    days = [start + timedelta(days) for days in (0, 1, 3)]
    past = mf.Past("time", window=["1d", "7d"])
    aggregator = mf.Aggregator("card", stats=["count", "since_last"], past=past)
    aggregator.fit(pa.table({"time": days[:1], "card": ["a"]}))
    aggregator.observe({"time": days[1], "card": "a"}).save(tmp_path / "cards")
    expected = {"card_count_1d": 0, "card_count_7d": 2}
    expected |= {"card_since_last_1d": math.nan, "card_since_last_7d": 2 * 86_400}
    for own in (aggregator, mf.load(tmp_path / "cards")):
        assert type(own) is mf.Aggregator
        assert own.get_params() == aggregator.get_params()
        found = own.transform_one({"time": days[2], "card": "a"})
        assert found == pytest.approx(expected, nan_ok=True)


def test_nanoseconds_of_observed_events_are_kept():
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta([0, 1, 2, 3], "ns")
    rows = pd.DataFrame({"time": times, "card": "a"})
    aggregator = mf.Aggregator("card", past=mf.Past("time")).fit(rows[:1])
    for row in rows[1:].to_dict("records"):
        aggregator.observe(row)
    assert aggregator.transform(rows)["card_count"].tolist() == [0, 1, 2, 3]


def test_a_pipeline_predicts_with_the_features_that_it_was_trained_on():
    rows = pd.DataFrame({"time": range(40), "card": ["a", "b", "a", "a"] * 10})
    features = mf.Aggregator("card", past=mf.Past("time", window=3), remainder="drop")
    y = features.fit_transform(rows)["card_count"] * 2
    model = make_pipeline(features, LinearRegression()).fit(rows[:20], y[:20])
    np.testing.assert_allclose(model.predict(rows[20:]), y[20:], atol=1e-9)


def test_copies_observe_for_themselves_and_threads_lose_no_event():
    aggregator = mf.Aggregator("card").fit(pa.table({"card": ["a"]})).observe({"card": "a"})
    copies = copy.copy(aggregator), copy.deepcopy(aggregator)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(aggregator.observe, [{"card": "a"}] * 500))
    counts = [own.transform_one({"card": "a"})["card_count"] for own in (aggregator, *copies)]
    assert counts == [502, 2, 2]
    assert aggregator.table()["card_count"].to_pylist() == [502]


@pytest.mark.parametrize(
    "wrong", [{"amount": "7"}, {"amount": math.inf}, {"shop": "1"}, {"time": None}, {"device": 1}]
)
def test_a_refused_event_changes_nothing(wrong):
    old = payments(30)
    aggregator = make(TIMED, WINDOWS).fit(table(old))
    with pytest.raises(ValueError, match=next(iter(wrong))):
        aggregator.observe(old[0] | wrong)
    assert_right([aggregator.transform_one(row) for row in old], old, old, TIMED, WINDOWS)
    assert_right(aggregator.transform(table(old)), old, old, TIMED, WINDOWS)


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"stats": "median", "of": "amount"}, "no statistic 'median'"),
        ({"stats": []}, "no statistic"),
        ({"stats": "sum"}, "'sum' is a statistic of a column"),
        ({"stats": "since_last"}, "'since_last' needs a time"),
        ({"stats": "sum", "of": "device"}, "'device' holds text"),
        ({"stats": "sum", "of": "amont"}, "Did you mean 'amount'"),
        ({"stats": {"amount": "sum"}, "of": "shop"}, "stats names the columns"),
        ({"stats": "max", "of": "amount", "past": mf.Past("time", half_life=2)}, "'max' cannot"),
        ({"past": mf.Past("time", known="shop")}, "without known"),
        ({"past": mf.Past("time", blur=0.5)}, "and blur"),
        ({"past": "time"}, "past must be"),
        ({"keys": mf.Hierarchy("card", "shop")}, "Hierarchy"),
        ({"keys": mf.Joint("card", "shop")}, "Joint"),
        ({"keys": mf.Items("card", sep=";")}, "Items"),
    ],
)
def test_parameters_are_refused_by_name(params, words):
    with pytest.raises(ValueError, match=words):
        mf.Aggregator(**{"keys": "card"} | params).fit(table(payments(9)))


def test_wrong_input_is_refused_by_name():
    rows = table(payments(9))
    aggregator = mf.Aggregator("card", "amount", stats="ratio").fit(rows)
    texts = pl.from_arrow(rows).with_columns(amount=pl.lit("much"))
    for wrong in (texts, texts.lazy()):
        with pytest.raises(mf.DataError, match="'amount' holds text"):
            aggregator.transform(wrong)
    with pytest.raises(TypeError, match="use partial_fit"):
        aggregator.observe(texts)


@pytest.mark.parametrize("n_cards", [1, 3_000])
def test_windows_across_blocks_of_many_rows(n_cards):
    rng, n = np.random.default_rng(0), 180_000
    rows = pl.DataFrame(
        {"time": rng.integers(90_000, size=n), "card": rng.integers(n_cards, size=n)}
    )
    rows = rows.with_columns(amount=rng.normal(size=n), one=1.0).with_row_index()
    past = mf.Past("time", window=[500, 10**6])
    aggregator = mf.Aggregator("card", "amount", stats=["count", "sum", "max"], past=past)
    found, ordered = aggregator.fit_transform(rows), rows.sort("time")
    assert aggregator.transform(rows).equals(found)
    for window in past.windows:
        within = {"by": "time", "window_size": f"{window}i", "closed": "left"}
        by_hand = {
            f"card_count_{window}": pl.col("one").rolling_sum_by(**within).fill_null(0),
            f"card_amount_sum_{window}": pl.col("amount").rolling_sum_by(**within).fill_null(0),
            f"card_amount_max_{window}": pl.col("amount").rolling_max_by(**within),
        }
        expected = ordered.with_columns(**{n: e.over("card") for n, e in by_hand.items()})
        for name in by_hand:
            np.testing.assert_allclose(found[name], expected.sort("index")[name], atol=1e-8)


def test_roads_are_refused_by_name():
    rows = table(payments(9))
    timed = mf.Aggregator("card", "amount", stats="max", past=mf.Past("time")).fit(rows)
    for call, words in [
        (lambda: timed.transform(pl.from_arrow(rows).lazy()), "'max' cannot run on a lazy"),
        (lambda: timed.to_sql("events"), "export to SQL needs at"),
        (timed.to_onnx, "export to ONNX needs at"),
        (timed.table, "a table needs at"),
        (lambda: timed.retract(rows[:1]), "'max' does not subtract"),
        (lambda: make(UNTIMED).fit(pl.from_arrow(rows).lazy()), "'min' cannot be fitted"),
    ]:
        with pytest.raises(mf.ParameterError, match=words):
            call()


@parametrize_with_checks(
    [
        mf.Aggregator(0),
        mf.Aggregator(0, 0, stats=["count", "mean", "max", "nunique"]),
        mf.Aggregator(mf.Bins(0, 3), 0, stats="sum"),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
