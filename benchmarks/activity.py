"""``Aggregator`` with a window beside polars by hand, and the cost of serving and observing.

With ``--payments``, instead the backtest and serving of examples/card_payments.py on a file.
"""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import meanfold as mf
from time_and_lists import KEYS, events
from workload import print_row, seconds

STATS = ["count", "sum"]


def payments(rows):
    X, _ = events(rows)
    return X.assign(amount=np.random.default_rng(2).lognormal(3.5, 1, rows).round(2))


def aggregator(keys):
    return mf.Aggregator(keys, "amount", stats=STATS, past=mf.Past("time", window="7d"))


def by_hand(X):
    """Sort by time, roll within each level, and put the rows back in their order."""
    one = pl.col("amount").is_not_null().cast(pl.Float64)
    rolled = [
        column.rolling_sum_by("time", "7d", closed="left")
        .over(key)
        .fill_null(0)
        .alias(f"{key}_{name}")
        for key in KEYS["keys"]
        for name, column in (("count", one), ("amount_sum", pl.col("amount")))
    ]
    return X.with_row_index().sort("time").with_columns(rolled).sort("index").drop("index")


def measured(clock, run, *arguments):
    start = clock()
    result = run(*arguments)
    return clock() - start, result


def tables(rows, clock):
    print_row("Rows", "meanfold", "polars", header=True)
    for size in (rows // 10, rows):
        X, fit = pl.from_pandas(payments(size)), aggregator(KEYS["keys"]).fit_transform
        own, found = min((measured(clock, fit, X) for _ in range(2)), key=lambda pair: pair[0])
        peer, expected = min((measured(clock, by_hand, X) for _ in range(2)), key=lambda p: p[0])
        for name in expected.columns[X.width :]:
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-6, atol=1e-4)
        print_row(f"{size:,}", seconds(own), f"{seconds(peer)} ({peer / own:.1f}x)")


def single_events(rows, clock):
    print_row("History", "observe", "transform_one", header=True)
    for size in (rows // 400, rows):
        X = payments(size)
        fitted, new = aggregator("key3").fit(X), X[:5000].sort_values("time")
        new = new.assign(time=new["time"] + pd.Timedelta(days=365)).to_dict("records")
        fitted.observe(new[0]).transform_one(X[:1].to_dict("records")[0])
        calls = fitted.observe, fitted.transform_one
        times = [measured(clock, list, map(call, new))[0] / len(new) for call in calls]
        print_row(f"{size:,}", *(f"{1e6 * each:.0f} µs" for each in times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--cpu", action="store_true", help="CPU time in place of wall time")
    parser.add_argument("--payments", help="a Parquet file with the columns of the example")
    given = parser.parse_args()
    if given.payments:
        example = runpy.run_path(Path(__file__).parents[1] / "examples" / "card_payments.py")
        example["report"](pd.read_parquet(given.payments))
        return
    clock = time.process_time if given.cpu else time.perf_counter
    tables(given.rows, clock)
    print()
    single_events(given.rows, clock)


if __name__ == "__main__":
    main()
