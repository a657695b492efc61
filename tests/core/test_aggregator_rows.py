"""Which rows an `Aggregator` counts: new ones, those of a merge, and never the target."""

import copy
import pickle
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import golden
import meanfold as mf
from lazy_frames import ENGINES, LOCAL, collect, lazy

ROADS = ["memory", *ENGINES]


def uses(times, card="a", **columns):
    cards = [card] * len(times) if isinstance(card, str) else card
    return pa.table({"id": range(len(times)), "time": times, "card": cards, **columns})


def transformed(aggregator, rows, road):
    if road == "memory":
        return aggregator.transform(rows).to_pydict()
    return collect(aggregator.transform(lazy(road, rows))).to_pydict()


def reloaded(estimator):
    return pickle.loads(pickle.dumps(estimator))


@pytest.mark.parametrize("road", ROADS)
def test_an_event_in_the_future_does_not_keep_new_rows_from_seeing_each_other(road):
    history = uses([date(2024, 1, 1), date(2042, 1, 1)], "other")
    counts = mf.Aggregator("card", past=mf.Past("time", window="7d")).fit(history)
    new = uses([date(2024, 1, day) for day in (1, 2, 3)])
    assert transformed(counts, new, road)["card_count"] == [0, 1, 2]


@pytest.mark.parametrize("road", ROADS)
def test_a_row_whose_level_and_time_are_held_is_not_counted_again(road):
    counts = mf.Aggregator("card", past=mf.Past("time")).fit(uses([1, 5]))
    assert transformed(counts, uses([1, 3, 5, 6]), road)["card_count"] == [0, 1, 2, 3]


@pytest.mark.parametrize("road", ROADS)
def test_queries_see_only_the_history(road, tmp_path):
    history, cutoffs = uses([1, 2], amount=[2.0, 4.0]), uses([10, 20, 30])
    spend = mf.Aggregator("card", "amount", stats=["count", "sum"], past=mf.Past("time"))
    events = transformed(spend.fit(history), uses([10, 20, 30], amount=[1.0] * 3), road)
    assert events["card_count"] == [2, 3, 4]
    spend.set_params(new_rows="queries").save(tmp_path / "spend")
    for aggregator in (spend, mf.load(tmp_path / "spend"), copy.copy(spend).fit(history)):
        result = transformed(aggregator, cutoffs, road)
        assert (result["card_count"], result["card_amount_sum"]) == ([2, 2, 2], [6, 6, 6])


@pytest.mark.parametrize("road", ["memory", *LOCAL])
@pytest.mark.parametrize("past", [None, mf.Past("time")])
def test_queries_need_a_column_only_for_their_own_value_but_events_always(past, road):
    history = uses([1, 2], amount=[2.0, 4.0], fee=[1.0, 1.0])
    stats = {"amount": "ratio", "fee": "sum"}
    spend = mf.Aggregator("card", stats=stats, past=past, new_rows="queries").fit(history)
    query = uses([9], amount=[6.0])
    assert transformed(spend, query, road)["card_amount_ratio"] == [2]
    assert spend.transform_one(query.to_pylist()[0]) == {"card_amount_ratio": 2, "card_fee_sum": 2}
    with pytest.raises(ValueError, match=r"lacks.*'amount'"):
        transformed(spend, uses([9]), road)
    for add, rows in ((spend.partial_fit, query), (spend.observe, query.to_pylist()[0])):
        with pytest.raises(ValueError, match=r"lacks.*'fee'"):
            add(rows)
    assert transformed(spend.partial_fit(history), query, road)["card_fee_sum"] == [4]


def test_another_word_for_new_rows_is_refused():
    counts = mf.Aggregator("card").fit(uses([1]))
    with pytest.raises(ValueError, match="new_rows"):
        counts.set_params(new_rows="query")
    with pytest.raises(ValueError, match="new_rows"):
        mf.Aggregator("card", new_rows="query").fit(uses([1]))


@pytest.mark.parametrize("past", [None, mf.Past("time")])
def test_the_target_is_refused_however_it_is_given(past):
    X = pd.DataFrame({"time": range(12), "card": ["a", "b"] * 6, "sold": [0, 1, 1] * 4})
    means = mf.Aggregator("card", "sold", stats="mean", past=past)
    for call in (
        lambda: means.fit_transform(X, "sold"),
        lambda: means.fit(X, ["sold"]),
        lambda: means.fit(X[:3], X["sold"][:3]),
        lambda: means.fit(X, X[["sold"]]),
        lambda: means.fit(lazy("polars", X), "sold"),
        lambda: means.fit(X).partial_fit(X, "sold"),
        lambda: make_pipeline(means, LinearRegression()).fit(X, X["sold"].to_numpy() > 0),
        lambda: mf.Aggregator("card", "sold", past=past).fit_transform(X, "sold"),
        lambda: mf.Aggregator([("card", "sold")], past=past).fit(X, "sold"),
    ):
        with pytest.raises(mf.ParameterError, match="'sold' is the target"):
            call()
    assert means.fit_transform(X, np.arange(12.0) ** 2).equals(means.fit_transform(X))


