"""Target encoding as people write it by hand, with fixed smoothing and no checks."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

ALPHA = 10
FOLDS = 5
Y, PRIOR = pl.col("y"), pl.col("prior")


def random_folds(rows):
    return np.random.default_rng(0).integers(FOLDS, size=rows, dtype=np.int8)


def smoothed(total, count, prior):
    return (total + ALPHA * prior) / (count + ALPHA)


def as_polars(X):
    if isinstance(X, pd.DataFrame):
        return pl.from_pandas(X)
    if isinstance(X, np.ndarray):
        return pl.DataFrame({f"key{at}": column for at, column in enumerate(X.T)})
    return pl.from_arrow(X) if isinstance(X, pa.Table) else X


def with_folds(frame):
    return frame if "fold" in frame else frame.with_columns(fold=random_folds(len(frame)))


def mean_of(frame, target="y"):
    """The sums that a mean needs, and its formula: the last arguments of `joined` and `windows`."""
    prior = frame[target].mean()
    return [pl.col(target).sum(), pl.len()], lambda total, count: [smoothed(total, count, prior)]


def by_fold(rows, key, sums, formula):
    """The out-of-fold values of each level and fold: the level's sums less the fold's."""
    named = {f"sum{at}": each for at, each in enumerate(sums)}
    others = [pl.col(name).sum().over(key) - pl.col(name) for name in named]
    values = {f"value{at}": each for at, each in enumerate(formula(*others))}
    return rows.group_by(*key, "fold").agg(**named).select(*key, "fold", **values)


def joined(frame, keys, sums, formula):
    """Out of fold in polars: group by level and fold, and join back. A key is a list of columns."""
    rows = with_folds(frame).lazy()
    queries = [
        rows.join(
            by_fold(rows, key, sums, formula), on=[*key, "fold"], how="left", maintain_order="left"
        ).select(pl.col("^value.*$").name.prefix("_".join(key)))
        for key in keys
    ]
    return pl.concat(pl.collect_all(queries), how="horizontal")


def windows(frame, keys, sums, formula):
    """The same with window functions."""
    values = [
        value
        for key in keys
        for value in formula(*(each.over(key) - each.over(*key, "fold") for each in sums))
    ]
    return numbered(with_folds(frame).lazy(), values).collect()


def numbered(rows, values):
    return rows.select(value.alias(f"value{at}") for at, value in enumerate(values))


def polars_out_of_fold(X, y, way=joined):
    """The mean for each column of any table."""
    keys = as_polars(X)
    frame = keys.with_columns(y=y)
    return way(frame, [[name] for name in keys.columns], *mean_of(frame))


def pandas_out_of_fold(X, y):
    labels, folds, encoded = pd.Series(y), random_folds(len(X)), {}
    for name in X:
        codes = pd.factorize(X[name])[0]
        level, cell = labels.groupby(codes, sort=False), labels.groupby(codes * FOLDS + folds)
        total, count = (level.transform(how) - cell.transform(how) for how in ("sum", "size"))
        encoded[name] = smoothed(total, count, y.mean())
    return pd.DataFrame(encoded)


def pandas_fold_loop(frame, keys, target, statistic):
    """Any statistic of a pandas group-by or series, from the other folds' rows."""
    folds, encoded = random_folds(len(frame)), []
    for key in keys:
        codes, levels = pd.factorize(frame[key])
        values = None
        for fold in range(FOLDS):
            tested = folds == fold
            labels = frame[target][~tested]
            groups = labels.groupby(codes[~tested])
            found = pd.DataFrame(dict(enumerate(statistic(groups)))).reindex(range(len(levels)))
            found = found.fillna(dict(enumerate(statistic(labels)))).to_numpy()
            values = np.empty((len(frame), found.shape[1])) if values is None else values
            values[tested] = found[codes[tested]]
        encoded.append(values)
    return np.hstack(encoded)


