"""Made-up data, and the way that time is measured, for the speed benchmarks."""

import gc
import time
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

LEVELS = (100, 10_000, 100_000, 1_000_000)


def zipf(rng, rows, levels):
    """Level numbers, where the i-th most frequent has a frequency of 1 / i."""
    cumulative = np.cumsum(1 / np.arange(1, levels + 1))
    return np.searchsorted(cumulative, rng.random(rows) * cumulative[-1])


def as_text(ids):
    return pc.binary_join_element_wise("id_", pa.array(ids).cast(pa.string()), "")


def workload(rows, *, text=False, levels=LEVELS, classes=2):
    """A pandas frame of sparse ids, as integers or text, and a target that depends on them."""
    rng = np.random.default_rng(0)
    columns, score = {}, rng.logistic(size=rows)
    for number, size in enumerate(levels):
        codes, ids = zipf(rng, rows, size), rng.integers(10**12, size=size)
        score += rng.normal(0, 0.5, size)[codes]
        column = as_text(ids).take(codes).to_pandas() if text else ids[codes]
        columns[f"key{number}"] = column
    edges = np.quantile(score, np.linspace(0, 1, classes + 1)[1:-1])
    return pd.DataFrame(columns), np.searchsorted(edges, score)


def best_time(run, repeats=5, budget=20.0):
    """The best of several runs, in seconds. Repeats stop once they have used up the budget."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        gc.collect()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return min(times)


def seconds(value):
    if value < 0.001:
        return f"{value * 1e6:.3g} µs"
    return f"{value * 1000:.3g} ms" if value < 0.1 else f"{value:.3g} s"


def print_row(*cells, header=False):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print("|---" * len(cells) + "|")
