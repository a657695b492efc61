"""``Past`` with a window, and ``Items``, beside the usual recipes; and how they scale."""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import meanfold as mf
import peers
from memory import extra_peak
from workload import as_text, best_time, print_row, seconds, workload, zipf


def events(rows, hot=False):
    """The speed workload's integer keys, at unsorted seconds within a year."""
    X, y = workload(rows)
    rng = np.random.default_rng(1)
    if hot:
        X[rng.random(rows) < 0.5] = 0
    X["time"] = np.datetime64("2024-01-01", "us") + rng.integers(365 * 86_400, size=rows) * 10**6
    return X, y


def baskets(rows, hot=False):
    """Text of 1 to 9 items a row, out of 100,000."""
    rng = np.random.default_rng(1)
    offsets = np.r_[0, np.cumsum(rng.integers(1, 10, rows))]
    items = zipf(rng, offsets[-1], 100_000)
    if hot:
        items[offsets[:-1][rng.random(rows) < 0.5]] = 0
    lists = pa.ListArray.from_arrays(offsets, as_text(np.arange(100_000)).take(items))
    return pd.DataFrame({"items": pc.binary_join(lists, ";").to_pandas()}), rng.integers(
        2, size=rows
    )


def past(X, y):
    return mf.TargetEncoder("all", cv=mf.Past("time", window="7d")).fit_transform(X, y)


def items(X, y):
    return mf.TargetEncoder(mf.Items("items", sep=";")).fit_transform(X, y)


KEYS = {"keys": [f"key{number}" for number in range(4)]}
JOBS = {
    "Past": (
        events,
        past,
        partial(peers.pandas_window, window="7D", **KEYS),
        partial(peers.polars_window, window="7d", **KEYS),
    ),
    "Items": (
        baskets,
        items,
        partial(peers.pandas_items, sep=";"),
        partial(peers.polars_items, sep=";"),
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    rows = parser.parse_args().rows
    print_row("Job", "meanfold", "pandas", "polars", header=True)
    for job, (make, *runs) in JOBS.items():
        data = make(rows)
        own, *others = (best_time(partial(run, *data), budget=10) for run in runs)
        print_row(job, seconds(own), *(f"{seconds(each)} ({each / own:.1f}x)" for each in others))
    print()
    print_row("Job", f"{rows // 10:,} rows", f"{rows:,} rows", "Time", "Memory", header=True)
    for job, (make, run, *_) in JOBS.items():
        for hot in (False, True):
            both = (make(size, hot) for size in (rows // 10, rows))
            small, large = ((best_time(partial(run, *d)), extra_peak(run, *d)) for d in both)
            print_row(
                job + ", one level in half the rows" * hot,
                *(f"{seconds(time)}, {peak:,.0f} MB" for time, peak in (small, large)),
                *(f"{after / before:.1f}x" for before, after in zip(small, large, strict=True)),
            )


if __name__ == "__main__":
    main()