def polars_fold_loop(frame, keys, statistics):
    """Any polars aggregations, from the other folds' rows."""
    rows = with_folds(frame).lazy()
    named = {f"value{at}": each for at, each in enumerate(statistics)}
    others = [rows.filter(pl.col("fold") != fold) for fold in range(FOLDS)]
    overall = pl.concat(pl.collect_all(seen.select(**named) for seen in others))
    queries = []
    for key in keys:
        values = pl.concat(
            seen.group_by(key).agg(**named).with_columns(fold=pl.lit(fold, pl.Int8))
            for fold, seen in enumerate(others)
        )
        found = rows.join(values, on=[key, "fold"], how="left", maintain_order="left")
        queries.append(
            found.select(
                pl.col(name).fill_null(pl.lit(overall[name]).gather("fold")).alias(key + name)
                for name in named
            )
        )
    return pl.concat(pl.collect_all(queries), how="horizontal")


def polars_fit(X, y, prior=None):
    keys, prior = as_polars(X), y.mean() if prior is None else prior
    frame, value = keys.with_columns(y=y), smoothed(Y.sum(), pl.len(), prior)
    return {name: frame.group_by(name).agg(value=value) for name in keys.columns}, prior


def polars_transform(X, tables, prior):
    frame = as_polars(X).lazy()
    queries = [
        frame.join(table.lazy(), on=name, how="left", maintain_order="left").select(
            pl.col("value").fill_null(prior).alias(name)
        )
        for name, table in tables.items()
    ]
    return pl.concat(pl.collect_all(queries), how="horizontal")


def polars_leave_one_out(frame, keys):
    prior = frame["y"].mean()
    values = [smoothed(Y.sum().over(key) - Y, pl.len().over(key) - 1, prior) for key in keys]
    return numbered(frame, values)


def in_order(frame, order, values):
    """Sort the rows, compute the values, and put the rows back.

    The values may read the column ``prior``, the mean of all earlier labels.
    """
    rows = frame.lazy().with_row_index().sort(order)
    if "y" in frame:
        rows = rows.with_columns(
            prior=Y.cum_sum().truediv(Y.cum_count()).shift(fill_value=Y.mean())
        )
    return numbered(rows, [pl.col("index"), *values]).sort("value0").drop("value0").collect()


def polars_expanding(frame, keys, order):
    """Running sums over the rows before each one. Rows of the same time see each other."""
    value = smoothed(Y.cum_sum() - Y, Y.cum_count() - 1, PRIOR)
    return in_order(frame, order, [value.over(key) for key in keys])


def recent(column, window):
    return column.rolling_sum_by("time", window, closed="left").fill_null(0)


def polars_window(frame, keys, window):
    value = smoothed(recent(Y, window), recent(pl.col("one"), window), PRIOR)
    return in_order(frame.with_columns(one=1), "time", [value.over(key) for key in keys])


def polars_items(frame, sep):
    """Explode, then group by item and fold, then by row."""
    rows = with_folds(frame).lazy().with_row_index()
    long = rows.with_columns(pl.col("items").str.split(sep).list.unique()).explode("items")
    value = pl.col("value0")
    return (
        long.join(by_fold(long, ["items"], *mean_of(frame)), on=["items", "fold"], how="left")
        .group_by("index")
        .agg(mean=value.mean(), min=value.min(), max=value.max(), std=value.std(ddof=0))
        .sort("index")
        .drop("index")
        .collect()
    )


def sql_out_of_fold(db, rows, keys):
    """A table for each key, by level and fold, and one join each. Folds go by ``id``."""
    rows.project(f"*, hash(id) % {FOLDS} AS fold").create_view("log")
    [(prior,)] = db.sql("SELECT avg(y) FROM log").fetchall()
    for key in keys:
        db.execute(f"""
            CREATE OR REPLACE TEMPORARY TABLE by_{key} AS
            SELECT {key}, fold,
                (sum(total) OVER level - total + {ALPHA * prior})
                / (sum(size) OVER level - size + {ALPHA}) AS mean
            FROM (SELECT {key}, fold, sum(y) total, count(*) size FROM log GROUP BY ALL)
            WINDOW level AS (PARTITION BY {key})
        """)
    means = ", ".join(f"by_{key}.mean AS {key}" for key in keys)
    joins = " ".join(f"LEFT JOIN by_{key} USING ({key}, fold)" for key in keys)
    return db.sql(f"SELECT {means}, id, y FROM log {joins}")
