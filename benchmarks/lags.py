"""Lags by calendar month beside the same lags by hand: their accuracy, and their speed.

`accuracy FOLDER` needs aus_retail.parquet in that folder. `speed` makes its own rows, and times
mlforecast too if it is installed. It reports CPU time on one thread.
"""

import os

os.environ.setdefault("POLARS_MAX_THREADS", "1")

import argparse
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from lightgbm import LGBMRegressor
from sklearn.linear_model import Ridge

import meanfold as mf
from workload import print_row

RETAIL_KEYS = [["state"], ["industry"], ["state", "industry"]]
RETAIL_LAGS = [1, 2, 3, 12, 13]
TEST_YEARS = [(2013, 2014), (2015, 2016), (2017, 2018)]

SALES_KEYS = [["shop"], ["item"], ["shop", "item"]]
SALES_LAGS = [1, 2, 3, 12]
N_SHOPS, N_MONTHS = 50, 36


def in_pandas(rows, keys, lags):
    """The mean of each level and month, joined to the rows once for each lag."""
    rows = rows.assign(month=rows["date"].to_numpy().astype("M8[M]").astype(np.int64))
    columns = {}
    for key in keys:
        means = rows.groupby([*key, "month"], sort=False)["y"].mean().reset_index()
        for lag in lags:
            later = means.assign(month=means["month"] + lag)
            joined = rows[[*key, "month"]].merge(later, how="left", on=[*key, "month"])
            columns[f"{'_'.join(key)}_lag{lag}"] = joined["y"].to_numpy()
    return pd.DataFrame(columns, rows.index)


def in_pandas_tuned(rows, keys, lags):
    """The lags are joined among the means, from which the rows take theirs by group number."""
    rows = rows.assign(month=rows["date"].to_numpy().astype("M8[M]").astype(np.int64))
    columns = {}
    for key in keys:
        groups = rows.groupby([*key, "month"], sort=False)
        means, group_of_row = groups["y"].mean().reset_index(), groups.ngroup().to_numpy()
        for lag in lags:
            later = means.assign(month=means["month"] + lag)
            joined = means[[*key, "month"]].merge(later, how="left", on=[*key, "month"])
            columns[f"{'_'.join(key)}_lag{lag}"] = joined["y"].to_numpy()[group_of_row]
    return pd.DataFrame(columns, rows.index, copy=False)


def in_polars(rows, keys, lags):
    """Shift the small table of means by each lag, so that the rows are joined once for each key."""
    date = pl.col("date").dt
    rows = rows.with_columns(month=date.year() * 12 + date.month())
    for key in keys:
        on = [*key, "month"]
        cells = means = rows.group_by(on).agg(pl.col("y").mean())
        for lag in lags:
            later = means.with_columns(pl.col("month") + lag)
            later = later.rename({"y": f"{'_'.join(key)}_lag{lag}"})
            cells = cells.join(later, on=on, how="left")
        rows = rows.join(cells.drop("y"), on=on, how="left", maintain_order="left")
    return rows


def encoder_for(keys, lags, **options):
    keys = [key[0] if len(key) == 1 else mf.Cross(*key) for key in keys]
    past = mf.Past("date", period="month", lags=lags)
    return mf.TargetEncoder(keys, cv=past, n_jobs=1, **options)


def by_meanfold(rows, keys, lags, **options):
    return encoder_for(keys, lags, **options).fit_transform(rows, "y")


def errors(train, test, y_train, y_test):
    """The RMSE of LightGBM, over three seeds, and of ridge, which gets the mean for a gap."""
    options = {"n_estimators": 300, "learning_rate": 0.05, "subsample": 0.8, "subsample_freq": 1}
    models = [
        LGBMRegressor(**options, random_state=seed, verbose=-1, n_jobs=1) for seed in range(3)
    ]
    filler = train.mean()
    predictions = [
        *(model.fit(train, y_train).predict(test) for model in models),
        Ridge().fit(train.fillna(filler), y_train).predict(test.fillna(filler)),
    ]
    *of_trees, of_ridge = (np.sqrt(np.mean((each - y_test) ** 2)) for each in predictions)
    return np.mean(of_trees), of_ridge


