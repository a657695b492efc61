"""The jobs of a fitted estimator: new rows, single rows, refreshing, files and exports."""

import copy
import itertools
import pickle
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.preprocessing import TargetEncoder

import meanfold as mf
import peers
from everything_jobs import FOLDER, KEYS, KINDS, MOST_RUNS, Race, columns, job, table
from peers import ALPHA, Y

WINDOWS = ["7d", "30d"]
CALLS = 200


def fit(rows, **params):
    return mf.TargetEncoder(KEYS, **params).fit(columns(rows), table(rows)["y"].to_numpy())


fitted = cache(fit)
"""For the jobs that do not change the encoder."""


def fit_over_time(rows, **params):
    encoder = mf.TargetEncoder(KEYS, cv=mf.Past("time", window=WINDOWS, **params))
    return encoder.fit(columns(rows, "time", "y"), "y")


def fit_aggregator(rows):
    past = mf.Past("time", window=WINDOWS)
    aggregator = mf.Aggregator(KEYS, "amount", stats=["count", "sum"], past=past)
    return aggregator.fit(columns(rows, "time", "amount"))


def later(rows, count, *others):
    """New rows in order of time, one a second from the end of the history on."""
    start = table(rows)["time"].max()
    new = columns(rows, *others).sample(count, with_replacement=True, seed=0)
    return new.with_columns(time=start + pl.duration(seconds=pl.int_range(1, count + 1)))


def each(call, inputs):
    """A run of one call on each input. An earlier call has built the look-ups."""
    call(inputs[0])
    return lambda: [call(one) for one in inputs]


# New rows


def transform(kind, rows):
    both, y = KINDS[kind](2 * rows), table(2 * rows)["y"].to_numpy()[:rows]
    X, new = both[:rows], both[rows:]
    others = {"polars": partial(peers.polars_transform, new, *peers.polars_fit(X, y))}
    if isinstance(X, pd.DataFrame):
        tables, prior = peers.polars_fit(X, y)
        values = {key: tables[key].to_pandas().set_index(key)["value"] for key in KEYS}
        others["pandas"] = lambda: pd.DataFrame(
            {key: new[key].map(values[key]).fillna(prior) for key in KEYS}
        )
    run = partial(mf.TargetEncoder("all", smooth=ALPHA).fit(X, y).transform, new)
    return Race(run, others, run)


for _kind in (
    "pandas, text",
    "pandas, integers",
    "polars, text",
    "polars, categoricals",
    "Arrow, text",
    "NumPy, integers",
):
    job(f"`transform`: {_kind}", _kind)(transform)


@job("`transform`: under `Past`, frozen")
def transform_frozen(rows):
    history, new = columns(rows, "time", "y"), later(rows, rows)
    encoder = mf.TargetEncoder(KEYS, cv=mf.Past("time", window="30d"), smooth=ALPHA)
    run = partial(encoder.set_params(remainder="drop").fit(history, "y").transform, new)
    last = history.filter(pl.col("time") >= pl.col("time").max() - pl.duration(days=30))
    tables = peers.polars_fit(last[KEYS], last["y"].to_numpy(), history["y"].mean())
    return Race(run, {"polars": partial(peers.polars_transform, new, *tables)}, run)


# One row


@job("one row: `transform_one`")
def one_row(rows):
    new = later(rows, CALLS)[KEYS]
    tables, prior = peers.polars_fit(columns(rows), table(rows)["y"].to_numpy())
    series = {key: tables[key].to_pandas().set_index(key)["value"] for key in KEYS}

    def by_hand(row):
        return {key: series[key].get(row[key], prior) for key in KEYS}

    others = {"pandas": each(by_hand, new.to_dicts())}
    return Race(each(fitted(rows).transform_one, new.to_dicts()), others, calls=CALLS)


@job("one row: `Cross`", [("key0", "key1")], {})
@job("one row: `Bins`", mf.Bins("amount"), {})
@job("one row: `Hierarchy`", mf.Hierarchy("key0", "key1"), {})
@job("one row: `Items`", mf.Items("key1", sep="_"), {})
@job("one row: `Past`, frozen", "key1", {"cv": mf.Past("time", window="30d")})
def one_row_by_key(keys, params, rows):
    encoder = mf.TargetEncoder(keys, **params).fit(columns(rows, "amount", "time", "y"), "y")
    return Race(each(encoder.transform_one, later(rows, CALLS, "amount").to_dicts()), calls=CALLS)