def test_no_keys_are_refused():
    with pytest.raises(mf.ParameterError, match="no key"):
        mf.Aggregator([], "time").fit(uses([1]))


@pytest.mark.parametrize("past", [None, mf.Past("time")])
@pytest.mark.parametrize("copy_of", [copy.copy, copy.deepcopy, reloaded])
def test_copies_of_one_fit_are_not_merged_once_either_has_changed(copy_of, past):
    base, query = mf.Aggregator("card", past=past).fit(uses([1, 2])), {"time": 9, "card": "a"}
    one = copy_of(base).observe({"time": 3, "card": "a"})
    other = copy_of(base).partial_fit(uses([4]))
    apart = mf.Aggregator("card", past=past).fit(uses([5])).observe({"time": 6, "card": "b"})
    assert one.merge(apart).transform_one(query) == {"card_count": 4}
    for first, second in [(one, other), (base, one), (other, base), (apart.merge(one), other)]:
        with pytest.raises(mf.DataError, match="count its rows twice"):
            copy_of(first).merge(second)


def test_nor_are_copies_of_an_encoder():
    base = mf.TargetEncoder("card", cv=mf.Past("time"))
    base.fit(uses([1, 2] * 500), [0.5, 1.5] * 500)
    one, other = (reloaded(base).partial_fit(uses([time]), [2.5]) for time in (3, 4))
    with pytest.raises(mf.DataError, match="count its rows twice"):
        one.merge(other)


def test_encoders_whose_small_first_chunks_are_equal_are_merged():
    one, other = (
        mf.TargetEncoder("card", stats="count").fit(uses([1]), [0.5]).partial_fit(uses([1]), [y])
        for y in (1.5, 2.5)
    )
    assert one.merge(other).transform_one({"card": "a"}) == {"card": 4}


@pytest.mark.parametrize(
    ("times", "near", "far"),
    [([date(2004, 1, 1), date(2024, 1, 4)], "2024-03-01", "2204-01-05"), ([1, 365], 400, 4000)],
)
def test_a_trim_far_past_the_history_is_refused(times, near, far):
    rows, past = uses(times), mf.Past("time")
    for estimator in (mf.Aggregator("card", past=past), mf.TargetEncoder("card", cv=past)):
        estimator.fit(rows, [0.5, 1.5])
        with pytest.raises(mf.ParameterError, match="far past the end of the history"):
            estimator.trim(far)
        assert len(estimator.transform(rows)) == 2
        with pytest.raises(mf.DataError, match="trimmed before"):
            estimator.trim(near).transform(rows)


@pytest.mark.parametrize("engine", LOCAL)
def test_hundreds_of_windows_run_in_memory_and_are_refused_on_an_engine(engine):
    counts = mf.Aggregator("card", past=mf.Past("time", window=list(range(1, 501))))
    result = counts.fit_transform(rows := uses([0, 250, 500]))
    assert [result[f"card_count_{window}"][2].as_py() for window in (249, 250, 500)] == [0, 1, 2]
    with pytest.raises(mf.ParameterError, match=r"500 windows, but .* takes at most"):
        counts.transform(lazy(engine, rows))


@pytest.mark.parametrize("road", ["memory", *LOCAL])
def test_an_aggregator_of_format_2_counts_only_rows_after_its_history(road):
    """Its history ends on day 11, and has no row of the level "new"."""
    old = mf.load(golden.FILES / "version-2" / "aggregator-observed.meanfold")
    assert old.new_rows == "events"
    columns = {name: range(4) for name in old.feature_names_in_}
    rows = pa.table(columns | {"top": ["new"] * 4, "day": [9, 11, 12, 14]})
    result = transformed(old, rows, road)
    assert result["top_count_all"] == pytest.approx([0, 0, 0, 0.5])


def test_a_fit_is_known_by_where_its_texts_end_but_not_by_their_type():
    def fit(cards, text_type):
        return mf.Aggregator("card").fit(pa.table({"card": pa.array(cards, text_type)}))

    base = fit(["ab", "c", None], pa.string())
    changed = reloaded(base).partial_fit(pa.table({"card": ["d"]}))
    with pytest.raises(mf.DataError, match="count its rows twice"):
        changed.merge(base)
    other = fit(["a", "bc", None], pa.large_string())
    assert changed.merge(other).transform_one({"card": "bc"}) == {"card_count": 1}
