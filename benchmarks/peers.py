"""Target encoding as people write it by hand, with fixed smoothing and no checks."""

import numpy as np
import pandas as pd
import polars as pl

ALPHA = 10
FOLDS = 5


def random_folds(rows):
    return np.random.default_rng(0).integers(FOLDS, size=rows, dtype=np.int8)


def smoothed(total, count, prior):
    return (total + ALPHA * prior) / (count + ALPHA)


def _polars_table(frame, key, targets, priors):
    """The out-of-fold value of each (level, fold): the level's sums less the fold's."""
    cells = frame.group_by(*key, "fold").agg(pl.col(targets).sum(), n=pl.len())

    def others(name):
        return pl.col(name).sum().over(key) - pl.col(name)

    values = [
        smoothed(others(target), others("n"), prior).alias(f"te_{target}")
        for target, prior in zip(targets, priors, strict=True)
    ]
    return cells.select(*key, "fold", *values)


def polars_out_of_fold(X, y, keys=None, classes=2):
    """Group by level and fold, and join back. ``keys`` are tuples of columns."""
    labels = {"y": y} if classes == 2 else {f"y{c}": y == c for c in range(classes)}
    frame = pl.from_pandas(X).with_columns(fold=random_folds(len(X)), **labels).lazy()
    priors = [values.mean() for values in labels.values()]
    queries = [
        frame.join(
            _polars_table(frame, key, list(labels), priors),
            on=[*key, "fold"],
            how="left",
            maintain_order="left",
        ).select(pl.col("^te_.*$").name.prefix("_".join(key)))
        for key in keys or [(name,) for name in X]
    ]
    return pl.concat(pl.collect_all(queries), how="horizontal")


def polars_fit(X, y):
    frame = pl.from_pandas(X).with_columns(y=y)
    value = smoothed(pl.col("y").sum(), pl.len(), y.mean())
    return {name: frame.group_by(name).agg(te=value) for name in X}, y.mean()


def polars_transform(X, tables, prior):
    frame = pl.from_pandas(X).lazy()
    queries = [
        frame.join(table.lazy(), on=name, how="left", maintain_order="left").select(
            pl.col("te").fill_null(prior).alias(name)
        )
        for name, table in tables.items()
    ]
    return pl.concat(pl.collect_all(queries), how="horizontal")


def polars_leave_one_out(X, y):
    label, frame = pl.col("y"), pl.from_pandas(X).with_columns(y=y)
    return frame.select(
        smoothed(label.sum().over(name) - label, pl.len().over(name) - 1, y.mean()).alias(name)
        for name in X
    )


def pandas_window(X, y, keys, window):
    """Group-by rolling over the time before each row."""
    frame = X.assign(y=y).sort_values("time", kind="stable")
    encoded = {}
    for key in keys:
        groups = frame.groupby(key, sort=False)
        rolling = groups.rolling(window, on="time", closed="left")["y"]
        values = smoothed(rolling.sum().fillna(0), rolling.count().fillna(0), y.mean())
        rows = frame.index[np.argsort(groups.ngroup().to_numpy(), kind="stable")]
        encoded[key] = pd.Series(values.to_numpy(), rows).sort_index()
    return pd.DataFrame(encoded)


def polars_window(X, y, keys, window):
    frame = pl.from_pandas(X).lazy().with_columns(y=y, one=1).with_row_index().sort("time")

    def recent(name):
        return pl.col(name).rolling_sum_by("time", window, closed="left").fill_null(0)

    values = [smoothed(recent("y"), recent("one"), y.mean()).over(key).alias(key) for key in keys]
    return frame.select("index", *values).sort("index").drop("index").collect()


def pandas_items(X, y, sep):
    """Explode, then group by item in each fold, then by row."""
    rows = pd.DataFrame({"item": X["items"].str.split(sep), "y": y, "fold": random_folds(len(X))})
    long = rows.explode("item").reset_index().drop_duplicates(["index", "item"])
    long["te"] = np.nan
    for fold in range(FOLDS):
        tested = long["fold"] == fold
        sums = long[~tested].groupby("item")["y"].agg(["sum", "count"])
        values = smoothed(sums["sum"], sums["count"], y.mean())
        long.loc[tested, "te"] = long.loc[tested, "item"].map(values).fillna(y.mean())
    return long.groupby("index")["te"].agg(["mean", "min", "max", "std"])


def polars_items(X, y, sep):
    rows = pl.from_pandas(X).lazy().with_columns(y=y, fold=random_folds(len(X))).with_row_index()
    long = rows.with_columns(pl.col("items").str.split(sep).list.unique()).explode("items")
    table = _polars_table(long, ("items",), ["y"], [y.mean()])
    value = pl.col("te_y")
    return (
        long.join(table, on=["items", "fold"], how="left")
        .group_by("index")
        .agg(mean=value.mean(), min=value.min(), max=value.max(), std=value.std(ddof=0))
        .sort("index")
        .collect()
    )