@job("one row: `transform_one` under `Past`, not frozen", limit=30)
def one_row_over_time(rows):
    new = later(rows, CALLS).to_dicts()
    run = each(fit_over_time(rows, stale="literal").transform_one, new)
    return Race(run, {"a plain row": each(fitted(rows).transform_one, new)}, calls=CALLS)


@job("one row: `Aggregator`, after 20,000 events of its levels", limit=30, fewest_rows=50_000)
def one_row_after_events(rows):
    aggregator, events = fit_aggregator(rows), later(rows, 20_000 + CALLS, "amount")
    events = events.with_columns(pl.col(KEYS).first()).to_dicts()
    for event in events[:-CALLS]:
        aggregator.observe(event)
    new = events[-20:]
    plain = {"a plain row": each(fitted(rows).transform_one, new)}
    return Race(each(aggregator.transform_one, new), plain, calls=len(new))


@job("one row: `Features`")
def one_row_of_features(rows):
    past = mf.Past("time", window=WINDOWS)
    parts = [mf.TargetEncoder(KEYS, cv=past), mf.Aggregator(KEYS, "amount", stats="sum", past=past)]
    features = mf.Features(parts).fit(columns(rows, "amount", "time", "y"), "y")
    return Race(each(features.transform_one, later(rows, CALLS, "amount").to_dicts()), calls=CALLS)


@job("one row: `observe`")
def observe(rows):
    events = later(rows, CALLS, "amount").to_dicts()
    return Race(each(fit_aggregator(rows).observe, events), calls=CALLS)


@job("a pandas frame of one row", 1, pl.DataFrame.to_pandas, limit=0.25, against_release=True)
@job("a polars frame of five rows", 5, pl.DataFrame.clone, limit=0.25, against_release=True)
def small_frames(size, convert, rows):
    frames = [convert(part) for part in later(rows, 20 * size)[KEYS].iter_slices(size)]
    return Race(each(fitted(rows).transform, frames), calls=len(frames))


@job("`Aggregator`: a batch of 100 rows", limit=1)
def batch(rows):
    """The rows of a batch see each other, so row by row each is observed after it is served."""
    new, live = later(rows, 100 * (MOST_RUNS + 1), "amount"), fit_aggregator(rows)
    batches = iter([part.to_dicts() for part in new.iter_slices(100)])

    def by_row():
        for row in next(batches):
            live.transform_one(row)
            live.observe(row)

    by_row()
    return Race(partial(fit_aggregator(rows).transform, new[:100]), {"row by row": by_row})


# Refreshing. A shallow copy of an estimator is enough, as a change replaces its record.


def sums_by_level(frame):
    return {key: frame.group_by(key).agg(total=Y.sum(), count=pl.len()) for key in KEYS}


def added(first, second):
    return {key: pl.concat([first[key], second[key]]).group_by(key).sum() for key in KEYS}


