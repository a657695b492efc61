"""The other shapes that users bring, each beside its peers."""

import argparse
import itertools
from functools import partial

import category_encoders as ce
import numpy as np
from sklearn.preprocessing import TargetEncoder

import meanfold as mf
import peers
from workload import best_time, print_row, seconds, workload


def ours(X, y, keys="all", **params):
    return lambda: mf.TargetEncoder(keys, **params).fit_transform(X, y)


def out_of_fold(X, y, classes=2):
    return ours(X, y), {
        "polars": partial(peers.polars_out_of_fold, X, y, classes=classes),
        "scikit-learn": lambda: TargetEncoder().fit_transform(X, y),
    }


def crosses():
    X, y = workload(1_000_000, levels=(3, 5, 10, 30, 100, 300, 1000, 10_000))
    rng = np.random.default_rng(0)
    keys = []
    for size, count in ((2, 23), (3, 23), (4, 23), (5, 21), (6, 10)):
        combinations = list(itertools.combinations(X, size))
        keys += [combinations[i] for i in rng.choice(len(combinations), count, replace=False)]
    return ours(X, y, keys), {"polars": partial(peers.polars_out_of_fold, X, y, keys)}


def dtype(name):
    X, y = workload(4_000_000, text=True)
    return out_of_fold(X.astype(name), y)


def transform_alone(text):
    X, y = workload(8_000_000, text=text)
    train, y, new = X[:4_000_000], y[:4_000_000], X[4_000_000:].copy()
    return partial(mf.TargetEncoder("all").fit(train, y).transform, new), {
        "polars": partial(peers.polars_transform, new, *peers.polars_fit(train, y)),
        "scikit-learn": partial(TargetEncoder().fit(train, y).transform, new),
    }


def on_two_threads(levels, text=False):
    X, y = workload(20_000_000, levels=[levels], text=text)
    return ours(X, y, n_jobs=2), {"one thread": ours(X, y, n_jobs=1)}


def beside_category_encoders(peer, by_hand=None, **params):
    X, y = workload(4_000_000)
    others = {"category_encoders": lambda: peer(cols=list(X)).fit_transform(X, y)}
    return ours(X, y, **params), others | ({"polars": partial(by_hand, X, y)} if by_hand else {})


SHAPES = {
    "1,000 rows, integer keys": lambda: out_of_fold(*workload(1000)),
    "1,000 rows, text keys": lambda: out_of_fold(*workload(1000, text=True)),
    "one column of 40M rows": lambda: out_of_fold(*workload(40_000_000, levels=[1_000_000])),
    "2 threads, 20M rows of 10,000 integers": partial(on_two_threads, 10_000),
    "2 threads, 20M rows of a million integers": partial(on_two_threads, 1_000_000),
    "2 threads, 20M rows of 100,000 texts": partial(on_two_threads, 100_000, text=True),
    "200 columns of 200,000 rows": lambda: out_of_fold(
        *workload(200_000, levels=(10, 100, 1000, 10_000) * 50)
    ),
    "100 crosses of 2 to 6 columns, 1M rows": crosses,
    "10 classes": lambda: out_of_fold(*workload(4_000_000, classes=10), classes=10),
    "categorical dtype": partial(dtype, "category"),
    "object dtype": partial(dtype, object),
    "transform alone, integer keys": partial(transform_alone, False),
    "transform alone, text keys": partial(transform_alone, True),
    "leave one out": partial(
        beside_category_encoders,
        ce.LeaveOneOutEncoder,
        peers.polars_leave_one_out,
        cv=mf.LeaveOneOut(),
    ),
    "expanding": partial(beside_category_encoders, ce.CatBoostEncoder, cv=mf.Expanding()),
    "weight of evidence": partial(beside_category_encoders, ce.WOEEncoder, stats="woe"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the shapes whose names contain one of these")
    parser.add_argument("--peer", help="run only this peer")
    args = parser.parse_args()
    print_row("Shape", "meanfold", "Peers", "Lead over the fastest", header=True)
    for shape, prepare in SHAPES.items():
        if not args.only or any(word in shape for word in args.only):
            run, others = prepare()
            measure = partial(best_time, repeats=100 if "1,000" in shape else 5, budget=8)
            own = measure(run)
            times = {name: measure(f) for name, f in others.items() if args.peer in (None, name)}
            listed = ", ".join(f"{name} {seconds(time)}" for name, time in times.items())
            lead = min(times.values(), default=np.nan) / own
            print_row(shape, seconds(own), listed, f"{lead:.1f}x")


if __name__ == "__main__":
    main()