def accuracy(folder):
    """One month ahead. The models learn from the rows that have 13 months before them."""
    rows = pd.read_parquet(folder / "aus_retail.parquet").rename(columns={"month": "date"})
    rows = rows[rows["date"].dt.year >= 2003]
    rows = rows.assign(y=np.log(rows.pop("turnover")))
    by_hand = in_pandas(rows, RETAIL_KEYS, RETAIL_LAGS)
    print_row("test years", "features", "LightGBM", "ridge")
    for first, last in TEST_YEARS:
        train = rows[rows["date"].dt.year < first]
        test = rows[rows["date"].dt.year.between(first, last)]
        learned = train.index[train["date"] >= "2004-02-01"]
        features = {"pandas": (by_hand, by_hand.loc[test.index])}
        for name, unseen in [("meanfold", "prior"), ("meanfold, unseen=np.nan", np.nan)]:
            encoder = encoder_for(RETAIL_KEYS, RETAIL_LAGS, remainder="drop", unseen=unseen)
            encoded = encoder.fit_transform(train, "y")
            features[name] = encoded, encoder.partial_fit(test, "y").transform(test)
        for name, (of_train, of_test) in features.items():
            found = errors(of_train.loc[learned], of_test, rows["y"][learned], test["y"])
            print_row(f"{first} to {last}", name, *(f"{error:.4f}" for error in found))


def sales(n_rows):
    """Daily sales in order of time. A shop sells a popular item often, and a rare one seldom."""
    rng = np.random.default_rng(0)
    n_items = n_rows // 800
    shop = rng.integers(N_SHOPS, size=n_rows)
    item = (n_items * rng.random(n_rows) ** 2).astype(np.int64)
    days = np.sort(rng.integers(N_MONTHS * 30, size=n_rows))
    y = rng.normal(size=N_SHOPS)[shop] + rng.normal(size=n_items)[item] + rng.normal(size=n_rows)
    date = (np.datetime64("2021-01-01") + days.astype("m8[D]")).astype("M8[us]")
    return pd.DataFrame({"date": date, "shop": shop, "item": item, "y": y})


def panel(n_rows):
    """One row for each series and month, which is what mlforecast takes."""
    n_series = n_rows // N_MONTHS
    months = pd.date_range("2021-01-01", periods=N_MONTHS, freq="MS")
    y = np.random.default_rng(0).normal(size=n_series * N_MONTHS)
    series = np.arange(n_series).repeat(N_MONTHS)
    return pd.DataFrame({"series": series, "date": np.tile(months, n_series), "y": y})


def by_mlforecast(rows):
    from mlforecast import MLForecast

    forecast = MLForecast([], freq="MS", lags=SALES_LAGS, num_threads=1)
    return forecast.preprocess(rows, id_col="series", time_col="date", dropna=False)


def report(title, jobs, repeats):
    """Print the best CPU time of each job. The jobs take turns, so that any load hits all alike."""
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.process_time()
            job()
            best[name] = min(best[name], time.process_time() - start)
    for name, seconds in best.items():
        print_row(title, name, f"{seconds:.2f} s")


def speed(n_rows, repeats):
    pa.set_cpu_count(1)
    for size in (n_rows // 10, n_rows):
        rows = sales(size)
        jobs = {
            "meanfold": partial(by_meanfold, rows, SALES_KEYS, SALES_LAGS),
            "polars": partial(in_polars, pl.from_pandas(rows), SALES_KEYS, SALES_LAGS),
            "pandas": partial(in_pandas, rows, SALES_KEYS, SALES_LAGS),
            "pandas, tuned": partial(in_pandas_tuned, rows, SALES_KEYS, SALES_LAGS),
        }
        report(f"{size:,} sales", jobs, repeats)
    rows = panel(n_rows)
    jobs = {"meanfold, smooth=0": partial(by_meanfold, rows, [["series"]], SALES_LAGS, smooth=0)}
    if find_spec("mlforecast"):
        jobs["mlforecast"] = partial(by_mlforecast, rows)
    report(f"a panel of {len(rows):,} rows", jobs, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("accuracy").add_argument("folder", type=Path)
    timed = commands.add_parser("speed")
    timed.add_argument("--rows", type=int, default=4_000_000)
    timed.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.command == "accuracy":
        accuracy(arguments.folder)
    else:
        speed(arguments.rows, arguments.repeats)
