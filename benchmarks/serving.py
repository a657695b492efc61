"""The time to encode one row, against scikit-learn, as the levels grow.

    python benchmarks/serving.py

Every figure is the best of several repeats, after a first call that builds the look-up tables.
Unless it says otherwise, each repeat of ten keys has new rows, whose levels are not in cache.
"""

import argparse
import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.preprocessing import TargetEncoder as PeerEncoder

import meanfold as mf

KEYS = [f"key{number}" for number in range(10)]
SIZES = (10, 100_000, 1_000_000)


def make_rows(n_levels, columns, seed=0):
    """Every level of each text column occurs twice or more; the target is binary."""
    rng, n_rows = np.random.default_rng(seed), max(2 * n_levels, 2_000)
    names = pa.array([f"level-{number}" for number in range(n_levels)])
    text = {name: names.take(rng.permutation(n_rows) % n_levels) for name in columns}
    return pa.table(text).to_pandas(), rng.integers(2, size=n_rows)


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def per_call(function, inputs, repeats):
    function(inputs[0])
    best = min(timed(lambda: [function(each) for each in inputs]) for _ in range(repeats))
    return best / len(inputs)


def shown(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")


def one_row_times(n_levels, repeats, with_peer):
    X, y = make_rows(n_levels, KEYS)
    encoder = mf.TargetEncoder().fit(X, y)
    batches = [X.sample(2_000, random_state=seed).to_dict("records") for seed in range(repeats)]
    rows = batches[0]
    frames = [pd.DataFrame([row]) for row in rows[:50]]
    first = timed(lambda: encoder.transform_one(rows[0]))
    assert encoder.transform_one(rows[0]) == encoder.transform(frames[0]).iloc[0].to_dict()
    times = {
        "`transform_one`": min(per_call(encoder.transform_one, batch, 1) for batch in batches),
        "`transform_one`, one row in cache": per_call(
            encoder.transform_one, rows[:1] * 2_000, repeats
        ),
        "one-row pandas frame": per_call(encoder.transform, frames, repeats),
        "one-row polars frame": per_call(
            encoder.transform, [pl.DataFrame([row]) for row in rows[:50]], repeats
        ),
        "first `transform_one` call": first,
    }
    if not with_peer:
        return times, None
    return times, per_call(PeerEncoder().fit(X, y).transform, frames[:1], min(repeats, 3))


def against_peer(sizes, repeats):
    results = [one_row_times(size, repeats, with_peer=size <= 100_000) for size in sizes]
    rows = [["scikit-learn, one-row pandas frame", *(shown(p) if p else "" for _, p in results)]]
    for name in results[0][0]:
        cells = [
            shown(own[name])
            + (f" ({peer / own[name]:,.0f}x)" if peer and "first" not in name else "")
            for own, peer in results
        ]
        rows.append([name, *cells])
    print_table("One row of ten text keys", ["", *(f"{n:,} levels" for n in sizes)], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--levels", type=int, nargs="+", default=SIZES)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    against_peer(options.levels, options.repeats)


if __name__ == "__main__":
    main()