@job("refresh: `partial_fit` of a tenth more rows")
def partial_fit(rows):
    chunk, sums = later(rows, rows // 10, "y").drop("time"), sums_by_level(columns(rows, "y"))
    encoder, X, y = fitted(rows), chunk[KEYS], chunk["y"].to_numpy()
    others = {"polars": lambda: added(sums, sums_by_level(chunk))}
    return Race(lambda: copy.copy(encoder).partial_fit(X, y), others)


@job("refresh: `retract` of a tenth of the rows")
def retract(rows):
    chunk, sums = columns(rows, "y")[: rows // 10], sums_by_level(columns(rows, "y"))
    encoder, X, y = fitted(rows), chunk[KEYS], chunk["y"].to_numpy()

    def by_hand():
        taken = sums_by_level(chunk)
        negative = -pl.col("total", "count").cast(pl.Int64)
        left = added(signed, {key: taken[key].with_columns(negative) for key in KEYS})
        return {key: left[key].filter(pl.col("count") > 0) for key in KEYS}

    signed = {key: sums[key].cast({"count": pl.Int64}) for key in KEYS}
    return Race(lambda: copy.copy(encoder).retract(X, y), {"polars": by_hand})


@job("refresh: `merge`")
def merge(rows):
    halves = list(columns(rows, "y").iter_slices((rows + 1) // 2))
    first, second = (mf.TargetEncoder().fit(half, "y") for half in halves)
    by_hand = partial(added, *map(sums_by_level, halves))
    return Race(partial(first.merge, second), {"polars": by_hand})


@job("refresh: 100 rows under `Past`", limit=0.1, fewest_rows=1_000_000)
def refresh_over_time(rows):
    encoder, chunk = fit_over_time(rows), later(rows, 100, "y")
    refit = {"a refit": partial(fit_over_time, rows)}
    return Race(lambda: copy.copy(encoder).partial_fit(chunk, "y"), refit)


@job("refresh: `retract` of 100 rows under `Past`", limit=0.1, fewest_rows=1_000_000)
def retract_over_time(rows):
    encoder, chunk = fit_over_time(rows), columns(rows, "time", "y").sample(100, seed=0)
    refit = {"a refit": partial(fit_over_time, rows)}
    return Race(lambda: copy.copy(encoder).retract(chunk, "y"), refit)


@job("refresh: `partial_fit` with 3,000 keys", limit=1.3, most_rows=1000)
def refresh_many_keys(rows):
    def refresh(keys):
        X = np.random.default_rng(0).integers(10, size=(rows, keys))
        encoder = mf.TargetEncoder("all").fit(X, y)
        return lambda: [copy.copy(encoder).partial_fit(X, y) for _ in range(3000 // keys)]

    y = table(rows)["y"].to_numpy()
    return Race(refresh(3000), {"30 times 100 keys": refresh(100)})


@job("refresh: `forget` 100 values")
def forget(rows):
    encoder, values = fitted(rows), table(rows)["key2"].unique(maintain_order=True)[:100].to_list()
    return Race(lambda: copy.copy(encoder).forget("key2", values))


@job("refresh: `trim`")
def trim(rows):
    encoder = fit_over_time(rows)
    return Race(lambda: copy.copy(encoder).trim(pd.Timestamp("2024-11-01")))


# Files, exports and reports


@cache
def fitted_peer(rows):
    return TargetEncoder().fit(columns(rows), table(rows)["y"].to_numpy())


def pickled(encoder, path):
    path.write_bytes(pickle.dumps(encoder))


@job("file: `save`")
def save(rows):
    others = {"scikit-learn": partial(pickled, fitted_peer(rows), FOLDER / "saved.pickle")}
    return Race(partial(fitted(rows).save, FOLDER / "saved.meanfold"), others)


@job("file: `load`")
def load(rows):
    own, other = FOLDER / "saved.meanfold", FOLDER / "saved.pickle"
    fitted(rows).save(own)
    pickled(fitted_peer(rows), other)
    return Race(partial(mf.load, own), {"scikit-learn": lambda: pickle.loads(other.read_bytes())})


@job("export: `lookup_tables`", lambda encoder: encoder.lookup_tables("v1_"))
@job("export: `to_onnx`", lambda encoder: encoder.to_onnx())
@job("report: `table`", lambda encoder: encoder.table("key2"))
@job("report: `summary`", lambda encoder: encoder.summary())
def describe(call, rows):
    return Race(partial(call, fitted(rows)))


@job("report: `table` of a moment under `Past`")
def table_at(rows):
    history, at = columns(rows, "time", "y"), table(rows)["time"].max()
    encoder = mf.TargetEncoder("key2", cv=mf.Past("time", window="30d"), smooth=ALPHA)
    is_recent = pl.col("time").is_between(at - pd.Timedelta(days=30), at, closed="left")
    value = peers.smoothed(Y.filter(is_recent).sum(), is_recent.sum(), history["y"].mean())
    by_hand = {"polars": lambda: history.group_by("key2").agg(count=is_recent.sum(), value=value)}
    return Race(partial(encoder.fit(history, "y").table, at=at), by_hand)


@job("report: `drift`")
def drift(rows):
    return Race(partial(fitted(rows).drift, later(rows, rows)[KEYS]))


_ONCE = {"limit": 0.1, "against_release": True, "fewest_rows": 1_000_000}


@job("export: `to_sql` of 200,000 levels", lambda encoder: encoder.to_sql("log"), **_ONCE)
@job("export: `lookup_sql` of 200,000 levels", lambda encoder: encoder.lookup_sql("v1_"), **_ONCE)
def sql(call, rows):
    levels = itertools.islice(itertools.cycle(range(200_000)), rows)
    X = pl.DataFrame({"key": [f"id_{level}" for level in levels]})
    return Race(partial(call, mf.TargetEncoder(smooth=ALPHA).fit(X, table(rows)["y"].to_numpy())))
